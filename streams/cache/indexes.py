"""Two ways to avoid matching every selector against every set of labels. Both give candidates, to be checked."""

from collections.abc import Collection, Hashable, Iterator
from typing import Generic, TypeVar

from streams.selectors import Labels, Requirement, Selector

Item = TypeVar("Item", bound=Hashable)
Key = TypeVar("Key", bound=Hashable)


class MultiMap(dict[Key, dict[Item, None]]):
    """An ordered set for each key. Plain sets of objects would iterate in an order that differs from run to run."""

    def add(self, key: Key, item: Item) -> None:
        items = self.get(key)
        if items is None:
            self[key] = {item: None}
        else:
            items[item] = None

    def count(self, key: Key, item: Item, by: int) -> None:
        """Add the item if `by` is positive, and else discard it."""
        if by > 0:
            self.add(key, item)
        else:
            self.discard(key, item)

    def discard(self, key: Key, item: Item) -> None:
        items = self.get(key)
        if items is not None:
            items.pop(item, None)
            if not items:
                del self[key]


def _anchors(selector: Selector) -> list[Requirement]:
    return [requirement for requirement in selector if requirement.operator == "In"]


class SelectorIndex(Generic[Item]):
    """An index of items by selector, which finds those that might match some labels."""

    def __init__(self) -> None:
        self._anchored: MultiMap[tuple[str, str], Item] = MultiMap()
        self._unanchored: dict[Item, None] = {}
        self._places: dict[Item, list[tuple[str, str]]] = {}

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, item: Item) -> bool:
        return item in self._places

    def add(self, selector: Selector | None, item: Item) -> None:
        """Add an item under a selector. It may be added under several."""
        places = self._places.setdefault(item, [])
        if selector is None:
            return
        choices = [[(anchor.key, value) for value in anchor.values or ()] for anchor in _anchors(selector)]
        if not choices:
            self._unanchored[item] = None
            return
        # The least crowded label, so that one that every workload has does not collect them all.
        for label in min(choices, key=lambda labels: sum(len(self._anchored.get(label, ())) for label in labels)):
            self._anchored.add(label, item)
            places.append(label)

    def remove(self, item: Item) -> None:
        self._unanchored.pop(item, None)
        for label in self._places.pop(item, ()):
            self._anchored.discard(label, item)

    def candidates(self, labels: Labels) -> Collection[Item]:
        found = self._unanchored.copy()
        if self._anchored:
            for label in labels.items():
                if label in self._anchored:
                    found.update(self._anchored[label])
        return found


class LabelIndex(Generic[Item]):
    """An index of items by label, which finds those that a selector might match.

    It holds only the keys that were asked about.
    """

    def __init__(self) -> None:
        self._labels: dict[Item, Labels] = {}
        self._by_key: dict[str, MultiMap[str, Item]] = {}

    def add(self, labels: Labels, item: Item) -> None:
        self._labels[item] = labels
        for key in labels.keys() & self._by_key.keys() if self._by_key else ():
            self._by_key[key].add(labels[key], item)

    def remove(self, item: Item) -> None:
        labels = self._labels.pop(item)
        for key in labels.keys() & self._by_key.keys():
            self._by_key[key].discard(labels[key], item)

    def candidates(self, selector: Selector | None) -> Iterator[Item]:
        if selector is None:
            return
        choices = [
            [self._with(anchor.key).get(value, {}) for value in set(anchor.values or ())]
            for anchor in _anchors(selector)
        ]
        for items in min(choices, key=lambda groups: sum(map(len, groups))) if choices else [self._labels]:
            yield from items

    def _with(self, key: str) -> MultiMap[str, Item]:
        if key not in self._by_key:
            by_value = self._by_key[key] = MultiMap()
            for item, labels in self._labels.items():
                if key in labels:
                    by_value.add(labels[key], item)
        return self._by_key[key]
