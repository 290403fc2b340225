"""Writes the `requeue-miss` and `unexplained-rejection` findings."""

from streams.detection.accounting import blame_for
from streams.detection.context import Context
from streams.detection.fit_follower import RejectedPod
from streams.detection.journal import Entry, rejection_entry, shorten
from streams.detection.known_bugs import known_bug
from streams.detection.open_findings import Draft
from streams.events import METRIC
from streams.fit.policy_extender import readings
from streams.kinds.pod import Pod
from streams.policy import POLICY_KINDS, enforced_policy
from streams.timestamps import SECOND, format_clock, format_duration, parse_time

UNEXPLAINED = "unexplained-rejection"


def _waiting_since(pod: Pod, rejected: RejectedPod) -> int:
    try:
        return min(parse_time(pod.created or pod.first_rejected), rejected.first_seen)
    except ValueError:
        return rejected.first_seen


def _rejection_entry(pod: Pod, rejected: RejectedPod) -> Entry:
    if rejected.time is None:
        return rejected.first_seen, f"The pod was first seen, already rejected: {shorten(pod.rejection or '')}"
    return rejection_entry(rejected.time, pod)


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
    blamed, version = blame_for(context, pod).filters, context.setup.behaviour.version
    kind = rejected.cause.name.partition("/")[0] if rejected.cause else ""
    if kind == METRIC or kind in POLICY_KINDS:
        about = "a metric's recovery or a policy's change is no event to the scheduler"
        return f"This is the pattern of intel/platform-aware-scheduling#149 (in every version): {about}."
    if bug := rejected.cause and known_bug(pod, blamed, rejected.cause.change_for(pod.key), version):
        source = f"the pattern of {bug.report}" if bug.report else "a known pattern, which `schedaudit hunt` found"
        return f"This is {source} (in {bug.releases}): the scheduler retries no pod when {bug.about}."
    return "To report it upstream, `schedaudit export` writes a reproducer."


def draft_miss(context: Context, pod: Pod, rejected: RejectedPod, node: str, start: int) -> Draft:
    """Return the finding for a pod that fits the node. `start` is when its grace period began."""
    assert rejected.fits_since is not None
    now, cause, since = context.now, rejected.cause, rejected.fits_since
    evidence = [_rejection_entry(pod, rejected), *context.journal.entries(pod.key, _waiting_since(pod, rejected))]
    if cause:
        evidence.append((cause.time, f"{cause.sentence} From then on the pod fits."))
    else:
        evidence.append(
            (since, "The pod fitted as soon as the cluster was in view, so the change behind it was not seen.")
        )
    if start > max(since, rejected.time or 0):
        evidence.append((start, "The grace period began again here, after a gap or an election."))
    enforced = enforced_policy(pod)
    policy = context.state.tables[enforced[0].kind].get(enforced[1]) if enforced else None
    if policy and policy.forbids and (values := readings(policy.forbids, node, context.state.metrics)):
        evidence.append((now, f"The policy {policy.key} forbids {policy.forbids}, and on {node} {values}."))
    waited = format_duration(now - _waiting_since(pod, rejected))
    evidence.append((now, f"The pod passes every filter on {node} and is still unbound, after waiting {waited}."))
    # The summary is read at any time while the finding is open, so it gives a time and no duration.
    start_of_fit = f"{format_clock(since)}, when {cause.clause}" if cause else format_clock(since)
    trigger, upstream = cause.trigger if cause else "", _upstream(context, pod, rejected)
    return Draft(
        "requeue-miss",
        "warning",
        f"{trigger} again {rejected.episodes}" if rejected.episodes else trigger,
        since,
        f"Pod {pod.key} has fitted {node} since {start_of_fit}, but the scheduler has left it pending.",
        f"{_advice(context, pod, rejected)} {upstream}",
        evidence,
        node=node,
        cause=cause.name if cause else None,
        recap=f"Pod {pod.key} fitted {node} from {start_of_fit}, but the scheduler left it pending.",
        follow_up=f"The wait is over, and nothing needs doing for this pod. {upstream}",
    )


def draft_unexplained(context: Context, pod: Pod, rejected: RejectedPod) -> Draft:
    return Draft(
        UNEXPLAINED,
        "info",
        context.version_of(pod),
        rejected.time or rejected.first_seen,
        f"The model cannot account for the rejection of pod {pod.key}, so the pod is not checked for requeue misses.",
        "If the scheduler has extenders, extra plugins or added affinity, pass its configuration with "
        "--scheduler-config. If it has none, its cache may be out of date, which a restart mends.",
        [
            _rejection_entry(pod, rejected),
            (context.now, f"It is not accounted for: {shorten(rejected.problem or '')}."),
        ],
        recap=f"The model could not account for a rejection of pod {pod.key}.",
    )
