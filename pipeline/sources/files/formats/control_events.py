"""Numbers a file's events, and adds the control events that turn its unreadable lines into gaps."""

from collections.abc import Iterable, Iterator

import msgspec

from streams.events import CONFIG, EVERY_KIND, GAP, LIST_END, PARTIAL, RESUMED, Event, Gap, with_payload
from streams.objects import REQUIRED_KINDS, WATCHED_KINDS
from streams.settings import Config

WATCH_STATUS_TYPES = frozenset({GAP, LIST_END, PARTIAL, RESUMED})


class Damage(msgspec.Struct, frozen=True):
    """A part of a file that could not be read, and the kinds whose events it may have held."""

    gap: Gap
    kinds: tuple[str, ...] = tuple(WATCHED_KINDS)


def damage(line: int, *, lost: bool, kind: str | None = None) -> Damage:
    """Return the damage for a line. The file is not named, so the same bytes give the same events under any name."""
    gap = Gap("unreadable", f"line {line} of a file is {'damaged' if lost else 'no record'}", lost)
    return Damage(gap, (kind,)) if kind else Damage(gap)


def time_passed(time: int) -> Event:
    """Return an event that changes nothing, so that timers fire where a file's last lines give no other event."""
    return with_payload(time, CONFIG, Config())


class Interruptions:
    """Wraps each damaged interval in GAP and RESUMED, without ending a blindness that has another cause."""

    def __init__(self) -> None:
        self.pending: dict[str, Gap] = {}
        self._visible: set[str] = set()
        self._owed: dict[str, Gap] = {}  # losses while blind, such as a list's damaged item

    def add(self, damage: Damage) -> None:
        for kind in damage.kinds:
            if kind not in self.pending or damage.gap.lost > self.pending[kind].lost:
                self.pending[kind] = damage.gap

    def begin(self, time: int) -> list[Event]:
        self._owed |= {kind: gap for kind, gap in self.pending.items() if gap.lost and kind not in self._visible}
        return [with_payload(time, GAP, gap, kind) for kind, gap in self._interrupted().items()]

    def end(self, time: int) -> list[Event]:
        controls = [Event(time, RESUMED, kind) for kind in self._interrupted()]
        self.pending = {}
        return controls

    def after(self, control: Event) -> list[Event]:
        """Take note of an event of one of WATCH_STATUS_TYPES, and return the control events that must follow it."""
        kinds = WATCHED_KINDS if control.kind == EVERY_KIND else (control.kind,)
        if control.type == GAP:
            self._visible.difference_update(kinds)
            return []
        self._visible.update(kinds)
        owed = self._owed.pop(control.kind, None)
        return (
            [with_payload(control.time, GAP, owed, control.kind), Event(control.time, RESUMED, control.kind)]
            if owed
            else []
        )

    def _interrupted(self) -> dict[str, Gap]:
        gaps = {kind: gap for kind, gap in self.pending.items() if kind in self._visible}
        if gaps.keys() >= {*self._visible, *REQUIRED_KINDS} and len(set(gaps.values())) == 1:
            return {EVERY_KIND: gaps["Pod"]}
        return gaps


def numbered(items: Iterable[Event | Damage], epoch: str) -> Iterator[Event]:
    """Yield the events with the epoch and a sequence number, and with gaps in the place of damage.

    Time never goes back in them. Damage with nothing after it is where the file ends.
    """
    interruptions = Interruptions()
    seq = time = 0
    for item in items:
        if isinstance(item, Damage):
            interruptions.add(item)
            continue
        if item.time < time:
            item.time = time
        if interruptions.pending or item.type in WATCH_STATUS_TYPES:
            events = [*interruptions.begin(time), *interruptions.end(item.time), item]
            for event in events + interruptions.after(item) if item.type in WATCH_STATUS_TYPES else events:
                seq += 1
                event.epoch, event.seq = epoch, seq
                yield event
        else:
            seq += 1
            item.epoch, item.seq = epoch, seq
            yield item
        time = item.time
