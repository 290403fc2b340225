"""Changes to the cluster's state that last until the end of a `with` block."""

from typing import Any, Self

from msgspec.structs import replace

from streams.fit import Subject
from streams.fit.devices.allocation import allocate, release
from streams.fit.volume_binding import VolumeBinding
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.state import ClusterState
from streams.state.cluster import ASSUMPTION
from streams.state.setup import Setup
from streams.timestamps import format_time


class Simulation:
    def __init__(self, state: ClusterState, setup: Setup) -> None:
        self.state = state
        self.setup = setup
        self.touched_nodes: set[str] = set()  # those that were edited, or whose pods were
        self._replaced: list[tuple[str, str, Any]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for kind, key, record in reversed(self._replaced):
            self.state.put(kind, key, record)

    def put(self, kind: str, key: str, record: Any) -> None:
        """None removes the object."""
        old = self.state.tables[kind].get(key)
        self._replaced.append((kind, key, old))
        self.state.put(kind, key, record)
        if kind == "Node":
            self.touched_nodes.add(key)
        elif isinstance(old, Pod) and (old.node or old.nominated):
            self.touched_nodes.add(old.node or old.nominated)

    def put_pod(self, pod: Pod) -> None:
        self.put("Pod", pod.key, pod)

    def put_node(self, node: Node) -> None:
        self.put("Node", node.key, node)

    def subject(self, pod: Pod) -> Subject:
        return Subject(pod, self.state, self.setup)

    def remove_pod(self, key: str) -> None:
        for claim_key, claim in release(self.state.pods[key], self.state).items() if key in self.state.pods else ():
            self.put("ResourceClaim", claim_key, claim)
        if key in self.state.assumptions:
            self.put(ASSUMPTION, key, None)
        self.put("Pod", key, None)

    def recreate(self, pod: Pod, now: int) -> None:
        """Its controller puts a pending pod in its place. That keeps the name, so that the two can be matched."""
        self.remove_pod(pod.key)
        for key in self.state.claims.keys() & pod.ephemeral_claims:
            claim = replace(self.state.claims[key], volume="", is_bound=False, selected_node="")
            self.put("PersistentVolumeClaim", key, claim)
        self.put_pod(replace(pod, node="", nominated="", rejection=None, created=format_time(now)))

    def bind(self, pod: Pod, node: Node) -> None:
        """The pod must fit the node."""
        for device_claim in allocate(pod, node, self.state, self.setup.behaviour) or ():
            self.put("ResourceClaim", device_claim.key, device_claim)
        for claim, _, volume in list(VolumeBinding(self.subject(pod)).bindings(node)) if pod.claims else ():
            if volume:
                self.put("PersistentVolume", volume.key, replace(volume, claim=claim.key, claim_uid=claim.uid))
            bound = replace(claim, volume=volume.key, is_bound=True) if volume else None
            self.put("PersistentVolumeClaim", claim.key, bound or replace(claim, selected_node=node.key))
        self.put_pod(replace(pod, node=node.key, nominated=""))
