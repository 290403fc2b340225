"""Adds the victims to an explanation, and says what preemption would do for a pod that fits nowhere."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from streams.api.pod_disruption_budget import POD_DISRUPTION_BUDGET
from streams.cache.watch_status import WatchStatus
from streams.framework.preemption import Candidate, DefaultPreemption, choose
from streams.plugins.interface import CycleState
from streams.verdicts import NO_FIT, Explanation, NodeVerdict, distance
from streams.wording import counted, name_some


def with_victims(explanation: Explanation, state: CycleState) -> Explanation:
    """Return the explanation with the victims on each node.

    Every filter must be in view: half a view would name the wrong ones.
    """
    preemption, watches = DefaultPreemption(state.pod, state.cluster), state.cluster.watches
    candidates: list[Candidate] = []
    nodes: list[NodeVerdict] = []
    for verdict in explanation.nodes:
        node = state.cluster.nodes[verdict.node]
        if verdict.verdict != NO_FIT or preemption.refusal or watches.may_hide_pods(verdict.node):
            nodes.append(verdict)
        elif candidate := preemption.candidate(node):
            candidates.append(candidate)
            nodes.append(replace(verdict, victims=tuple(victim.key for victim in candidate.victims)))
        elif preemption.is_resolvable(node) and preemption.evictable(verdict.node):
            nodes.append(replace(verdict, despite_preemption=tuple(preemption.obstacles_left(node))))
        else:
            nodes.append(verdict)
    explanation = replace(explanation, nodes=tuple(nodes))
    if explanation.verdict != NO_FIT or not nodes:
        return explanation
    if preemption.refusal:
        return replace(explanation, preemption=f"It may not preempt: {preemption.refusal}.")
    if not candidates:
        parts = _why_no_help(nodes, state, preemption, watches)
        return replace(explanation, preemption=f"Preemption cannot help: {'; '.join(parts)}.")
    best, criterion = choose(candidates)
    sentences = list(_choice(best, criterion, len(candidates)))
    if doubts := list(_doubts(best[0], len(candidates), state, preemption, watches)):
        sentences.append(f"The choice is only indicative: {'; '.join(doubts)}.")
    return replace(explanation, preemption=" ".join(sentences), preemption_node=best[0].node)


def _nodes(count: int) -> str:
    return counted(count, "node")


def _choice(best: Sequence[Candidate], criterion: str, count: int) -> Iterator[str]:
    chosen = best[0]
    victims = name_some(victim.key for victim in chosen.victims)
    breaking = f", against the disruption budget {name_some(chosen.budgets)}" if chosen.budgets else ""
    yield f"Preemption would evict {victims} from {chosen.node}{breaking}."
    if count == 1:
        yield "It helps on no other node."
    elif criterion:
        yield f"Of the {_nodes(count)} where it helps, that one has {criterion}."
    if len(best) > 1:
        yield f"The scheduler could as well take {name_some(candidate.node for candidate in best[1:])}."


def _doubts(
    chosen: Candidate, count: int, state: CycleState, preemption: DefaultPreemption, watches: WatchStatus
) -> Iterator[str]:
    if watches.why_blind(POD_DISRUPTION_BUDGET.name):
        yield "disruption budgets cannot be seen"
    if count > state.profile.preemption.min_candidates and count > (sample := preemption.sample_size()):
        yield f"the scheduler stops at the first {_nodes(sample)} that it finds"
    if chosen.is_arbitrary:
        yield "a pod of the same priority and start time may be evicted instead"
    requests = state.pod.resources.requests
    if any(extender.preempts and extender.is_called_for(requests) for extender in state.setup.scheduler.extenders):
        yield "an extender may change the victims"
    if others := state.profile.preemption.unknown_plugins:
        yield f"what {name_some(others)} would do is not modelled"


def _why_no_help(
    nodes: Sequence[NodeVerdict], state: CycleState, preemption: DefaultPreemption, watches: WatchStatus
) -> Iterator[str]:
    blocked = [verdict for verdict in nodes if verdict.despite_preemption]
    if blocked:
        nearest = min(blocked, key=lambda node: distance(node.despite_preemption))
        left = ", and ".join(reason.message for reason in nearest.despite_preemption)
        others = f" (the nearest of {_nodes(len(blocked))} like it)" if len(blocked) > 1 else ""
        yield f"on {nearest.node}{others}, even with every pod of lower priority gone: {left}"
    unprivileged, unseen, plugins = 0, 0, Counter[str]()
    for verdict in nodes:
        if verdict.despite_preemption:
            continue
        if not preemption.is_resolvable(state.cluster.nodes[verdict.node]):
            plugins[verdict.reasons[0].plugin] += 1
        elif watches.may_hide_pods(verdict.node):
            unseen += 1
        elif preemption.evictable(verdict.node):  # only an extender objects
            plugins[verdict.reasons[0].plugin] += 1
        else:
            unprivileged += 1
    if unprivileged:
        yield f"on {_nodes(unprivileged)} no pod has a priority below its {state.pod.spec.priority}"
    if plugins:
        yield f"on {_nodes(plugins.total())} no eviction would satisfy {name_some(plugins)}"
    if unseen:
        yield f"this leaves out {_nodes(unseen)} whose pods may not all be seen"
