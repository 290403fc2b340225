"""The PersistentVolumes that no claim holds, indexed so that a cycle finds a node's without looking at the others."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from heapq import merge
from typing import Final

from streams.api.node import HOSTNAME, Node
from streams.api.storage.persistent_volume import Volume
from streams.api.storage.persistent_volume_claim import Claim
from streams.cache.pod_index import bump

_Label = tuple[str, str]
_ANYWHERE: Final = ("", "")


class UnclaimedVolumes:
    def __init__(self) -> None:
        self._by_size: dict[tuple[str, _Label], list[tuple[int, str]]] = {}  # by class and node label, ascending
        self._label_keys: dict[str, int] = {}

    def count(self, volume: Volume, by: int) -> None:
        """Add a volume, or with a negative `by` remove it."""
        entry = (volume.size, volume.key)
        for label in _labels_that_reach(volume):
            bump(self._label_keys, label[0], by)
            entries = self._by_size.setdefault((volume.storage_class, label), [])
            if by > 0:
                insort(entries, entry)
            else:
                del entries[bisect_left(entries, entry)]
            if not entries:
                del self._by_size[volume.storage_class, label]

    def candidates(self, claim: Claim, node: Node) -> Iterator[str]:
        """Yield the volumes of the claim's class that are large enough and that the node may reach, smallest first."""
        labels = ((key, node.labels.get(key, "")) for key in self._label_keys)
        lists = filter(None, (self._by_size.get((claim.storage_class, label)) for label in labels))
        large_enough = (_from(entries, bisect_left(entries, (claim.size or 0,))) for entries in lists)
        return (name for _, name in merge(*large_enough))


def _from(entries: list[tuple[int, str]], start: int) -> Iterator[tuple[int, str]]:
    return map(entries.__getitem__, range(start, len(entries)))


def _labels_that_reach(volume: Volume) -> set[_Label]:
    """Return labels of which a node needs one to reach the volume."""
    terms = (volume.node_affinity.terms or ()) if volume.node_affinity else ()
    listing = (
        (it for it in terms[0].match_expressions or () if it.operator == "In" and it.key) if len(terms) == 1 else ()
    )
    requirement = min(listing, key=lambda it: it.key != HOSTNAME, default=None)
    return {(requirement.key, value) for value in requirement.values or ()} if requirement else {_ANYWHERE}
