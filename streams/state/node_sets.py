"""Sets of nodes that were asked for, kept up to date as nodes change."""

from collections.abc import Callable, Hashable, Mapping

from streams.kinds.node import Node

_CACHE_LIMIT = 64


class NodeSets:
    """A cache: forgetting an entry changes no answer."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self._known: dict[Hashable, tuple[set[str], Callable[[Node], bool]]] = {}

    def of(self, scope: Hashable, admits: Callable[[Node], bool]) -> set[str]:
        """`scope` stands for `admits`: equal scopes must admit the same nodes. The caller must not alter the set."""
        if scope not in self._known:
            if len(self._known) >= _CACHE_LIMIT:
                del self._known[next(iter(self._known))]
            self._known[scope] = {name for name, node in self._nodes.items() if admits(node)}, admits
        return self._known[scope][0]

    def update(self, name: str, node: Node | None) -> None:
        for names, admits in self._known.values():
            if node and admits(node):
                names.add(name)
            else:
                names.discard(name)
