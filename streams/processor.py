"""The fold: one cluster's ordered events in, its state and findings out. The same events give the same findings."""

import logging
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from sys import intern
from typing import Any

import msgspec

from streams import events, queries, snapshot
from streams.changes import Changes
from streams.detection.context import Context
from streams.detection.detector import Detector
from streams.detector_set import DetectorSet
from streams.detectors.waits import Waits
from streams.diagnosis.explanation import explain
from streams.events import Event, Gap, LogNote, MetricSample, Tick, object_key
from streams.findings import Finding
from streams.kinds.policy import Metric, check_values
from streams.kinds.record import UNREADABLE
from streams.kinds.registry import READERS
from streams.missing_input import with_dump_check
from streams.policy.history import SAMPLE_LIFE
from streams.rows import DESCRIBERS
from streams.rows.row import Row
from streams.settings import Config
from streams.state import Change
from streams.state.visibility import expand, metric_kind
from streams.timestamps import SECOND
from streams.verdicts import Coverage, Explanation, Reason, Verdict
from streams.waits.causes import CauseName

_log = logging.getLogger(__name__)
# A live source ticks every second. After a longer silence it was stopped, and what it says next may be old news.
_LONGEST_SILENCE = 5 * SECOND
_METRIC_WATCH = "metric-watch"
_WARNINGS_LOGGED = 5


class Effect(IntEnum):
    REPEAT = 0  # seen before, and not to be stored
    INERT = 1  # it changed nothing that verdicts read
    CHANGED = 2


class Processor:
    def __init__(self, cluster: str, restored: snapshot.Restored | None = None) -> None:
        context, memories, self._progress = restored or (Context.empty(cluster), {}, snapshot.Progress())
        self.cluster = cluster
        self.context = context
        self.state = context.state
        self._detectors = DetectorSet(context, memories)
        self._changes = Changes(context, self._detectors, self._progress.attempts)
        self._handlers: Mapping[str, Callable[[Event], None]] = {
            events.LIST_BEGIN: self._begin_list,
            events.LIST_END: self._end_list,
            events.GAP: self._begin_gap,
            events.RESUMED: self._resume,
            events.PARTIAL: self._begin_partial,
            events.TICK: self._tick,
            events.CONFIG: lambda event: self._changes.configure(msgspec.json.decode(event.object, type=Config)),
            events.METRICS: self._sample,
            events.LOG: self._log_note,
        }

    @classmethod
    def restore(cls, data: bytes, reread: snapshot.Reread | None = None) -> "Processor":
        """Raises ValueError for data that is damaged, or that `snapshot.load` refuses."""
        restored = snapshot.load(data, reread)
        return cls(restored[0].findings.cluster, restored)

    def stop_detecting(self) -> None:
        """From here on only the state is kept up, which is all that `explain` and `verdict` need, and is quicker."""
        self._detectors.dismiss()

    def add_listener(self, listener: Callable[[Change], None]) -> None:
        """It hears of each change as a detector does, once the state has it. `stop_detecting` removes it."""
        self._detectors.add_listener(listener)

    def snapshot(self) -> bytes:
        if self._detectors.is_dismissed:
            raise RuntimeError("a processor that has stopped detecting cannot be resumed")
        memories = {name: detector.memory for name, detector in self._detectors.by_name.items()}
        return snapshot.dump(self.context, memories, self._progress)

    @property
    def time(self) -> int:
        return self.context.now

    @property
    def last_tick(self) -> int:
        """Zero if no live source has fed this cluster."""
        return self._progress.last_tick

    @property
    def is_listing_pods(self) -> bool:
        return "Pod" in self.context.visibility.listing

    @property
    def config(self) -> Config:
        return self.context.setup.config

    @property
    def cluster_uid(self) -> str | None:
        namespace = self.state.namespaces.get("kube-system")
        return (namespace.uid or None) if namespace else None

    def apply(self, event: Event) -> Effect:
        """Never raises for a malformed event: that is counted, and leaves a blind spot."""
        context, kind = self.context, event.kind
        if context.rows:
            context.rows.clear()
        if event.epoch and context.repeats.is_replayed(event):
            return Effect.REPEAT
        is_object = event.type in events.OBJECT_TYPES
        key = object_key(event.namespace, event.name)
        if is_object:
            held = self.state.tables[kind].get(key) if kind in READERS else None
            if context.repeats.is_known(event, key, held.uid if held else None):
                if kind not in context.visibility.listing or key in context.visibility.listing[kind] or not held:
                    return Effect.REPEAT
                context.visibility.listing[kind].add(key)  # it is stored, or a refold would take the object for gone
                return Effect.CHANGED
        self._advance(event)
        self._progress.last_seen[kind] = context.now
        if event.type == events.LISTED and held and self._is_listed_again(event, key, held.uid):
            context.visibility.listing[kind].add(key)
            return Effect.CHANGED  # or a refold would take the object for gone
        try:
            if not is_object:
                if handler := self._handlers.get(event.type):
                    handler(event)
                return Effect.CHANGED
            if kind in READERS:
                # A list's unchanged objects count too: they are what keeps them from being taken for gone.
                changed = self._changes.fold_object(event, key) or kind in context.visibility.listing
            else:
                context.repeats.note_passing(
                    event.uid, None if event.type == events.DELETED else event.resource_version, context.now
                )
                changed = kind == "Event" and self._changes.fold_scheduler_event(event)
        except UNREADABLE as error:
            self._note_unreadable(event, key, error)
            return Effect.CHANGED
        return Effect.CHANGED if changed else Effect.INERT

    def _is_listed_again(self, event: Event, key: str, held_uid: str) -> bool:
        """Whether a later list shows the very version that is held, which need not be read again."""
        visibility, kind, version = self.context.visibility, event.kind, event.resource_version
        is_held = held_uid == event.uid and version != "" and version == self.context.repeats.version_of(kind, key)
        return is_held and kind in visibility.listing and kind in visibility.listed_at

    def rows(self, event: Event) -> list[Row]:
        """What the event that was just applied adds to SQL's tables: its object's rows, then the detectors'."""
        return self.describe(event) + self.context.rows if event.kind in DESCRIBERS else [*self.context.rows]

    def describe(self, event: Event) -> list[Row]:
        """The rows of the event's object, if its kind has any and it can be read."""
        kind, key = event.kind, object_key(event.namespace, event.name)
        if kind not in DESCRIBERS or event.type not in events.OBJECT_TYPES:
            return []
        record = self.state.tables[kind].get(key)
        is_held = record and record.uid == event.uid
        try:
            if not is_held or self.context.repeats.version_of(kind, key) != event.resource_version:
                record = READERS[kind](key, event.uid, event.object)
            return DESCRIBERS[kind](event, record, self.state)
        except UNREADABLE:
            return []

    def take_findings(self) -> list[Finding]:
        """Those opened or resolved since the last call, in order."""
        findings = self.context.findings
        changes, findings.changes = findings.changes, []
        return changes

    def take_pending_seconds(self) -> dict[tuple[str, CauseName], float]:
        """What pods have waited since the last call, by namespace and cause."""
        waits = self._detectors.by_name[Waits.name]
        assert isinstance(waits, Waits)
        return waits.recorder.take_seconds()

    def open_findings(self) -> list[Finding]:
        return list(self.context.findings.open.values())

    def detector(self, name: str) -> Detector[Any]:
        return self._detectors.by_name[name]

    def unbound_pods(self) -> list[str]:
        return sorted(self.state.pending)

    def explain(self, pod: str, nodes: Iterable[str] | None = None) -> Explanation | None:
        explanation = explain(self.context, pod, nodes)
        return explanation and with_dump_check(self.context, explanation)

    def verdict(self, pod: str) -> Verdict | None:
        return queries.verdict(self.context, pod)

    def unjudged_pods(self) -> dict[str, Reason]:
        """The pending pods that `coverage` counts as unknown, each with why."""
        return {key: reason for key, _, reason in queries.standings(self.context, self._detectors) if reason}

    def coverage(self) -> Coverage:
        return queries.coverage(self.context, self._detectors, self._progress.last_seen)

    def _advance(self, event: Event) -> None:
        context, progress = self.context, self._progress
        time = max(event.time, context.now)
        if progress.live_epoch is not None:
            restarted = event.epoch not in ("", progress.live_epoch)
            if restarted or time - progress.last_tick > _LONGEST_SILENCE:
                progress.live_epoch = None
                # Until the next tick.
                context.visibility.set_unhealthy(set(context.visibility.affected(events.EVERY_KIND)), context.now)
                self._tell_blind()
        while context.deadlines.next <= time and (timer := context.deadlines.pop_due(time)):
            context.now, owner, key = timer
            if owner == _METRIC_WATCH:
                context.visibility.lose(metric_kind(key), Gap("stale", "its samples have stopped"))
                self._tell_blind()
            else:
                self._detectors.wake(owner, key)
        context.now = time

    def _seeing(self, kinds: Iterable[str], action: Callable[[], object]) -> None:
        """Runs the action, and tells the detectors which of the kinds it brought into view."""
        visibility = self.context.visibility
        blind = [kind for kind in kinds if visibility.why_blind(kind)]
        action()
        if regained := [kind for kind in blind if not visibility.why_blind(kind)]:
            self._detectors.tell("on_visible", "", regained)

    def _begin_list(self, event: Event) -> None:
        self._detectors.tell("before_discontinuity", "")
        for kind in expand(event.kind):
            self.context.visibility.begin_list(kind)

    def _end_list(self, event: Event) -> None:
        visibility = self.context.visibility
        kinds = [kind for kind in expand(event.kind) if kind in visibility.listing]
        for kind in kinds:
            if kind in READERS and kind not in visibility.broken_lists:
                for key in sorted(self.state.tables[kind].keys() - visibility.listing[kind]):
                    self._changes.remove(kind, key, listed=True)
        self._close_lists(kinds, is_partial=events.ends_partial_list(event))

    def _close_lists(self, kinds: list[str], *, is_partial: bool) -> None:
        visibility = self.context.visibility
        doubted = [
            kind
            for kind in kinds
            if visibility.why_blind(kind) or kind in visibility.partial or kind in visibility.lossy
        ]
        for kind in kinds:
            visibility.end_list(kind, self.time)
            if is_partial:
                visibility.partial.add(kind)
            if kind in visibility.partial:
                self._tell_blind()
        if doubted:
            self._detectors.tell("on_visible", "", doubted)

    def _begin_gap(self, event: Event) -> None:
        gap = msgspec.json.decode(event.object, type=Gap | None) or Gap("gap")
        self._detectors.tell("before_discontinuity", "")
        if event.kind == events.METRIC:
            self.context.visibility.lose(metric_kind(event.name), Gap(gap.reason, gap.message))
            if gap.reason == "retired":  # no policy names it any longer, so it is no blind spot
                self.context.visibility.forget(metric_kind(event.name))
                self.context.deadlines.cancel(_METRIC_WATCH, event.name)
        else:
            self.context.visibility.lose(event.kind, gap)
        self._tell_blind()

    def _resume(self, event: Event) -> None:
        visibility = self.context.visibility
        if events.has_changes_only(event):
            if visibility.is_mended_by_changes(event.kind):
                self._close_lists([event.kind], is_partial=False)
                return
            visibility.listing.pop(event.kind, None)
        self._seeing(visibility.affected(event.kind), lambda: visibility.resume(event.kind, self.time))

    def _begin_partial(self, event: Event) -> None:
        self._seeing(expand(event.kind), lambda: self.context.visibility.begin_partial(event.kind, self.time))
        self._tell_blind()

    def _tick(self, event: Event) -> None:
        visibility = self.context.visibility
        self._progress.live_epoch, self._progress.last_tick = event.epoch, self.time
        visibility.is_live = True
        tick = msgspec.json.decode(event.object, type=Tick | None) or Tick()
        unhealthy = {kind for named in tick.unhealthy for kind in visibility.affected(named)}
        if unhealthy != visibility.unhealthy:
            self._seeing(sorted(visibility.unhealthy), lambda: visibility.set_unhealthy(unhealthy, self.time))
            if unhealthy:
                self._tell_blind()
        visibility.note_proofs(tick.behind, self.time)
        self.context.release_held()

    def _tell_blind(self) -> None:
        self.context.release_held()
        self._detectors.tell("on_blind", "")

    def _sample(self, event: Event) -> None:
        context, name = self.context, event.name
        written = msgspec.json.decode(event.object, type=MetricSample).values
        check_values(written.values())
        values = dict(zip(map(intern, written), written.values(), strict=True))  # dozens of samples are kept
        old, new = self.state.metrics.get(name), Metric(name, "", values, context.now)
        # A decision can be much older than the binding that shows it.
        context.history.note_sample(new, 3 * context.setup.grace)
        context.deadlines.set(_METRIC_WATCH, name, context.now + SAMPLE_LIFE)
        if old is None or old.values != values:
            self._changes.apply(Change(context.now, events.METRIC, name, old, new))
        self._seeing([metric_kind(name)], lambda: context.visibility.regain(metric_kind(name), context.now))

    def _log_note(self, event: Event) -> None:
        note = msgspec.json.decode(event.object, type=LogNote)
        key = object_key(event.namespace, event.name)
        if key or note.topic == "extender-skipped":
            self.context.journal.add(self.time, key, note, self.state.pending)
        if note.topic == "rejected" and key in self.state.pending:
            self._changes.note_attempt(self.state.pending[key], note.text, self.time)
        self._detectors.tell("on_log", key, key, note)

    def _note_unreadable(self, event: Event, key: str, error: Exception) -> None:
        context = self.context
        context.fail(key if event.kind == "Pod" else "")
        if context.errors <= _WARNINGS_LOGGED:
            _log.warning("%s %s %r cannot be read, and counts as a gap: %r", event.type, event.kind, key, str(error))
        if event.kind == events.METRIC:
            context.visibility.lose(metric_kind(event.name), Gap("unreadable"))
            self._tell_blind()
        elif event.kind in READERS:
            context.visibility.note_unreadable(event.kind)
