"""A scheduler's log as LOG events."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from datetime import UTC

import msgspec

from pipeline.errors import UserError
from pipeline.sources.files.detect import Detected
from pipeline.sources.files.framing.record import InputRecord
from pipeline.sources.files.marks import numbered
from pipeline.sources.files.options import ReadOptions
from pipeline.sources.files.report import BadLines, ReadReport
from pipeline.sources.files.scheduler_log import dating
from pipeline.sources.files.scheduler_log.notes import Note, NoteReader
from pipeline.sources.files.sort_buffer import SortBuffer
from pipeline.sources.files.time_order import LineTimes
from streams.events import LOG, Event, with_payload
from streams.timestamps import format_time, to_datetime

_DECODER = msgspec.json.Decoder(list[Note])


class SchedulerLog:
    def __init__(self, file: Detected, records: Iterable[InputRecord], report: ReadReport, cleanup: ExitStack) -> None:
        self.file = file
        self._report = report
        self._wild: set[int] = set()  # places among the dated notes
        self.end = 0  # the time of its last note, once it is dated
        self._dated = SortBuffer(_DECODER, cleanup)
        self._undated = SortBuffer(_DECODER, cleanup)
        # Other components' logs look the same from their first lines, and their bad lines are not worth a word.
        quiet = file.source.in_folder
        reader = NoteReader(file.source.name, may_be_foreign=quiet)
        for note in reader.read(records, BadLines(file.source, ReadReport(silent=True) if quiet else report)):
            (self._undated if note.wall else self._dated).add(note, len(note.note.text))
        self.is_schedulers = reader.is_schedulers
        if self.is_schedulers and not (len(self._dated) or len(self._undated)):
            report.warn(f"{file.source.name} shows no scheduling attempt; the scheduler logs them from -v=2")

    def date(self, options: ReadOptions, others: Callable[[], Iterable[Event]]) -> None:
        """Call once, before `events`. `others` gives the events of the other files, of which it reads a part."""
        self._date_notes(options, others)
        times = LineTimes()
        for place, note in enumerate(self._dated):
            times.add(place, note.time)
        for run in (stray.run for stray in times.strays()):
            self._wild.update(range(run.line, run.last_line + 1))
            self._report.warn(
                f"{self.file.source.name}: a line dated {format_time(run.first)} is far from all others; it is left out"
            )
        self.end = max((note.time for note in self._notes()), default=0)

    def _notes(self) -> Iterator[Note]:
        return (note for place, note in enumerate(self._dated) if place not in self._wild)

    def _date_notes(self, options: ReadOptions, others: Callable[[], Iterable[Event]]) -> None:
        wall = next((note.wall for note in self._undated), None)
        if wall is None:
            return
        name = self.file.source.name
        near, zone = None, options.log_zone
        if options.log_year is None or zone is None:
            near, inferred = dating.compare(self._undated, others())
            if zone is None and inferred is not UTC:
                self._report.warn(f"{name} has no zone; by the other files it is {inferred}. --log-zone sets it")
            zone = zone or inferred
        near = near or next((note.time for note in self._dated), None)
        if options.log_year:
            near = dating.in_year(wall, zone, options.log_year)
            if near is None:
                raise UserError(f"{name} begins on a day that the year {options.log_year} does not have")
        elif near is None:
            near = dating.nearest(wall, zone, dating.last_half_year()) or dating.last_half_year()
            self._report.warn(
                f"{name} has no year or zone, so it is read as {to_datetime(near).year} in {zone}; "
                "--log-year and --log-zone set them"
            )
        for note in self._undated:
            if note.wall and (time := dating.nearest(note.wall, zone, near)):
                near = time
                self._dated.add(msgspec.structs.replace(note, time=time, wall=None), len(note.note.text))

    def events(self) -> Iterator[Event]:
        events = (with_payload(note.time, LOG, note.note, "", note.namespace, note.name) for note in self._notes())
        return numbered(events, self.file.epoch)
