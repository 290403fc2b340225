"""Reads the output of `kubectl get --watch --output-watch-events`, whose events have no time.

A change is dated by a timestamp that it brought. One that brought none, such as a new label, is put at the next dated
change, and the interval before that is a gap: too early a time would make a prompt scheduler look late.
"""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Raw

from pipeline.sources.files.containers.records import InputRecord
from pipeline.sources.files.formats.control_events import Damage
from pipeline.sources.files.formats.recording import CHANGES, gap_of, salvage
from pipeline.sources.files.report import UNREADABLE, BadLines
from pipeline.sources.files.times import ReadOptions, deletion_grace, newest_time
from pipeline.sources.objects import object_event
from streams.events import (
    ADDED,
    DELETED,
    GAP,
    LIST_BEGIN,
    LIST_END,
    LISTED,
    PARTIAL,
    RESUMED,
    Event,
    Gap,
    object_key,
    with_payload,
)
from streams.timestamps import SECOND

_UNDATED = Gap("undated", "kubectl's watch does not tell when a change happened")


class _WatchEvent(msgspec.Struct):
    type: str
    object: Raw


class _Dater:
    """Gives the events their times. It holds each back until a timestamp comes."""

    def __init__(self) -> None:
        self._clock = 0
        self._kind = ""  # kubectl watches one kind, though outputs may be joined
        self._listed_key: str | None = None  # the last listed object's, while the list goes on
        self._waiting: list[Event | Damage] = []
        self._undated = False
        self._newest: dict[str, int] = {}
        self._being_removed = ""

    def take(self, event: Event, text: bytes) -> Iterator[Event | Damage]:
        stamp = newest_time(text)
        if event.kind != self._kind:
            self._end_list()
            self._kind = event.kind
            self._listed_key = "" if event.type == ADDED else None
            self._waiting.append(Event(0, LIST_BEGIN if event.type == ADDED else PARTIAL, event.kind))
        key = object_key(event.namespace, event.name)
        before = self._newest.pop(event.uid, 0)
        if event.type != DELETED:
            self._newest[event.uid] = stamp
        # A list is sorted by name. A new object that happens to sort last is taken for its end, which does no harm.
        if self._listed_key is not None and event.type == ADDED and key > self._listed_key:
            self._listed_key, self._clock = key, max(self._clock, stamp)
            event.type = LISTED
            self._waiting.append(event)
            return
        self._end_list()
        # A forced deletion is two events in one moment, and only the first brings a timestamp.
        dated = (stamp > before and stamp >= self._clock) or (
            event.type == DELETED and event.uid == self._being_removed
        )
        self._being_removed = event.uid if dated and deletion_grace(text) == 0 else ""
        self._waiting.append(event)
        if dated:
            yield from self._release(max(stamp, self._clock))
        else:
            self._undated = True

    def fail(self, gap: Gap) -> None:
        self._end_list()
        if self._kind:
            self._waiting.append(with_payload(0, GAP, gap, self._kind))
        self._kind = ""

    def skip(self, damage: Damage) -> None:
        self._waiting.append(damage)

    def finish(self, at: int | None) -> Iterator[Event | Damage]:
        self._end_list()
        yield from self._release(max(self._clock, at or SECOND))

    def _end_list(self) -> None:
        if self._listed_key is not None:
            self._waiting.append(Event(0, LIST_END, self._kind))
            self._listed_key = None

    def _release(self, time: int) -> Iterator[Event | Damage]:
        begins = any(isinstance(item, Event) and item.type in (LIST_BEGIN, PARTIAL) for item in self._waiting)
        if self._undated and self._kind and not begins and time > self._clock + SECOND:
            yield with_payload(self._clock, GAP, _UNDATED, self._kind)
            self._waiting.append(Event(0, RESUMED, self._kind))
        for item in self._waiting:
            if isinstance(item, Event):
                item.time = time
            yield item
        self._waiting, self._undated, self._clock = [], False, time


def read_kubectl_watch(
    records: Iterable[InputRecord], bad_lines: BadLines, options: ReadOptions
) -> Iterator[Event | Damage]:
    """Yield the file's events. `options.at` dates the changes after the last timestamp."""
    dater = _Dater()
    for record in records:
        try:
            line = msgspec.json.decode(record.data, type=_WatchEvent)
            if line.type == "ERROR":
                dater.fail(gap_of(msgspec.json.decode(line.object, type=dict[str, Raw])))
            elif line.type in CHANGES and (event := object_event(0, line.type, line.object, lease=options.lease)):
                yield from dater.take(event, bytes(line.object))
        except UNREADABLE as error:
            if bad_lines.note(record, error):
                dater.skip(salvage(record))
    yield from dater.finish(options.at)
    bad_lines.finish()
