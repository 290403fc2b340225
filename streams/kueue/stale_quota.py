"""Detects that Kueue gave a Workload quota that had been lowered or deleted more than the grace period before.

Only new reservations are judged, since Kueue rightly lets Workloads run on above a lowered quota.
"""

from collections.abc import Iterator

from msgspec import Struct

from streams.cache.changes import Change
from streams.detectors.detector import Detector
from streams.detectors.evidence import Grounds
from streams.kueue.api.cluster_queue import CLUSTER_QUEUE, ClusterQueue
from streams.kueue.api.cohort import COHORT
from streams.kueue.api.workload import KUEUE_WORKLOAD, KueueWorkload
from streams.kueue.model.quotas import Quotas
from streams.projections.causes import Cause, cause_of
from streams.projections.open_findings import Draft
from streams.quantity import format_amount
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


class State(Struct):
    held: dict[str, Overdraft] = {}  # by the Workload's uid


class StaleQuota(Detector[State]):
    name = "stale-quota"
    state_type = State
    kinds = _READS

    def on_change(self, change: Change) -> None:
        old, new = change.old, change.new
        if change.kind in _QUOTA_KINDS:
            if _edits_quota(change):
                self.state.held.clear()
                self.reporter.withdraw_held("stale-policy", "admitted")
            return
        was_waiting = isinstance(old, KueueWorkload) and not old.cluster_queue and not change.listed
        if was_waiting and isinstance(new, KueueWorkload) and new.usage and not new.unmodelled:
            with self.cluster.fork() as fork:
                fork.undo(change)
                self._judge(new)

    def _judge(self, workload: KueueWorkload) -> None:
        """Judge a reservation against the cluster, which must be as it was before it."""
        if workload.cluster_queue not in self.cluster.table(CLUSTER_QUEUE) or not any(self._excesses(workload)):
            return
        # Kueue may have ceased to count one that is deactivated or being deleted.
        leaving = [
            key for key, other in self.cluster.table(KUEUE_WORKLOAD).items() if other.usage and not other.is_wanted
        ]
        with self.cluster.fork() as fork:
            fork.remove(KUEUE_WORKLOAD.name, *leaving)
            now, excess = self.context.now, next(self._excesses(workload), None)
            changes = self.cluster.changes.since(0, _QUOTA_KINDS)
            edits = (change for change in changes if _edits_quota(change) and not change.is_first_sight)
            blocking = self.cluster.undo_until(edits, lambda: not any(self._excesses(workload)))
        if excess and blocking and blocking.time < now - self.context.setup.grace:
            self.state.held[workload.uid] = Overdraft(now, workload, excess, cause_of(blocking), _advice(blocking))
            self.set_timer(now + _HOLD, workload.uid)

    def _excesses(self, workload: KueueWorkload) -> Iterator[str]:
        quotas, queue = Quotas(self.cluster), workload.cluster_queue
        for flavor, resource, amount in workload.usage if quotas.root(queue) else ():
            if amount > (available := quotas.available(queue, (flavor, resource))):
                took, left = format_amount(resource, amount), format_amount(resource, available)
                yield f"{took} {resource} in flavor {flavor}, where ClusterQueue {queue} had {left} left"

    def on_timer(self, key: str) -> None:
        context, overdraft = self.context, self.state.held.pop(key, None)
        if overdraft is None or not context.watches.clear_throughout(_READS, overdraft.time - context.setup.grace):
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
        self.reporter.report(draft, None, Grounds(_READS, overdraft.time, _READS), subject=workload.uid, lingers=True)


def _edits_quota(change: Change) -> bool:
    old, new = (
        (getattr(record, "quotas", None), getattr(record, "parent", None)) for record in (change.old, change.new)
    )
    return old != new


def _advice(blocking: Change) -> str:
    if isinstance(blocking.new, ClusterQueue) and blocking.new.is_terminating:
        return "Restart Kueue, which ignores edits to a ClusterQueue that is being deleted."
    return "Restart Kueue, so that it reads the quotas again."
