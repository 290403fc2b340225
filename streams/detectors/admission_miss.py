"""Kueue refused a Workload, a change has made it admissible, and Kueue does not try it again.

Workloads are reviewed together, shortly after a change. For one that is admissible then, the changes since the last
review are stepped back to find the one that made it so.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import filterfalse, takewhile

from msgspec import Struct

from streams.admission.last_refusal import LastRefusal
from streams.admission.model import KINDS_READ, AdmissionModel
from streams.detection.admission_report import KIND, Opportunity, RefusalTime, draft_admission_miss
from streams.detection.causes import Cause, cause_of
from streams.detection.context import Context
from streams.detection.detector import Detector
from streams.detection.evidence import Grounds, Inaction
from streams.detection.journal import Entry
from streams.kinds.kueue.cluster_queue import ClusterQueue
from streams.kinds.kueue.lease import KUEUE_LEASE
from streams.kinds.kueue.local_queue import LOCAL_QUEUE
from streams.kinds.kueue.refusals import Clause
from streams.kinds.kueue.workload import KUEUE_WORKLOAD, KueueWorkload
from streams.kinds.lease import Lease
from streams.state import Change
from streams.timestamps import SECOND
from streams.verdicts import FITS

_REVIEW = ""  # its deadline's key; the others are Workloads' keys
_REVIEW_AFTER = 2 * SECOND
# A refusal that arrives this soon after a change may have been decided before it.
_IN_FLIGHT = SECOND
# Kueue pauses for up to 0.1 s after each attempt in vain, and one that repeats its message leaves no trace.
_PER_ATTEMPT = SECOND // 5


class Memory(Struct):
    refusals: dict[str, RefusalTime] = {}
    opportunities: dict[str, Opportunity] = {}
    reported: dict[str, str] = {}  # the uid for each key
    unreviewed_since: int | None = None
    unblocked: int = 0  # when waitForPodsReady last ceased to hold up all admissions
    renewed: int = 0  # Kueue's Lease
    elected: int = 0
    is_blocked: bool = False  # by waitForPodsReady
    decided: int = 0  # when Kueue last refused a Workload or gave it quota


class AdmissionMiss(Detector[Memory]):
    name = KIND
    memory_type = Memory
    kinds = (*KINDS_READ, KUEUE_LEASE.name)

    def __init__(self, context: Context, memory: Memory | None = None) -> None:
        super().__init__(context, memory)
        self._model: AdmissionModel | None = None

    def on_change(self, change: Change) -> None:
        memory = self.memory
        if change.kind == KUEUE_LEASE.name:
            self._note_lease(change)
            return
        self._model = None
        if change.kind == KUEUE_WORKLOAD.name:
            self._note_workload(change)
        if not memory.refusals:
            return
        if memory.reported:
            self._resolve_those_that_no_longer_fit(change)
        if memory.unreviewed_since is None:
            memory.unreviewed_since = change.time
            self.wake_at(change.time + min(_REVIEW_AFTER, self.context.setup.grace), _REVIEW)

    def on_visible(self, kinds: Collection[str]) -> None:
        for key in self.memory.opportunities:
            self.wake_at(self.context.now, key)

    def on_deadline(self, key: str) -> None:
        self._review()
        if key in self.memory.opportunities:
            self._judge(self.state.table(KUEUE_WORKLOAD)[key])

    def _current_model(self) -> AdmissionModel:
        """Many Workloads fall due at one moment, and share their verdicts."""
        self._model = self._model or AdmissionModel(self.state)
        return self._model

    def _note_lease(self, change: Change) -> None:
        memory, old, new = self.memory, change.old, change.new
        if not isinstance(new, Lease) or not new.holder or (old is None and change.listed):
            return
        has_lapsed = memory.renewed and change.time - memory.renewed > new.duration_seconds * SECOND
        if has_lapsed or not isinstance(old, Lease) or (old.holder, old.acquired) != (new.holder, new.acquired):
            memory.elected = change.time
        memory.renewed = change.time
        self._wake_those_that_await_activity()

    def _wake_those_that_await_activity(self) -> None:
        for key, opportunity in self.memory.opportunities.items():
            if opportunity.awaits_activity:
                self.wake_at(self.context.now, key)

    def _note_blocking(self, has_admitted: bool) -> None:
        """Follow whether waitForPodsReady blocks admission, which shows only in the Workload at which Kueue stopped.

        Kueue goes on waiting if that Workload is deleted.
        """
        memory, index = self.memory, self.state.kueue
        if index.awaiting_pods_ready:
            memory.is_blocked = True
        elif memory.is_blocked and (has_admitted or not index.lacking_ready_pods):
            memory.is_blocked, memory.unblocked = False, self.context.now
            self.on_visible(())

    def _note_workload(self, change: Change) -> None:
        memory, key = self.memory, change.key
        old, new = (each if isinstance(each, KueueWorkload) else None for each in (change.old, change.new))
        is_decision = _is_decision(old, new)
        self._note_blocking(has_admitted=bool(is_decision and new and new.cluster_queue))
        if is_decision and not change.listed:
            memory.decided = change.time
            self._wake_those_that_await_activity()
        if new is None or new.phase != "queued" or new.refusal is None:
            memory.refusals.pop(key, None)
            self._end(key, _ending(change))
        elif key not in memory.refusals or not old or (old.refusal, old.pod_sets) != (new.refusal, new.pod_sets):
            memory.refusals[key] = RefusalTime(change.time, is_listed=change.listed)
            self._end(key, "Kueue tried it again, and refused it anew.")
        if old and memory.opportunities:
            self._note_activity(old, new)

    def _note_activity(self, old: KueueWorkload, new: KueueWorkload | None) -> None:
        """Freed quota has Kueue start over with the queues around, and a decision shows how far it has got."""
        frees_quota = old.usage and (new is None or new.usage != old.usage)
        model, workloads = self._current_model(), self.state.table(KUEUE_WORKLOAD)
        queue = model.queue_of(old) if frees_quota or _is_decision(old, new) else None
        if queue is None:
            return
        affected = set(model.quotas.queues_around(queue.key)) if frees_quota else {queue.key}
        for key, opportunity in self.memory.opportunities.items():
            its_queue = model.queue_of(workloads[key])
            is_ahead = old.place_in_queue < workloads[key].place_in_queue or queue.orders_by_usage
            if its_queue and its_queue.key in affected and (frees_quota or is_ahead):
                opportunity.quiet_since = self.context.now

    def _end(self, key: str, ending: str) -> None:
        self.memory.opportunities.pop(key, None)
        if uid := self.memory.reported.pop(key, None):
            self.context.resolve(KIND, uid, ending)

    def _resolve_those_that_no_longer_fit(self, change: Change) -> None:
        model, workloads = self._current_model(), self.state.table(KUEUE_WORKLOAD)
        for key in [key for key in self.memory.reported if model.verdict(workloads[key]).verdict != FITS]:
            self._end(key, f"It is no longer admissible, as {cause_of(change).clause}.")

    def _review(self) -> None:
        memory, since = self.memory, self.memory.unreviewed_since
        if since is None:
            return
        memory.unreviewed_since = None
        self._compare_new_refusals(since - _IN_FLIGHT)
        model, workloads = self._current_model(), self.state.table(KUEUE_WORKLOAD)
        admissible = {key: workloads[key] for key in memory.refusals if model.verdict(workloads[key]).verdict == FITS}
        for key in sorted(memory.opportunities.keys() - admissible.keys()):
            self._end(key, "It is no longer admissible.")
        unreported = [workload for key, workload in admissible.items() if key not in memory.reported]
        causes = self._causes(unreported, since - _IN_FLIGHT)
        for key in (workload.key for workload in unreported):
            cause, refusal, known = causes.get(key), memory.refusals[key], memory.opportunities.get(key)
            if cause and refusal.time > cause.time + _IN_FLIGHT:
                memory.opportunities.pop(key, None)  # Kueue knew of the change, so the model lacks something
            elif (cause and not (known and known.cause == cause)) or (refusal.is_listed and not known):
                began = cause.time if cause else max(since, refusal.time)
                memory.opportunities[key] = Opportunity(began, began, cause)
                self.wake_at(began + self.context.setup.grace, key)

    def _compare_new_refusals(self, since: int) -> None:
        """Note the clauses of each new refusal that the model could not explain at any moment from that time on."""
        memory, model, workloads = self.memory, self._current_model(), self.state.table(KUEUE_WORKLOAD)
        visibility = self.context.visibility
        new = {
            key: workloads[key]
            for key, refusal in memory.refusals.items()
            if refusal.unexplained is None and visibility.clear_since(model.kinds_read(workloads[key])) is not None
        }
        clauses = _unexplained(model, new, {key: workload.clauses for key, workload in new.items()})
        with closing(self.state.rewind(self._changes_since(since) if clauses else ())) as undone:
            for _ in undone:
                clauses = _unexplained(AdmissionModel(self.state), new, clauses)
                if not clauses:
                    break
        for workload in new.values():
            if queue := model.queue_of(workload):
                last = LastRefusal(model, workload, queue)
                memory.refusals[workload.key].unexplained = list(map(last.unexplained, clauses.get(workload.key, ())))

    def _changes_since(self, since: int) -> Iterator[Change]:
        return takewhile(lambda change: change.time >= since, self.context.change_log.newest_first(*KINDS_READ))

    def _causes(self, admissible: list[KueueWorkload], since: int) -> dict[str, Cause]:
        """For each, the last change from that time on before which it was not admissible, if there is one."""
        causes: dict[str, Cause] = {}
        with closing(self.state.rewind(self._changes_since(since) if admissible else ())) as undone:
            for change in undone:
                model = AdmissionModel(self.state)
                if blocked := [each.key for each in admissible if model.verdict(each).verdict != FITS]:
                    causes |= dict.fromkeys(blocked, cause_of(change))
                    admissible = [each for each in admissible if each.key not in causes]
                if not admissible:
                    break
        return causes

    def _judge(self, workload: KueueWorkload) -> None:
        context, memory, model = self.context, self.memory, self._current_model()
        opportunity, queue = memory.opportunities[workload.key], model.queue_of(workload)
        watched = context.visibility.clear_since(model.kinds_read(workload))
        if watched is None or queue is None or memory.is_blocked:
            return
        ahead = model.place_in_line(workload, queue)
        start = max(opportunity.quiet_since, watched, workload.requeue_at, memory.unblocked, memory.elected)
        due = start + context.setup.grace + ahead * _PER_ATTEMPT
        if due > context.now:
            self.wake_at(due, workload.key)
            return
        sees_lease = bool(self.state.table(KUEUE_LEASE)) and not context.visibility.why_blind(KUEUE_LEASE.name)
        if sees_lease and max(memory.renewed, memory.decided) < due:
            opportunity.awaits_activity = True
            return
        activity = self._activity_since(opportunity.since + _IN_FLIGHT)
        opportunity.awaits_activity = activity is None
        draft = draft_admission_miss(workload, queue, memory.refusals[workload.key], opportunity, context.now, activity)
        inaction = Inaction("Kueue", opportunity.since + _IN_FLIGHT + 1, max(memory.renewed, memory.decided))
        reads, doubts = model.kinds_read(workload), list(self._doubts(workload, queue))
        memory.reported[workload.key] = workload.uid
        context.report(draft, None, Grounds(reads, None, reads, inaction, doubts=doubts), subject=workload.uid)

    def _activity_since(self, since: int) -> Entry | None:
        """Return the last sign after that time that Kueue is running."""
        renewed, decided = self.memory.renewed, self.memory.decided
        if max(renewed, decided) <= since:
            return None
        return max((renewed, "Kueue renewed its Lease."), (decided, "Kueue decided on another Workload."))

    def _doubts(self, workload: KueueWorkload, queue: ClusterQueue) -> Iterator[str]:
        """Yield each reason, other than an outage, why Kueue might not admit the Workload if it tried."""
        memory, model = self.memory, self._current_model()
        last = LastRefusal(model, workload, queue)
        if memory.opportunities[workload.key].cause is None:
            yield "no change that made it admissible was seen"
        standing = [then.clause for then in memory.refusals[workload.key].unexplained or () if last.still_stands(then)]
        if not model.fits_despite(workload, queue, [*standing, *workload.unknown_clauses]):
            yield "the model cannot explain Kueue's refusal, and what that is about has not changed"
        if objection := model.older_release_objects(workload, queue):
            yield objection
        if any(pod_set.counted is None for pod_set in workload.pod_sets):
            yield "Kueue has not said which requests it counts"
        if queue.is_unsettled or self.state.table(LOCAL_QUEUE)[workload.local_queue].is_unsettled:
            yield "Kueue has not acknowledged the last edit of its queue"
        if AdmissionModel(self.state, as_reported=True).verdict(workload).verdict != FITS:
            yield "the queues report more quota in use than the Workloads that can be seen hold"


def _is_decision(old: KueueWorkload | None, new: KueueWorkload | None) -> bool:
    return bool(old and new and old.phase == "queued" and (new.cluster_queue or new.refusal not in (None, old.refusal)))


def _unexplained(
    model: AdmissionModel, workloads: Mapping[str, KueueWorkload], clauses: Mapping[str, Sequence[Clause]]
) -> dict[str, Sequence[Clause]]:
    """Return, for each Workload that has any, those of the clauses that the model does not explain."""
    found: dict[str, Sequence[Clause]] = {}
    for key, left in clauses.items():
        if queue := model.queue_of(workloads[key]):
            left = list(filterfalse(LastRefusal(model, workloads[key], queue).is_explained, left))
        if left:
            found[key] = left
    return found


def _ending(change: Change) -> str:
    if isinstance(change.new, KueueWorkload) and change.new.phase == "queued":
        return "It was edited, or Kueue took it up again."
    return f"It {cause_of(change).what}."
