"""The latest changes to the objects that filters read, kept far longer than `ClusterState.recent`."""

from collections.abc import Iterable, Iterator
from heapq import merge
from operator import attrgetter

from msgspec import Struct

from streams.events import METRIC
from streams.kinds.pod import Pod
from streams.kinds.registry import LEASE_KINDS
from streams.state.cluster import Change

_KEPT_PER_KIND = 500
_PODS_KEPT = 5000
# These change all the time, and by nobody's decision.
_NOT_LOGGED = frozenset({*LEASE_KINDS, METRIC})


class ChangeLog(Struct):
    by_kind: dict[str, list[Change]] = {}  # oldest first; a busy kind cannot push out a quiet one's changes
    dropped: dict[str, int] = {}  # by kind: the time of the last change that was pushed out

    def note(self, change: Change) -> None:
        # An object that a list shows for the first time may be of any age.
        if change.kind in _NOT_LOGGED or (change.listed and change.old is None):
            return
        is_pod = change.kind == "Pod"
        if is_pod and not (_holds_room(change.old) or _holds_room(change.new) or edits_pod(change)):
            return
        changes = self.by_kind.setdefault(change.kind, [])
        changes.append(change)
        if len(changes) > (_PODS_KEPT if is_pod else _KEPT_PER_KIND):
            self.dropped[change.kind] = changes.pop(0).time

    def newest_first(self, *kinds: str) -> Iterator[Change]:
        """Of these kinds, or of all but pods. A pod's changes are logged while it holds room, and when it is edited."""
        logs = (reversed(self.by_kind.get(kind, ())) for kind in kinds or sorted(self.by_kind.keys() - {"Pod"}))
        return merge(*logs, key=attrgetter("time"), reverse=True)

    def complete_since(self, kinds: Iterable[str]) -> int:
        return max((self.dropped[kind] + 1 for kind in kinds if kind in self.dropped), default=0)


def edits_pod(change: Change) -> bool:
    old, new = change.old, change.new
    return (
        isinstance(old, Pod)
        and isinstance(new, Pod)
        and (old.rules, old.identity, old.footprint) != (new.rules, new.identity, new.footprint)
    )


def _holds_room(pod: object) -> bool:
    return isinstance(pod, Pod) and not pod.finished and bool(pod.node or pod.nominated)
