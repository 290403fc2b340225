"""Keeps a watcher's buffer within its bound. What does not fit is dropped, marked as a gap, and listed again."""

import logging
from collections.abc import Callable

from pipeline.kafka.watcher.buffer import RecordBuffer
from streams.events import EVERY_KIND, GAP, Event, Gap, with_payload

log = logging.getLogger(__name__)

_OVERFLOW = Gap("overflow", "the watcher's buffer filled while Kafka was away", lost=True)


class Intake:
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
