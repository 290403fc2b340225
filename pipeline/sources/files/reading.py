"""Hands each file to its reader, and the readers' events to the merge."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice

from pipeline.errors import UserError
from pipeline.sources.files.audit.starting_state import align
from pipeline.sources.files.audit.writes import AuditLog
from pipeline.sources.files.content import Input, find_inputs
from pipeline.sources.files.detect import Detected, InputFormat, UnknownFormatError, detect
from pipeline.sources.files.dump import Dump, group_dumps, read_dump_file
from pipeline.sources.files.framing.record import InputRecord
from pipeline.sources.files.incident import read_header, read_incident
from pipeline.sources.files.kubectl_watch import read_kubectl_watch
from pipeline.sources.files.marks import numbered
from pipeline.sources.files.merge import merged
from pipeline.sources.files.options import ReadOptions
from pipeline.sources.files.recording import read_recording
from pipeline.sources.files.report import BadLines, ReadReport
from pipeline.sources.files.scheduler_log.log import SchedulerLog
from streams.events import Event

_STREAMED = (InputFormat.INCIDENT, InputFormat.RECORDING, InputFormat.KUBECTL_WATCH)
_EARLIER_SAMPLE = 20_000


class FileImport:
    """The events of some files. The files are recognised at once, and read as the events are asked for."""

    def __init__(self, paths: Sequence[str], options: ReadOptions) -> None:
        self._options = options
        self._report = ReadReport()
        self._advance: Callable[[int], None] | None = None
        with ExitStack() as cleanup:
            self._files = self._recognize(find_inputs(paths, cleanup), paths)
            clusters = {read_header(file).cluster for file in self._of(InputFormat.INCIDENT)}
            self._cleanup = cleanup.pop_all()
        self.cluster: str | None = clusters.pop() if len(clusters) == 1 else None  # that an exported incident names
        self.epochs = [file.epoch for file in self._files]
        self._events: Iterator[Event] | None = None

    def after(self, earlier: Iterable[Event], known_epochs: Collection[str]) -> Iterator[Event]:
        """The union of a history and those files that it does not hold yet, in the place of the files' own events."""
        self._files = [file for file in self._files if file.epoch not in known_epochs]
        return self._read(iter(earlier), known_epochs)

    def __iter__(self) -> Iterator[Event]:
        if self._events is None:
            self._events = self._read(iter(()), ())
        return self._events

    def __next__(self) -> Event:
        return next(iter(self))

    def _recognize(self, inputs: list[Input], paths: Sequence[str]) -> list[Detected]:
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
        # The order in which files are named must not change the events.
        return sorted({file.epoch: file for file in files}.values(), key=lambda file: file.epoch)

    def _of(self, *formats: InputFormat) -> list[Detected]:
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
            align(dump, audit_log)
        if audit_log.span and not (audit_log.from_birth or dumps or first_earlier or self._of(*_STREAMED)):
            report.warn(
                "the audit log starts after the cluster did, so older objects are unseen and a fault that they could "
                "excuse is only info; a dump given beside it supplies them"
            )

        def sample() -> Iterator[Event]:
            yield from first_earlier
            yield from (write.result for write in audit_log if write.result)
            for file in self._of(*_STREAMED):
                yield from self._streamed(file, file.records(), ReadReport(silent=True))
            for dump in dumps:
                yield from numbered(dump.events(), dump.epoch)

        logs = self._scheduler_logs()
        for log in logs:
            log.date(self._options, sample)

        streams: list[Iterable[Event] | AuditLog] = [chain(first_earlier, earlier)] if first_earlier else []
        streams += [audit_log] if audit_log.span else []
        streams += (self._streamed(file, self._records(file), report) for file in self._of(*_STREAMED))
        streams += (numbered(dump.events(), dump.epoch) for dump in dumps)
        streams += (log.events() for log in logs)
        identity = repr((sorted(known_epochs), [file.epoch for file in self._files], self._options.at))
        return merged(streams, f"merge-{hashlib.sha256(identity.encode()).hexdigest()[:20]}", report)

    def _records(self, file: Detected) -> Iterator[InputRecord]:
        return file.records(self._advance)

    def _streamed(self, file: Detected, records: Iterator[InputRecord], report: ReadReport) -> Iterator[Event]:
        bad_lines = BadLines(file.source, report)
        if file.format is InputFormat.INCIDENT:
            return read_incident(records, bad_lines)
        if file.format is InputFormat.RECORDING:
            return numbered(read_recording(records, bad_lines), file.epoch)
        return numbered(read_kubectl_watch(records, bad_lines, self._options.at), file.epoch)

    def _audit_log(self) -> AuditLog:
        log = AuditLog(self._cleanup)
        for file in self._of(InputFormat.AUDIT_LOG):
            log.read(file, self._records(file), self._report)
        log.mark_holes(self._report)
        return log

    def _dumps(self) -> list[Dump]:
        files = [
            read_dump_file(file, self._records(file), self._report, self._cleanup)
            for file in self._of(InputFormat.DUMP)
        ]
        return group_dumps(files, self._options.at, self._report)

    def _scheduler_logs(self) -> list[SchedulerLog]:
        logs = []
        for file in self._of(InputFormat.SCHEDULER_LOG):
            log = SchedulerLog(file, self._records(file), self._report, self._cleanup)
            is_also_audit_log = any(other.source is file.source for other in self._of(InputFormat.AUDIT_LOG))
            if log.is_schedulers:
                logs.append(log)
            elif not (file.source.in_folder or is_also_audit_log):
                raise UserError(f"{file.source.name} looks like a log, but not like kube-scheduler's")
        return logs
