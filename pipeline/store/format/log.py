"""Reads one cluster's events, and its state at any time, from the files that one manifest names."""

import contextlib
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from pipeline.errors import UserError
from pipeline.store.format import segments, snapshots
from pipeline.store.format.buffer import read_tail
from pipeline.store.format.columns import PROJECTION
from pipeline.store.format.disk import Damaged, OnDamage
from pipeline.store.format.engine import literal
from pipeline.store.format.manifest import Manifest, Segment, Snapshot, StoredFile
from streams.events import ADDED, LISTED, METRICS, MODIFIED, OBJECT_TYPES, Event, object_key
from streams.model import AnyRecord, Processor, Reread
from streams.objects import READERS, UNREADABLE
from streams.timestamps import format_time

logger = logging.getLogger(__name__)

_VERSIONS = (ADDED, MODIFIED)
_OBJECT_RUN_BYTES = 1 << 30  # one object is a small part of it, and every query has a cost


@dataclass(frozen=True, kw_only=True)
class EventFilter:
    """A selection of events. Bounds are inclusive, and None selects all."""

    first: int = 0
    since: int | None = None
    until: int | None = None
    kinds: Collection[str] | None = None
    types: Collection[str] | None = None
    namespace: str | None = None
    name: str | None = None
    uid: str | None = None
    skip_inert: bool = False

    @property
    def is_one_object(self) -> bool:
        return self.name is not None or self.uid is not None

    def _choices(self) -> dict[str, Collection[str]]:
        single = {"namespace": self.namespace, "name": self.name, "uid": self.uid}
        several = {"kind": self.kinds, "type": self.types}
        return {
            **{field: [value] for field, value in single.items() if value is not None},
            **{field: values for field, values in several.items() if values is not None},
        }

    def overlaps(self, stop: int, start_time: int, end_time: int) -> bool:
        return (
            stop > self.first
            and (self.since is None or end_time >= self.since)
            and (self.until is None or start_time <= self.until)
        )

    def matches(self, position: int, inert: bool, event: Event) -> bool:
        return (
            self.overlaps(position + 1, event.time, event.time)
            and not (self.skip_inert and inert)
            and all(getattr(event, field) in values for field, values in self._choices().items())
        )

    def as_sql(self) -> str:
        terms = [f"position >= {self.first:d}"]
        terms += [f"time >= make_timestamptz({self.since:d})"] if self.since is not None else []
        terms += [f"time <= make_timestamptz({self.until:d})"] if self.until is not None else []
        terms += ["NOT inert"] if self.skip_inert else []
        for field, values in self._choices().items():
            terms.append(f"{field} IN ({', '.join(map(literal, values))})" if values else "false")
        return " AND ".join(terms)


class ClusterLog:
    """One cluster's events as of one commit.

    A damaged segment raises Damaged. With `on_damage`, a gap takes the place of its events.
    """

    def __init__(self, folder: Path, manifest: Manifest, on_damage: OnDamage | None = None) -> None:
        self._folder = folder
        self._manifest = manifest
        self._on_damage = on_damage

    def events(self, selection: EventFilter) -> Iterator[Event]:
        runs = list(segments.runs_of(self._segments(selection), _OBJECT_RUN_BYTES if selection.is_one_object else None))
        for events in _read_ahead(lambda run: self._read(run, selection.as_sql(), run[0].start_time), runs):
            yield from events
        yield from (logged.event for logged in read_tail(self._manifest.tail) if selection.matches(*logged))

    def _segments(self, selection: EventFilter) -> list[Segment]:
        return [s for s in self._manifest.segments if selection.overlaps(s.stop, s.start_time, s.end_time)]

    def _read(self, files: Sequence[StoredFile], condition: str, start_time: int) -> Iterable[Event]:
        try:
            return segments.read_events(self._folder, files, condition)
        except Damaged as damage:
            if self._on_damage is None:
                raise
            if len(files) == 1:
                self._on_damage(damage)
                return [segments.damage_gap(files[0].name, start_time)]
        return chain.from_iterable(self._read([file], condition, start_time) for file in files)

    def latest(self, objects: Collection[tuple[str, str, str]], until: int) -> list[Event]:
        """Return the last version up to `until` of each (kind, namespace, name), also from before retention's cut."""
        files = self._manifest.event_files(each for each in self._manifest.segments if each.start_time <= until)
        selection = EventFilter(until=until, types=OBJECT_TYPES, kinds={kind for kind, _, _ in objects})
        found = (
            list(segments.read_latest(self._folder, files, selection.as_sql(), objects)) if files and objects else []
        )
        found += [logged.event for logged in read_tail(self._manifest.tail) if selection.matches(*logged)]
        last = {(event.kind, event.namespace, event.name): event for event in found}
        return sorted((event for key, event in last.items() if key in objects), key=lambda event: event.time)

    def select(self, query: str, time: int, selection: EventFilter) -> list[tuple[Any, ...]]:
        """Run a query about one time over the files that the selection overlaps, and what retention has carried."""
        files = self._manifest.event_files(self._segments(selection))
        return segments.select(self._folder, files, query, time=f"{time:d}") if files else []

    def restore(self, time: int | None) -> tuple[Processor, int]:
        """Return the processor of the newest usable snapshot up to `time`, and the position at which to go on."""
        first = self._manifest.cut.stop if self._manifest.cut else 0
        for snapshot in reversed(self._manifest.snapshots):
            usable = snapshot.projection == PROJECTION and snapshot.stop > first
            if usable and (time is None or snapshot.time <= time) and (processor := self._restore(snapshot)):
                return processor, snapshot.stop
        return self.first_processor(), first

    def _restore(self, snapshot: Snapshot, reread: Reread | None = None) -> Processor | None:
        try:
            return Processor.restore(snapshots.read_state(self._folder, snapshot), reread)
        except Damaged as damage:
            logger.warning("%s. The state is worked out from the events instead", damage)
        except ValueError as error:
            logger.debug("skipping the snapshot %s: %s", snapshot.name, error)
        return None

    def first_processor(self) -> Processor:
        """Return the processor as it was before the oldest kept event."""
        cut, processor = self._manifest.cut, Processor(self._manifest.cluster)
        if cut is None:
            return processor
        snapshot = next((kept for kept in self._manifest.snapshots if kept.stop == cut.stop), None)
        is_current = snapshot is not None and snapshot.projection == PROJECTION
        if snapshot and is_current and (restored := self._restore(snapshot)):
            return restored
        carried = list(self._read([cut.carried], "true", cut.time))
        if snapshot and not is_current and (restored := self._restore(snapshot, _rereader(carried))):
            return restored
        logger.warning("the state at %s is rebuilt from the objects that were kept", format_time(cut.time))
        # As one list at the cut: what came between these events is gone, so no change among them can be judged.
        for event in carried:
            if event.type != METRICS:
                processor.apply(replace(event, time=cut.time, type=LISTED if event.type in _VERSIONS else event.type))
        processor.take_findings()
        return processor

    def processor_at(self, time: int | None, detect: bool) -> Processor:
        """Return the processor after every event up to `time`. Without `detect`, no detector runs."""
        cut = self._manifest.cut
        if cut and time is not None and time < cut.time:
            raise UserError(f"retention has dropped the history before {format_time(cut.time)}")
        processor, first = self.restore(time)
        if not detect:
            processor.stop_detecting()
        for event in self.events(EventFilter(first=first, until=time, skip_inert=True)):
            processor.apply(event)
        # Even an inert event moves time on, and so fires the deadlines that are due.
        last = self._last_event(EventFilter(first=first, until=time))
        if last and last.time > processor.time:
            processor.apply(last)
        processor.take_findings()
        return processor

    def _last_event(self, selection: EventFilter) -> Event | None:
        for logged in reversed(list(read_tail(self._manifest.tail))):
            if selection.matches(*logged):
                return logged.event
        for segment in reversed(self._manifest.segments):
            if selection.overlaps(segment.stop, segment.start_time, segment.end_time):
                return next(segments.read_last(self._folder, segment, selection.as_sql()), None)
        return None


def _read_ahead(
    read: Callable[[list[Segment]], Iterable[Event]], runs: Sequence[list[Segment]]
) -> Iterator[Iterable[Event]]:
    """Yield the events of each run of segments. DuckDB reads the next on another core while the caller folds these."""
    if len(runs) < 2:
        yield from map(read, runs)
        return
    with ThreadPoolExecutor(1, thread_name_prefix="read") as thread:
        ahead = thread.submit(read, runs[0])
        for run in runs[1:]:
            current, ahead = ahead.result(), thread.submit(read, run)
            yield current
        yield ahead.result()


def _rereader(carried: Iterable[Event]) -> Reread:
    """Return a function that rebuilds a record of an outdated snapshot from the last version of its object."""
    last = {(e.kind, object_key(e.namespace, e.name)): e for e in carried if e.type in OBJECT_TYPES}

    def reread(kind: str, record: AnyRecord) -> AnyRecord:
        event = last.get((kind, record.key))
        if event is None or event.uid != record.uid:
            return record
        with contextlib.suppress(*UNREADABLE):
            record = READERS[kind](record.key, record.uid, event.object)
        return record

    return reread
