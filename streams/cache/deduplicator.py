"""Recognises an event or an object version that has been folded before."""

from msgspec import Struct

from streams.events import DELETED, LISTED, Event
from streams.timestamps import MINUTE

_MEMORY = 10 * MINUTE
_EPOCHS_KEPT = 10_000


def _is_old(version: str, known: str) -> bool:
    """Return whether a version is no newer than the one that is held.

    Versions of one object are ordered where they are numbers.
    """
    if version.isdigit() and known.isdigit():
        return (len(version), version) <= (len(known), known)
    return version == known and version != ""


class Deduplicator(Struct):
    """The latest event number of each source, and the latest version of each object."""

    sequences: dict[str, int] = {}  # by epoch
    versions: dict[str, dict[str, str]] = {}  # of the objects in the cluster, by kind and key
    # Objects that the cluster does not hold, by uid: the version, which is None once deleted. Two generations, so that
    # forgetting costs nothing.
    passing: dict[str, str | None] = {}
    passed: dict[str, str | None] = {}
    forget_at: int = 0

    def is_replayed(self, event: Event) -> bool:
        last = self.sequences.get(event.epoch)
        if last is not None and event.seq <= last:
            return True
        if last is None and len(self.sequences) >= _EPOCHS_KEPT:
            del self.sequences[next(iter(self.sequences))]
        self.sequences[event.epoch] = event.seq
        return False

    def is_known(self, event: Event, key: str, held_uid: str | None) -> bool:
        """Return whether the event has been seen before.

        A list is always believed: after a restore of etcd, versions go back.
        """
        if event.type == LISTED:
            return False
        if held_uid == event.uid:
            return event.type != DELETED and _is_old(event.resource_version, self.version_of(event.kind, key))
        known = self.passing.get(event.uid, self.passed.get(event.uid, ""))
        return known is None or (event.type != DELETED and _is_old(event.resource_version, known))

    def version_of(self, kind: str, key: str) -> str:
        versions = self.versions.get(kind)
        return versions.get(key, "") if versions else ""

    def hold(self, kind: str, key: str, version: str) -> None:
        if kind not in self.versions:
            self.versions[kind] = {}
        self.versions[kind][key] = version

    def release(self, kind: str, key: str) -> None:
        self.versions.get(kind, {}).pop(key, None)

    def note_passing(self, uid: str, version: str | None, time: int) -> None:
        if time >= self.forget_at:
            self.passed, self.passing, self.forget_at = self.passing, {}, time + _MEMORY
        if uid:
            self.passing[uid] = version
