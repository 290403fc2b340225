"""What each node has left of the resources that were asked about. A fold that never asks keeps nothing."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

from streams.kinds.node import Node


class FreeRoom:
    """Room that is held for nominated pods counts as free."""

    def __init__(self, nodes: Mapping[str, Node], requested_on: Callable[[str], Mapping[str, int]]) -> None:
        self._nodes = nodes
        self._requested_on = requested_on
        self.by_resource: dict[str, dict[str, int]] = {}
        self._ceilings: dict[tuple[Hashable, str], int] = {}

    def having(self, names: Iterable[str], resource: str, amount: int) -> Iterator[str]:
        """Those of the nodes that have this much left."""
        free = self._of(resource)
        return (name for name in names if free[name] >= amount)

    def ceiling(self, scope: Hashable, names: Iterable[str], resource: str) -> int:
        """None of the nodes has more left. `scope` stands for them, as in `NodeSets`."""
        if (scope, resource) not in self._ceilings:
            self._ceilings[scope, resource] = max(map(self._of(resource).__getitem__, names), default=0)
        return self._ceilings[scope, resource]

    def update(self, name: str, *, may_have_grown: bool = True) -> None:
        """For a node that has changed, or whose pods have."""
        node = self._nodes.get(name)
        for resource, free in self.by_resource.items():
            if node:
                free[name] = self._free(node, resource)
            else:
                free.pop(name, None)
        if may_have_grown:
            self._ceilings.clear()

    def _of(self, resource: str) -> dict[str, int]:
        if resource not in self.by_resource:
            self.by_resource[resource] = {name: self._free(node, resource) for name, node in self._nodes.items()}
        return self.by_resource[resource]

    def _free(self, node: Node, resource: str) -> int:
        return node.allocatable.get(resource, 0) - self._requested_on(node.key).get(resource, 0)
