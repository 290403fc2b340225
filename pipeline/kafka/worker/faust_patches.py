"""Every override of Faust, each with the failure that it prevents.

They use its internals and aiokafka's, so pyproject.toml pins both. After changing either, run tests/kafka.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import Any

import faust
from aiokafka import TopicPartition
from faust.app import BootStrategy
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer
from faust.types import TP
from mode.threads import WorkerThread

from pipeline.kafka.client.connection import BROKER_ERRORS, stop_consumer
from pipeline.kafka.client.tasks import background

_STOP_SECONDS = 5

# Faust's services log under the module that subclasses them, and would log every retry.
logging.getLogger(__name__).setLevel(logging.CRITICAL + 1)


class _ConsumerOnly(BootStrategy):
    """Starts no web server, which would listen on every interface, and no producer, since Faust's is not idempotent."""

    enable_web = False
    enable_kafka_producer = False


class _DaemonThread(WorkerThread):
    """Lets the process exit while the broker hangs. Faust's thread blocks the loop until it has left the group."""

    def __init__(self, service: Any) -> None:
        super().__init__(service)
        self.daemon = True

    def run(self) -> None:
        with contextlib.suppress(*BROKER_ERRORS):  # the application has crashed with it already
            super().run()

    def stop(self) -> None:
        self.join(1)


class _ConsumerThread(AIOKafkaConsumerThread):
    Worker = _DaemonThread

    async def on_thread_stop(self) -> None:
        """Close the consumer within a time limit. Faust waits for a broker that is away."""
        await self.method_queue.stop()
        if self._consumer is not None:
            await stop_consumer(self._consumer)


class _Consumer(Consumer):
    app: "App"

    def _new_consumer_thread(self) -> Any:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def seek_to_committed(self) -> dict[TP, int]:
        """Seek to the application's offsets. The group's may be ahead of the store, which would skip records.

        A seek in a rebalance signal does not work: Faust's recovery undoes it, and ends by calling this.
        """
        offsets = self.app.start_offsets(self.assignment())
        await self.seek_wait(offsets)
        return offsets


class App(faust.App):
    """A Faust application that keeps its own offsets, and runs inside another program's event loop."""

    BootStrategy = _ConsumerOnly
    consumer: Any
    transport: Any
    crash_reason: Any

    def __init__(self, group: str, *, start_offsets: Callable[[set[TP]], dict[TP, int]], **settings: Any) -> None:
        """`start_offsets` is asked after each rebalance where the assigned partitions resume."""
        super().__init__(group, loop=asyncio.get_running_loop(), **settings)
        self.start_offsets = start_offsets
        self.transport.Consumer = _Consumer
        self._reported: dict[TP, int] = {}

    async def run_until_crash(self) -> None:
        """Start the application, and raise what it crashes with. Outside `faust.Worker`, a crash only sets a flag."""
        async with background(self.start()) as check_start:
            while not self.crashed:
                await asyncio.sleep(0.2)
                check_start()
                await self._raise_group_error()
        raise self.crash_reason

    async def _raise_group_error(self) -> None:
        """Raise an error of joining, such as a group that is not allowed. Faust would wait for partitions for ever."""
        thread = self.consumer._thread
        coordinator = getattr(thread._consumer, "_coordinator", None)
        if coordinator and (coordinator._pending_exception or coordinator._coordination_task.done()):
            await thread.call_thread(coordinator.check_errors)

    async def report_offsets(self, offsets: dict[TP, int]) -> None:
        """Commit offsets to the group if the broker answers. Faust's commit crashes the application when it fails."""
        thread = self.consumer._thread

        async def commit() -> bool:
            try:
                async with asyncio.timeout(2):
                    await thread._ensure_consumer().commit({TopicPartition(*tp): offsets[tp] for tp in offsets})
            except BROKER_ERRORS:
                return False
            return True

        if offsets and offsets != self._reported:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(3):
                    if await thread.call_thread(commit):
                        self._reported = offsets

    async def stop_in_time(self) -> None:
        """Leave the group if the broker answers. Faust's `stop` has no time limit."""
        await asyncio.wait([asyncio.create_task(self.stop())], timeout=_STOP_SECONDS)
