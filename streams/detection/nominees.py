"""What the three detectors of a stuck preemption share."""

from collections.abc import Iterable
from typing import Final

from streams.detection.context import Context
from streams.fit import Subject
from streams.fit.explain import Judge
from streams.kinds.pod import Pod
from streams.state import Change, ClusterState
from streams.state.cluster import NO_LOAD
from streams.timestamps import MINUTE
from streams.verdicts import FITS, NO_FIT, UNKNOWN, NodeVerdict

STUCK_PREEMPTION: Final = "stuck-preemption"
STALE_NOMINATION: Final = "stale-nomination"
PATIENCE: Final = MINUTE


def nominees_concerned(state: ClusterState, change: Change) -> list[str]:
    """For a change to a pod or a node: the pod itself if it is or was nominated, and the nominees of the node."""
    nominees = state.nominees
    keys: set[str] = set()
    for record in (change.old, change.new):
        node = record.node or record.nominated if isinstance(record, Pod) else change.key
        if node in nominees:
            keys.update(nominees[node])
        if isinstance(record, Pod) and record.nominated:
            keys.add(change.key)
    return sorted(keys) if keys else []


def end_of_nomination(context: Context, key: str) -> str | None:
    """None while the pod is a nominee that can be judged."""
    pod = context.state.pods.get(key)
    if pod is None or pod.terminating:
        return "The pod was deleted."
    if node := context.state.node_of(pod):
        return f"The pod was given {node}."
    if key not in context.state.nominees.get(pod.nominated, ()):
        return "The pod lost its nomination."
    if pod.nominated not in context.state.nodes:
        return "The node was deleted."
    return None if context.setup.judges(pod.rules.scheduler) else "The pod's scheduler is not judged."


def victims_of(state: ClusterState, nominee: Pod) -> list[Pod]:
    """The pods of lower priority that are leaving its node. The scheduler does not mark one that was leaving anyway."""
    others = state.loads.get(nominee.nominated, NO_LOAD).pods.values()
    leaving = (pod for pod in others if pod.terminating or pod.preempted)
    return sorted((pod for pod in leaving if pod.rules.priority < nominee.rules.priority), key=lambda pod: pod.key)


def verdict_without(context: Context, pod: Pod, node: str, gone: Iterable[Pod] = ()) -> NodeVerdict:
    state = context.state
    if node not in state.nodes or pod.key in context.failed:
        return NodeVerdict(node, UNKNOWN, ())
    with state.without("Pod", *(each.key for each in gone)):
        return Judge(Subject(pod, state, context.setup), context.visibility).verdict_for(state.nodes[node])


def keeps_off(context: Context, nominee: Pod, other: Pod) -> bool:
    """Whether the room that is held for the nominee is all that keeps the other pending pod off that node."""
    node = nominee.nominated
    is_placed = other.nominated not in ("", node) or other.key in context.state.assumptions
    if other.key == nominee.key or is_placed or other.rules.gates or other.rules.priority > nominee.rules.priority:
        return False
    return (
        context.setup.judges(other.rules.scheduler)
        and verdict_without(context, other, node, [nominee]).verdict == FITS
        and verdict_without(context, other, node).verdict == NO_FIT
    )
