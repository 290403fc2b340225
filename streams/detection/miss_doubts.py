"""What can excuse a pod that fits and is still pending."""

from streams.detection.context import Context
from streams.detection.evidence import may_be_held_by_plugin
from streams.detection.fit_follower import RejectedPod
from streams.fit import Subject, filters_for, first_objector
from streams.fit.shape import Shape
from streams.kinds.pod import Pod
from streams.timestamps import SECOND, format_clock, parse_time

# A pod's deletion requeues those that it kept waiting. A miss that this will end so soon comes with any rollout.
_IMMINENT = 30 * SECOND


def watched_since(context: Context, shape: Shape) -> int | None:
    """Since when every watch that the verdict depends on has been in view. None while one is blind."""
    shape.prepare()
    clear = context.visibility.clear_since(shape.reads)
    claims_clear = context.visibility.clear_since(("PersistentVolumeClaim",))
    if clear is None or (claims_clear is not None and claims_clear <= clear):
        return clear
    # An assumed pod may be holding the room unseen.
    return claims_clear if any(each.claims for each in context.state.pending.values()) else clear


def was_scheduler_up(context: Context, pod: Pod, due: int) -> bool:
    """As far as its Lease tells. A Lease outlives its holder by 15 s, so it must have been renewed from `due` on."""
    if not context.setup.holds_lease(pod.rules.scheduler):
        return True
    if context.is_reported("scheduler-down", ""):
        return False
    return not context.sees_lease() or (context.leadership.renewed or 0) >= due


def gang_doubt(context: Context, pod: Pod, node: str) -> str | None:
    """Return why the node may not be free: a plugin may hold another pod there, which the scheduler counts."""
    state = context.state
    for other in list(state.pending_gang_members.values()):
        if other.key != pod.key and not other.rules.gates and may_be_held_by_plugin(context, other):
            filters = [plugin for plugin in filters_for(Subject(other, state, context.setup)) if not plugin.may_doubt]
            if context.setup.judges(other.rules.scheduler) and not first_objector(filters, state.nodes[node]):
                return f"a plugin may hold pod {other.key}, which is one of a gang, on {node}"
    return None


def standing_rejection(rejected: RejectedPod) -> str | None:
    """Return why a listed rejection may still hold: nothing has changed that a filter which it blames reads."""
    changed = rejected.cause.name.partition("/")[0] if rejected.cause else ""
    for plugin, reads in (rejected.unconfirmed or {}).items():
        if changed not in reads:
            return f"the scheduler's last message blames {plugin}, which rejects no node in the model"
    return None


def passing_doubt(context: Context, rejected: RejectedPod) -> str | None:
    """Why a miss is only `info` for now: the pod that caused it is terminating, and is about to go."""
    kind, _, key = rejected.cause.name.partition("/") if rejected.cause else ("", "", "")
    other = context.state.pods.get(key) if kind == "Pod" else None
    try:
        deadline = parse_time(other.deadline) if other and other.deadline else None
    except ValueError:
        return None
    if deadline is None or not context.now - context.setup.grace < deadline <= context.now + _IMMINENT:
        return None
    return f"pod {key} is to be gone by {format_clock(deadline)}, and its deletion will have this pod tried again"
