"""Finds the lines of a file that are out of order, or whose time is wrong.

Time never goes back in the fold. So one line from next year would put all later ones there, and a file whose halves
are swapped would lose the older half.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import msgspec

from pipeline.sources.files.containers.records import InputRecord
from pipeline.sources.files.containers.scratch import SortBuffer
from pipeline.sources.files.report import MAX_BAD_LINES, UNREADABLE, ReadReport
from pipeline.sources.files.times import newest_time
from streams.timestamps import MINUTE, SECOND, format_time

_JITTER = 2 * SECOND  # watches write to one file side by side, so a step back this small is no disorder
_JUMP = MINUTE
_FAR = 30 * MINUTE
_DAY = 24 * 60 * MINUTE
_FEW_LINES = 3
_MANY_LINES = 10
_MAX_RUNS = 2_000  # with more, the file is shuffled, and a line's neighbours tell nothing


@dataclass(slots=True)
class Run:
    """Adjacent lines whose times are close."""

    line: int
    last_line: int
    first: int
    last: int
    earliest: int
    latest: int
    count: int = 1

    def distance(self, other: "Run") -> int:
        return max(self.earliest - other.latest, other.earliest - self.latest, 0)


@dataclass(frozen=True)
class Stray:
    """A run whose times do not suit the lines around it."""

    run: Run
    start: int  # the neighbours leave it the time from here
    end: int  # to here
    is_wild: bool  # its times are near no other line's, so it cannot be merely out of place

    def holds(self, line: int) -> bool:
        return self.run.line <= line <= self.run.last_line

    def corrected(self, time: int) -> int:
        """Return the time moved between the neighbours. The run keeps its own pace, as far as it fits."""
        return min(self.start + time - self.run.earliest, self.end)

    def warning(self, name: str) -> str:
        more, corrected = self.run.count - 1, self.corrected(self.run.first)
        return (
            f"{name}:{self.run.line}: the time {format_time(self.run.first)} does not suit the lines around it"
            f"{f', nor do the {more} after it' if more else ''}; it is read as {format_time(corrected)}"
        )


class LineTimes:
    """The times of one file's lines, in the file's order."""

    def __init__(self) -> None:
        self._runs: list[Run] = []
        self._latest = 0
        self.steps_back = 0  # the first line that is out of order, or zero

    def add(self, line: int, time: int) -> None:
        if time > self._latest:
            self._latest = time
        elif time < self._latest - _JITTER and not self.steps_back:
            self.steps_back = line
        run = self._runs[-1] if self._runs else None
        if run and abs(time - run.last) <= _JUMP:
            run.last_line, run.last, run.count = line, time, run.count + 1
            run.earliest, run.latest = min(run.earliest, time), max(run.latest, time)
        elif len(self._runs) <= _MAX_RUNS:
            self._runs.append(Run(line, line, time, time, time, time))

    def strays(self) -> list[Stray]:
        runs = self._runs
        if not 1 < len(runs) <= _MAX_RUNS:
            return []
        strays: list[Stray] = []
        for before, run, after in zip(runs, runs[1:], runs[2:], strict=False):
            neighbours_agree = abs(after.first - before.last) <= _JUMP + run.latest - run.earliest
            if not neighbours_agree or (strays and strays[-1].run is before):
                continue
            is_wild = self._isolation(run) > _JUMP and run.count <= before.count + after.count
            if is_wild or (run.count <= _FEW_LINES and before.count + after.count >= _MANY_LINES):
                start, end = sorted((before.last, after.first))
                strays.append(Stray(run, min(start + 1, end), end, is_wild))
        # A file may well end with a late line after a quiet hour.
        late = _DAY if runs[-1].first > runs[-2].last else _FAR
        for run, beside, time, far in (
            (runs[0], runs[1], runs[1].first - 1, _FAR),
            (runs[-1], runs[-2], runs[-2].last + 1, late),
        ):
            if run.count <= _FEW_LINES and beside.count >= _MANY_LINES and self._isolation(run) > far:
                strays.append(Stray(run, time, time, is_wild=True))
        return strays

    def _isolation(self, run: Run) -> int:
        return min(run.distance(other) for other in self._runs if other is not run)


class TimedRecord(msgspec.Struct, array_like=True):
    time: int
    line: int
    data: bytes
    is_last: bool
    is_redated: bool


class _Change(msgspec.Struct):
    object: msgspec.Raw = msgspec.Raw()


class TimeOrder:
    """Reads a streamed file's times ahead of its reader. Only a file that needs it is then sorted."""

    def __init__(self, time_of: Callable[[bytes], int]) -> None:
        self._time_of = time_of
        self._times = LineTimes()
        self.strays: list[Stray] = []

    def scan(self, records: Iterable[InputRecord]) -> Iterator[tuple[int, InputRecord]]:
        """Yield each readable line with its time. Exhaust it before `in_order`."""
        bad_lines = 0
        for record in records:
            try:
                time = self._time_of(record.data)
            except UNREADABLE:
                bad_lines += 1
                if bad_lines > MAX_BAD_LINES + 1:
                    self._times = LineTimes()  # the reader will refuse the file, so sorting it would only delay that
                    return
                continue
            self._times.add(record.line, time)
            yield time, record
        self.strays = self._times.strays()

    @property
    def is_in_order(self) -> bool:
        return not (self._times.steps_back or self.strays)

    def with_times(self, records: Iterable[InputRecord]) -> Iterator[tuple[int, InputRecord]]:
        """Yield each line that `in_order` gave, with its time. An unreadable line has that of the one above it."""
        time = 0
        for record in records:
            with suppress(*UNREADABLE):
                time = max(time, record.time or self._time_of(record.data))
            yield time, record

    def in_order(self, records: Iterable[InputRecord], name: str, report: ReadReport) -> Iterator[InputRecord]:
        """Yield the records sorted by time, with `time` set where a record's own is wrong.

        An unreadable line stays behind the one above it.
        """
        if self.is_in_order:
            yield from records
            return
        with ExitStack() as cleanup:
            buffer = SortBuffer(msgspec.json.Decoder(list[TimedRecord]), cleanup)
            corrected = LineTimes()
            for timed in self._timed(records, name, report):
                corrected.add(timed.line, timed.time)
                buffer.add(timed, len(timed.data))
            if corrected.steps_back:
                report.warn(f"{name}:{corrected.steps_back}: time goes back here, so the lines are sorted by time")
            for timed in buffer:
                yield InputRecord(timed.line, timed.data, timed.is_last, time=timed.time if timed.is_redated else None)

    def _timed(self, records: Iterable[InputRecord], name: str, report: ReadReport) -> Iterator[TimedRecord]:
        strays = sorted(self.strays, key=lambda stray: -stray.run.line)
        time = 0
        for record in records:
            while strays and strays[-1].run.last_line < record.line:
                strays.pop()
            is_redated = False
            try:
                time = self._time_of(record.data)
                if strays and strays[-1].holds(record.line) and _is_misdated(strays[-1], record, time):
                    time, is_redated = strays[-1].corrected(time), True
                    report.warn(strays[-1].warning(name))
            except UNREADABLE:
                pass
            yield TimedRecord(time, record.line, record.data, record.is_last, is_redated)


def _is_misdated(stray: Stray, record: InputRecord, time: int) -> bool:
    """Return whether the line's time is wrong, as opposed to the line being out of place.

    A line that is only out of place has an object whose own timestamps suit the earlier of the two times.
    """
    if stray.is_wild:
        return True
    changed = newest_time(bytes(msgspec.json.decode(record.data, type=_Change).object))
    changed_after_earlier_time = changed > min(time, stray.start) + _JUMP // 2
    return changed_after_earlier_time == (time < stray.start)
