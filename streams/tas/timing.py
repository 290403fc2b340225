"""Allows for a policy engine's lag: only what has held for a while can be held against it."""

from streams.events import metric_kind
from streams.projections.context import Context
from streams.projections.notifications import AttemptWindow
from streams.tas.policy import Condition


def settled_since(context: Context, window: AttemptWindow) -> int:
    """Return since when a fact must have held for the engine to know it when the pod was decided, backlog or not."""
    grace = context.setup.grace
    return min(context.now - grace, window.earliest - grace // 2)


def was_in_view(context: Context, kind: str, since: int) -> bool:
    return context.watches.clear_throughout((kind,), since) and kind not in context.watches.lossy


def outcomes(context: Context, condition: Condition | None, node: str, since: int) -> set[bool | None]:
    """Return what the condition has come to for the node since then; None for a time that no sample covers."""
    if not context.watches.clear_throughout(map(metric_kind, condition.metrics if condition else ()), since):
        return {None}
    return context.history.outcomes(condition, node, since, context.now)
