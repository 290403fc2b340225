"""The `scheduler-backlog` finding, which any detector raises when a pod has waited long for its turn."""

from streams.detection.context import Context
from streams.detection.open_findings import Draft
from streams.detection.scheduler_queues import QueuePosition
from streams.kinds.pod import Pod
from streams.timestamps import MINUTE, format_clock, format_duration

BACKLOG = "scheduler-backlog"
# Waves that are closer together than this are one backlog.
_CLEARS_AFTER = MINUTE


def note_long_wait(context: Context, pod: Pod, since: int) -> None:
    """The pod has been due since then. That is a backlog if the scheduler has been at work on others all the while."""
    position, watched = QueuePosition(context, pod), context.visibility.clear_since(("Pod",))
    if watched is None or not context.setup.judges(pod.rules.scheduler):
        return
    since = max(since, watched, position.last_silence(), context.leadership.elected)
    if context.now - since < context.setup.grace or position.answered_promptly(since):
        return
    if not context.is_open(BACKLOG, ""):
        context.inform(_draft(context, pod, since), None)
    context.clear_after(BACKLOG, "", _CLEARS_AFTER)


def _draft(context: Context, pod: Pod, since: int) -> Draft:
    now, untried = context.now, len(context.queues.queue_of(context.setup, pod).untried)
    waited = format_duration(now - since)
    tuning = (
        "raise clientConnection.qps and burst in its configuration, and look for a slow extender or for many pods "
        "of high priority that are retried in vain."
    )
    return Draft(
        BACKLOG,
        "info",
        f"{pod.uid} {context.version_of(pod)}",
        since,
        f"The scheduler has been working through a backlog since {format_clock(since)}, "
        f"and pods wait {waited} or more for their turn.",
        f"It clears by itself, and misses are not judged until the scheduler is past them. If it is frequent, {tuning}",
        [
            (since, f"Pod {pod.key} was due to be tried."),
            (now, f"It has waited {waited}, and the scheduler has been deciding other pods."),
            (now, f"Unbound pods: {len(context.state.pending)}, of which {untried} have not been tried."),
        ],
        recap=f"The scheduler had a backlog from {format_clock(since)}, and pods waited {waited} or more.",
        follow_up=f"Nothing needs doing now. If the scheduler often falls behind, {tuning}",
    )
