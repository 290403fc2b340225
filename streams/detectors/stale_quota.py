"""Kueue gave a Workload quota that had been lowered or deleted more than the grace period before.

Only new reservations are judged, since Kueue rightly lets Workloads run on above a lowered quota.
"""

from collections.abc import Iterator
from contextlib import closing

from msgspec import Struct

from streams.admission.quotas import Quotas
from streams.detection.causes import Cause, cause_of
from streams.detection.detector import Detector
from streams.detection.evidence import Grounds
from streams.detection.open_findings import Draft
from streams.kinds.kueue.cluster_queue import CLUSTER_QUEUE, ClusterQueue
from streams.kinds.kueue.cohort import COHORT
from streams.kinds.kueue.workload import KUEUE_WORKLOAD, KueueWorkload
from streams.quantity import format_amount
from streams.state import Change
from streams.timestamps import SECOND, format_clock

_QUOTA_KINDS = (CLUSTER_QUEUE.name, COHORT.name)
_READS = (KUEUE_WORKLOAD.name, *_QUOTA_KINDS)
# The raise that allowed an admission comes by another watch, which may lag.
_HOLD = 10 * SECOND


class Overdraft(Struct):
    time: int
    workload: KueueWorkload
    excess: str  # what it took, and what was left
    cause: Cause
    advice: str


class Memory(Struct):
    held: dict[str, Overdraft] = {}  # by the Workload's uid


class StaleQuota(Detector[Memory]):
    name = "stale-quota"
    memory_type = Memory
    kinds = _READS

    def on_change(self, change: Change) -> None:
        old, new = change.old, change.new
        if change.kind in _QUOTA_KINDS:
            if _edits_quota(change):
                self.memory.held.clear()
                self.context.withdraw_held("stale-policy", "admitted")
            return
        was_waiting = isinstance(old, KueueWorkload) and not old.cluster_queue and not change.listed
        if was_waiting and isinstance(new, KueueWorkload) and new.usage and not new.unmodelled:
            with self.state.supposing(change.kind, {change.key: old}):
                self._judge(new)

    def _judge(self, workload: KueueWorkload) -> None:
        """The state is as it was before the reservation."""
        if workload.cluster_queue not in self.state.table(CLUSTER_QUEUE) or not any(self._excesses(workload)):
            return
        # Kueue may have ceased to count one that is deactivated or being deleted.
        leaving = [key for key, each in self.state.table(KUEUE_WORKLOAD).items() if each.usage and not each.is_wanted]
        with self.state.without(KUEUE_WORKLOAD.name, *leaving):
            now, excess = self.context.now, next(self._excesses(workload), None)
            edits = filter(_edits_quota, self.context.change_log.newest_first(*_QUOTA_KINDS))
            with closing(self.state.rewind(edits)) as undone:
                culprit = next((change for change in undone if not any(self._excesses(workload))), None)
        if excess and culprit and culprit.time < now - self.context.setup.grace:
            self.memory.held[workload.uid] = Overdraft(now, workload, excess, cause_of(culprit), _advice(culprit))
            self.wake_at(now + _HOLD, workload.uid)

    def _excesses(self, workload: KueueWorkload) -> Iterator[str]:
        quotas, queue = Quotas(self.state), workload.cluster_queue
        for flavor, resource, amount in workload.usage if quotas.root(queue) else ():
            if amount > (available := quotas.available(queue, (flavor, resource))):
                took, left = format_amount(resource, amount), format_amount(resource, available)
                yield f"{took} {resource} in flavor {flavor}, where ClusterQueue {queue} had {left} left"

    def on_deadline(self, key: str) -> None:
        context, overdraft = self.context, self.memory.held.pop(key, None)
        if overdraft is None or not context.visibility.clear_throughout(_READS, overdraft.time - context.setup.grace):
            return
        workload, cause = overdraft.workload, overdraft.cause
        draft = Draft(
            "stale-policy",
            "warning",
            cause.trigger,
            cause.time,
            f"Kueue gave Workload {workload.key} {overdraft.excess}. It still counts the quota from before "
            f"{format_clock(cause.time)}, when {cause.clause}.",
            f"{overdraft.advice} Workloads that were admitted keep running.",
            [(cause.time, cause.sentence), (overdraft.time, f"Workload {workload.key} was given {overdraft.excess}.")],
            policy=cause.name.partition("/")[2],
            reason="admitted",
            cause=cause.name,
            workload=f"{KUEUE_WORKLOAD.name}/{workload.key}",
            muted=workload.muted,
        )
        context.report(draft, None, Grounds(_READS, overdraft.time, _READS), subject=workload.uid, lingers=True)


def _edits_quota(change: Change) -> bool:
    old, new = ((getattr(each, "quotas", None), getattr(each, "parent", None)) for each in (change.old, change.new))
    return old != new


def _advice(culprit: Change) -> str:
    if isinstance(culprit.new, ClusterQueue) and culprit.new.is_terminating:
        return "Restart Kueue, which ignores edits to a ClusterQueue that is being deleted."
    return "Restart Kueue, so that it reads the quotas again."
