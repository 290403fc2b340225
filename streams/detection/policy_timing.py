"""A policy engine lags its policies and metrics, so only what has held for a while can be held against it."""

from streams.detection.context import Context
from streams.detection.scheduler_queues import QueuePosition
from streams.kinds.pod import Pod
from streams.kinds.policy import Condition
from streams.state.visibility import metric_kind


def settled_since(context: Context, pod: Pod) -> int:
    """What has held since then was known to the engine when the pod was decided, even behind a backlog."""
    grace = context.setup.grace
    return min(context.now - grace, QueuePosition(context, pod).earliest_decision() - grace // 2)


def was_in_view(context: Context, kind: str, since: int) -> bool:
    return context.visibility.clear_throughout((kind,), since) and kind not in context.visibility.lossy


def outcomes(context: Context, condition: Condition | None, node: str, since: int) -> set[bool | None]:
    """What the condition has come to for the node since then; None for a time that no sample covers."""
    if not context.visibility.clear_throughout(map(metric_kind, condition.metrics if condition else ()), since):
        return {None}
    return context.history.outcomes(condition, node, since, context.now)
