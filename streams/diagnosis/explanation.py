"""A pod's verdict on each node, with every reason."""

from collections.abc import Iterable

from msgspec.structs import replace

from streams.detection.accounting import account_by_message
from streams.detection.context import Context
from streams.fit.explain import Judge, lifted
from streams.fit.explain_preemption import with_victims
from streams.fit.explain_scores import with_scores
from streams.fit.unmodelled import unmodelled_in
from streams.kinds.pod import Pod
from streams.timestamps import format_time
from streams.verdicts import Explanation, Reason


def general_doubts(context: Context, pod: Pod) -> list[Reason]:
    if pod.key in context.failed:
        return [Reason("Error", "the pod could not be read or judged", doubt="error")]
    if unmodelled := unmodelled_in(pod, context.setup.behaviour):
        return [Reason("Unmodelled", unmodelled[0], doubt="unmodelled")]
    if not pod.node and not context.setup.judges(pod.rules.scheduler):
        message = f"the pod is for {pod.rules.scheduler}, whose rules are not known (see --scheduler-name)"
        return [Reason("OtherScheduler", message, doubt="other-scheduler")]
    return []


def _notes(context: Context, pod: Pod) -> list[str]:
    notes = [f"It has the scheduling gate {gate}, and is not tried until that goes." for gate in pod.rules.gates]
    if assumption := context.state.assumptions.get(pod.key):
        awaited = f"the claim {assumption.claim}" if assumption.claim else "a plugin to let it be bound"
        notes.append(f"The scheduler has chosen {assumption.node or 'a node'}, and waits for {awaited}.")
    if pod.node:
        notes.append(f"It is bound to {pod.node}.")
    if pod.nominated:
        notes.append(f"It is nominated for {pod.nominated}.")
    if pod.rejection and (problem := account_by_message(context, pod).problem):
        notes.append(f"The scheduler knows of something that the model does not: {problem}.")
    if pod.terminating:
        notes.append("It is terminating.")
    return notes


def explain(context: Context, key: str, names: Iterable[str] | None) -> Explanation | None:
    """On the named nodes, or on all. A pod that has a node is judged as if it were taken off it."""
    pod, nodes = context.state.pods.get(key), context.state.nodes
    if pod is None:
        return None
    with lifted(pod, context.state, context.setup) as subject:
        judge = Judge(subject, context.visibility, general_doubts(context, pod))
        verdicts = tuple(
            judge.verdict_for(nodes[name]) for name in (sorted(nodes) if names is None else names) if name in nodes
        )
        explanation = Explanation(key, format_time(context.now), judge.overall(verdicts), verdicts, pod.rejection)
        if names is None and not judge.is_unsure_everywhere:  # scores and the choice of victims take every node
            explanation = with_scores(explanation, subject, pod, context.visibility)
            explanation = with_victims(explanation, subject, context.visibility)
    return replace(explanation, notes=tuple(_notes(context, pod)))
