"""A change to one object, and the log of the latest changes, by which the cluster can be taken back in time."""

from collections.abc import Collection, Iterable, Iterator
from functools import reduce
from heapq import merge
from itertools import chain, takewhile
from operator import attrgetter, or_
from typing import TYPE_CHECKING, Final

from msgspec import Struct

from streams.api.pod import Pod
from streams.api.record import Record
from streams.events import METRIC, metric_kind
from streams.registry import LEASE_KINDS, WATCHED_KINDS
from streams.tas.policy import Metric
from streams.timestamps import SECOND

ASSUMED_POD: Final = "Assumption"
LOOK_BACK: Final = 5 * SECOND  # for this long the log keeps every change
_KEPT_PER_KIND = 500
_PODS_KEPT = 5000


class AssumedPod(Record, frozen=True, tag=ASSUMED_POD):
    """An unbound pod for which the scheduler has chosen a node. It waits for its volume, its devices or a plugin."""

    node: str  # empty where the choice cannot be seen
    claim: str  # empty where only the pod's nomination shows the choice
    claim_kind: str = "PersistentVolumeClaim"


if TYPE_CHECKING:
    AnyRecord = Record
else:  # a snapshot's decoder needs to know each class
    AnyRecord = reduce(or_, (kind.record for kind in WATCHED_KINDS.values() if kind.record), Metric | AssumedPod)


class Change(Struct, frozen=True, gc=False, array_like=True):
    """One record's creation, update or deletion."""

    time: int
    kind: str
    key: str
    old: AnyRecord | None
    new: AnyRecord | None
    version: str = ""  # the object version that brought it
    listed: bool = False  # found by a list, so it may have happened earlier
    actor: str = ""

    @property
    def watch(self) -> str:
        """The name of the watch that brought it: its kind, or Metric/NAME."""
        return metric_kind(self.key) if self.kind == METRIC else self.kind

    @property
    def nodes(self) -> list[str]:
        """The nodes that it touches: the node itself, or those that a pod was and is on, or nominated for."""
        if self.kind in ("Node", "CSINode"):
            return [self.key]
        names: list[str] = []
        for record in (self.old, self.new):
            if isinstance(record, Pod):
                names += (record.node, record.nominated)
            elif isinstance(record, AssumedPod):
                names.append(record.node)
        return [name for name in names if name]

    @property
    def is_arrival(self) -> bool:
        """Whether it shows a pod on its node for the first time, whether or not a scheduler put it there."""
        old, new = self.old, self.new
        return isinstance(new, Pod) and bool(new.node) and not (isinstance(old, Pod) and old.node)

    @property
    def is_binding(self) -> bool:
        """Whether it gives a node to a pod that had none."""
        return self.old is not None and self.is_arrival

    @property
    def is_first_sight(self) -> bool:
        """Whether a list shows the object for the first time, so that it may be of any age."""
        return self.listed and self.old is None

    @property
    def edits_pod(self) -> bool:
        """Whether it alters what the filters read of a pod: its constraints, labels or requests."""
        old, new = self.old, self.new
        return (
            isinstance(old, Pod)
            and isinstance(new, Pod)
            and (old.spec, old.namespaced_labels, old.resources) != (new.spec, new.namespaced_labels, new.resources)
        )


class ChangeLog(Struct):
    """Every change of the last few seconds, and a bounded number of the earlier ones that can decide where pods fit."""

    recent: list[Change] = []  # oldest first, back to LOOK_BACK before the newest
    by_kind: dict[str, list[Change]] = {}  # the earlier ones; a busy kind cannot push out a quiet one's
    dropped: dict[str, int] = {}  # by kind: the time of the last change that was pushed out

    def add(self, change: Change, *, is_relisting: bool = False) -> None:
        """Log the change. While pods or nodes are listed afresh, only one that is worth keeping for long."""
        if change.kind in LEASE_KINDS or (is_relisting and not _is_worth_keeping(change)):
            return
        recent = self.recent
        recent.append(change)
        if recent[0].time < change.time - LOOK_BACK:
            old = 0
            while recent[old].time < change.time - LOOK_BACK:
                self._keep(recent[old])
                old += 1
            del recent[:old]

    def since(self, time: int, kinds: Collection[str] | None = None) -> Iterator[Change]:
        """Yield the changes from that time on, newest first. `complete_since` tells how far back none is missing."""
        recent: Iterable[Change] = reversed(self.recent)
        wanted = set(self.by_kind) if kinds is None else {kind.partition("/")[0] for kind in kinds}
        if kinds is not None:
            recent = (change for change in recent if change.kind in wanted)
        logs = (reversed(self.by_kind.get(kind, ())) for kind in sorted(wanted))
        earlier = merge(*logs, key=attrgetter("time"), reverse=True)
        return takewhile(lambda change: change.time >= time, chain(recent, earlier))

    def complete_since(self, kinds: Iterable[str]) -> int:
        """Return the time from which no change to these kinds has been pushed out."""
        return max((self.dropped[kind] + 1 for kind in kinds if kind in self.dropped), default=0)

    def _keep(self, change: Change) -> None:
        if _is_worth_keeping(change):
            changes = self.by_kind.setdefault(change.kind, [])
            changes.append(change)
            if len(changes) > (_PODS_KEPT if change.kind == "Pod" else _KEPT_PER_KIND):
                self.dropped[change.kind] = changes.pop(0).time


def _is_worth_keeping(change: Change) -> bool:
    if change.kind in (METRIC, ASSUMED_POD) or change.is_first_sight:
        return False
    return change.kind != "Pod" or _takes_room(change.old) or _takes_room(change.new) or change.edits_pod


def _takes_room(pod: object) -> bool:
    return isinstance(pod, Pod) and not pod.finished and bool(pod.node or pod.nominated)
