"""The Faust application: group membership, fetching and the agent. Features that can lose data are off.

Faust acknowledges a record whose agent fails or that it cannot decode, so records stay raw, acknowledgements are
disabled, and no exception reaches Faust. Offsets come from the store; Kafka's copy only informs lag monitors.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

import faust
from aiokafka import TopicPartition
from faust.app import BootStrategy
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer
from faust.types import TP
from mode.threads import WorkerThread

from pipeline.kafka.client.connection import BROKER_ERRORS, describe, raise_if_refused, stop_consumer
from pipeline.kafka.client.settings import KafkaSettings
from pipeline.kafka.client.tasks import background
from pipeline.kafka.worker.member import GroupMember, Rejoin
from pipeline.kafka.worker.outputs import Incoming

_STOP_SECONDS = 5

# Faust's services log under the module that subclasses them.
logging.getLogger(__name__).setLevel(logging.CRITICAL + 1)


class _ConsumerOnly(BootStrategy):
    enable_web = False
    enable_kafka_producer = False  # it is not idempotent


class _AbandonableThread(WorkerThread):
    """Faust's thread blocks the loop and the exit until it has left the group, which a hung broker prevents."""

    def __init__(self, service: Any) -> None:
        super().__init__(service)
        self.daemon = True

    def run(self) -> None:
        with contextlib.suppress(*BROKER_ERRORS):  # the application has crashed with it already
            super().run()

    def stop(self) -> None:
        self.join(1)


class _ConsumerThread(AIOKafkaConsumerThread):
    Worker = _AbandonableThread

    async def on_thread_stop(self) -> None:
        await self.method_queue.stop()
        if self._consumer is not None:
            await stop_consumer(self._consumer)


class FaustApp:
    def __init__(
        self, settings: KafkaSettings, group: str, session_seconds: float, scratch: Path, member: GroupMember
    ) -> None:
        self._topic = settings.events_topic
        self._member = member
        self._paused: set[int] = set()
        self._reported: dict[int, int] = {}
        self._app = app = _new_app(settings, group, session_seconds, scratch)
        owner = self

        class ResumingConsumer(Consumer):
            def _new_consumer_thread(self) -> Any:
                return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

            # Faust's recovery undoes a seek made in any of its rebalance signals, and ends by calling this.
            async def seek_to_committed(self) -> dict[Any, int]:
                offsets = owner._resume_offsets(self.assignment())
                await self.seek_wait(offsets)
                return offsets

        app.transport.Consumer = ResumingConsumer
        topic = app.topic(self._topic, key_type=bytes, value_type=bytes, acks=False, allow_empty=True)
        app.agent(topic, name="fold")(self._fold)
        app.on_partitions_revoked.connect(self._on_revoked)
        app.on_partitions_assigned.connect(self._on_assigned)

    async def _fold(self, stream: Any) -> None:
        async for event in stream.events():
            message = event.message
            record = Incoming(message.topic, message.partition, message.offset, message.key, message.value)
            await self._guarded(self._member.handle(record))

    async def _on_revoked(self, *_: Any, **__: Any) -> None:
        await self._guarded(self._member.revoked())

    async def _on_assigned(self, _: Any, assigned: set[Any], **__: Any) -> None:
        await self._guarded(self._member.assigned({place.partition for place in assigned}))

    async def _guarded(self, call: Awaitable[None]) -> None:
        try:
            await call
        except Exception as error:
            self._member.fail(error)

    def _resume_offsets(self, assignment: set[Any]) -> dict[Any, int]:
        self._paused = self._member.awaited
        self._app.consumer.pause_partitions({place for place in assignment if place.partition in self._paused})
        offsets = self._member.resume_offsets(place.partition for place in assignment)
        return {TP(self._topic, partition): offset for partition, offset in offsets.items()}

    def resume_claimed(self) -> None:
        """A partition that another worker still had locked was paused, so that it would hold up no other."""
        freed = self._paused - self._member.awaited
        if freed and not self._app.rebalancing:
            self._paused -= freed
            consumer = self._app.consumer
            consumer.resume_partitions({place for place in consumer.assignment() if place.partition in freed})

    async def run(self) -> None:
        """Ends only by raising: Rejoin where Faust gave up on the broker, else what it crashed with."""
        try:
            async with background(self._app.start()) as check_start:
                while not self._app.crashed:
                    await asyncio.sleep(0.2)
                    check_start()
                    await self._check_group()
            raise self._app.crash_reason
        except BROKER_ERRORS as error:
            raise_if_refused(error)
            raise Rejoin(describe(error)) from None

    async def _check_group(self) -> None:
        """Faust never collects the errors of joining, such as a group that is not allowed, and would wait for ever."""
        thread = self._app.consumer._thread
        coordinator = getattr(thread._consumer, "_coordinator", None)
        if coordinator and (coordinator._pending_exception or coordinator._coordination_task.done()):
            await thread.call_thread(coordinator.check_errors)

    async def report(self, offsets: dict[int, int]) -> None:
        """Faust's own commit would crash the application when it fails."""
        thread = self._app.consumer._thread
        places = {TopicPartition(self._topic, partition): offset for partition, offset in offsets.items()}

        async def commit() -> bool:
            try:
                async with asyncio.timeout(2):
                    await thread._ensure_consumer().commit(places)
            except BROKER_ERRORS:
                return False
            return True

        if offsets and offsets != self._reported:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(3):
                    if await thread.call_thread(commit):
                        self._reported = offsets

    async def stop(self) -> None:
        """Leaves the group, if the broker answers in time."""
        await asyncio.wait([asyncio.create_task(self._app.stop())], timeout=_STOP_SECONDS)


def _new_app(settings: KafkaSettings, group: str, session_seconds: float, scratch: Path) -> Any:
    credentials: Any = None
    if login := settings.login:
        credentials = faust.SASLCredentials(
            username=login.user, password=login.password, mechanism=login.mechanism, ssl_context=settings.tls
        )

    class App(faust.App):
        BootStrategy = _ConsumerOnly

    return App(
        group,
        loop=asyncio.get_running_loop(),
        broker=[f"kafka://{address}" for address in settings.addresses],
        broker_client_id="schedaudit",
        broker_credentials=credentials,
        ssl_context=settings.tls,
        broker_session_timeout=session_seconds,
        broker_heartbeat_interval=min(1.0, session_seconds / 4),
        broker_request_timeout=max(90.0, session_seconds),
        # These two bound what waits in memory, however far behind the worker is.
        broker_max_poll_records=32,
        stream_buffer_maxsize=32,
        consumer_auto_offset_reset="earliest",
        consumer_metadata_max_age_ms=30_000,
        datadir=scratch,
        key_serializer="raw",
        value_serializer="raw",
        stream_recovery_delay=0,
        stream_wait_empty=False,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )
