"""Changes to the cluster's state that last until the end of a `with` block."""

from typing import Any, Self

from msgspec.structs import replace

from streams.fit import Subject
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.state import ClusterState
from streams.state.setup import Setup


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
        self.put("Pod", key, None)

    def bind(self, pod: Pod, node: Node) -> None:
        self.put_pod(replace(pod, node=node.key, nominated=""))
