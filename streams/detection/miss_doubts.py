"""What can excuse a pod that fits and is still pending."""

from streams.detection.accounting import blame_for
from streams.detection.context import Context
from streams.fit.shape import Shape
from streams.kinds.pod import Pod


def watched_since(context: Context, shape: Shape) -> int | None:
    """Since when every watch that the verdict depends on has been in view. None while one is blind."""
    shape.prepare()
    clear = context.visibility.clear_since(shape.reads)
    claims_clear = context.visibility.clear_since(("PersistentVolumeClaim",))
    if clear is None or (claims_clear is not None and claims_clear <= clear):
        return clear
    # An assumed pod may be holding the room unseen.
    return claims_clear if any(each.claims for each in context.state.pending.values()) else clear


def was_scheduler_up(context: Context, pod: Pod, start: int) -> bool:
    """A Lease outlives its holder by 15 s. So ask for a renewal from after the longest backoff."""
    if not context.setup.holds_lease(pod.rules.scheduler):
        return True
    if context.is_open("scheduler-down", ""):
        return False
    needed = start + min(context.setup.backoff, context.setup.grace // 2)
    return not context.sees_lease() or (context.leadership.renewed or 0) >= needed


def unseen_excuse(context: Context, pod: Pod, shape: Shape, node: str) -> str | None:
    """What keeps a miss from being more than `info`."""
    visibility, rules = context.visibility, pod.rules
    if lossy := visibility.lossy & shape.reads:
        return f"some {min(lossy)} events were lost"
    if visibility.may_hide_pods(node):
        return f"{node} may hold pods from before the log began"
    counts_pods = rules.affinity or rules.anti_affinity or rules.spread
    looks_afar = counts_pods or "InterPodAffinity" in blame_for(context, pod).filters
    unseen = visibility.partial & (shape.reads if looks_afar else shape.reads - {"Pod", "Node"})
    return f"{min(unseen)} objects from before the log began may be in the way" if unseen else None
