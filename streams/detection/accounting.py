"""Asks whether the model can account for a rejection. If not, the scheduler knows something that it does not."""

import re
from contextlib import closing
from itertools import chain
from typing import NamedTuple

from streams.detection.causes import Cause, cause_of
from streams.detection.change_log import edits_pod
from streams.detection.context import Context
from streams.detection.past_states import changes_since
from streams.detection.scheduler_queues import QueuePosition
from streams.events import METRIC
from streams.fit import FILTERS, Filters, Subject, filters_for, first_objector
from streams.fit.messages import Blame, blame
from streams.fit.policy_extender import PolicyExtender
from streams.fit.shape import Shape
from streams.fit.unmodelled import unmodelled_in
from streams.kinds.pod import Pod
from streams.policy import enforced_policy
from streams.state import Change
from streams.state.cluster import LOOK_BACK
from streams.timestamps import MINUTE, SECOND

# Watches of different kinds, ours and the scheduler's, can be this far apart.
REPORTING_DELAY = 2 * SECOND
# The scheduler counts a pod on its node from the decision on, and the binding that shows it takes at least this long.
_BINDING_DELAY = 10 * SECOND
# How a plugin's error begins. That is no verdict on the pod, which is tried again after its backoff.
_ERROR = "running "
_INSUFFICIENT = re.compile(r"Insufficient (\S*\w)")
_OBJECTIONS_KEPT = 8

# By filter, some nodes that it objected to lately. They are tried first, which saves searching and changes no answer.
Objections = dict[str, list[str]]


class RejectionCheck(NamedTuple):
    """The outcome of holding a rejection against the model."""

    problem: str | None = None  # why the rejection is not accounted for
    cause: Cause | None = None  # where the pod fits already: the change that the attempt came too early for
    patience: int = 0  # for how long what is still on its way may yet settle the problem
    fitted_throughout: bool = False  # the problem is that the pod fitted whenever the attempt was made


def blame_for(context: Context, pod: Pod) -> Blame:
    return blame(pod.rejection or "", bool(context.setup.profile(pod.rules.scheduler).added_affinity))


def account_by_message(context: Context, pod: Pod) -> RejectionCheck:
    """For a rejection that was not watched."""
    if unmodelled_in(pod, context.setup.behaviour):  # the pod is unknown already, whatever the words
        return RejectionCheck()
    if (pod.rejection or "").startswith(_ERROR):
        return RejectionCheck("the attempt ended in an error", patience=MINUTE)
    blamed = blame_for(context, pod)
    if blamed.unknown:
        return RejectionCheck(f"no modelled filter says {blamed.unknown[0]!r}")
    affinity = pod.rules.node_affinity
    # Some versions leave out the nodes that a pod's node name or local volume rules out beforehand.
    if blamed.is_short and not (pod.claims or (affinity and affinity.named_nodes() is not None)):
        return RejectionCheck("some nodes were rejected with no reason given, as an extender may do")
    if PolicyExtender.name in blamed.filters and not enforced_policy(pod):
        return RejectionCheck("a policy engine rejected a pod that does not ask for it")
    if clause := _impossible_clause(context, pod, blamed):
        return RejectionCheck(clause)
    return RejectionCheck()


def _impossible_clause(context: Context, pod: Pod, blamed: Blame) -> str | None:
    """Return what the message says that the model could say of this pod in no cluster."""
    subject = Subject(pod, context.state, context.setup)
    for plugin in FILTERS:
        if plugin.name in blamed.filters and not plugin.applies(subject):
            return f"it blames {plugin.name}, and by the model the pod has nothing for that filter to check"
    for resource in _INSUFFICIENT.findall(pod.rejection or ""):
        if resource not in pod.footprint.requests and context.setup.behaviour.zero_requests_always_fit:
            return f"it says that {resource} is short, and by the model the pod requests none"
    return None


def find_unconfirmed(context: Context, pod: Pod, shape: Shape, objections: Objections) -> dict[str, list[str]]:
    """Return the blamed filters that reject no node in the model, each with the kinds that it reads."""
    filters, blamed = shape.prepare(), set(blame_for(context, pod).filters)
    blamed -= _objecting(filters, blamed, context, objections, None)
    return {plugin.name: sorted(plugin.reads) for plugin in filters if plugin.name in blamed}


def account(context: Context, pod: Pod, shape: Shape, objections: Objections, *, is_repeat: bool) -> RejectionCheck:
    """At some moment of the attempt, each blamed filter must have objected to some node, and the pod fitted none."""
    if unmodelled_in(pod, context.setup.behaviour):
        return RejectionCheck()
    by_message = account_by_message(context, pod)
    filters, visibility = shape.prepare(), context.visibility
    if by_message.problem or not visibility.clear_throughout(shape.reads, context.now - REPORTING_DELAY):
        return by_message
    blamed = blame_for(context, pod)
    fits = shape.first_fitting("") if shape.witness is not None else None
    unexplained, cause = set(blamed.filters), None
    if not visibility.partial.isdisjoint(shape.reads):  # an unseen object may be what a filter objected to
        if not fits or unseen_obstacle(context, pod, shape, fits) or not visibility.lossy.isdisjoint(shape.reads):
            return by_message
        unexplained &= {PolicyExtender.name}
    if fits and PolicyExtender.name in unexplained and (cause := _policy_lag(context, pod, fits)):
        unexplained.remove(PolicyExtender.name)
        fits = None
    unexplained -= _objecting(filters, unexplained, context, objections, None)
    if not (fits or unexplained):
        return RejectionCheck(None, cause)
    earliest = QueuePosition(context, pod).earliest_decision() - REPORTING_DELAY
    if is_repeat:  # an Event told of it, and those wait in a rate limiter of their own
        earliest = min(earliest, context.now - LOOK_BACK)
    with closing(context.state.rewind(changes_since(context, earliest, shape.reads))) as undone:
        for change in undone:
            then = context.state.pending.get(pod.key, pod)
            filters = filters_for(Subject(then, context.state, context.setup))
            unexplained -= _objecting(filters, unexplained, context, objections, change)
            if fits and (other := _fitting(filters, context, fits)):
                fits = other
            elif fits:
                cause = cause or cause_of(change)
                fits = None if _was_seen_so(filters, context, fits, blamed) else fits
            if not (fits or unexplained):
                return RejectionCheck(None, cause)
    if fits:
        return RejectionCheck(f"by the model it fitted {fits}", patience=_BINDING_DELAY, fitted_throughout=True)
    return RejectionCheck(f"the model finds no node that {min(unexplained)} objects to", patience=_BINDING_DELAY)


def unseen_obstacle(context: Context, pod: Pod, shape: Shape, node: str) -> str | None:
    """Why it is not certain that the pod fits the node, though by the model it does."""
    visibility, rules = context.visibility, pod.rules
    if visibility.may_hide_pods(node):
        return f"{node} may hold pods from before the log began"
    counts_pods = rules.affinity or rules.anti_affinity or rules.spread
    looks_afar = counts_pods or "InterPodAffinity" in blame_for(context, pod).filters
    unseen = visibility.partial & (shape.reads if looks_afar else shape.reads - {"Pod", "Node"})
    return f"{min(unseen)} objects from before the log began may be in the way" if unseen else None


def is_explained_now(context: Context, pod: Pod, shape: Shape, objections: Objections) -> bool:
    blamed = set(blame_for(context, pod).filters)
    return shape.witness is None and _objecting(shape.prepare(), blamed, context, objections, None) == blamed


def _was_seen_so(filters: Filters, context: Context, name: str, blamed: Blame) -> bool:
    """Whether the message could be about this earlier state of a node that fits now."""
    nodes = context.state.nodes
    if name not in nodes:
        return blamed.nodes in (None, len(nodes))
    return any(each.name in blamed.filters and each.obstacles(nodes[name]) for each in filters)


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
        candidates = [cause_of(undone).node] if undone and narrow and not edits_pod(undone) else nodes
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
    latest = history.of(engine.kind).latest(key)
    for policy in history.of(engine.kind).in_force(key, since):
        if latest and policy.forbids and history.outcomes(policy.forbids, node, since, now) != {False}:
            if policy is latest.policy:
                name = f"{METRIC}/{policy.forbids.metrics[0]}"
                return Cause(now, name, name, "had just changed", "metric", node)
            name = f"{engine.kind}/{key}"
            what = "had just been edited" if latest.policy else "had just been deleted"
            return Cause(now, name, f"{name} {latest.version}", what, "edited", node, latest.actor)
    return None
