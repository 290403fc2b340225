"""Numbers a file's events, and turns its unreadable lines into gaps."""

from collections.abc import Iterable, Iterator

import msgspec

from streams.events import CONFIG, EVERY_KIND, GAP, LIST_END, PARTIAL, RESUMED, Event, Gap, with_payload
from streams.kinds.registry import REQUIRED_KINDS, WATCHED_KINDS
from streams.settings import Config

VISIBILITY_MARKS = frozenset({GAP, LIST_END, PARTIAL, RESUMED})


class Damage(msgspec.Struct, frozen=True):
    """A stretch of a file that could not be read."""

    gap: Gap
    kinds: tuple[str, ...] = tuple(WATCHED_KINDS)


def damage(line: int, *, lost: bool, kind: str | None = None) -> Damage:
    """The file's name is left out, so that the same bytes give the same events under any name."""
    gap = Gap("unreadable", f"line {line} of a file is {'damaged' if lost else 'no record'}", lost)
    return Damage(gap, (kind,)) if kind else Damage(gap)


def time_passed(time: int) -> Event:
    """Changes nothing, but lets deadlines fire where a file's last lines are of no other interest."""
    return with_payload(time, CONFIG, Config())


class Interruptions:
    """Wraps each damaged stretch in GAP and RESUMED, without ending a blindness that has another cause."""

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
        marks = [Event(time, RESUMED, kind) for kind in self._interrupted()]
        self.pending = {}
        return marks

    def after(self, mark: Event) -> list[Event]:
        """Takes note of one of VISIBILITY_MARKS, and returns the marks that must follow it."""
        kinds = WATCHED_KINDS if mark.kind == EVERY_KIND else (mark.kind,)
        if mark.type == GAP:
            self._visible.difference_update(kinds)
            return []
        self._visible.update(kinds)
        owed = self._owed.pop(mark.kind, None)
        return [with_payload(mark.time, GAP, owed, mark.kind), Event(mark.time, RESUMED, mark.kind)] if owed else []

    def _interrupted(self) -> dict[str, Gap]:
        gaps = {kind: gap for kind, gap in self.pending.items() if kind in self._visible}
        if gaps.keys() >= {*self._visible, *REQUIRED_KINDS} and len(set(gaps.values())) == 1:
            return {EVERY_KIND: gaps["Pod"]}
        return gaps


def numbered(items: Iterable[Event | Damage], epoch: str) -> Iterator[Event]:
    """Also keeps time from going back. Damage with nothing after it is where the file ends."""
    interruptions = Interruptions()
    seq = time = 0
    for item in items:
        if isinstance(item, Damage):
            interruptions.add(item)
            continue
        if item.time < time:
            item.time = time
        if interruptions.pending or item.type in VISIBILITY_MARKS:
            events = [*interruptions.begin(time), *interruptions.end(item.time), item]
            for event in events + interruptions.after(item) if item.type in VISIBILITY_MARKS else events:
                seq += 1
                event.epoch, event.seq = epoch, seq
                yield event
        else:
            seq += 1
            item.epoch, item.seq = epoch, seq
            yield item
        time = item.time
