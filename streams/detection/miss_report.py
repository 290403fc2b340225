"""The words of a requeue miss."""

from streams.detection.accounting import blame_for
from streams.detection.context import Context
from streams.detection.fit_follower import Wait
from streams.detection.journal import Entry, shorten
from streams.detection.known_bugs import known_bug
from streams.detection.open_findings import Draft
from streams.fit.policy_extender import readings
from streams.kinds.pod import Pod
from streams.policy import enforced_policy
from streams.timestamps import SECOND, format_clock, format_duration, parse_time


def _waiting_since(pod: Pod, wait: Wait) -> int:
    try:
        return min(parse_time(pod.created or pod.first_rejected), wait.first_seen)
    except ValueError:
        return wait.first_seen


def _rejection_entry(pod: Pod, wait: Wait) -> Entry:
    message = shorten(pod.rejection or "")
    if wait.rejected is None:
        return wait.first_seen, f"The pod was first seen, already rejected: {message}"
    return wait.rejected, f"The scheduler rejected the pod: {message}"


def _flush(context: Context, wait: Wait) -> str:
    soonest, latest = (seconds * SECOND for seconds in context.setup.behaviour.flush_seconds)
    if wait.rejected is None or wait.rejected + latest < context.now:
        return f"within {format_duration(latest)} of its last attempt"
    return f"between {format_clock(wait.rejected + soonest)} and {format_clock(wait.rejected + latest)}"


def _advice(context: Context, pod: Pod, wait: Wait) -> str:
    replace = (
        "delete the pod so that its controller makes a new one" if pod.owner else "delete the pod and create it again"
    )
    advice = (
        f"The scheduler's periodic flush should retry it {_flush(context, wait)}. "
        f"To have it tried now, {replace}, or restart the scheduler, which retries every pod."
    )
    blamed, version = blame_for(context, pod).filters, context.setup.behaviour.version
    if bug := wait.cause and known_bug(pod, wait.cause, blamed, version):
        return f"{advice} This is the pattern of {bug.reference} ({bug.versions}): {bug.about}."
    return f"{advice} To report it upstream, `schedaudit export` writes a reproducer."


def draft_miss(context: Context, pod: Pod, wait: Wait, node: str, start: int, doubt: str | None) -> Draft:
    """`start` is when the grace period began, and `doubt` what keeps this from being a warning."""
    assert wait.fits_since is not None
    now, cause, since = context.now, wait.cause, wait.fits_since
    evidence = [_rejection_entry(pod, wait), *context.journal.entries(pod.key, _waiting_since(pod, wait))]
    if cause:
        evidence.append((cause.time, f"{cause.sentence} From then on the pod fits."))
    else:
        evidence.append(
            (since, "The pod fitted as soon as the cluster was in view, so the change behind it was not seen.")
        )
    if start > max(since, wait.rejected or 0):
        evidence.append((start, "The grace period began again here, after a gap, an election or a backlog."))
    enforced = enforced_policy(pod)
    policy = context.state.policies.get(enforced[1]) if enforced else None
    if policy and policy.forbids and (values := readings(policy.forbids, node, context.state.metrics)):
        evidence.append((now, f"The policy {policy.key} forbids {policy.forbids}, and on {node} {values}."))
    waited = format_duration(now - _waiting_since(pod, wait))
    evidence.append((now, f"The pod passes every filter on {node} and is still unbound, after waiting {waited}."))
    if not (context.sees_lease() and context.setup.holds_lease(pod.rules.scheduler)):
        evidence.append((now, "The scheduler's Lease cannot be seen, so an outage was not ruled out."))
    if doubt:
        evidence.append((now, f"This is not certain: {doubt}."))
    fitted = f"{'seems to have' if doubt else 'has'} fitted {node} for {format_duration(now - since)}"
    why = f", since {cause.clause}," if cause else ""
    trigger = cause.trigger if cause else ""
    return Draft(
        "requeue-miss",
        "info" if doubt else "warning",
        f"{trigger} again {wait.episodes}" if wait.episodes else trigger,
        since,
        f"Pod {pod.key} {fitted}{why} but the scheduler has left it pending ({waited} in all).",
        _advice(context, pod, wait),
        evidence,
        node=node,
        cause=cause.name if cause else None,
    )


def draft_unexplained(context: Context, pod: Pod, wait: Wait) -> Draft:
    return Draft(
        "unexplained-rejection",
        "info",
        context.version_of(pod),
        wait.rejected or wait.first_seen,
        f"The model cannot account for the rejection of pod {pod.key}, so the pod is not checked for requeue misses.",
        "If the scheduler has extenders, extra plugins or added affinity, pass its configuration with "
        "--scheduler-config. If it has none, its cache may be out of date, which a restart mends.",
        [_rejection_entry(pod, wait), (context.now, f"It is not accounted for: {shorten(wait.problem or '')}.")],
    )
