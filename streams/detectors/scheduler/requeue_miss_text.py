"""Puts a requeue miss into words."""

from streams.api.pod import Pod
from streams.detectors.scheduler.known_bugs import known_bug
from streams.events import METRIC
from streams.framework.messages import message_of
from streams.projections.context import Context
from streams.projections.open_findings import Draft
from streams.projections.pending_pods.projection import RejectedPod
from streams.tas.engine import POLICY_KINDS, enforced_policy
from streams.tas.extender import readings
from streams.timestamps import SECOND, format_clock, format_duration, time_or


def _waiting_since(pod: Pod, rejected: RejectedPod) -> int:
    return min(time_or(pod.created or pod.first_rejected, rejected.first_seen), rejected.first_seen)


def _flush(context: Context, rejected: RejectedPod) -> str:
    soonest, latest = (seconds * SECOND for seconds in context.setup.behaviour.flush_seconds)
    if rejected.time is None or rejected.time + latest < context.now:
        return f"within {format_duration(latest)} of its last attempt"
    return f"between {format_clock(rejected.time + soonest)} and {format_clock(rejected.time + latest)}"


def _advice(context: Context, pod: Pod, rejected: RejectedPod) -> str:
    replace = (
        "delete the pod so that its controller makes a new one" if pod.owner else "delete the pod and create it again"
    )
    return (
        f"The scheduler's periodic flush should retry it {_flush(context, rejected)}. "
        f"To have it tried now, {replace}, or restart the scheduler, which retries every pod."
    )


def _upstream(context: Context, pod: Pod, rejected: RejectedPod) -> str:
    blamed, version = message_of(pod, context.cluster).unschedulable_plugins, context.setup.behaviour.version
    kind = rejected.cause.name.partition("/")[0] if rejected.cause else ""
    if kind == METRIC or kind in POLICY_KINDS:
        about = "a metric's recovery or a policy's change is no event to the scheduler"
        return f"This is the pattern of intel/platform-aware-scheduling#149 (in every version): {about}."
    if bug := rejected.cause and known_bug(pod, blamed, rejected.cause.change_for(pod.key), version):
        source = f"the pattern of {bug.report}" if bug.report else "a known pattern, which `schedaudit hunt` found"
        return f"This is {source} (in {bug.releases}): the scheduler retries no pod when {bug.about}."
    return "To report it upstream, `schedaudit export` writes a reproducer."


def draft_miss(context: Context, pod: Pod, rejected: RejectedPod, node: str, start: int, reports: int) -> Draft:
    """Return the finding for a pod that fits the node. Its grace period began at `start`, after so many `reports`."""
    assert rejected.fits_since is not None
    now, cause, since = context.now, rejected.cause, rejected.fits_since
    evidence = [rejected.evidence(pod), *context.scheduler_log.entries(pod.key, _waiting_since(pod, rejected))]
    if cause:
        evidence.append((cause.time, f"{cause.sentence} From then on the pod fits."))
    else:
        evidence.append(
            (since, "The pod fitted as soon as the cluster was in view, so the change behind it was not seen.")
        )
    if start > max(since, rejected.time or 0):
        evidence.append((start, "The grace period began again here, after a gap or an election."))
    enforced = enforced_policy(pod)
    policy = context.cluster.tables[enforced[0].kind].get(enforced[1]) if enforced else None
    if policy and policy.forbids and (values := readings(policy.forbids, node, context.cluster.metrics)):
        evidence.append((now, f"The policy {policy.key} forbids {policy.forbids}, and on {node} {values}."))
    waited = format_duration(now - _waiting_since(pod, rejected))
    evidence.append((now, f"The pod passes every filter on {node} and is still unbound, after waiting {waited}."))
    # The summary is read at any time while the finding is open, so it gives a time and no duration.
    start_of_fit = f"{format_clock(since)}, when {cause.clause}" if cause else format_clock(since)
    trigger, upstream = cause.trigger if cause else "", _upstream(context, pod, rejected)
    return Draft(
        "requeue-miss",
        "warning",
        f"{trigger} again {reports}" if reports else trigger,
        since,
        f"Pod {pod.key} has fitted {node} since {start_of_fit}, but the scheduler has left it pending.",
        f"{_advice(context, pod, rejected)} {upstream}",
        evidence,
        node=node,
        cause=cause.name if cause else None,
        recap=f"Pod {pod.key} fitted {node} from {start_of_fit}, but the scheduler left it pending.",
        follow_up=f"The wait is over, and nothing needs doing for this pod. {upstream}",
    )
