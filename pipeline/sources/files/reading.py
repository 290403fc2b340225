"""Hands each file to its reader, and the readers' events to the merge."""

import hashlib
import heapq
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from operator import attrgetter

from pipeline.errors import UserError
from pipeline.sources.files.containers.archives import unpacked
from pipeline.sources.files.containers.content import Input, find_inputs
from pipeline.sources.files.containers.records import InputRecord
from pipeline.sources.files.containers.scratch import ScratchFile
from pipeline.sources.files.formats.audit_log import AuditLog, align_dump
from pipeline.sources.files.formats.control_events import Damage, numbered
from pipeline.sources.files.formats.detect import Detected, InputFormat, UnknownFormatError, detect
from pipeline.sources.files.formats.dump import Dump, group_dumps, read_dump_file
from pipeline.sources.files.formats.holes import HoleFinder
from pipeline.sources.files.formats.incident import event_time, read_header, read_incident
from pipeline.sources.files.formats.kubectl_watch import read_kubectl_watch
from pipeline.sources.files.formats.late_lines import LateLines
from pipeline.sources.files.formats.recording import line_time, read_recording
from pipeline.sources.files.formats.scheduler_log import SchedulerLog
from pipeline.sources.files.formats.time_order import TimeOrder
from pipeline.sources.files.merge.by_time import merged
from pipeline.sources.files.report import BadLines, ReadReport
from pipeline.sources.files.times import ReadOptions
from pipeline.sources.logged_pods import DUMP_NEEDED, logged_pods
from pipeline.sources.objects import is_scheduler_lease
from streams.events import Event
from streams.model import command_for
from streams.timestamps import MINUTE, SECOND, format_duration
from streams.wording import counted

_STREAMED = (InputFormat.INCIDENT, InputFormat.RECORDING, InputFormat.KUBECTL_WATCH)
_ALREADY_CHOSEN = (InputFormat.INCIDENT, InputFormat.SCHEDULER_LOG)  # no Lease is left out of these
_EARLIER_SAMPLE = 20_000
_PODS_NAMED = 10
_NOTABLE_DELAY = 5 * SECOND
_COLLECTING = 10 * MINUTE  # by which a bundle's logs may outlast the newest timestamp in its objects


def _date_flags(format: InputFormat, options: ReadOptions) -> str:
    """Return those of the given flags that date a file of this format, or that change what is kept of it."""
    flags: dict[str, object] = {}
    if format is InputFormat.SCHEDULER_LOG:
        flags = {"--log-year": options.log_year, "--log-zone": options.log_zone}
    elif format in (InputFormat.DUMP, InputFormat.KUBECTL_WATCH):
        flags = {"--at": options.at}
    namespace, _, name = options.lease.partition("/")
    if name and not is_scheduler_lease(namespace, name, "") and format not in _ALREADY_CHOSEN:
        flags["Lease"] = options.lease
    return " ".join(f"{name} {value}" for name, value in flags.items() if value is not None)


class FileImport:
    """The events of some files. The files are recognised at once, and read as the events are asked for."""

    def __init__(self, paths: Sequence[str], options: ReadOptions) -> None:
        self._options = options
        self._report = ReadReport()
        self._advance: Callable[[int], None] | None = None
        with ExitStack() as cleanup:
            scratch = ScratchFile(cleanup)
            self._files = self._recognize(unpacked(find_inputs(paths, scratch), scratch), paths)
            clusters = {read_header(file).cluster for file in self._files_of(InputFormat.INCIDENT)}
            self._cleanup = cleanup.pop_all()
        self.cluster: str | None = clusters.pop() if len(clusters) == 1 else None  # that an exported incident names
        self.epochs = [file.epoch for file in self._files]
        self.date_flags = {file.epoch: flags for file in self._files if (flags := _date_flags(file.format, options))}
        self.dump_epochs: dict[str, str] = {}  # for each file of a dump that has been read, the epoch of its events
        self._events: Iterator[Event] | None = None

    def after(self, earlier: Iterable[Event], known_epochs: Collection[str]) -> Iterator[Event]:
        """Return the `earlier` events merged with those of the files whose epochs are not known yet."""
        self._files = [file for file in self._files if file.epoch not in known_epochs]
        return self._read(iter(earlier), known_epochs)

    def __iter__(self) -> Iterator[Event]:
        if self._events is None:
            self._events = self._read(iter(()), ())
        return self._events

    def __next__(self) -> Event:
        return next(iter(self))

    def _recognize(self, inputs: Iterable[Input], paths: Sequence[str]) -> list[Detected]:
        files: list[Detected] = []
        skipped = []
        for source in inputs:
            try:
                files += detect(source)
            except UnknownFormatError:
                if not source.in_folder:
                    raise
                skipped.append(source.name)
        if not files:
            raise UserError(f"no recording, audit log, scheduler log or kubectl output is in {', '.join(paths)}")
        if skipped:
            self._report.warn(f"skipped {len(skipped)} of a folder's files as of no known format, such as {skipped[0]}")
        distinct: dict[str, Detected] = {}
        for file in files:
            if distinct.setdefault(file.epoch, file) is not file:
                distinct[file.epoch].source.twins += 1
            elif file.starts_cut:
                self._report.warn(f"{file.source.name}: the first line is cut off, and is left out")
        # The order in which files are named must not change the events.
        return sorted(distinct.values(), key=lambda file: file.epoch)

    def _files_of(self, *formats: InputFormat) -> list[Detected]:
        return [file for file in self._files if file.format in formats]

    def _read(self, earlier: Iterator[Event], known_epochs: Collection[str]) -> Iterator[Event]:
        with self._cleanup:
            try:
                yield from self._merged(earlier, known_epochs)
            finally:
                self._report.stop_progress()
        self._report.log_warnings()

    def _merged(self, earlier: Iterator[Event], known_epochs: Collection[str]) -> Iterator[Event]:
        report = self._report
        self._advance = report.task("Reading", sum(file.source.size for file in self._files))
        first_earlier = list(islice(earlier, _EARLIER_SAMPLE))
        audit_log = self._audit_log()
        dumps = self._dumps()
        for dump in dumps:
            align_dump(dump, audit_log)
        if audit_log.span and not (audit_log.covers_creation or dumps or first_earlier or self._files_of(*_STREAMED)):
            report.warn(
                "the audit log starts after the cluster did, so older objects are unseen and a fault that they could "
                "excuse is only info; a dump given beside it supplies them"
            )

        def sample() -> Iterator[Event]:
            yield from first_earlier
            yield from (write.result for write in audit_log if write.result)
            for file in self._files_of(*_STREAMED):
                yield from self._streamed(file, file.records(), ReadReport(silent=True))
            for dump in dumps:
                yield from numbered(dump.events(), dump.epoch)

        logs = self._scheduler_logs()
        for log in logs:
            log.date(self._options, sample)
        if not (audit_log.span or first_earlier or self._files_of(*_STREAMED)):
            _date_by_logs(dumps, logs)
            self._say_what_is_missing(dumps, logs)
        elif audit_log.span and not (
            dumps or first_earlier or self._files_of(*_STREAMED) or "Node" in audit_log.kinds_shown
        ):
            report.note(_lacking("Node"))

        streams: list[Iterable[Event] | AuditLog] = [chain(first_earlier, earlier)] if first_earlier else []
        streams += [audit_log] if audit_log.span else []
        streams += (self._streamed(file, self._records(file), report) for file in self._files_of(*_STREAMED))
        streams += (numbered(dump.events(), dump.epoch) for dump in dumps)
        streams += (log.events() for log in logs)
        identity = repr((sorted(known_epochs), [file.epoch for file in self._files], self._options.at))
        return merged(streams, f"merge-{hashlib.sha256(identity.encode()).hexdigest()[:20]}", report)

    def _records(self, file: Detected) -> Iterator[InputRecord]:
        return file.records(self._advance)

    def _streamed(self, file: Detected, records: Iterator[InputRecord], report: ReadReport) -> Iterator[Event]:
        name, bad_lines = file.source.name, BadLines(file.source, report)
        if file.format is InputFormat.INCIDENT:
            order = TimeOrder(event_time)
            deque(order.scan(file.records()), maxlen=0)
            yield from read_incident(order.in_order(islice(records, 1, None), name, report), bad_lines)
        elif file.format is InputFormat.RECORDING:
            yield from numbered(self._recording(file, records, bad_lines, report), file.epoch)
        else:
            yield from numbered(read_kubectl_watch(records, bad_lines, self._options), file.epoch)

    def _recording(
        self, file: Detected, records: Iterator[InputRecord], bad_lines: BadLines, report: ReadReport
    ) -> Iterator[Event | Damage]:
        """Read ahead for lines that are out of order, late or missing, and then return the recording's events."""
        name, order, finder, late = file.source.name, TimeOrder(line_time), HoleFinder(), LateLines()
        for time, record in order.scan(file.records()):
            may_be_lease = late.add(time, record) in ("Lease", "")
            finder.add(time, record.data if may_be_lease else b"")
        finder.correct(order.strays)

        def as_arrived() -> Iterator[tuple[int, InputRecord]]:
            return order.with_times(order.in_order(file.records(), name, ReadReport(silent=True)))

        if not order.is_in_order:
            late = LateLines()
            for time, record in as_arrived():
                late.add(time, record)
        records = order.in_order(records, name, report)
        if late.true_times:
            finder, records = HoleFinder(), late.in_true_order(order.with_times(records))
            for time, record in as_arrived():
                finder.add(late.true_times.get(record.line, time), record.data)
        for kind, delay in sorted(late.longest_delays.items()):
            if delay > _NOTABLE_DELAY:
                report.warn(f"in {name}, {kind} lines came up to {format_duration(delay)} late, and are put back")
        holes = list(finder.holes())
        for hole in holes:
            report.warn(f"in {name}, {hole.gap.message}; that counts as a gap")
        return read_recording(records, holes, late.gaps(), bad_lines, self._options.lease)

    def _say_what_is_missing(self, dumps: list[Dump], logs: list[SchedulerLog]) -> None:
        """Tell the user what else is needed to judge pods, where the files hold no changes to objects."""
        if dumps:
            for kind in sorted({"Node", "Pod"}.difference(*(dump.kinds for dump in dumps))):
                self._report.note(_lacking(kind))
        elif logs:
            events = heapq.merge(*(log.events() for log in logs), key=attrgetter("time"))
            waiting = {key: pod for key, pod in logged_pods(events).items() if not pod.node}
            for key, pod in islice(waiting.items(), _PODS_NAMED):
                self._report.note(f"{key} {pod.outcome}: {pod.message}")
            if len(waiting) > _PODS_NAMED:
                self._report.note(f"and so on for {counted(len(waiting) - _PODS_NAMED, 'other pod')}")
            self._report.note(DUMP_NEEDED)

    def _audit_log(self) -> AuditLog:
        log = AuditLog(self._cleanup, self._options.lease)
        for file in self._files_of(InputFormat.AUDIT_LOG):
            log.read(file, self._records(file), self._report)
        log.add_holes(self._report)
        return log

    def _dumps(self) -> list[Dump]:
        files = [
            read_dump_file(file, self._records(file), self._report, self._cleanup, self._options.lease)
            for file in self._files_of(InputFormat.DUMP)
        ]
        dumps = group_dumps(files, self._options.at, self._report)
        epochs = {file.source.digest: file.epoch for file in self._files_of(InputFormat.DUMP)}
        self.dump_epochs = {epochs[file.digest]: dump.epoch for dump in dumps for file in dump.files}
        return dumps

    def _scheduler_logs(self) -> list[SchedulerLog]:
        logs = []
        for file in self._files_of(InputFormat.SCHEDULER_LOG):
            log = SchedulerLog(file, self._records(file), self._report, self._cleanup)
            is_also_audit_log = any(other.source is file.source for other in self._files_of(InputFormat.AUDIT_LOG))
            if log.is_schedulers:
                logs.append(log)
            elif not (file.source.in_folder or is_also_audit_log):
                raise UserError(f"{file.source.name} looks like a log, but not like kube-scheduler's")
        return logs


def _lacking(kind: str) -> str:
    return f"the files hold no {kind}, so no pod can be judged; audit them with the output of: {command_for([kind])}"


def _date_by_logs(dumps: list[Dump], logs: list[SchedulerLog]) -> None:
    """Move a bundle's dump to its logs' last line: they were collected together, so the objects are no older."""
    end = max((log.end for log in logs if log.file.source.in_folder), default=0)
    if len(dumps) == 1 and dumps[0].at is None and dumps[0].time < end <= dumps[0].time + _COLLECTING:
        dumps[0].time = end
