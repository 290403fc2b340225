"""Packs one origin's events into records, and holds them until the broker has acknowledged them."""

import asyncio
import math
import socket
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable
from typing import Literal

from pipeline.kafka.client.producer import Outgoing, Producer
from pipeline.kafka.wire.records import TARGET_BYTES, VERSION, EventRecord, Origin, encode
from streams.events import Event

_ENVELOPE_BYTES = 200


def new_origin(command: Literal["watch", "publish"], cluster_uid: str | None, alert: bool = False) -> Origin:
    return Origin(command, uuid.uuid4().hex, socket.gethostname(), cluster_uid, alert)


_CHECK_TOPIC_SECONDS = 5


class RecordBuffer:
    """It has no limit of its own: callers bound it by `size`."""

    def __init__(self, cluster: str, origin: Origin, check: Callable[[bytes], None] = lambda _: None) -> None:
        """`check` sees each record before it can be sent, and may raise."""
        self._check = check
        self.cluster = cluster
        self.origin = origin
        self.size = 0  # bytes of the sealed records
        self.acknowledged_at = -math.inf  # by time.monotonic
        self._acknowledged = 0
        self._records: deque[bytes] = deque()
        self._open: list[Event] = []
        self._open_bytes = 0
        self._added = asyncio.Event()
        self._removed = asyncio.Event()

    @property
    def empty(self) -> bool:
        return not (self._records or self._open)

    @property
    def backlog(self) -> bool:
        return bool(self._records)

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            size = len(event.object) + len(event.namespace) + len(event.name) + _ENVELOPE_BYTES
            if self._open_bytes + size > TARGET_BYTES:
                self._seal()
            self._open.append(event)
            self._open_bytes += size
        self._added.set()

    def _seal(self) -> None:
        if self._open:
            number = self._acknowledged + len(self._records)
            value = encode(EventRecord(VERSION, self.cluster, self.origin, number, self._open))
            self._check(value)
            self._records.append(value)
            self.size += len(value)
            self._open, self._open_bytes = [], 0

    async def oldest(self) -> bytes:
        """Waits for a record, which stays until `acknowledge`. Sealing late gives a slow link fuller records."""
        while self.empty:
            self._added.clear()
            await self._added.wait()
        if not self._records:
            self._seal()
        return self._records[0]

    def acknowledge(self) -> None:
        self.size -= len(self._records.popleft())
        self._acknowledged += 1
        self.acknowledged_at = time.monotonic()
        self._removed.set()

    async def progress(self, seconds: float) -> bool:
        """Whether a record is acknowledged within that time."""
        self._removed.clear()
        try:
            async with asyncio.timeout(seconds):
                await self._removed.wait()
        except TimeoutError:
            return False
        return True


async def send_buffer(buffer: RecordBuffer, producer: Producer, linger_seconds: float = 0) -> None:
    """Send the buffer's records to the events topic, in order and one at a time, until it is cancelled."""
    checked = time.monotonic()
    try:
        while True:
            value = await buffer.oldest()
            if time.monotonic() - checked > _CHECK_TOPIC_SECONDS:
                await producer.check_topic()
                checked = time.monotonic()
            await producer.send([Outgoing(buffer.cluster.encode(), value)], buffer.cluster)
            buffer.acknowledge()
            if not buffer.backlog:
                await asyncio.sleep(linger_seconds)
    finally:
        await producer.close()
