"""The main loop: takes events, folds them, commits, and only then tells anyone."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.alerts.settings import AlertSettings
from pipeline.live.printer import Printer
from pipeline.live.status import StatusLog
from pipeline.services import Services
from pipeline.sources.cluster import ClusterSource
from pipeline.stopping import Stop
from pipeline.store.retention import Retention
from pipeline.store.writer import ClusterWriter
from streams.settings import Config

log = logging.getLogger(__name__)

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


async def run(settings: RunSettings, printer: Printer, stop: Stop) -> None:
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
    """The watches stamp receipt times in this event loop, so nothing here blocks on the disk."""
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
