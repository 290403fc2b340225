"""Adds the victims to an explanation, and says what preemption would do for a pod that fits nowhere."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from streams.fit import Subject
from streams.fit.default_preemption import Candidate, DefaultPreemption, choose
from streams.fit.filter import name_some
from streams.kinds.pod_disruption_budget import POD_DISRUPTION_BUDGET
from streams.state.visibility import Visibility
from streams.verdicts import NO_FIT, Explanation, NodeVerdict


def with_victims(explanation: Explanation, subject: Subject, visibility: Visibility) -> Explanation:
    """Only for a pod whose filters can all be seen: half a view would name the wrong victims."""
    preemption = DefaultPreemption(subject)
    candidates: list[Candidate] = []
    nodes: list[NodeVerdict] = []
    for each in explanation.nodes:
        node = subject.state.nodes[each.node]
        if each.verdict != NO_FIT or preemption.refusal or visibility.may_hide_pods(each.node):
            nodes.append(each)
        elif candidate := preemption.candidate(node):
            candidates.append(candidate)
            nodes.append(replace(each, victims=tuple(victim.key for victim in candidate.victims)))
        elif preemption.is_resolvable(node) and preemption.evictable(each.node):
            nodes.append(replace(each, despite_preemption=tuple(preemption.obstacles_left(node))))
        else:
            nodes.append(each)
    explanation = replace(explanation, nodes=tuple(nodes))
    if explanation.verdict != NO_FIT or not nodes:
        return explanation
    if preemption.refusal:
        return replace(explanation, preemption=f"It may not preempt: {preemption.refusal}.")
    if not candidates:
        parts = _why_no_help(nodes, subject, preemption, visibility)
        return replace(explanation, preemption=f"Preemption cannot help: {'; '.join(parts)}.")
    best, criterion = choose(candidates)
    sentences = list(_choice(best, criterion, len(candidates)))
    if doubts := list(_doubts(best[0], len(candidates), subject, preemption, visibility)):
        sentences.append(f"The choice is only indicative: {'; '.join(doubts)}.")
    return replace(explanation, preemption=" ".join(sentences), preemption_node=best[0].node)


def _nodes(count: int) -> str:
    return f"{count:,} node{'' if count == 1 else 's'}"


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
        yield f"The scheduler could as well take {name_some(each.node for each in best[1:])}."


def _doubts(
    chosen: Candidate, count: int, subject: Subject, preemption: DefaultPreemption, visibility: Visibility
) -> Iterator[str]:
    if visibility.why_blind(POD_DISRUPTION_BUDGET.name):
        yield "disruption budgets cannot be seen"
    if count > subject.profile.preemption.min_candidates and count > (sample := preemption.sample_size()):
        yield f"the scheduler stops at the first {_nodes(sample)} that it finds"
    if chosen.is_arbitrary:
        yield "a pod of the same priority and start time may be evicted instead"
    requests = subject.pod.footprint.requests
    if any(each.preempts and each.is_called_for(requests) for each in subject.setup.scheduler.extenders):
        yield "an extender may change the victims"
    if others := subject.profile.preemption.unknown_plugins:
        yield f"what {name_some(others)} would do is not modelled"


def _why_no_help(
    nodes: Sequence[NodeVerdict], subject: Subject, preemption: DefaultPreemption, visibility: Visibility
) -> Iterator[str]:
    blocked = [each for each in nodes if each.despite_preemption]
    if blocked:
        nearest = min(blocked, key=_distance)
        left = ", and ".join(reason.message for reason in nearest.despite_preemption)
        others = f" (the nearest of {_nodes(len(blocked))} like it)" if len(blocked) > 1 else ""
        yield f"on {nearest.node}{others}, even with every pod of lower priority gone: {left}"
    unprivileged, unseen, plugins = 0, 0, Counter[str]()
    for each in nodes:
        if each.despite_preemption:
            continue
        if not preemption.is_resolvable(subject.state.nodes[each.node]):
            plugins[each.reasons[0].plugin] += 1
        elif visibility.may_hide_pods(each.node):
            unseen += 1
        elif preemption.evictable(each.node):  # only an extender objects
            plugins[each.reasons[0].plugin] += 1
        else:
            unprivileged += 1
    if unprivileged:
        yield f"on {_nodes(unprivileged)} no pod has a priority below its {subject.pod.rules.priority}"
    if plugins:
        yield f"on {_nodes(plugins.total())} no eviction would satisfy {name_some(plugins)}"
    if unseen:
        yield f"this leaves out {_nodes(unseen)} whose pods may not all be seen"


def _distance(node: NodeVerdict) -> tuple[int, float]:
    return len(node.despite_preemption), sum(reason.shortfall or 1 for reason in node.despite_preemption)
