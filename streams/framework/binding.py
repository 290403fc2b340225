"""Binds pods in a fork, one at a time, in the order of the scheduler's queue."""

from collections.abc import Callable, Hashable, Iterable

from msgspec.structs import replace

from streams.api.node import Node
from streams.api.pod import Pod
from streams.cache.cluster import ClusterState, Fork
from streams.framework.cycle import SchedulingCycle
from streams.framework.signature import pod_signature
from streams.plugins.dynamic_resources.allocation import allocate
from streams.plugins.interface import CycleState
from streams.plugins.volume_binding import VolumeBinding


def is_queued(pod: Pod, cluster: ClusterState) -> bool:
    """Return whether a scheduler whose rules are known is looking for a node for the pod."""
    held_back = pod.terminating or pod.spec.gates or pod.key in cluster.assumed_pods
    return pod.is_pending and not held_back and cluster.setup.judges(pod.spec.scheduler)


def bind(fork: Fork, pod: Pod, node: Node) -> None:
    """Give the pod a node that it fits, with the devices and volumes that the scheduler would choose there."""
    cluster = fork.cluster
    for device_claim in allocate(pod, node, cluster, cluster.setup.behaviour) or ():
        fork.put("ResourceClaim", device_claim.key, device_claim)
    for claim, _, volume in list(VolumeBinding(CycleState(pod, cluster)).bindings(node)) if pod.claims else ():
        if volume:
            fork.put("PersistentVolume", volume.key, replace(volume, claim=claim.key, claim_uid=claim.uid))
        bound = replace(claim, volume=volume.key, is_bound=True) if volume else None
        fork.put("PersistentVolumeClaim", claim.key, bound or replace(claim, selected_node=node.key))
    fork.put_pod(replace(pod, node=node.key, nominated="", ready=True))


def gains_from_other_pods(pod: Pod) -> bool:
    """Return whether placing another pod can open a node to this one."""
    return bool(pod.spec.spread or pod.spec.affinity)


def place_pods(fork: Fork, pods: Iterable[Pod], choose: Callable[[SchedulingCycle], Node | None]) -> dict[str, str]:
    """Return the node of each pod that found one."""
    placed: dict[str, str] = {}
    queue = sorted(pods, key=lambda pod: (-pod.spec.priority, pod.created, pod.key))
    while queue:
        placed_before = len(placed)
        rejected_signatures: set[Hashable] = set()
        cycle: SchedulingCycle | None = None
        last: Hashable = None
        for pod in queue:
            if (signature := pod_signature(pod)) in rejected_signatures:
                continue
            cycle = cycle.for_replica(pod) if cycle and signature == last else SchedulingCycle(pod, fork.cluster)
            node, last = choose(cycle), signature
            if node is None:
                rejected_signatures.add(signature)
            else:
                bind(fork, pod, node)
                placed[pod.key] = node.key
        if len(placed) == placed_before:
            break
        queue = [pod for pod in queue if pod.key not in placed and gains_from_other_pods(pod)]
    return placed
