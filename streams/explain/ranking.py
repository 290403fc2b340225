"""Adds the scores to an explanation, and says why the pod's node won, or which would."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from streams.api.pod import Pod
from streams.cache.changes import ASSUMED_POD, Change
from streams.framework.scoring import Scores, pre_score, sample_size
from streams.plugins.dynamic_resources.demand import device_resources
from streams.plugins.interface import CycleState
from streams.timestamps import SECOND
from streams.verdicts import FITS, UNKNOWN, Explanation
from streams.versions import OLDEST_SCORED
from streams.wording import name_some

# A scheduler counts a pod from the moment that it chooses a node, and the bindings can arrive in another order.
_BURST = SECOND // 10
# GKE's profile packs pods onto the fuller nodes, and GKE does not show its configuration.
_HIDDEN_PROFILES = ("gke.io/optimize-utilization-scheduler",)


def with_scores(explanation: Explanation, state: CycleState, pod: Pod) -> Explanation:
    """Return the explanation with each feasible node's scores.

    `pod` is the pod as it really is, with its node if it has one.
    """
    if pod.spec.scheduler in _HIDDEN_PROFILES and state.profile.scheduler_name != pod.spec.scheduler:
        return explanation
    feasible = [state.cluster.nodes[verdict.node] for verdict in explanation.nodes if verdict.verdict == FITS]
    scores = Scores(pre_score(state), feasible)
    if not scores.totals:
        return explanation
    nodes = tuple(
        replace(verdict, scores=scores.of(verdict.node)) if verdict.verdict == FITS else verdict
        for verdict in explanation.nodes
    )
    explanation = replace(explanation, nodes=nodes)
    if pod.node and pod.node not in scores.totals:
        return explanation
    node = pod.node or scores.ranked()[0]
    unjudged = sum(verdict.verdict == UNKNOWN for verdict in nodes)
    doubts = [f"{unjudged:,} of the nodes could not be judged"] if unjudged else []
    doubts += _doubts_about_the_moment(state, pod, scores)
    if len(scores.totals) > 1:
        doubts += _doubts_about_the_scheduler(state, scores)
        blind = filter(state.cluster.watches.why_blind, sorted(scores.reads))
        doubts += [f"{kind} objects cannot be seen" for kind in blind]
    sentences = list(_standing(node, scores))
    if doubts:
        sentences.append(f"The ranking is only indicative: {'; '.join(doubts)}.")
    elif scores.totals[node] < max(scores.totals.values()):
        sentences.append(
            "The scheduler may have counted pods whose bindings were still on their way, or have a configuration "
            "that differs from the one on record (see --scheduler-config)."
        )
    return replace(explanation, ranking=" ".join(sentences), ranking_is_indicative=bool(doubts))


def _standing(node: str, scores: Scores) -> Iterator[str]:
    ranked, totals = scores.ranked(), scores.totals
    if len(ranked) == 1:
        yield f"{node} is the only node that fits."
        return
    points, field = totals[node], f"of the {len(ranked):,} nodes that fit"
    if better := sum(total > points for total in totals.values()):
        yield f"{node} has {points} points, and {better:,} {field} {'has' if better == 1 else 'have'} more."
        yield f"The best is {ranked[0]} ({totals[ranked[0]]}), which leads {_margin(ranked[0], node, scores)}."
        return
    equals = [name for name in ranked if totals[name] == points and name != node]
    if equals:
        yield f"{node} ties for the best {field} with {name_some(equals)}, at {points} points; any of them could win."
    else:
        yield f"{node} is the best {field}, with {points} points."
    if rival := next((name for name in ranked if totals[name] < points), None):
        yield f"It beats the next best, {rival} ({totals[rival]}), {_margin(node, rival, scores)}."


def _margin(winner: str, loser: str, scores: Scores) -> str:
    theirs = scores.of(loser)
    leads = sorted(((mine - theirs[name], name) for name, mine in scores.of(winner).items()), reverse=True)
    ahead = [f"{name} (+{lead}: {scores.scorers[name].advantage})" for lead, name in leads if lead > 0]
    behind = [f"{name} ({lead})" for lead, name in reversed(leads) if lead < 0]
    return f"on {_listed(ahead)}" + (f", though it trails on {_listed(behind)}" if behind else "")


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def _doubts_about_the_scheduler(state: CycleState, scores: Scores) -> Iterator[str]:
    setup, profile, scheduler = state.setup, state.profile, state.pod.spec.scheduler
    if (sample := sample_size(state)) < len(scores.totals):
        yield f"the scheduler scores only the first {sample:,} nodes that it finds to fit"
    if profile.scheduler_name != scheduler:
        yield f"the profile of {scheduler} is not known (see --scheduler-config)"
    if any(
        extender.scores and extender.is_called_for(state.pod.resources.requests)
        for extender in setup.scheduler.extenders
    ):
        yield "an extender adds scores of its own"
    if profile.scoring.unknown_plugins:
        yield f"the scores of {name_some(profile.scoring.unknown_plugins)} are not modelled"
    scored = {*profile.scoring.balanced_resources, *dict(profile.scoring.resources)}
    if devices := scored.intersection(device_resources(state.pod, state.cluster, state.behaviour)):
        yield f"the devices behind {name_some(devices)} are left out of the scores"
    if state.behaviour.version < OLDEST_SCORED:
        yield f"the scores of Kubernetes {setup.version_text} are not modelled"


def _doubts_about_the_moment(state: CycleState, pod: Pod, scores: Scores) -> Iterator[str]:
    if not pod.node:
        if pod.nominated in scores.totals:
            yield f"the scheduler takes the nominated node, {pod.nominated}, without scoring"
        return
    recent = state.cluster.changes.recent
    binding = next(
        (change for change in reversed(recent) if _is_watched_arrival(change) and change.key == pod.key), None
    )
    if binding is None:
        yield "it is for the cluster as it is at this time, and not as it was when the pod got its node"
    elif not isinstance(binding.old, Pod):
        yield "the pod was created with its node set, so no scheduler chose it"
    elif binding.old.nominated == pod.node and binding.old.rejection is not None:
        yield f"the pod was nominated for {pod.node}, which the scheduler takes without scoring"
    elif binding.old.nominated or any(change.kind == ASSUMED_POD and change.key == pod.key for change in recent):
        yield "the node was chosen earlier, and the pod then waited to be bound"
    elif len(scores.totals) > 1 and scores.totals[pod.node] < max(scores.totals.values()):
        near = (change for change in recent if change is not binding and abs(change.time - binding.time) <= _BURST)
        if any(map(_is_watched_arrival, near)):
            yield "other pods were bound at the same moment, and may have been placed in another order"


def _is_watched_arrival(change: Change) -> bool:
    return change.is_arrival and not change.listed
