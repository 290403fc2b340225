"""Questions about a pod that is nominated for a node, where it waits for its victims to go."""

from collections.abc import Iterable

from streams.api.pod import Pod
from streams.cache.changes import Change
from streams.cache.cluster import ClusterState
from streams.framework.cycle import SchedulingCycle
from streams.verdicts import FITS, NO_FIT, UNKNOWN, NodeVerdict


def affected_nominees(cluster: ClusterState, change: Change) -> list[str]:
    """Return the nominees that a change to a pod or a node affects: the pod itself, and the nominees of the node."""
    nominees = cluster.nominees
    keys: set[str] = set()
    for record in (change.old, change.new):
        node = record.node or record.nominated if isinstance(record, Pod) else change.key
        if node in nominees:
            keys.update(nominees[node])
        if isinstance(record, Pod) and record.nominated:
            keys.add(change.key)
    return sorted(keys) if keys else []


def end_of_nomination(cluster: ClusterState, key: str) -> str | None:
    """Return why a nomination is over, or None while the pod is a nominee that can be judged."""
    pod = cluster.pods.get(key)
    if pod is None or pod.terminating:
        return "The pod was deleted."
    if node := cluster.node_of(pod):
        return f"The pod was given {node}."
    if key not in cluster.nominees.get(pod.nominated, ()):
        return "The pod lost its nomination."
    if pod.nominated not in cluster.nodes:
        return "The node was deleted."
    return None if cluster.setup.judges(pod.spec.scheduler) else "The pod's scheduler is not judged."


def victims_of(cluster: ClusterState, nominee: Pod) -> list[Pod]:
    """Return the pods of lower priority that are leaving its node.

    The scheduler does not mark one that was leaving anyway.
    """
    others = cluster.node_info(nominee.nominated).pods.values()
    leaving = (pod for pod in others if pod.terminating or pod.preempted)
    return sorted((pod for pod in leaving if pod.spec.priority < nominee.spec.priority), key=lambda pod: pod.key)


def verdict_without(cluster: ClusterState, pod: Pod, node: str, gone: Iterable[Pod] = ()) -> NodeVerdict:
    """Return the pod's verdict on the node once those pods have gone."""
    if node not in cluster.nodes:
        return NodeVerdict(node, UNKNOWN, ())
    with cluster.fork() as fork:
        fork.remove("Pod", *(other.key for other in gone))
        return SchedulingCycle(pod, cluster).filter(cluster.nodes[node]).described()


def keeps_off(cluster: ClusterState, nominee: Pod, other: Pod) -> bool:
    """Return whether the room that is held for the nominee is all that keeps the other pending pod off that node."""
    node = nominee.nominated
    is_placed = other.nominated not in ("", node) or other.key in cluster.assumed_pods
    if other.key == nominee.key or is_placed or other.spec.gates or other.spec.priority > nominee.spec.priority:
        return False
    return (
        verdict_without(cluster, other, node, [nominee]).verdict == FITS
        and verdict_without(cluster, other, node).verdict == NO_FIT
    )
