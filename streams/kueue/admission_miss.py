"""Detects that Kueue refused a Workload, a change has made it admissible, and Kueue does not try it again.

Workloads are reviewed together, shortly after a change. For one that is admissible then, the changes since the last
review are stepped back to find the one that made it so.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import filterfalse
from typing import Any

from msgspec import Struct

from streams.api.lease import Lease
from streams.cache.changes import Change
from streams.detectors.detector import Detector
from streams.detectors.evidence import Grounds, Inaction
from streams.detectors.reporter import Reporter
from streams.kueue.admission_miss_text import KIND, Opportunity, RefusalTime, draft_admission_miss
from streams.kueue.api.cluster_queue import ClusterQueue
from streams.kueue.api.common import KUEUE_LEASE
from streams.kueue.api.local_queue import LOCAL_QUEUE
from streams.kueue.api.refusals import Clause
from streams.kueue.api.workload import KUEUE_WORKLOAD, KueueWorkload
from streams.kueue.model.admission import KINDS_READ, AdmissionModel
from streams.kueue.model.last_refusal import LastRefusal
from streams.kueue.refused import RefusedWorkloads
from streams.projections.causes import Cause, cause_of
from streams.projections.registry import Projections
from streams.projections.scheduler_log import Entry
from streams.timestamps import SECOND
from streams.verdicts import FITS

_REVIEW = ""  # its deadline's key; the others are Workloads' keys
_REVIEW_AFTER = 2 * SECOND
# A refusal that arrives this soon after a change may have been decided before it.
_IN_FLIGHT = SECOND
# Kueue pauses for up to 0.1 s after each attempt in vain, and one that repeats its message leaves no trace.
_PER_ATTEMPT = SECOND // 5


class State(Struct):
    refusals: dict[str, RefusalTime] = {}
    opportunities: dict[str, Opportunity] = {}
    reported: dict[str, str] = {}  # the uid for each key
    unreviewed_since: int | None = None
    unblocked: int = 0  # when waitForPodsReady last ceased to hold up all admissions
    renewed: int = 0  # Kueue's Lease
    elected: int = 0
    is_blocked: bool = False  # by waitForPodsReady
    decided: int = 0  # when Kueue last refused a Workload or gave it quota


class AdmissionMiss(Detector[State]):
    name = KIND
    state_type = State
    kinds = (*KINDS_READ, KUEUE_LEASE.name)

    def __init__(self, projections: Projections, reporter: Reporter, saved: Mapping[str, Any]) -> None:
        super().__init__(projections, reporter, saved)
        self._model: AdmissionModel | None = None
        self._refused = RefusedWorkloads()
        for key in self.state.refusals:
            self._refused.add(self.cluster.table(KUEUE_WORKLOAD)[key])

    def on_change(self, change: Change) -> None:
        state = self.state
        if change.kind == KUEUE_LEASE.name:
            self._note_lease(change)
            return
        self._model = None
        if change.kind == KUEUE_WORKLOAD.name:
            self._note_workload(change)
        if not state.refusals:
            return
        if state.reported:
            self._resolve_those_that_no_longer_fit(change)
        if state.unreviewed_since is None:
            state.unreviewed_since = change.time
            self.set_timer(change.time + min(_REVIEW_AFTER, self.context.setup.grace), _REVIEW)

    def on_visible(self, kinds: Collection[str]) -> None:
        for key in self.state.opportunities:
            self.set_timer(self.context.now, key)

    def on_timer(self, key: str) -> None:
        self._review()
        if key in self.state.opportunities:
            self._judge(self.cluster.table(KUEUE_WORKLOAD)[key])

    def _current_model(self) -> AdmissionModel:
        """Return the admission model of the cluster as it is now.

        Many Workloads fall due at one moment, and share their verdicts.
        """
        self._model = self._model or AdmissionModel(self.cluster)
        return self._model

    def _note_lease(self, change: Change) -> None:
        state, old, new = self.state, change.old, change.new
        if not isinstance(new, Lease) or not new.holder or (old is None and change.listed):
            return
        has_lapsed = state.renewed and change.time - state.renewed > new.duration_seconds * SECOND
        if has_lapsed or not isinstance(old, Lease) or (old.holder, old.acquired) != (new.holder, new.acquired):
            state.elected = change.time
        state.renewed = change.time
        self._wake_those_that_await_activity()

    def _wake_those_that_await_activity(self) -> None:
        for key, opportunity in self.state.opportunities.items():
            if opportunity.awaits_activity:
                self.set_timer(self.context.now, key)

    def _note_blocking(self, has_admitted: bool) -> None:
        """Follow whether waitForPodsReady blocks admission, which shows only in the Workload at which Kueue stopped.

        Kueue goes on waiting if that Workload is deleted.
        """
        state, index = self.state, self.cluster.kueue
        if index.awaiting_pods_ready:
            state.is_blocked = True
        elif state.is_blocked and (has_admitted or not index.lacking_ready_pods):
            state.is_blocked, state.unblocked = False, self.context.now
            self.on_visible(())

    def _note_workload(self, change: Change) -> None:
        state, key = self.state, change.key
        old, new = (record if isinstance(record, KueueWorkload) else None for record in (change.old, change.new))
        is_decision = _is_decision(old, new)
        self._note_blocking(has_admitted=bool(is_decision and new and new.cluster_queue))
        if is_decision and not change.listed:
            state.decided = change.time
            self._wake_those_that_await_activity()
        if new is None or new.phase != "queued" or new.refusal is None:
            state.refusals.pop(key, None)
            self._end(key, _ending(change))
        elif key not in state.refusals or not old or (old.refusal, old.pod_sets) != (new.refusal, new.pod_sets):
            state.refusals[key] = RefusalTime(change.time, is_listed=change.listed)
            self._end(key, "Kueue tried it again, and refused it anew.")
        if old:
            self._refused.discard(old)
        if new and key in state.refusals:
            self._refused.add(new)
        if old and state.opportunities:
            self._note_activity(old, new)

    def _note_activity(self, old: KueueWorkload, new: KueueWorkload | None) -> None:
        """Note that Kueue is at work.

        Freed quota has Kueue start over with the queues around, and a decision shows how far it has got.
        """
        frees_quota = old.usage and (new is None or new.usage != old.usage)
        model, workloads = self._current_model(), self.cluster.table(KUEUE_WORKLOAD)
        queue = model.queue_of(old) if frees_quota or _is_decision(old, new) else None
        if queue is None:
            return
        affected = set(model.quotas.queues_around(queue.key)) if frees_quota else {queue.key}
        for key, opportunity in self.state.opportunities.items():
            its_queue = model.queue_of(workloads[key])
            is_ahead = old.place_in_queue < workloads[key].place_in_queue or queue.orders_by_usage
            if its_queue and its_queue.key in affected and (frees_quota or is_ahead):
                opportunity.quiet_since = self.context.now

    def _end(self, key: str, ending: str) -> None:
        self.state.opportunities.pop(key, None)
        if uid := self.state.reported.pop(key, None):
            self.reporter.resolve(KIND, uid, ending)

    def _resolve_those_that_no_longer_fit(self, change: Change) -> None:
        model, workloads = self._current_model(), self.cluster.table(KUEUE_WORKLOAD)
        for key in [key for key in self.state.reported if model.verdict(workloads[key]).verdict != FITS]:
            self._end(key, f"It is no longer admissible, as {cause_of(change).clause}.")

    def _review(self) -> None:
        state, since = self.state, self.state.unreviewed_since
        if since is None:
            return
        state.unreviewed_since = None
        self._compare_new_refusals(since - _IN_FLIGHT)
        admissible = self._refused.admissible(self._current_model())
        for key in sorted(state.opportunities.keys() - admissible.keys()):
            self._end(key, "It is no longer admissible.")
        unreported = [workload for key, workload in admissible.items() if key not in state.reported]
        causes = self._causes(unreported, since - _IN_FLIGHT)
        for key in (workload.key for workload in unreported):
            cause, refusal, known = causes.get(key), state.refusals[key], state.opportunities.get(key)
            if cause and refusal.time > cause.time + _IN_FLIGHT:
                state.opportunities.pop(key, None)  # Kueue knew of the change, so the model lacks something
            elif (cause and not (known and known.cause == cause)) or (refusal.is_listed and not known):
                began = cause.time if cause else max(since, refusal.time)
                state.opportunities[key] = Opportunity(began, began, cause)
                self.set_timer(began + self.context.setup.grace, key)

    def _compare_new_refusals(self, since: int) -> None:
        """Note the clauses of each new refusal that the model could not explain at any moment from that time on."""
        state, model, workloads = self.state, self._current_model(), self.cluster.table(KUEUE_WORKLOAD)
        watches = self.context.watches
        new = {
            key: workloads[key]
            for key, refusal in state.refusals.items()
            if refusal.unexplained is None and watches.clear_since(model.kinds_read(workloads[key])) is not None
        }
        clauses = _unexplained(model, new, {key: workload.clauses for key, workload in new.items()})

        def are_all_explained() -> bool:
            nonlocal clauses
            clauses = _unexplained(AdmissionModel(self.cluster), new, clauses)
            return not clauses

        if clauses:
            self.cluster.undo_until(self._changes_since(since), are_all_explained)
        for workload in new.values():
            if queue := model.queue_of(workload):
                last = LastRefusal(model, workload, queue)
                state.refusals[workload.key].unexplained = list(map(last.unexplained, clauses.get(workload.key, ())))

    def _changes_since(self, since: int) -> Iterator[Change]:
        return (change for change in self.cluster.changes.since(since, KINDS_READ) if not change.is_first_sight)

    def _causes(self, admissible: list[KueueWorkload], since: int) -> dict[str, Cause]:
        """Return the change that made each Workload admissible, where there is one from that time on."""
        causes: dict[str, Cause] = {}
        with self.cluster.fork() as fork:
            for change in self._changes_since(since) if admissible else ():
                fork.undo(change)
                model = AdmissionModel(self.cluster)
                if blocked := [workload.key for workload in admissible if model.verdict(workload).verdict != FITS]:
                    causes |= dict.fromkeys(blocked, cause_of(change))
                    admissible = [workload for workload in admissible if workload.key not in causes]
                if not admissible:
                    break
        return causes

    def _judge(self, workload: KueueWorkload) -> None:
        context, state, model = self.context, self.state, self._current_model()
        opportunity, queue = state.opportunities[workload.key], model.queue_of(workload)
        watched = context.watches.clear_since(model.kinds_read(workload))
        if watched is None or queue is None or state.is_blocked:
            return
        ahead = model.place_in_line(workload, queue)
        start = max(opportunity.quiet_since, watched, workload.requeue_at, state.unblocked, state.elected)
        due = start + context.setup.grace + ahead * _PER_ATTEMPT
        if due > context.now:
            self.set_timer(due, workload.key)
            return
        sees_lease = bool(self.cluster.table(KUEUE_LEASE)) and not context.watches.why_blind(KUEUE_LEASE.name)
        if sees_lease and max(state.renewed, state.decided) < due:
            opportunity.awaits_activity = True
            return
        activity = self._activity_since(opportunity.since + _IN_FLIGHT)
        opportunity.awaits_activity = activity is None
        draft = draft_admission_miss(workload, queue, state.refusals[workload.key], opportunity, context.now, activity)
        inaction = Inaction("Kueue", opportunity.since + _IN_FLIGHT + 1, max(state.renewed, state.decided))
        reads, doubts = model.kinds_read(workload), list(self._doubts(workload, queue))
        state.reported[workload.key] = workload.uid
        self.reporter.report(draft, None, Grounds(reads, None, reads, inaction, doubts=doubts), subject=workload.uid)

    def _activity_since(self, since: int) -> Entry | None:
        """Return the last sign after that time that Kueue is running."""
        renewed, decided = self.state.renewed, self.state.decided
        if max(renewed, decided) <= since:
            return None
        return max((renewed, "Kueue renewed its Lease."), (decided, "Kueue decided on another Workload."))

    def _doubts(self, workload: KueueWorkload, queue: ClusterQueue) -> Iterator[str]:
        """Yield each reason, other than an outage, why Kueue might not admit the Workload if it tried."""
        state, model = self.state, self._current_model()
        last = LastRefusal(model, workload, queue)
        if state.opportunities[workload.key].cause is None:
            yield "no change that made it admissible was seen"
        standing = [then.clause for then in state.refusals[workload.key].unexplained or () if last.still_stands(then)]
        if not model.fits_despite(workload, queue, [*standing, *workload.unknown_clauses]):
            yield "the model cannot explain Kueue's refusal, and what that is about has not changed"
        if objection := model.older_release_objects(workload, queue):
            yield objection
        if any(pod_set.counted is None for pod_set in workload.pod_sets):
            yield "Kueue has not said which requests it counts"
        if queue.is_unsettled or self.cluster.table(LOCAL_QUEUE)[workload.local_queue].is_unsettled:
            yield "Kueue has not acknowledged the last edit of its queue"
        if AdmissionModel(self.cluster, as_reported=True).verdict(workload).verdict != FITS:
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
