"""`watch`: a live cluster into the events topic."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pipeline.kafka.client.connection import retry_until_available
from pipeline.kafka.client.producer import Producer
from pipeline.kafka.client.settings import KafkaSettings
from pipeline.kafka.client.tasks import background
from pipeline.kafka.client.topics import ensure_events_topic
from pipeline.kafka.watcher.buffer import RecordBuffer, new_origin, send_buffer
from pipeline.runtime.services import Services
from pipeline.sources.cluster import ClusterSource
from pipeline.stopping import Stop
from streams.events import EVERY_KIND, GAP, Event, Gap, with_payload
from streams.settings import Config

log = logging.getLogger(__name__)

_LINGER_SECONDS = 0.2
_FLUSH_SECONDS = 5
_STALLED_SECONDS = 10
_OVERFLOW = Gap("overflow", "the watcher's buffer filled while Kafka was away", lost=True)


class Intake:
    """Keeps the buffer within its bound. What does not fit is dropped, recorded as a gap, and listed again."""

    def __init__(
        self, buffer: RecordBuffer, limit_bytes: int, relist: Callable[[str, str], None], patience_seconds: float = 3
    ) -> None:
        self.dropping = False
        self._buffer = buffer
        self._limit = limit_bytes
        self._relist = relist
        self._patience = patience_seconds

    async def accept(self, events: list[Event]) -> None:
        if self.dropping:
            if self._buffer.size <= self._limit // 2:
                self.dropping = False
                self._relist(_OVERFLOW.reason, _OVERFLOW.message)
            return
        # A broker that is only slower than a list holds the watches back. Nothing is dropped for that.
        while events and self._buffer.size >= self._limit:
            if not await self._buffer.progress(self._patience):
                log.warning("The buffer is full. Events are dropped until Kafka is back, and then listed again")
                self.dropping = True
                events = [with_payload(events[0].time, GAP, _OVERFLOW, EVERY_KIND)]
                break
        self._buffer.add(events)


@dataclass(frozen=True)
class WatcherOptions:
    cluster: str
    kubeconfig: Path | None
    context: str | None
    config: Config
    relist_seconds: float
    buffer_bytes: int
    listen: str | None


async def watch(settings: KafkaSettings, options: WatcherOptions, stop: Stop) -> None:
    async with Services(options.listen) as services:
        await stop.interrupts(_watch(settings, options, services, stop))


async def _watch(settings: KafkaSettings, options: WatcherOptions, services: Services, stop: Stop) -> None:
    cluster = options.cluster
    async with ClusterSource(
        options.kubeconfig, options.context, options.config, relist_seconds=options.relist_seconds
    ) as source:
        topic = await retry_until_available(settings, lambda: ensure_events_topic(settings))
        producer = Producer(settings, topic)
        buffer = RecordBuffer(cluster, new_origin("watch", source.cluster_uid))
        intake = Intake(buffer, options.buffer_bytes, source.relist)
        log.info("Writing cluster %s to partition %d of %s", cluster, topic.partition_of(cluster), topic.name)
        async with background(send_buffer(buffer, producer, _LINGER_SECONDS)) as check_sender:
            try:
                while not stop.requested:
                    await intake.accept(await source.take())
                    check_sender()
                    if producer.topic.id != topic.id:
                        topic = producer.topic
                        log.warning("The topic %s was recreated, so everything is listed again", topic.name)
                        source.relist("topic-recreated", f"the topic {topic.name} was recreated")
                    flowing = time.monotonic() - buffer.acknowledged_at < _STALLED_SECONDS and not intake.dropping
                    services.set_ready(source.ready and flowing)
                    services.set_watches(cluster, source.blind)
                    services.beat()
            finally:
                if stop.requested:
                    await _flush(buffer)


async def _flush(buffer: RecordBuffer) -> None:
    deadline = time.monotonic() + _FLUSH_SECONDS
    while not buffer.empty:
        if not await buffer.progress(deadline - time.monotonic()):
            log.warning("Kafka did not take the last events. The next watcher begins with a gap and a new list")
            return
