"""One worker's share of the partitions: taking them over, reading them in order, committing, and letting go."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterable, Iterator

from faust.types import TP

from pipeline.kafka.client.connection import BROKER_ERRORS
from pipeline.kafka.client.offsets import Offsets
from pipeline.kafka.client.producer import Producer
from pipeline.kafka.wire.records import Unreadable, decode
from pipeline.kafka.wire.validation import Refused
from pipeline.kafka.worker.outputs import Incoming, send_dead_letter
from pipeline.kafka.worker.partition_reader import PartitionReader, WorkerContext
from pipeline.store.write.writer import StoreLocked
from pipeline.terminal import printable

log = logging.getLogger(__name__)

_WORK_SECONDS, _PAUSE_SECONDS = 0.1, 0.003
_HANDOVER_SECONDS = 2
_LOCK_SECONDS = 15
_REMEMBERED_COMPLAINTS = 1000


class Rejoin(Exception):
    """The worker must join the group again, at the store's offsets. What it has read so far is valid."""


def _listed(partitions: set[int]) -> str:
    return ", ".join(map(str, sorted(partitions))) or "none"


class GroupMember:
    def __init__(self, context: WorkerContext, offsets: Offsets, dead_letters: Producer) -> None:
        self.readers: dict[int, PartitionReader] = {}
        self.assignment: set[int] | None = None  # None during a rebalance
        self.failure: Exception | None = None  # once set, nothing more is read or committed
        self.handled = 0
        self._stopped = False
        self._complain_at = self._pause_at = 0.0
        self._context = context
        self._offsets = offsets
        self._dead_letters = dead_letters
        self._complaints: set[tuple[bytes | None, str]] = set()

    @contextlib.contextmanager
    def stop_on_error(self) -> Iterator[None]:
        """Catch any error and keep it in `failure`, so that a change that it cut short is never committed."""
        try:
            yield
        except Exception as error:
            self.failure = self.failure or error

    @property
    def _reading(self) -> bool:
        return not (self.failure or self._stopped)

    @property
    def settled(self) -> bool:
        """In the group, with every assigned partition locked and its clusters loaded."""
        loading = any(reader.unopened for reader in self.readers.values())
        return self.assignment is not None and not self.awaited and not loading

    @property
    def awaited(self) -> set[int]:
        """Assigned, but still locked by the worker that had them."""
        return (self.assignment or set()) - self.readers.keys()

    def revoked(self) -> None:
        """Kafka revokes everything at each rebalance. Most comes back, so the state is kept until that is known."""
        self.assignment = None
        self._commit()

    async def assigned(self, partitions: set[int]) -> None:
        if not self._reading:
            return
        self._commit()
        self.assignment, self._complain_at = partitions, time.monotonic() + _HANDOVER_SECONDS
        gone = [self.readers.pop(partition) for partition in self.readers.keys() - partitions]
        await asyncio.gather(*(reader.close() for reader in gone))
        self._claim()
        log.info("This worker has partitions %s", _listed(partitions))

    def _claim(self) -> None:
        for partition in self.awaited:
            if lock := self._context.checkpoints.lock(self._context.topic, partition):
                self.readers[partition] = PartitionReader(partition, lock, self._context)
        if not self.awaited:
            self._complain_at = time.monotonic() + _HANDOVER_SECONDS
        elif time.monotonic() > self._complain_at:
            self._complain_at = time.monotonic() + 60
            log.warning("Waiting for another worker to let go of partitions %s", _listed(self.awaited))

    def resume_offsets(self, partitions: Iterable[int]) -> dict[int, int]:
        """An awaited partition's checkpoint may still move on. The records in between are then skipped."""
        stored = self._context.checkpoints.offset
        return {
            number: self.readers[number].offset if number in self.readers else stored(self._context.topic, number)
            for number in partitions
        }

    def _due(self, reader: PartitionReader, offset: int) -> bool:
        """Whether this offset is the next to read. Any await can change the answer."""
        return self._reading and self.readers.get(reader.partition) is reader and reader.offset == offset

    async def handle(self, record: Incoming) -> None:
        reader = self.readers.get(record.partition)
        if reader is None or not self._reading:
            return
        if record.offset > reader.offset:
            await self.skip_missing(reader)
            if self._due(reader, reader.offset) and record.offset > reader.offset:
                raise Rejoin(f"offset {reader.offset} of partition {record.partition} was not delivered")
        deadline = time.monotonic() + _LOCK_SECONDS
        while self._due(reader, record.offset):
            try:
                await self._take(reader, record)
            except StoreLocked:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.2)
        self.handled += 1
        # In a backlog each turn of the loop folds a record. A request takes many turns, so it is given some free ones.
        if time.monotonic() > self._pause_at:
            await asyncio.sleep(_PAUSE_SECONDS)
            self._pause_at = time.monotonic() + _WORK_SECONDS

    async def _take(self, reader: PartitionReader, record: Incoming) -> None:
        try:
            decoded = decode(record.key, record.value)
            reader.take(decoded)
        except Unreadable as error:
            await self._dead_letter(record, str(error))
            if self._due(reader, record.offset):
                reader.pass_unreadable(record, str(error))
        except Refused as error:
            await self._dead_letter(record, str(error))
            if self._due(reader, record.offset):
                reader.pass_refused(decoded.cluster)

    async def _dead_letter(self, record: Incoming, reason: str) -> None:
        if len(self._complaints) >= _REMEMBERED_COMPLAINTS:
            self._complaints.clear()
        key = record.key and record.key[:128]
        if (key, reason) not in self._complaints:
            self._complaints.add((key, reason))
            where = f"Offset {record.offset} of partition {record.partition}, key {(key or b'').decode('latin-1')!r}"
            log.warning("%s, goes to %s: %s", where, self._dead_letters.topic.name, printable(reason))
        await send_dead_letter(self._dead_letters, record, reason)

    async def skip_missing(self, reader: PartitionReader) -> None:
        """Moves past offsets that hold no record. The broker is asked, since Faust may also have dropped one."""
        offset = reader.offset
        while self._due(reader, offset):
            try:
                if await self._offsets.topic() != self._context.topic:
                    raise Rejoin(f"the topic {self._context.topic.name} has changed")
                found, extent = await self._offsets.next_record(self._context.topic, reader.partition, offset)
            except BROKER_ERRORS:
                await asyncio.sleep(0.5)
            else:
                if self._due(reader, offset):
                    with self.stop_on_error():
                        reader.skip_to(found, extent.beginning)
                return

    def fall_back(self, reader: PartitionReader, end: int) -> None:
        if self._due(reader, reader.offset):
            with self.stop_on_error():
                reader.fall_back_to(end)
                raise Rejoin(f"partition {reader.partition} was truncated")

    def commit_if_due(self) -> None:
        if self._reading:
            for reader in self.readers.values():
                if reader.commit_due:
                    reader.commit()

    def take_over(self) -> None:
        """Lock the assigned partitions that have come free, and load one more of their clusters.

        A silent cluster may still have alerts to deliver. One at a time, as a large state takes a while to load.
        """
        if self._reading:
            self._claim()
            if reader := next((reader for reader in self.readers.values() if reader.unopened), None):
                reader.open(reader.unopened[0])

    def _commit(self) -> None:
        if not self._stopped and (self.failure is None or isinstance(self.failure, Rejoin)):
            for reader in self.readers.values():
                reader.commit()

    def committed_offsets(self) -> dict[TP, int]:
        held = self.readers.keys() & (self.assignment or set())
        return {TP(self._context.topic.name, number): self.readers[number].committed for number in held}

    def finish(self) -> None:
        """Commits, and reads no further."""
        if self.failure and not isinstance(self.failure, Rejoin):
            raise self.failure
        self._commit()
        self._stopped = True

    async def close(self) -> None:
        """Commits nothing."""
        self._stopped = True
        readers, self.readers, self.assignment = list(self.readers.values()), {}, None
        await asyncio.gather(*(reader.close() for reader in readers))
