"""Shortens a list after a gap to what has changed, and makes such a list whole again.

Nothing is judged until a list ends, and in a large cluster nearly every object in it is as it was before the gap.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from streams.events import (
    CHANGES_ONLY,
    DELETED,
    EVERY_KIND,
    GAP,
    LIST_BEGIN,
    LIST_END,
    LISTED,
    NO_OBJECT,
    OBJECT_TYPES,
    RESUMED,
    Event,
    Gap,
    has_changes_only,
    has_vanished,
    object_key,
)
from streams.objects import READERS

MANY_OBJECTS = 2_000  # a list of fewer takes under a second, and a whole one also mends what a worker has lost


class ListShortener:
    """Remembers the version of each object that one source has shown. Every event of the source must pass it."""

    def __init__(self) -> None:
        # By kind and uid: the version, a space and the key. One string takes half the memory of a tuple.
        self._shown: dict[str, dict[str, str]] = defaultdict(dict)
        self._shortened: set[str] = set()  # the kinds whose lists are, since a whole one has shown many objects
        self._unlisted: dict[str, set[str]] = {}  # for a list under way, the uids that it has yet to show

    def is_unchanged(self, kind: str, uid: str, version: str) -> bool:
        """If so, the object need not be read: `take` accepts its event with no body."""
        return kind in self._shortened and version != "" and self._shown[kind].get(uid, "").startswith(f"{version} ")

    def keep_whole(self, kind: str) -> None:
        """For the kind's next list."""
        self._shortened.discard(kind)

    def take(self, event: Event) -> list[Event]:
        """The events to pass on in its place."""
        kind = event.kind
        if event.type in OBJECT_TYPES:
            if kind in self._unlisted:
                self._unlisted[kind].discard(event.uid)
            if event.object is NO_OBJECT:
                return []
            if event.type == DELETED:
                self._shown[kind].pop(event.uid, None)
            elif kind in READERS:
                self._shown[kind][event.uid] = f"{event.resource_version} {object_key(event.namespace, event.name)}"
        elif event.type == LIST_BEGIN:
            self._unlisted[kind] = set(self._shown[kind])
            event.object = CHANGES_ONLY if kind in self._shortened else event.object
        elif event.type == LIST_END:
            return self._end_list(event)
        elif event.type == GAP and (gap := msgspec.json.decode(event.object, type=Gap)).lost:
            self._unlisted = {other: uids for other, uids in self._unlisted.items() if kind not in (other, EVERY_KIND)}
            event.object = msgspec.Raw(msgspec.json.encode(replace(gap, at_source=True)))
        return [event]

    def _end_list(self, end: Event) -> list[Event]:
        kind, shown, unlisted = end.kind, self._shown[end.kind], self._unlisted.pop(end.kind, None)
        if unlisted is None:  # a part of it was lost
            return [replace(end, type=RESUMED) if kind in self._shortened else end]
        gone = {shown.pop(uid).partition(" ")[2]: uid for uid in sorted(unlisted)}
        if kind not in self._shortened:
            if len(shown) >= MANY_OBJECTS and "" not in shown:
                self._shortened.add(kind)
            return [end]
        for entry in shown.values() if gone else ():
            gone.pop(entry.partition(" ")[2], None)  # an object of the same name has taken its place
        vanished = [_vanished(end.time, kind, key, uid) for key, uid in sorted(gone.items())]
        return [*vanished, replace(end, type=RESUMED, object=CHANGES_ONLY)]


def _vanished(time: int, kind: str, key: str, uid: str) -> Event:
    namespace, _, name = key.rpartition("/")
    body = {"kind": kind, "metadata": {"namespace": namespace, "name": name, "uid": uid}, "vanished": True}
    return Event(time, DELETED, kind, namespace, name, uid, object=msgspec.Raw(msgspec.json.encode(body)))


def with_whole_lists(events: Iterable[Event]) -> Iterator[Event]:
    """For events that are to be merged with others or read apart from their past. It holds every object."""
    held: dict[str, dict[str, Event]] = defaultdict(dict)  # by kind and key
    unlisted: dict[str, set[str]] = {}
    added: Counter[str] = Counter()  # by epoch, so that its numbers go on rising
    for event in events:
        kind, key = event.kind, object_key(event.namespace, event.name)
        if event.type in OBJECT_TYPES and kind in READERS:
            unlisted.get(kind, set()).discard(key)
            if event.type != DELETED:
                held[kind][key] = event
            elif key in held[kind] and held[kind][key].uid == event.uid:
                del held[kind][key]
        elif event.type == LIST_BEGIN:
            unlisted[kind], event = set(held[kind]), replace(event, object=NO_OBJECT)
        elif event.type == LIST_END:
            for gone in unlisted.pop(kind, ()):
                del held[kind][gone]
        elif has_changes_only(event):
            for same in sorted(unlisted.pop(kind, ())):
                seq = event.seq + added[event.epoch] if event.epoch else 0
                yield replace(held[kind][same], time=event.time, type=LISTED, actor="", epoch=event.epoch, seq=seq)
                added[event.epoch] += 1
            event = replace(event, type=LIST_END, object=NO_OBJECT)
        if not has_vanished(event):
            yield replace(event, seq=event.seq + added[event.epoch]) if event.epoch and added[event.epoch] else event
