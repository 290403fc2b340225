"""A pod's verdict on each node, with every reason."""

from collections.abc import Iterable

from msgspec.structs import replace

from streams.api.pod import Pod
from streams.explain.dumps import check_dump
from streams.explain.ranking import with_scores
from streams.explain.victims import with_victims
from streams.framework.cycle import SchedulingCycle
from streams.projections.context import Context
from streams.projections.pending_pods.equivalence_class import EquivalenceClass
from streams.projections.pending_pods.rejections import check_message
from streams.timestamps import format_time
from streams.verdicts import UNKNOWN, Explanation, Reason, Verdict


def _notes(context: Context, pod: Pod) -> list[str]:
    notes = [f"It has the scheduling gate {gate}, and is not tried until that goes." for gate in pod.spec.gates]
    if assumed := context.cluster.assumed_pods.get(pod.key):
        awaited = f"the claim {assumed.claim}" if assumed.claim else "a plugin to let it be bound"
        notes.append(f"The scheduler has chosen {assumed.node or 'a node'}, and waits for {awaited}.")
    if pod.node:
        notes.append(f"It is bound to {pod.node}.")
    if pod.nominated:
        notes.append(f"It is nominated for {pod.nominated}.")
    if pod.rejection and (problem := check_message(context.cluster, pod).problem):
        notes.append(f"The scheduler knows of something that the model does not: {problem}.")
    if pod.terminating:
        notes.append("It is terminating.")
    return notes


def explain(context: Context, key: str, names: Iterable[str] | None) -> Explanation | None:
    """Return the pod's verdict on the named nodes, or on all. A pod with a node is judged as if taken off it."""
    cluster, nodes = context.cluster, context.cluster.nodes
    pod = cluster.pods.get(key)
    if pod is None:
        return None
    with cluster.fork() as fork:
        cycle = SchedulingCycle(fork.unbind(pod), cluster, was_bound=bool(pod.node))
        wanted = filter(None, map(nodes.get, sorted(nodes) if names is None else names))
        verdicts = tuple(cycle.filter(node).described() for node in wanted)
        verdict = cycle.overall_verdict(node.verdict for node in verdicts)
        explanation = Explanation(key, format_time(context.now), verdict, verdicts, pod.rejection)
        if names is None and not cycle.is_unknown_everywhere:  # scores and the choice of victims take every node
            explanation = with_victims(with_scores(explanation, cycle.state, pod), cycle.state)
    return replace(explanation, notes=tuple(_notes(context, pod)))


def verdict_of(context: Context, pod: Pod, pod_class: EquivalenceClass | None = None) -> tuple[Verdict, Reason | None]:
    """Return the verdict that `explain` would, and why if it is unknown, without putting every reason into words."""
    if (check := check_dump(context, pod)) and check.verdict:
        return check.verdict, check.reason if check.verdict == UNKNOWN else None
    if pod_class and pod.key not in context.cluster.failed and (verdict := pod_class.certain_verdict()):
        return verdict, None
    with context.cluster.fork() as fork:
        return SchedulingCycle(fork.unbind(pod), context.cluster, was_bound=bool(pod.node)).verdict()
