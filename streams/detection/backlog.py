"""Pods that the scheduler has not tried yet. While one is ahead of a pod in the queue, that pod is not missed."""

from msgspec import Struct

from streams.detection.context import Context
from streams.kinds.pod import Pod


def _is_queued(context: Context, pod: Pod) -> bool:
    rules = pod.rules
    # A pod with device claims is never tried while one of them is missing, which cannot be seen.
    held_back = rules.gates or pod.terminating or rules.has_device_claims or rules.unmodelled
    return pod.rejection is None and not held_back and pod.key not in context.state.assumptions


def _queue_of(context: Context, pod: Pod) -> str:
    """The profiles of one scheduler share a queue."""
    return "" if context.setup.holds_lease(pod.rules.scheduler) else pod.rules.scheduler


class Backlog(Struct):
    untried: dict[str, dict[str, tuple[int, int]]] = {}  # by queue and pod: when first seen, and priority; oldest first
    cleared: dict[str, dict[int, int]] = {}  # by queue and priority: when a pod that had waited long was last taken

    def note(self, context: Context, key: str) -> None:
        pod = context.state.pending.get(key)
        if pod and _is_queued(context, pod):
            self.untried.setdefault(_queue_of(context, pod), {}).setdefault(key, (context.now, pod.rules.priority))
            return
        for queue, waiting in self.untried.items():
            if key in waiting:
                seen, priority = waiting.pop(key)
                if context.now - seen > context.setup.backoff and key in context.state.pods:
                    self.cleared.setdefault(queue, {})[priority] = context.now

    def cleared_at(self, context: Context, pod: Pod) -> int:
        """The pod's turn came no sooner than this."""
        cleared = self.cleared.get(_queue_of(context, pod), {})
        return max((time for priority, time in cleared.items() if priority >= pod.rules.priority), default=0)

    def is_ahead_of(self, context: Context, pod: Pod, requeued: int) -> bool:
        """A pod of higher priority counts once it has waited long, since in a busy cluster there always is one."""
        mine = pod.rules.priority
        for seen, priority in self.untried.get(_queue_of(context, pod), {}).values():
            if seen > max(requeued, context.now - context.setup.backoff):
                break
            if priority > mine or (priority == mine and seen <= requeued):
                return True
        return False
