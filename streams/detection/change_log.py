"""The latest changes to nodes and other objects that filters read, kept far longer than the state can step back."""

from collections.abc import Iterator
from heapq import merge
from operator import attrgetter

from msgspec import Struct

from streams.events import METRIC
from streams.state.cluster import Change

_KEPT_PER_KIND = 500
# These change all the time, and by nobody's decision.
_NOT_LOGGED = frozenset({"Pod", "Lease", METRIC})


class ChangeLog(Struct):
    by_kind: dict[str, list[Change]] = {}  # oldest first; a busy kind cannot push out a quiet one's changes

    def note(self, change: Change) -> None:
        # An object that a list shows for the first time may be of any age.
        if change.kind in _NOT_LOGGED or (change.listed and change.old is None):
            return
        changes = self.by_kind.setdefault(change.kind, [])
        changes.append(change)
        if len(changes) > _KEPT_PER_KIND:
            del changes[0]

    def newest_first(self, *kinds: str) -> Iterator[Change]:
        """Of these kinds, or of all."""
        logs = (reversed(self.by_kind.get(kind, ())) for kind in kinds or sorted(self.by_kind))
        return merge(*logs, key=attrgetter("time"), reverse=True)
