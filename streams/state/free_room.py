"""What each node has left of the resources that were asked about. A fold that never asks keeps nothing."""

from collections.abc import Callable, Mapping

from streams.kinds.node import Node


class FreeRoom:
    def __init__(self, nodes: Mapping[str, Node], requested_on: Callable[[str], Mapping[str, int]]) -> None:
        self._nodes = nodes
        self._requested_on = requested_on
        self.by_resource: dict[str, dict[str, int]] = {}

    def of(self, resource: str) -> Mapping[str, int]:
        """By node. Room that is held for nominated pods counts as free."""
        if resource not in self.by_resource:
            self.by_resource[resource] = {name: self._free(node, resource) for name, node in self._nodes.items()}
        return self.by_resource[resource]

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
