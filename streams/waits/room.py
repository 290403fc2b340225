"""The free room on the nodes that pods wait for, against all that those pods ask: capacity or fragmentation."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from streams.fit.node_resources_fit import POD_SLOTS
from streams.fit.shape import Shape
from streams.state.cluster import NO_LOAD, ClusterState
from streams.state.indexes import MultiMap

_MOST_SIZES = 256


def needs_of(shape: Shape) -> dict[str, int]:
    return {resource: amount for resource, amount in shape.needs if amount} | {POD_SLOTS: 1}


class NodeGroup:
    """The nodes that some shapes are eligible for and that are large enough, with what those shapes' pods ask."""

    def __init__(self, key: Hashable, nodes: set[str], resources: Iterable[str]) -> None:
        self.key = key
        self.nodes = nodes
        self.asked = dict.fromkeys(resources, 0)
        self.shapes: dict[Shape, dict[str, int]] = {}  # each with its part of `asked`
        self.overlapping: dict[NodeGroup, None] = {self: None}
        self.short: frozenset[str] = frozenset()  # the resources whose free room does not add up to what is asked
        self.free: dict[str, int] = {}
        self.free_ascending: dict[str, list[int]] = {}


class Supply:
    """What the nodes offer and have free, of the resources that were asked about."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._sizes: dict[str, list[int]] = {}  # by resource: what nodes offer, ascending
        self._offering: dict[tuple[str, int], set[str]] = {}
        self._free: dict[str, dict[str, int]] = {}  # by resource and node

    def update(self, touched: set[str], *, nodes_changed: bool) -> None:
        nodes = self._state.nodes
        present = touched & nodes.keys()
        for resource, free in self._free.items():
            free.update(self._free_on(present, resource))
            for name in touched - present:
                free.pop(name, None)
        if nodes_changed:
            self._sizes = {}
            for (resource, size), names in self._offering.items():
                names -= touched
                names.update(name for name in present if nodes[name].allocatable.get(resource, 0) >= size)

    def least_size(self, resource: str, amount: int) -> int:
        """The smallest offer that is enough, or one that no node makes."""
        if resource not in self._sizes:
            offers = {node.allocatable.get(resource, 0) for node in self._state.nodes.values()}
            self._sizes[resource] = [*sorted(offers), max(offers, default=0) + 1]
        sizes = self._sizes[resource]
        return sizes[min(bisect_left(sizes, amount), len(sizes) - 1)]

    def nodes_offering(self, resource: str, size: int) -> set[str]:
        if (resource, size) not in self._offering:
            if len(self._offering) >= _MOST_SIZES:
                self._offering = {}
            nodes = self._state.nodes.items()
            self._offering[resource, size] = {name for name, node in nodes if node.allocatable.get(resource, 0) >= size}
        return self._offering[resource, size]

    def free(self, resource: str, names: Iterable[str]) -> Iterator[int]:
        if resource not in self._free:
            self._free[resource] = self._free_on(self._state.nodes, resource)
        return map(self._free[resource].__getitem__, names)

    def _free_on(self, names: Iterable[str], resource: str) -> dict[str, int]:
        free = {}
        for name in names:
            load = self._state.loads.get(name, NO_LOAD)
            taken = len(load.pods) if resource == POD_SLOTS else load.requested.get(resource, 0)
            free[name] = max(self._state.nodes[name].allocatable.get(resource, 0) - taken, 0)
        return free


class Room:
    """For one set of nodes. Shapes that differ only a little in size share a group, so the sums are few."""

    def __init__(self, supply: Supply) -> None:
        self.group_of: dict[Shape, NodeGroup] = {}
        self._supply = supply
        self._groups: dict[Hashable, NodeGroup] = {}
        self._wide: dict[NodeGroup, None] = {}
        # The groups of one node, of which a DaemonSet makes thousands.
        self._narrow: MultiMap[str, NodeGroup] = MultiMap()
        self._outdated: dict[NodeGroup, None] = {}

    def count(self, shape: Shape) -> None:
        """For a shape that is new, has gained or lost pods, or is gone."""
        old, needs = self.group_of.pop(shape, None), needs_of(shape)
        if old:
            for resource, amount in old.shapes.pop(shape).items():
                old.asked[resource] -= amount
            self._outdated[old] = None
        if shape.members:
            group = self.group_of[shape] = self._group_for(shape, needs)
            group.shapes[shape] = {resource: amount * len(shape.members) for resource, amount in needs.items()}
            for resource, amount in group.shapes[shape].items():
                group.asked[resource] += amount
            self._outdated[group] = None

    def update(self, touched: set[str]) -> list[NodeGroup]:
        """Takes in the loads of these nodes. Returns the groups that are now short of other resources than before."""
        outdated = {other: None for group in self._outdated for other in group.overlapping}
        for group in self._outdated:
            if not group.shapes:
                self._remove(group)
        self._outdated = {}
        for group in self._groups_with(touched):
            group.free, group.free_ascending = {}, {}
            outdated[group] = None
        changed = []
        for group in outdated:
            if group.shapes and (short := self._short_in(group)) != group.short:
                group.short = short
                changed.append(group)
        return changed

    def close(self) -> None:
        """The groups refer to each other, so their large sets would stay until a full garbage collection."""
        for group in self._groups.values():
            group.overlapping = {}

    def nodes_lacking(self, group: NodeGroup, resource: str, amount: int) -> int:
        if resource not in group.free_ascending:
            group.free_ascending[resource] = sorted(self._supply.free(resource, group.nodes))
        return bisect_left(group.free_ascending[resource], amount)

    def _short_in(self, group: NodeGroup) -> frozenset[str]:
        asked: Counter[str] = Counter()
        for other in group.overlapping:
            asked.update(other.asked)
        if not group.free:
            group.free = {name: sum(self._supply.free(name, group.nodes)) for name in group.asked}
        return frozenset(resource for resource, free in group.free.items() if asked[resource] > free)

    def _group_for(self, shape: Shape, needs: dict[str, int]) -> NodeGroup:
        supply = self._supply
        sizes = tuple([(resource, supply.least_size(resource, amount)) for resource, amount in sorted(needs.items())])
        key = (shape.eligible, sizes)
        if key not in self._groups:
            nodes = set(shape.eligible.nodes).intersection(*(supply.nodes_offering(*size) for size in sizes))
            group = self._groups[key] = NodeGroup(key, nodes, needs)
            for other in self._groups_with(nodes):
                group.overlapping[other] = other.overlapping[group] = None
            if len(nodes) == 1:
                self._narrow.add(min(nodes), group)
            elif nodes:
                self._wide[group] = None
        return self._groups[key]

    def _groups_with(self, names: set[str]) -> list[NodeGroup]:
        narrow = [group for name in names & self._narrow.keys() for group in self._narrow[name]]
        return narrow + [group for group in self._wide if not group.nodes.isdisjoint(names)]

    def _remove(self, group: NodeGroup) -> None:
        del self._groups[group.key]
        self._wide.pop(group, None)
        if len(group.nodes) == 1:
            self._narrow.discard(min(group.nodes), group)
        for other in list(group.overlapping):
            del other.overlapping[group]
