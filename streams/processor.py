"""The fold: one cluster's ordered events in, its state and findings out. The same events give the same findings."""

import logging
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum

import msgspec

from streams import events, snapshot
from streams.api.record import UNREADABLE
from streams.cache.changes import Change
from streams.cache.cluster import Fork
from streams.events import Event, Gap, LogNote, metric_kind, object_key
from streams.explain.coverage import coverage, pending_verdicts
from streams.explain.diagnoser import Diagnoser
from streams.explain.dumps import with_dump_check
from streams.explain.explanation import explain, verdict_of
from streams.explain.what_if.experiment import Experiment
from streams.explain.workloads import Workloads
from streams.findings import CauseName, Finding
from streams.projections.attempts import Attempts
from streams.projections.context import Context
from streams.projections.control_events import METRIC_TIMERS, ControlEvents, Progress
from streams.projections.notifications import Listener
from streams.projections.object_events import ObjectEvents
from streams.projections.object_rows import DESCRIBERS
from streams.projections.waits.current import current_causes
from streams.registry import READERS
from streams.rows import FindingRow, FindingWords, Row
from streams.settings import Config
from streams.subscribers import SAVED_TYPES, subscribe_all
from streams.tas.history import Revision
from streams.verdicts import Coverage, Explanation, Reason, Verdict

_log = logging.getLogger(__name__)
_WARNINGS_LOGGED = 5


class Effect(IntEnum):
    REPEAT = 0  # seen before, and not to be stored
    INERT = 1  # it changed nothing that verdicts read
    CHANGED = 2


class Processor:
    """The fold of one cluster: it applies events, and answers questions about the cluster as it then is."""

    def __init__(self, cluster: str, restored: snapshot.Restored | None = None) -> None:
        context, saved, self._progress = restored or (Context(cluster), {}, Progress())
        self.name = cluster
        self.context = context
        self.cluster = context.cluster
        self.projections, self.subscribers = subscribe_all(context, saved)
        self._is_detecting = True
        self._earlier_findings = 0  # how many changes to findings came before the last event
        self._attempts = Attempts(context, self.projections.queue, self.projections.lease, self._progress.attempts)
        self._objects = ObjectEvents(context, self.projections.queue, self._attempts)
        self._control = control = ControlEvents(context, self._objects, self._progress)
        self._handlers: Mapping[str, Callable[[Event], None]] = {
            events.LIST_BEGIN: control.begin_list,
            events.LIST_END: control.end_list,
            events.GAP: control.begin_gap,
            events.RESUMED: control.resume,
            events.PARTIAL: control.begin_partial,
            events.TICK: control.tick,
            events.METRICS: control.sample,
            events.CONFIG: lambda event: self._objects.configure(msgspec.json.decode(event.object, type=Config)),
            events.LOG: self._log_note,
        }

    @classmethod
    def restore(cls, data: bytes, reread: snapshot.Reread | None = None) -> "Processor":
        """Return the processor that a snapshot holds.

        Raises ValueError for data that is damaged, or that `snapshot.load` refuses.
        """
        restored = snapshot.load(data, reread)
        return cls(restored[0].findings.cluster, restored)

    def stop_detecting(self) -> None:
        """Keep up only the cluster from here on, which is quicker and is all that `explain` and `verdict` need."""
        self._is_detecting = False
        self.context.notifier.unsubscribe_all()

    def add_listener(self, listener: Callable[[Change], None]) -> None:
        """Have a listener hear of each change as a detector does, once the cluster has it.

        `stop_detecting` removes it.
        """
        self.context.notifier.subscribe_to_changes(listener, self.cluster.tables)

    def snapshot(self) -> bytes:
        if not self._is_detecting:
            raise RuntimeError("a processor that has stopped detecting cannot be resumed")
        saved = {name: self.subscribers[name].state for name in SAVED_TYPES}
        return snapshot.dump(self.context, saved, self._progress)

    @property
    def time(self) -> int:
        return self.context.now

    @property
    def last_tick(self) -> int:
        """The time of the last heartbeat, or zero if no live source has fed this cluster."""
        return self._progress.last_tick

    @property
    def is_listing_pods(self) -> bool:
        return "Pod" in self.context.watches.listing

    @property
    def config(self) -> Config:
        return self.context.setup.config

    @property
    def cluster_uid(self) -> str | None:
        namespace = self.cluster.namespaces.get("kube-system")
        return (namespace.uid or None) if namespace else None

    def apply(self, event: Event) -> Effect:
        """Fold one event. A malformed one raises nothing: it is counted, and leaves a blind spot."""
        context, kind = self.context, event.kind
        if context.rows:
            context.rows.clear()
        self._earlier_findings = len(context.findings.changes)
        if event.epoch and context.deduplicator.is_replayed(event):
            return Effect.REPEAT
        is_object = event.type in events.OBJECT_TYPES
        key = object_key(event.namespace, event.name)
        if is_object:
            held = self.cluster.tables[kind].get(key) if kind in READERS else None
            if context.deduplicator.is_known(event, key, held.uid if held else None):
                if kind not in context.watches.listing or key in context.watches.listing[kind] or not held:
                    return Effect.REPEAT
                context.watches.listing[kind].add(key)  # it is stored, or a refold would take the object for gone
                return Effect.CHANGED
        self._advance(event)
        self._progress.last_seen[kind] = context.now
        if event.type == events.LISTED and held and self._is_listed_again(event, key, held.uid):
            context.watches.listing[kind].add(key)
            return Effect.CHANGED  # or a refold would take the object for gone
        try:
            if not is_object:
                if handler := self._handlers.get(event.type):
                    handler(event)
                return Effect.CHANGED
            if kind in READERS:
                # A list's unchanged objects count too: they are what keeps them from being taken for gone.
                changed = self._objects.fold_object(event, key) or kind in context.watches.listing
            else:
                context.deduplicator.note_passing(
                    event.uid, None if event.type == events.DELETED else event.resource_version, context.now
                )
                changed = kind == "Event" and self._objects.fold_kubernetes_event(event)
        except UNREADABLE as error:
            self._note_unreadable(event, key, error)
            return Effect.CHANGED
        return Effect.CHANGED if changed else Effect.INERT

    def _is_listed_again(self, event: Event, key: str, held_uid: str) -> bool:
        """Return whether a later list shows the very version that is held, which need not be read again."""
        watches, kind, version = self.context.watches, event.kind, event.resource_version
        is_held = held_uid == event.uid and version != "" and version == self.context.deduplicator.version_of(kind, key)
        return is_held and kind in watches.listing and kind in watches.listed_at

    def rows(self, event: Event) -> list[Row]:
        """Return what the event that was just applied adds to SQL's tables: its object's rows, then the detectors'."""
        rows = self.describe(event) + self.context.rows if event.kind in DESCRIBERS else [*self.context.rows]
        if changed := self.context.findings.changes[self._earlier_findings :]:
            rows += (FindingRow(FindingWords(it.id, it.summary, it.advice)) for it in changed if not it.resolved_at)
        return rows

    def describe(self, event: Event) -> list[Row]:
        """Return the rows of the event's object, if its kind has any and it can be read."""
        kind, key = event.kind, object_key(event.namespace, event.name)
        if kind not in DESCRIBERS or event.type not in events.OBJECT_TYPES:
            return []
        record = self.cluster.tables[kind].get(key)
        is_held = record and record.uid == event.uid
        try:
            if not is_held or self.context.deduplicator.version_of(kind, key) != event.resource_version:
                record = READERS[kind](key, event.uid, event.object)
            return DESCRIBERS[kind](event, record, self.cluster)
        except UNREADABLE:
            return []

    def take_findings(self) -> list[Finding]:
        """Return the findings that were opened or resolved since the last call, in order."""
        findings = self.context.findings
        changes, findings.changes = findings.changes, []
        return changes

    def take_pending_seconds(self) -> dict[tuple[str, CauseName], float]:
        """Return what pods have waited since the last call, by namespace and cause."""
        return self.projections.waits.recorder.take_seconds()

    def open_findings(self) -> list[Finding]:
        return list(self.context.findings.open.values())

    def replace_open_finding(self, finding: Finding, reported: Finding) -> None:
        """Go on with the form in which an open finding was reported, which an earlier release may have written."""
        open_findings = self.context.findings.open
        open_findings[next(slot for slot, known in open_findings.items() if known is finding)] = reported

    @property
    def errors(self) -> int:
        """The number of objects that could not be read, and of exceptions that detectors have raised."""
        return self.context.errors

    def diagnoser(self, open_findings: Iterable[Finding] = ()) -> Diagnoser:
        """Return a diagnoser for the cluster as it is now."""
        return Diagnoser(self.context, open_findings)

    def workloads(self) -> Workloads:
        return Workloads(self.context)

    def experiment(self, fork: Fork) -> Experiment:
        """Return a `what-if` in a fork of the cluster."""
        return Experiment(self.context, fork)

    def policy_revisions(self) -> dict[tuple[str, str], list[Revision]]:
        """Return the latest revisions of each policy that was ever seen, by its kind and key."""
        by_kind = self.context.history.by_kind.items()
        return {(kind, key): past for kind, revisions in by_kind for key, past in revisions.by_key.items()}

    def unbound_pods(self) -> list[str]:
        return sorted(self.cluster.pending)

    def explain(self, pod: str, nodes: Iterable[str] | None = None) -> Explanation | None:
        explanation = explain(self.context, pod, nodes)
        return explanation and with_dump_check(self.context, explanation)

    def verdict(self, pod: str) -> Verdict | None:
        return verdict_of(self.context, self.cluster.pods[pod])[0] if pod in self.cluster.pods else None

    def current_causes(self) -> dict[str, CauseName]:
        """Return the cause that `waits` would give each pending pod now, worked out from the cluster alone."""
        return {key: cause.name for key, cause in current_causes(self.context).items()}

    def unjudged_pods(self) -> dict[str, Reason]:
        """Return the pending pods that `coverage` counts as unknown, each with why."""
        return {key: reason for key, _, reason in pending_verdicts(self.context, self.projections) if reason}

    def coverage(self) -> Coverage:
        return coverage(self.context, self.projections, self._progress.last_seen)

    def _advance(self, event: Event) -> None:
        """Move the clock to the event's time, and fire the timers that come before it."""
        context = self.context
        time = max(event.time, context.now)
        if self._progress.live_epoch is not None:
            self._control.check_silence(event)
        while context.timers.next <= time and (timer := context.timers.pop_due(time)):
            context.now, owner, key = timer
            if owner == METRIC_TIMERS:
                self._control.lose(metric_kind(key), Gap("stale", "its samples have stopped"))
            elif self._is_detecting:
                context.notifier.deliver([self.subscribers[owner].on_timer], (key,))
        context.now = time

    def _log_note(self, event: Event) -> None:
        note = msgspec.json.decode(event.object, type=LogNote)
        key = object_key(event.namespace, event.name)
        if key or note.topic == "extender-skipped":
            self.context.scheduler_log.add(self.time, key, note, self.cluster.pending)
        if note.topic == "rejected":
            self._attempts.note_log_line(key, note.text)
        self.context.notify(Listener.on_log, key, note)

    def _note_unreadable(self, event: Event, key: str, error: Exception) -> None:
        context = self.context
        context.fail(key if event.kind == "Pod" else "")
        if context.errors <= _WARNINGS_LOGGED:
            _log.warning("%s %s %r cannot be read, and counts as a gap: %r", event.type, event.kind, key, str(error))
        if event.kind == events.METRIC:
            self._control.lose(metric_kind(event.name), Gap("unreadable"))
        elif event.kind in READERS:
            context.watches.note_unreadable(event.kind)
