"""The main loop of `run`: it takes events, folds them, commits, and only then tells anyone."""

import asyncio
import logging
import os
import sys
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from pipeline.alerts.settings import AlertSettings
from pipeline.output.finding_text import describe_coverage
from pipeline.output.formats import Format, csv_line, json_text
from pipeline.runtime.services import Services
from pipeline.sources.cluster import ClusterSource
from pipeline.stopping import Stop
from pipeline.store.format.manifest import cluster_folder
from pipeline.store.format.outbox import OutboxEntry
from pipeline.store.read.history import select_findings
from pipeline.store.write.retention import Retention
from pipeline.store.write.writer import ClusterWriter
from pipeline.terminal import printable
from streams.findings import Finding, at_least
from streams.objects import WATCHED_KINDS
from streams.settings import Config
from streams.timestamps import format_clock
from streams.verdicts import UNWATCHED
from streams.wording import counted

log = logging.getLogger(__name__)

_CONSUMER = "stdout"
_DISK_WAIT_SECONDS = 0.05


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    store: Path
    cluster: str
    kubeconfig: Path | None
    context: str | None
    config: Config
    retention: Retention | None
    listen: str | None
    alerts: AlertSettings
    relist_seconds: float
    status_seconds: float


class Printer:
    """Prints each finding as it opens and resolves: after its commit, and once, whenever the process is killed.

    The outbox keeps what was committed and not yet printed. Its cursor is durable only at the next commit, so a small
    file notes each line as it goes out.
    """

    def __init__(self, format: Format, namespace: str | None, fail_on: str | None) -> None:
        self._format, self._namespace, self._fail_on = format, namespace, fail_on
        self.failed = False  # a finding at or above `fail_on` was printed or is open

    def attach(self, writer: ClusterWriter, store: Path) -> None:
        self._outbox = writer.outbox
        self._note = cluster_folder(store, writer.cluster) / "printed"
        self._outbox.subscribe(_CONSUMER)
        with suppress(OSError):
            noted = self._note.read_bytes()
            for entry in self._outbox.pending(_CONSUMER):
                if _printed_note(entry) == noted:
                    self._outbox.acknowledge(_CONSUMER, entry.seq)
        for finding in writer.open_findings():
            self._shows(finding)
        if self._format is Format.CSV:
            print(csv_line(Finding.__struct_fields__), end="", flush=True)

    def detach(self) -> None:
        """Stop following the outbox. After a clean stop nothing is owed, and another command may write next."""
        self._outbox.unsubscribe(_CONSUMER)

    def print_committed(self) -> None:
        for entry in self._outbox.pending(_CONSUMER):
            line = self._line(entry.finding) if self._shows(entry.finding) else ""
            with suppress(OSError), open(os.open(self._note, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as note:
                note.write(_printed_note(entry))
            try:
                sys.stdout.write(line)
                sys.stdout.flush()
            except OSError:
                self._note.unlink(missing_ok=True)
                raise
            self._outbox.acknowledge(_CONSUMER, entry.seq)

    def _line(self, finding: Finding) -> str:
        if self._format is Format.JSON:
            return json_text(finding, indent=0) + "\n"
        if self._format is Format.CSV:
            return csv_line(msgspec.to_builtins(finding).values())
        moment = (finding.resolved_at or finding.detected_at)[:19] + "Z"
        state = "resolved" if finding.resolved_at else finding.severity.upper()
        return printable(f"{moment}  {finding.id[:8]}  {state:8}  {finding.kind}  {finding.summary}") + "\n"

    def _shows(self, finding: Finding) -> bool:
        shown = bool(select_findings([finding], self._namespace, None, None))
        self.failed |= shown and self._fail_on is not None and at_least(finding.severity, self._fail_on)
        return shown


def _printed_note(entry: OutboxEntry) -> bytes:
    """Return the text that notes an entry as printed. It has a fixed length, so that each overwrites the last."""
    return f"{entry.seq:020d} {entry.finding.id:64}\n".encode()


class StatusLog:
    """Logs what is watched, what cannot be seen and what can be judged, so that silence does not pass for health."""

    def __init__(self, source: ClusterSource, writer: ClusterWriter, store: Path, seconds: float) -> None:
        self._source, self._writer, self._seconds = source, writer, seconds
        self._due_at = time.monotonic() + seconds
        self._awaits_lists = True
        server = f"{source.server} (Kubernetes {source.server_version or 'of unknown version'})"
        log.info("%s", printable(f"recording cluster {writer.cluster!r} at {server} in {store}"))
        log.info("watching %s", ", ".join(WATCHED_KINDS))

    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at or (self._awaits_lists and self._source.ready)

    def say(self) -> None:
        if self._awaits_lists and self._source.ready:
            self._awaits_lists = False
            if denied := [kind for kind, why in self._source.blind.items() if why == UNWATCHED]:
                log.info("the role does not grant %s; `doctor` says what each would add", ", ".join(denied))
        self._due_at = time.monotonic() + self._seconds
        coverage = self._writer.processor.coverage()
        watched = WATCHED_KINDS.keys() - coverage.unwatched.keys()
        seen = f"seeing {len(watched - coverage.blind.keys())} of {len(watched)} kinds"
        if unserved := self._source.unserved:
            seen += f" ({', '.join(unserved)}: not served, so empty)"
        findings = counted(len(self._writer.open_findings()), "open finding")
        log.info(
            "%s %s; %s; %s", format_clock(self._writer.processor.time), seen, describe_coverage(coverage), findings
        )


async def run(settings: RunSettings, printer: Printer, stop: Stop) -> None:
    """Record the cluster until a stop is requested."""
    async with AsyncExitStack() as stack:
        services = await stack.enter_async_context(Services(settings.listen, settings.alerts))
        writer = stack.enter_context(ClusterWriter.open(settings.store, settings.cluster, retention=settings.retention))
        source = ClusterSource(
            settings.kubeconfig,
            settings.context,
            # The store remembers earlier flags, and they choose the Lease and the pace of the watches too.
            writer.processor.config.updated(settings.config),
            not_before=writer.processor.time,
            relist_seconds=settings.relist_seconds,
        )
        async with AsyncExitStack() as watching:
            if not await stop.interrupts(watching.enter_async_context(source)):
                return
            writer.pin(source.cluster_uid)
            services.attach(writer)
            stack.push_async_callback(services.detach, writer)
            printer.attach(writer, settings.store)

            status = StatusLog(source, writer, settings.store, settings.status_seconds)
            await _record(source, writer, services, printer, status, stop)
            services.set_ready(False)
        await _commit(writer, services, printer)
        printer.detach()
        log.info("stopped; everything is committed")


async def _record(
    source: ClusterSource, writer: ClusterWriter, services: Services, printer: Printer, status: StatusLog, stop: Stop
) -> None:
    """Append and commit events until a stop. Nothing here blocks on the disk: the watches stamp times in this loop."""
    committing: asyncio.Task[None] | None = None
    try:
        while not stop.requested:
            if writer.is_behind:
                await asyncio.sleep(_DISK_WAIT_SECONDS)
            else:
                writer.append(await source.take())
            if committing and committing.done():
                await committing  # raises what it failed with
                committing = None
            if committing is None and ((status_due := status.is_due()) or writer.commit_due):
                committing = asyncio.create_task(_commit(writer, services, printer, status if status_due else None))
            services.beat()
            services.set_ready(source.ready)
    finally:
        if committing:
            await committing


async def _commit(writer: ClusterWriter, services: Services, printer: Printer, status: StatusLog | None = None) -> None:
    written = asyncio.wrap_future(writer.begin_commit())
    with suppress(Exception):  # finish_commit raises it
        await written
    services.committed(writer, writer.finish_commit())
    printer.print_committed()
    if status:
        status.say()
