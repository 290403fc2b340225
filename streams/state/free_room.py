"""What each node has left of the resources that were asked about. A fold that never asks keeps nothing."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import compress, tee

from streams.kinds.node import Node


class FreeRoom:
    def __init__(self, nodes: Mapping[str, Node], requested_on: Callable[[str], Mapping[str, int]]) -> None:
        self._nodes = nodes
        self._requested_on = requested_on
        self.by_resource: dict[str, dict[str, int]] = {}

    def having(self, names: Iterable[str], resource: str, amount: int) -> Iterator[str]:
        """Those of the nodes that have this much left. Room that is held for nominated pods counts as free."""
        if resource not in self.by_resource:
            self.by_resource[resource] = {name: self._free(node, resource) for name, node in self._nodes.items()}
        names, again = tee(names)  # no Python code runs for a node, which matters with thousands
        return compress(names, map(amount.__le__, map(self.by_resource[resource].__getitem__, again)))

    def update(self, name: str) -> None:
        """For a node that has changed, or whose pods have."""
        node = self._nodes.get(name)
        for resource, free in self.by_resource.items():
            if node:
                free[name] = self._free(node, resource)
            else:
                free.pop(name, None)

    def _free(self, node: Node, resource: str) -> int:
        return node.allocatable.get(resource, 0) - self._requested_on(node.key).get(resource, 0)
