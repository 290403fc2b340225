"""Asks whether the model can account for a rejection. If not, the scheduler knows something that it does not."""

import re
from collections.abc import Collection
from typing import NamedTuple

from streams.api.pod import Pod
from streams.cache.changes import LOOK_BACK, Change
from streams.cache.cluster import ClusterState
from streams.events import METRIC
from streams.framework.cycle import SchedulingCycle
from streams.framework.messages import SchedulerMessage, message_of
from streams.framework.registry import FILTERS
from streams.plugins.interface import CycleState
from streams.plugins.unmodelled import unmodelled_in
from streams.projections.causes import Cause, cause_of
from streams.projections.context import Context
from streams.projections.notifications import AttemptWindow
from streams.projections.pending_pods.equivalence_class import EquivalenceClass
from streams.tas.engine import enforced_policy
from streams.tas.extender import PolicyExtender
from streams.timestamps import MINUTE, SECOND
from streams.verdicts import FITS

# Watches of different kinds, ours and the scheduler's, can be this far apart.
REPORTING_DELAY = 2 * SECOND
# The scheduler counts a pod on its node from the decision on, and the binding that shows it takes at least this long.
_BINDING_DELAY = 10 * SECOND
# How a plugin's error begins. That is no verdict on the pod, which is tried again after its backoff.
_ERROR = "running "
_INSUFFICIENT = re.compile(r"Insufficient (\S*\w)")


class RejectionCheck(NamedTuple):
    """The outcome of holding a rejection against the model."""

    problem: str | None = None  # why the rejection is not accounted for
    cause: Cause | None = None  # where the pod fits already: the change that the attempt came too early for
    recheck_after: int = 0  # for how long what is still on its way may yet settle the problem
    fitted_throughout: bool = False  # the problem is that the pod fitted whenever the attempt was made


def check_message(cluster: ClusterState, pod: Pod) -> RejectionCheck:
    """Hold the scheduler's message against the cluster, for a rejection that was not watched."""
    if unmodelled_in(pod, cluster.setup.behaviour):  # the pod is unknown already, whatever the words
        return RejectionCheck()
    if (pod.rejection or "").startswith(_ERROR):
        return RejectionCheck("the attempt ended in an error", recheck_after=MINUTE)
    blamed = message_of(pod, cluster)
    if blamed.unknown:
        return RejectionCheck(f"no modelled filter says {blamed.unknown[0]!r}")
    affinity = pod.spec.node_affinity
    # Some versions leave out the nodes that a pod's node name or local volume rules out beforehand.
    if blamed.is_short and not (pod.claims or (affinity and affinity.named_nodes() is not None)):
        return RejectionCheck("some nodes were rejected with no reason given, as an extender may do")
    if PolicyExtender.name in blamed.unschedulable_plugins and not enforced_policy(pod):
        return RejectionCheck("a policy engine rejected a pod that does not ask for it")
    if clause := _impossible_clause(cluster, pod, blamed):
        return RejectionCheck(clause)
    return RejectionCheck()


def _impossible_clause(cluster: ClusterState, pod: Pod, blamed: SchedulerMessage) -> str | None:
    """Return what the message says that the model could say of this pod in no cluster."""
    state = CycleState(pod, cluster)
    for plugin in FILTERS:
        if plugin.name in blamed.unschedulable_plugins and not plugin.applies(state):
            return f"it blames {plugin.name}, and by the model the pod has nothing for that filter to check"
    for resource in _INSUFFICIENT.findall(pod.rejection or ""):
        if resource not in pod.resources.requests and cluster.setup.behaviour.zero_requests_always_fit:
            return f"it says that {resource} is short, and by the model the pod requests none"
    return None


def check_rejection(
    context: Context, pod_class: EquivalenceClass, pod: Pod, window: AttemptWindow, *, is_repeat: bool
) -> RejectionCheck:
    """Compare a rejection that has just arrived with the model.

    At some moment of the attempt each plugin that the message names must have rejected some node, and at some moment
    the pod must have fitted none.
    """
    cluster, watches = context.cluster, context.watches
    if unmodelled_in(pod, cluster.setup.behaviour):
        return RejectionCheck()
    by_message, cycle = check_message(cluster, pod), pod_class.prepare()
    if by_message.problem or not watches.clear_throughout(pod_class.reads, context.now - REPORTING_DELAY):
        return by_message
    message = message_of(pod, cluster)
    fits = cycle.find_feasible_node() if pod_class.feasible_node is not None else None
    unexplained, cause = set(message.unschedulable_plugins), None
    if not watches.partial.isdisjoint(pod_class.reads):  # an unseen object may be what a plugin rejected
        is_certain = fits and SchedulingCycle(pod, cluster).filter(fits).verdict == FITS
        if not is_certain or not watches.lossy.isdisjoint(pod_class.reads):
            return by_message
        unexplained &= {PolicyExtender.name}
    if fits and PolicyExtender.name in unexplained and (cause := _policy_lag(context, pod, fits.key)):
        unexplained.remove(PolicyExtender.name)
        fits = None
    unexplained -= _rejecting_any_node(cycle, unexplained)
    if not (fits or unexplained):
        return RejectionCheck(None, cause)
    earliest = window.earliest - REPORTING_DELAY
    if is_repeat:  # an Event told of it, and those wait in a rate limiter of their own
        earliest = min(earliest, context.now - LOOK_BACK)
    with cluster.fork() as fork:
        for change in cycle.changes_since(earliest):
            fork.undo(change)
            then = SchedulingCycle(cluster.pending.get(pod.key, pod), cluster)
            unexplained -= _rejecting_any_node(then, unexplained, change)
            if fits and (other := then.find_feasible_node(fits.key)):
                fits = other
            elif fits:
                cause = cause or cause_of(change)
                fits = None if _could_be_about(message, then, fits.key) else fits
            if not (fits or unexplained):
                return RejectionCheck(None, cause)
    if fits:
        return RejectionCheck(
            f"by the model it fitted {fits.key}", recheck_after=_BINDING_DELAY, fitted_throughout=True
        )
    return RejectionCheck(f"the model finds no node that {min(unexplained)} objects to", recheck_after=_BINDING_DELAY)


def find_unconfirmed(pod_class: EquivalenceClass, pod: Pod) -> dict[str, list[str]]:
    """Return the plugins that the pod's message names and that reject no node, each with the kinds that it reads."""
    cycle = pod_class.prepare()
    named = set(message_of(pod, cycle.cluster).unschedulable_plugins)
    named -= _rejecting_any_node(cycle, named)
    return {plugin.name: sorted(plugin.reads) for plugin in cycle.filters if plugin.name in named}


def is_explained_now(pod_class: EquivalenceClass, pod: Pod) -> bool:
    """Return whether the pod fits no node, and each plugin that its message names rejects some."""
    cycle = pod_class.prepare()
    named = message_of(pod, cycle.cluster).unschedulable_plugins
    return pod_class.feasible_node is None and _rejecting_any_node(cycle, named) == named


def _rejecting_any_node(cycle: SchedulingCycle, names: Collection[str], undone: Change | None = None) -> set[str]:
    """Return those of the plugins that reject some node. None did before `undone`, if given, was undone."""
    is_narrow = undone is not None and undone.kind in ("Pod", "Node") and not undone.edits_pod
    among = undone.nodes if undone and is_narrow else None
    return {
        plugin.name
        for plugin in cycle.filters
        if plugin.name in names and any(cycle.nodes_rejected_by(plugin, None if plugin.is_cross_node else among))
    }


def _could_be_about(message: SchedulerMessage, cycle: SchedulingCycle, name: str) -> bool:
    """Return whether the message could be about this earlier state of a node that is feasible now."""
    nodes = cycle.cluster.nodes
    if name not in nodes:
        return message.nodes in (None, len(nodes))
    return any(
        plugin.name in message.unschedulable_plugins and plugin.obstacles(nodes[name]) for plugin in cycle.filters
    )


def _policy_lag(context: Context, pod: Pod, node: str) -> Cause | None:
    """Return the change of a metric or a policy that the policy engine had not caught up with, if there is one."""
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
