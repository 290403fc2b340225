"""Remembers the newest version of each object that any of the files has shown."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from streams.events import DELETED, Event
from streams.timestamps import MINUTE

Key = tuple[str, str, str]

# Events expire in the API server without a word in any log, after an hour by default.
_MEMORY = 90 * MINUTE


class Known(NamedTuple):
    """An object's newest version, and the source that showed it."""

    event: Event
    source: int


def key_of(event: Event) -> Key:
    return event.kind, event.namespace, event.name


def next_version(version: str) -> str:
    """Return a version for a change whose real one a log does not tell.

    It sorts after `version`, and before the next real one.
    """
    real, made = version_order(version) or (0, 0)
    return f"{real}+{made + 1}"


def version_order(version: str) -> tuple[int, int] | None:
    """Return a version's sort key, or None where the server's versions are no numbers."""
    real, _, made = version.partition("+")
    try:
        return int(real), int(made or 0)
    except ValueError:
        return None


def is_newer(version: str, than: str) -> bool:
    first, second = version_order(version), version_order(than)
    return first > second if first and second else version != than or not version


class KnownObjects:
    def __init__(self) -> None:
        self._objects: dict[Key, Known] = {}
        self._deleted: dict[Key | str, int] = {}  # when, by key and by uid
        self._expiring: deque[tuple[int, Key, str]] = deque()

    def get(self, key: Key) -> Known | None:
        return self._objects.get(key)

    def of_kind(self, kind: str) -> Iterator[Known]:
        return (known for key, known in list(self._objects.items()) if key[0] == kind)

    def was_deleted(self, key: Key, uid: str) -> bool:
        return uid in self._deleted if uid else key in self._deleted and key not in self._objects

    def forget(self, key: Key) -> None:
        del self._objects[key]

    def record(self, event: Event, source: int) -> None:
        key = key_of(event)
        if event.type == DELETED:
            self._objects.pop(key, None)
            self._deleted[key] = self._deleted[event.uid] = event.time
        else:
            self._objects[key] = Known(event, source)
        if event.type == DELETED or event.kind == "Event":
            self._expiring.append((event.time, key, event.uid))
            while self._expiring[0][0] < event.time - _MEMORY:
                self._expire(*self._expiring.popleft())

    def _expire(self, time: int, key: Key, uid: str) -> None:
        for name in (key, uid):
            if self._deleted.get(name) == time:
                del self._deleted[name]
        known = self._objects.get(key)
        if known and key[0] == "Event" and known.event.time == time:
            del self._objects[key]
