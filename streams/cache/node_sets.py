"""Sets of nodes that pass some test, kept up to date as nodes change."""

from collections import deque
from collections.abc import Callable, Collection, Hashable, Mapping
from weakref import WeakSet, WeakValueDictionary

from streams.api.node import Node

_UNUSED_SETS_KEPT = 64


class NodeSet:
    """The nodes that pass one test. Only `NodeSets` alters it."""

    def __init__(self, admits: Callable[[Node], bool], names: set[str]) -> None:
        self.admits = admits
        self.names = names


class NodeSets:
    """The sets of nodes that pass the static filters.

    Each is kept while anything refers to it, and the newest few until `drop_unused`.
    """

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self._by_key: WeakValueDictionary[Hashable, NodeSet] = WeakValueDictionary()
        self._newest: deque[NodeSet] = deque(maxlen=_UNUSED_SETS_KEPT)
        self._of_all_nodes: WeakSet[NodeSet] = WeakSet()
        # A DaemonSet's pods have a set each, and a change to one node must not cost a visit to all of those.
        self._of_named_nodes: dict[str, WeakSet[NodeSet]] = {}

    def of(self, key: Hashable, admits: Callable[[Node], bool], named: Collection[str] | None = None) -> NodeSet:
        """Return the nodes that `admits` passes, of all or of the named ones. Equal keys must mean equal tests."""
        if (known := self._by_key.get(key)) is not None:
            return known
        nodes = self._nodes.values() if named is None else filter(None, map(self._nodes.get, named))
        names = {node.key for node in nodes if admits(node)}
        found = self._by_key[key] = NodeSet(admits, names.copy())  # a copy takes half the memory of a grown set
        if named is None:
            self._of_all_nodes.add(found)
            self._newest.append(found)
        for name in named or ():
            self._of_named_nodes.setdefault(name, WeakSet()).add(found)
        return found

    def update(self, name: str, node: Node | None) -> None:
        """Take in a change to one node. None stands for its deletion."""
        if not self._by_key:
            return
        if not self._of_named_nodes.get(name, True):
            del self._of_named_nodes[name]
        for node_set in (*self._of_all_nodes, *self._of_named_nodes.get(name, ())):
            if node and node_set.admits(node):
                node_set.names.add(name)
            else:
                node_set.names.discard(name)

    def drop_unused(self) -> None:
        """Forget the sets that nothing refers to, rather than keep them up to date."""
        self._newest.clear()
