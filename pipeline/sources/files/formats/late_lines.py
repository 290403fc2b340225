"""Puts the lines of a late watch back where they belong in a recording.

Each kind has a watch of its own, and one can be far behind the others. A decision is then judged against nodes or
policies that the scheduler did not see. But etcd numbers all writes with one counter, so a change was made before any
line with a higher version arrived. A Lease also says when it was renewed.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import msgspec

from pipeline.sources.files.containers.records import InputRecord
from pipeline.sources.files.containers.scratch import SortBuffer
from pipeline.sources.files.formats.time_order import TimedRecord
from pipeline.sources.files.report import UNREADABLE
from pipeline.sources.files.times import newest_time, read_time
from streams.events import ADDED, DELETED, GAP, MODIFIED, Event, Gap, with_payload
from streams.objects import WATCHED_KINDS, watched_as
from streams.timestamps import MINUTE, SECOND, format_duration

_USUAL_DELAY = SECOND
# Detectors allow for this much by themselves, so the end of such a watch leaves no blind spot.
_HARMLESS_DELAY = 5 * SECOND
# etcd has compacted its history by then, so a watch cannot be further behind.
_LONGEST_DELAY = 10 * MINUTE


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    name: str = ""
    resource_version: str = ""
    creation_timestamp: str | None = None


class _Spec(msgspec.Struct, rename="camel", gc=False):
    renew_time: str | None = None


class _Object(msgspec.Struct, gc=False):
    kind: str = ""
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: msgspec.Raw = msgspec.Raw(b"{}")


class _Line(msgspec.Struct, gc=False):
    type: str
    object: _Object
    kind: str | None = None


_decode_line = msgspec.json.Decoder(_Line).decode
_decode_spec = msgspec.json.Decoder(_Spec).decode


class _Counter:
    """The times at which one etcd's revision counter was first seen at each version."""

    def __init__(self) -> None:
        self._versions: list[int] = []
        self._times: list[int] = []

    def note(self, version: int, time: int, *, is_listed: bool) -> None:
        if self._versions and version <= self._versions[-1]:
            return
        if is_listed and len(self._versions) == 1:  # only the newest listed object tells where the counter stood
            self._versions, self._times = [], []
        self._versions.append(version)
        self._times.append(time)
        if self._times[0] < time - 2 * _LONGEST_DELAY:
            old = max(bisect_right(self._times, time - _LONGEST_DELAY) - 1, 0)
            del self._versions[:old], self._times[:old]

    def passed_at(self, version: int, *, may_be_another_etcd: bool) -> int | None:
        """Return when a higher version first arrived. Another etcd's counts only if a lower one came too."""
        position = bisect_right(self._versions, version)
        if position == len(self._versions) or (may_be_another_etcd and position == 0):
            return None
        return self._times[position]

    def reached_at(self, version: int) -> int:
        """Return when the nearest lower version arrived, if higher ones did too."""
        position = bisect_right(self._versions, version)
        return self._times[position - 1] if 0 < position < len(self._versions) else 0


@dataclass(slots=True)
class _Watch:
    """What is known of one kind's watch."""

    list_start: int | None = 0  # of the list under way; zero before its first line
    version: int = 0
    time: int = 0  # of its last line, once that is put back
    delay: int = 0  # of its last change
    clock_offset: int | None = None  # for a Lease: the least time between its own stamp and the first sign of a renewal


class LateLines:
    """Works out the true order of a recording's lines, which `add` takes in order of arrival."""

    def __init__(self) -> None:
        self._watches: dict[str, _Watch] = defaultdict(_Watch)
        # Events are often kept in an etcd of their own, and Leases sometimes.
        self._objects, self._leases = _Counter(), _Counter()
        self._start = self._end = 0
        self._gaps: list[Event] = []
        self.true_times: dict[int, int] = {}  # by line
        self.longest_delays: dict[str, int] = {}  # by kind

    def add(self, time: int, record: InputRecord) -> str:
        """Take in a line, and return its object's kind if that was read."""
        self._start, self._end = self._start or time, max(self._end, time)
        if record.time is not None:  # its own was wrong, so it tells nothing of when others were written
            return ""
        if b'"POLLED"' in record.data[:80]:  # a metric's sample is of no watch, and too large to decode for nothing
            return "MetricValueList"
        try:
            line = _decode_line(record.data)
            if line.type == "ERROR":
                for kind in [line.kind] if line.kind else list(self._watches):
                    self._end_watch(kind, time)
                    self._watches[kind].list_start = 0
            elif line.object.kind or line.kind:
                self._add_object(time, record, line)
        except UNREADABLE:
            return ""  # the reader reports it
        return line.object.kind

    def _add_object(self, time: int, record: InputRecord, line: _Line) -> None:
        kind, metadata = line.object.kind or line.kind or "", line.object.metadata
        version, name = int(metadata.resource_version), watched_as(kind, metadata.name)
        watch = self._watches[name]
        is_listed = watch.list_start is not None and self._continues_list(watch, time, line)
        is_change = not is_listed and line.type in (ADDED, MODIFIED, DELETED)
        if is_change:
            if version < watch.version and kind != "Lease":  # etcd was restored
                self._objects, self._leases = _Counter(), _Counter()
            watch.version = version
        if is_change or kind == "Lease":
            happened = (
                self._by_renewal(watch, time, line, version) if kind == "Lease" else self._by_version(kind, version)
            )
            if is_change and happened is not None and _USUAL_DELAY < time - happened < _LONGEST_DELAY:
                time = self._put_back(name, time, happened, record)
            elif is_change:
                watch.delay = 0
        watch.time = max(watch.time, time) if line.type != "BOOKMARK" else watch.time
        if kind != "Event" and line.type != "BOOKMARK":
            (self._leases if kind == "Lease" else self._objects).note(version, time, is_listed=is_listed)

    def _continues_list(self, watch: _Watch, time: int, line: _Line) -> bool:
        """Return whether the line is part of a list: a burst of ADDED lines for objects older than the burst."""
        start = watch.list_start or (time if watch.time else self._start)
        created = line.object.metadata.creation_timestamp
        is_listed = line.type == ADDED and (
            time - start < _USUAL_DELAY or not created or read_time(created) < start - SECOND
        )
        watch.list_start = start if is_listed else None
        return is_listed

    def _by_version(self, kind: str, version: int) -> int | None:
        times = (
            self._objects.passed_at(version, may_be_another_etcd=kind in ("Event", "Lease")),
            self._leases.passed_at(version, may_be_another_etcd=True),
        )
        return min((time - 1 for time in times if time is not None), default=None)

    def _by_renewal(self, watch: _Watch, time: int, line: _Line, version: int) -> int | None:
        if not (stamp := _decode_spec(line.object.spec).renew_time):
            return None
        renewed = read_time(stamp)
        passed = self._by_version("Lease", version)
        offset = (time if passed is None else min(time, max(passed, renewed))) - renewed
        watch.clock_offset = offset if watch.clock_offset is None else min(watch.clock_offset, offset)
        # A holder whose clock was set back looks late, unless other writes show where it stands.
        return max(renewed + watch.clock_offset, self._objects.reached_at(version))

    def _put_back(self, kind: str, arrived: int, happened: int, record: InputRecord) -> int:
        """Return the line's true time, which is not before its kind's last line, nor before its object's own times."""
        watch = self._watches[kind]
        own_time = 0 if watch.clock_offset is not None else newest_time(record.data.partition(b'"object"')[2])
        watch.delay = max(arrived - max(happened, own_time), 0)
        time = min(max(happened, own_time, watch.time), arrived)
        if time < arrived:
            self.true_times[record.line] = time
            self.longest_delays[kind] = max(self.longest_delays.get(kind, 0), arrived - time)
        return time

    def _end_watch(self, kind: str, time: int) -> None:
        """Add a gap if the kind's watch ends while it is behind, since it has not shown its last changes."""
        watch = self._watches[kind]
        if watch.delay > _HARMLESS_DELAY and kind in WATCHED_KINDS:
            gap = Gap("late", f"its watch ended {format_duration(watch.delay)} behind the others", lost=True)
            self._gaps.append(with_payload(max(time - watch.delay - 2 * _USUAL_DELAY, watch.time + 1), GAP, gap, kind))
        watch.delay = 0

    def gaps(self) -> list[Event]:
        """Return a gap for each interval that a late watch never got to, oldest first. Call it after the last `add`."""
        for kind in list(self._watches):
            self._end_watch(kind, self._end)
        return sorted(self._gaps, key=lambda gap: gap.time)

    def in_true_order(self, lines: Iterable[tuple[int, InputRecord]]) -> Iterator[InputRecord]:
        """Yield the lines, which come with their arrival times, sorted by their true times."""
        with ExitStack() as cleanup:
            buffer = SortBuffer(msgspec.json.Decoder(list[TimedRecord]), cleanup)
            for arrived, record in lines:
                time = self.true_times.get(record.line, arrived)
                buffer.add(TimedRecord(time, record.line, record.data, record.is_last, True), len(record.data))
            for timed in buffer:
                yield InputRecord(timed.line, timed.data, timed.is_last, time=timed.time)
