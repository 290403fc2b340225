"""Gives one cluster's events their order and receipt time, and holds them until they are taken."""

import asyncio
import secrets
from collections.abc import Iterator
from itertools import groupby

import msgspec

from pipeline.sources.cluster.clock import Clock
from streams.events import ADDED, DELETED, MODIFIED, Event, with_payload

MAX_EVENTS = 2_000
MAX_BYTES = 8 << 20


class Sequencer:
    def __init__(self, clock: Clock) -> None:
        self.epoch = secrets.token_hex(8)
        self._seq = 0
        self._now = clock.now
        self._events: list[Event] = []
        self._bytes = 0
        self._has_room = asyncio.Event()
        self._has_room.set()
        self.has_events = asyncio.Event()

    def put(self, event: Event) -> None:
        """Never waits, so that a producer's bookkeeping and its events change together. Producers await `room`."""
        self._seq += 1
        event.time, event.epoch, event.seq = self._now(), self.epoch, self._seq
        self._events.append(event)
        self._bytes += len(event.object)
        self.has_events.set()
        if len(self._events) >= MAX_EVENTS or self._bytes >= MAX_BYTES:
            self._has_room.clear()

    def mark(self, type: str, kind: str = "", payload: msgspec.Struct | None = None, name: str = "") -> None:
        self.put(
            Event(0, type, kind, name=name) if payload is None else with_payload(0, type, payload, kind, name=name)
        )

    async def room(self) -> None:
        while not self._has_room.is_set():
            await self._has_room.wait()

    @property
    def abandoned(self) -> bool:
        """Nothing has been taken for so long that even ticks should stop."""
        return len(self._events) >= 5 * MAX_EVENTS

    def take(self) -> list[Event]:
        events, self._events, self._bytes = self._events, [], 0
        self.has_events.clear()
        self._has_room.set()
        return list(_in_written_order(events))


def _in_written_order(events: list[Event]) -> Iterator[Event]:
    """Yield the events with each run of watched changes in the order of their versions, and the stamps as they were.

    The watches are read one after another, which would show a binding before the change to a node that allowed it.
    """
    for is_change, group in groupby(events, key=_is_watched):
        run = list(group)
        if is_change:
            stamps = [(event.time, event.seq) for event in run]
            # Events may have an etcd of their own, and they follow what they tell of.
            run.sort(key=lambda event: (event.kind == "Event", int(event.resource_version)))
            for event, stamp in zip(run, stamps, strict=True):
                event.time, event.seq = stamp
        yield from run


def _is_watched(event: Event) -> bool:
    """Return whether a watch brought the event. A deletion that a list has revealed has no version."""
    return event.type in (ADDED, MODIFIED, DELETED) and event.resource_version != ""
