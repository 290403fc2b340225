"""Asks whether the model can account for a rejection. If it cannot, the scheduler knows something that we do not."""

from contextlib import closing
from itertools import chain
from typing import NamedTuple

from streams.detection.causes import Cause, cause_of
from streams.detection.context import Context
from streams.events import METRIC
from streams.fit import Filters, Subject, filters_for, first_objector
from streams.fit.messages import Blame, blame
from streams.fit.policy_extender import PolicyExtender
from streams.fit.shape import Shape
from streams.kinds.pod import Pod
from streams.kinds.registry import NO_BEARING_ON_FIT
from streams.policy import enforced_policy
from streams.state import Change
from streams.timestamps import SECOND

# A rejection is written this long, at most, after the attempt, and watches of different kinds are this far apart.
REPORTING_DELAY = 2 * SECOND
_OBJECTIONS_KEPT = 8

# By filter, some nodes that it objected to lately. They are tried first, which saves searching and changes no answer.
Objections = dict[str, list[str]]


class Account(NamedTuple):
    problem: str | None = None  # why the rejection is not accounted for
    cause: Cause | None = None  # where the pod fits already: the change that the attempt came too early for
    is_final: bool = True  # else bindings that are still on their way may yet explain it


def blame_for(context: Context, pod: Pod) -> Blame:
    return blame(pod.rejection or "", bool(context.setup.profile(pod.rules.scheduler).added_affinity))


def account_by_message(context: Context, pod: Pod) -> Account:
    """For a rejection at which we were not present."""
    blamed = blame_for(context, pod)
    if blamed.unknown:
        return Account(f"no modelled filter says {blamed.unknown[0]!r}")
    affinity = pod.rules.node_affinity
    # Some versions leave out the nodes that a pod's node name or local volume rules out beforehand.
    if blamed.is_short and not (pod.claims or (affinity and affinity.named_nodes() is not None)):
        return Account("some nodes were rejected with no reason given, as an extender may do")
    if PolicyExtender.name in blamed.filters and not enforced_policy(pod):
        return Account("a policy engine rejected a pod that does not ask for it")
    return Account()


def account(context: Context, pod: Pod, shape: Shape, objections: Objections, *, is_repeat: bool) -> Account:
    """Every filter that the message blames must object to some node, and the pod fit none, now or a moment ago."""
    by_message = account_by_message(context, pod)
    filters = shape.prepare()
    in_view = context.visibility.clear_throughout(shape.reads, context.now - REPORTING_DELAY)
    if by_message.problem or not in_view or not context.visibility.partial.isdisjoint(shape.reads):
        return by_message
    blamed = blame_for(context, pod)
    fits = shape.first_fitting("") if shape.witness is not None else None
    unexplained, cause = set(blamed.filters), None
    if fits and PolicyExtender.name in unexplained and (cause := _policy_lag(context, pod, fits)):
        unexplained.remove(PolicyExtender.name)
        fits = None
    # The same words again just after the pod came to fit: that was the requeue, and the scheduler sees no room.
    if fits and is_repeat:
        return Account(f"by the model it fitted {fits}", is_final=False)
    unexplained -= _objecting(filters, unexplained, context, objections, None)
    if fits or unexplained:
        with closing(context.state.step_back(context.now - REPORTING_DELAY)) as undone:
            for change in undone:
                if change.kind in NO_BEARING_ON_FIT:
                    continue
                then = context.state.pending.get(pod.key, pod)
                filters = filters_for(Subject(then, context.state, context.setup))
                unexplained -= _objecting(filters, unexplained, context, objections, change)
                if fits and (other := _fitting(filters, context, fits)):
                    fits = other
                elif fits:
                    cause = cause or cause_of(change)
                    fits = None if _was_seen_so(filters, context, fits, blamed) else fits
                if not (fits or unexplained):
                    break
    if fits:
        return Account(f"by the model it fitted {fits}", is_final=False)
    if unexplained:
        return Account(f"the model finds no node that {min(unexplained)} objects to", is_final=False)
    return Account(None, cause)


def is_explained_now(context: Context, pod: Pod, shape: Shape, objections: Objections) -> bool:
    blamed = set(blame_for(context, pod).filters)
    return shape.witness is None and _objecting(shape.prepare(), blamed, context, objections, None) == blamed


def _was_seen_so(filters: Filters, context: Context, name: str, blamed: Blame) -> bool:
    """Whether the message could be about this earlier state of a node that fits now."""
    nodes = context.state.nodes
    if name not in nodes:
        return blamed.nodes in (None, len(nodes))
    return any(each.name in blamed.filters and each.obstacles(nodes[name]) for each in filters)


def _edits(change: Change) -> bool:
    old, new = change.old, change.new
    return (
        isinstance(old, Pod)
        and isinstance(new, Pod)
        and (old.rules, old.identity, old.footprint) != (new.rules, new.identity, new.footprint)
    )


def _fitting(filters: Filters, context: Context, first: str) -> str | None:
    nodes = context.state.nodes
    if first in nodes and not first_objector(filters, nodes[first]):
        return first
    return next((name for name in sorted(nodes) if not first_objector(filters, nodes[name])), None)


def _objecting(
    filters: Filters, names: set[str], context: Context, known: Objections, undone: Change | None
) -> set[str]:
    nodes = context.state.nodes
    found = set()
    for each in filters:
        if each.name not in names:
            continue
        # Going back over one pod's or one node's change, only that node can differ for a filter that looks no further.
        narrow = undone is not None and undone.kind in ("Pod", "Node") and (each.static or each.local)
        candidates = [cause_of(undone).node] if undone and narrow and not _edits(undone) else nodes
        recent = known.setdefault(each.name, [])
        for name in chain(recent, candidates):
            if name in nodes and each.obstacles(nodes[name]):
                if name not in recent:
                    recent[:] = [name, *recent[: _OBJECTIONS_KEPT - 1]]
                found.add(each.name)
                break
    return found


def _policy_lag(context: Context, pod: Pod, node: str) -> Cause | None:
    """An engine lags its metrics and its policies. Returns the change that it had not caught up with, if any."""
    enforced = enforced_policy(pod)
    if enforced is None:
        return None
    engine, key = enforced
    history, now = context.history, context.now
    since = now - context.setup.grace
    latest = history.latest(key)
    for policy in history.in_force(key, since):
        if latest and policy.forbids and history.outcomes(policy.forbids, node, since, now) != {False}:
            if policy is latest.policy:
                name = f"{METRIC}/{policy.forbids.metrics[0]}"
                return Cause(now, name, name, "had just changed", "metric", node)
            name = f"{engine.kind}/{key}"
            what = "had just been edited" if latest.policy else "had just been deleted"
            return Cause(now, name, f"{name} {latest.version}", what, "edited", node, latest.actor)
    return None
