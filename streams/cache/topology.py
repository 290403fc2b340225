"""Nodes grouped into the domains of a topology key, kept up to date as nodes change."""

from collections.abc import Callable, Collection, Hashable, Mapping
from itertools import chain

from streams.api.node import Node
from streams.cache.indexes import MultiMap

_CACHE_LIMIT = 512


class Topology:
    """The nodes by their value of one label."""

    def __init__(self, key: str, admits: Callable[[Node], bool] | None) -> None:
        self._key = key
        self._admits = admits
        self.domain_of: dict[str, str] = {}
        self.members: MultiMap[str, str] = MultiMap()
        self.revision = 0

    def update(self, name: str, node: Node | None) -> None:
        old = self.domain_of.get(name)
        new = node.labels.get(self._key) if node and (self._admits is None or self._admits(node)) else None
        if old == new:
            return
        self.revision += 1
        if old is not None:
            del self.domain_of[name]
            self.members.discard(old, name)
        if new is not None:
            self.domain_of[name] = new
            self.members.add(new, name)

    def outside(self, domains: Collection[str], names: set[str]) -> set[str]:
        """Return those of the nodes that are in none of the domains."""
        inside = filter(None, map(self.members.get, domains))
        return names.difference(chain.from_iterable(inside)) if domains else names


class Topologies:
    """A cache: forgetting an entry changes no answer."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self._known: dict[tuple[str, Hashable], Topology] = {}

    def of(self, key: str, scope: Hashable = None, admits: Callable[[Node], bool] | None = None) -> Topology:
        """Return the domains of a topology key. `scope` stands for `admits`: equal scopes must admit the same nodes."""
        topology = self._known.get((key, scope))
        if topology is None:
            if len(self._known) >= _CACHE_LIMIT:
                del self._known[next(iter(self._known))]
            topology = self._known[key, scope] = Topology(key, admits)
            for name, node in self._nodes.items():
                topology.update(name, node)
        return topology

    def update(self, name: str, node: Node | None) -> None:
        for topology in self._known.values():
            topology.update(name, node)
