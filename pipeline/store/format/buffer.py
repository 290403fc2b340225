"""Holds events and their rows in memory until they are written as a segment.

A line has two parts: the envelope and a row as one JSON array, and the object's own bytes. DuckDB takes them as two
Arrow columns without parsing the object, so it is stored byte for byte and at little cost.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import astuple

from pipeline.store.format.columns import ROW
from streams.events import TICK, Event
from streams.objects import LEASE_KINDS
from streams.rows import PodRow, Row

_Envelope = tuple[int, bool, int, str, str, str, str, str, str, str, str, int]
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Envelope).decode


class LoggedEvent(NamedTuple):
    """An event with its position in the log. It is inert if it changed nothing in the fold's state."""

    position: int
    inert: bool
    event: Event


class EventBuffer:
    """The lines of the events at the positions from `first` up to, and not including, `stop`."""

    def __init__(self, first: int) -> None:
        self.envelopes: list[bytes] = []
        self.objects: list[bytes | msgspec.Raw] = []
        self.size = 0
        self.first = self.stop = first
        self.start_time = self.end_time = 0
        self.only_heartbeats = True
        self.has_tick = False

    @classmethod
    def of_tail(cls, text: str, stop: int) -> "EventBuffer":
        """Return a buffer of the heartbeats in a manifest's `tail`, which ends at position `stop`."""
        logged = list(read_tail(text))
        buffer = cls(stop - len(logged))
        for _, inert, event in logged:
            buffer.add(event, inert)
        return buffer

    def copy(self) -> "EventBuffer":
        other = copy.copy(self)
        other.envelopes, other.objects = [*self.envelopes], [*self.objects]
        return other

    def skip_to(self, position: int) -> None:
        """Set the position of the next event."""
        self.first, self.stop = self.first if self.size else position, position

    def add(self, event: Event, inert: bool, rows: Sequence[Row] = ()) -> None:
        if not self.size:
            self.start_time = self.end_time = event.time
        elif event.time > self.end_time:
            self.end_time = event.time
        # fmt: off
        fields: tuple[object, ...] = (
            self.stop, inert, event.time, event.type, event.kind, event.namespace, event.name, event.uid,
            event.resource_version, event.actor, event.epoch, event.seq,
        )
        # fmt: on
        for row in rows:
            if type(row) is PodRow:  # most events have one, so it shares their line, and the views need no join
                fields += (row.table, *astuple(row))
            else:
                envelope = (self.stop, True, event.time, ROW, row.table, "", "", getattr(row, "uid", ""), "", "", "", 0)
                self._add_line(_encode((*envelope, row.table, *astuple(row))), b"null")
        self._add_line(_encode(fields), event.object)
        self.stop += 1
        if self.only_heartbeats:
            self.only_heartbeats = (event.type == TICK or event.kind in LEASE_KINDS) and not rows
            self.has_tick |= event.type == TICK

    def _add_line(self, fields: bytes, body: bytes | msgspec.Raw) -> None:
        self.envelopes.append(fields)
        self.objects.append(body)
        self.size += len(fields) + len(body) + 2

    def as_tail(self) -> str:
        """Return the lines as text for a manifest's `tail`, with a separator that JSON cannot hold."""
        objects = (b" ".join(bytes(body).splitlines()) for body in self.objects)
        lines = (b"%b\x1f%b\n" % line for line in zip(self.envelopes, objects, strict=True))
        return b"".join(lines).decode(errors="replace")


def read_tail(text: str) -> Iterator[LoggedEvent]:
    """Yield the heartbeats in a manifest's `tail`."""
    for line in text.encode().splitlines():
        envelope, _, body = line.partition(b"\x1f")
        position, inert, time, type, kind, namespace, name, uid, version, actor, epoch, seq = _decode(envelope)
        event = Event(time, type, kind, namespace, name, uid, version, msgspec.Raw(body), actor, epoch, seq)
        yield LoggedEvent(position, inert, event)
