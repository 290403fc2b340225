"""`process`: runs the Faust application over the store, until it is told to stop or has caught up."""

import asyncio
import contextlib
import logging
import time
from dataclasses import dataclass
from pathlib import Path

from pipeline.alerts.settings import AlertSettings
from pipeline.errors import UserError
from pipeline.kafka.client.connection import BROKER_ERRORS, describe, raise_if_refused, retry_until_available
from pipeline.kafka.client.offsets import OffsetRange, open_offsets
from pipeline.kafka.client.producer import Producer
from pipeline.kafka.client.settings import KafkaSettings
from pipeline.kafka.client.tasks import background
from pipeline.kafka.client.topics import Topic, ensure_events_topic, ensure_topic
from pipeline.kafka.worker.app import create_app
from pipeline.kafka.worker.checkpoints import Checkpoints
from pipeline.kafka.worker.faust_patches import App
from pipeline.kafka.worker.member import GroupMember, Rejoin
from pipeline.kafka.worker.offset_monitor import OffsetMonitor
from pipeline.kafka.worker.outputs import FindingsTopic
from pipeline.kafka.worker.partition_reader import WorkerContext
from pipeline.runtime.services import Services
from pipeline.stopping import Stop
from pipeline.store.format.folder import remove_overdue_files
from pipeline.store.write.retention import Retention

log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.2
_DRAIN_SECONDS = 5


@dataclass(frozen=True)
class WorkerOptions:
    store: Path
    retention: Retention | None
    group: str | None
    session_seconds: float
    until_idle: bool
    from_start: bool
    alert_on_rebuild: bool
    listen: str | None
    alerts: AlertSettings


@dataclass(frozen=True)
class _Topics:
    events: Topic
    findings: Topic
    dead_letters: Topic
    extents: dict[int, OffsetRange]


async def process(settings: KafkaSettings, options: WorkerOptions, stop: Stop) -> None:
    async with Services(options.listen, options.alerts) as services:
        topics = await stop.interrupts(_prepare(settings))
        if topics is None:
            return
        remove_overdue_files(options.store)  # checkpoints are written before any cluster is opened
        checkpoints = Checkpoints(options.store)
        if options.from_start:
            ends = {partition: extent.end for partition, extent in topics.extents.items()}
            checkpoints.begin_rebuild(topics.events, ends, options.alert_on_rebuild)
            if any(extent.beginning for extent in topics.extents.values()):
                log.warning("Kafka has removed the oldest records, so a rebuilt cluster is blind until its first list")
        while topics:
            try:
                await _Run(settings, options, services, checkpoints, topics).run(stop)
                return
            except Rejoin as reason:
                log.warning("Joining the group again: %s", reason)
            await asyncio.sleep(1)
            topics = await stop.interrupts(_prepare(settings))


async def _prepare(settings: KafkaSettings) -> _Topics:
    async def attempt() -> _Topics:
        events = await ensure_events_topic(settings)
        findings = await ensure_topic(settings, settings.findings_topic)
        dead_letters = await ensure_topic(settings, settings.dead_letter_topic)
        async with open_offsets(settings) as offsets:
            return _Topics(events, findings, dead_letters, await offsets.extents(events))

    return await retry_until_available(settings, attempt)


class _Run:
    """One membership of the group, over one incarnation of the events topic."""

    def __init__(
        self,
        settings: KafkaSettings,
        options: WorkerOptions,
        services: Services,
        checkpoints: Checkpoints,
        topics: _Topics,
    ) -> None:
        self._settings = settings
        self._options = options
        self._services = services
        self._topics = topics
        self._findings_producer = Producer(settings, topics.findings)
        self._findings = FindingsTopic(self._findings_producer)
        self._context = WorkerContext(
            options.store, options.retention, topics.events, checkpoints, services, self._findings
        )

    async def run(self, stop: Stop) -> None:
        settings, options, checkpoints = self._settings, self._options, self._context.checkpoints
        group = options.group or f"{settings.prefix}.workers.{checkpoints.store_id()}"
        async with contextlib.AsyncExitStack() as stack:
            offsets = await retry_until_available(settings, lambda: stack.enter_async_context(open_offsets(settings)))
            dead_letters = Producer(settings, self._topics.dead_letters)
            stack.push_async_callback(dead_letters.close)
            stack.push_async_callback(self._findings_producer.close)
            member = GroupMember(self._context, offsets, dead_letters)
            app = create_app(member, settings, group, options.session_seconds, checkpoints.folder)
            # The locks go before the group hears of it, so that the next worker finds them free.
            stack.push_async_callback(app.stop_in_time)
            monitor = OffsetMonitor(self._topics.events, offsets, member, self._topics.extents)
            jobs = (_consume(app), monitor.run(), self._findings.deliver())
            check_jobs = await stack.enter_async_context(background(*jobs))
            stack.push_async_callback(member.close)
            stack.callback(self._services.set_ready, False)
            try:
                while not (stop.requested or (options.until_idle and self._idle(member, monitor))):
                    await asyncio.sleep(_CHECK_SECONDS)
                    check_jobs()
                    if member.failure:
                        raise member.failure
                    self._show(member, monitor)
            except Rejoin:
                member.finish()
                raise
            member.finish()
            deadline = time.monotonic() + (
                max(settings.wait_seconds, _DRAIN_SECONDS) if options.until_idle else _DRAIN_SECONDS
            )
            while not self._findings.drained and time.monotonic() < deadline:
                await asyncio.sleep(0.05)
                check_jobs()
            if options.until_idle and not stop.requested and not self._findings.drained:
                raise UserError(
                    f"findings are stored, but {settings.findings_topic} has not taken them: run this again"
                )
            await app.report_offsets(member.committed_offsets())

    def _idle(self, member: GroupMember, monitor: OffsetMonitor) -> bool:
        """Whether the store has every record that the topic held at the start, other workers' partitions included."""
        if monitor.failure and time.monotonic() - monitor.answered_at > self._settings.wait_seconds:
            raise UserError(f"Kafka has stopped answering: {monitor.failure}")
        if not member.settled:
            return False
        offsets = member.resume_offsets(self._topics.extents)
        return all(offsets[partition] >= extent.end for partition, extent in self._topics.extents.items())

    def _show(self, member: GroupMember, monitor: OffsetMonitor) -> None:
        self._services.beat()
        self._services.set_ready(member.settled and not monitor.failure)
        for partition, reader in member.readers.items():
            for cluster in reader.feeds:
                self._services.set_lag(cluster, max(0, monitor.extents[partition].end - reader.offset))


async def _consume(app: App) -> None:
    """Run the application until it fails. Raises Rejoin where it has only given up on the broker."""
    try:
        await app.run_until_crash()
    except BROKER_ERRORS as error:
        raise_if_refused(error)
        raise Rejoin(describe(error)) from None
