"""The free room on the nodes that pods wait for, against all that those pods ask: capacity or fragmentation."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable

from streams.cache.cluster import ClusterState
from streams.cache.indexes import MultiMap
from streams.cache.node_info import POD_SLOTS
from streams.projections.pending_pods.equivalence_class import EquivalenceClass

_MOST_SIZES = 256


def needs_of(pod_class: EquivalenceClass) -> dict[str, int]:
    return {resource: amount for resource, amount in pod_class.needs if amount} | {POD_SLOTS: 1}


class NodeGroup:
    """The nodes that some classes are eligible for and that are large enough, with what those classes' pods ask."""

    def __init__(self, key: Hashable, nodes: set[str], resources: Iterable[str]) -> None:
        self.key = key
        self.nodes = nodes
        self.asked = dict.fromkeys(resources, 0)
        self.classes: dict[EquivalenceClass, dict[str, int]] = {}  # each with its part of `asked`
        self.overlapping: dict[NodeGroup, None] = {self: None}
        self.short: frozenset[str] = frozenset()  # the resources whose free room does not add up to what is asked
        self.free_ascending: dict[str, list[int]] = {}


class Supply:
    """What the nodes offer and have free, of the resources that were asked about."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._sizes: dict[str, list[int]] = {}  # by resource: what nodes offer, ascending
        self._offering: dict[tuple[str, int], set[str]] = {}

    def update_nodes(self, touched: set[str]) -> None:
        """Take in changes to these nodes."""
        nodes, self._sizes = self._cluster.nodes, {}
        present = touched & nodes.keys()
        for (resource, size), names in self._offering.items():
            names -= touched
            names.update(name for name in present if nodes[name].allocatable.get(resource, 0) >= size)

    def least_size(self, resource: str, amount: int) -> int:
        """Return the smallest offer that is enough, or one that no node makes."""
        if resource not in self._sizes:
            offers = {node.allocatable.get(resource, 0) for node in self._cluster.nodes.values()}
            self._sizes[resource] = [*sorted(offers), max(offers, default=0) + 1]
        sizes = self._sizes[resource]
        return sizes[min(bisect_left(sizes, amount), len(sizes) - 1)]

    def nodes_offering(self, resource: str, size: int) -> set[str]:
        if (resource, size) not in self._offering:
            if len(self._offering) >= _MOST_SIZES:
                self._offering = {}
            nodes = self._cluster.nodes.items()
            self._offering[resource, size] = {name for name, node in nodes if node.allocatable.get(resource, 0) >= size}
        return self._offering[resource, size]

    def free(self, resource: str, names: Iterable[str]) -> list[int]:
        """Return what each of the nodes has left, which on an overcommitted one is nothing."""
        free = map(self._cluster.free_resources.by_node(resource).__getitem__, names)
        return [amount if amount > 0 else 0 for amount in free]

    def adds_up_to(self, amount: int, resource: str, names: Iterable[str]) -> bool:
        """Return whether the nodes together have that much free."""
        for free in map(self._cluster.free_resources.by_node(resource).__getitem__, names):
            if free > 0:
                amount -= free
                if amount <= 0:
                    return True
        return amount <= 0


class ResourceBalance:
    """The free and requested resources of one set of nodes.

    Classes of nearly one size share a group, so the sums are few.
    """

    def __init__(self, supply: Supply) -> None:
        self.group_of: dict[EquivalenceClass, NodeGroup] = {}
        self._supply = supply
        self._groups: dict[Hashable, NodeGroup] = {}
        self._wide: dict[NodeGroup, None] = {}
        # The groups of one node, of which a DaemonSet makes thousands.
        self._narrow: MultiMap[str, NodeGroup] = MultiMap()
        self._outdated: dict[NodeGroup, None] = {}

    def count(self, pod_class: EquivalenceClass) -> None:
        """Count the requests of a class that is new, has gained or lost pods, or is gone."""
        old, needs = self.group_of.pop(pod_class, None), needs_of(pod_class)
        if old:
            for resource, amount in old.classes.pop(pod_class).items():
                old.asked[resource] -= amount
            self._outdated[old] = None
        if pod_class.members:
            group = self.group_of[pod_class] = self._group_for(pod_class, needs)
            group.classes[pod_class] = {resource: amount * len(pod_class.members) for resource, amount in needs.items()}
            for resource, amount in group.classes[pod_class].items():
                group.asked[resource] += amount
            self._outdated[group] = None

    def update(self, touched: set[str]) -> list[NodeGroup]:
        """Take in these nodes' free resources, and return the groups that are now short of other resources."""
        outdated = {other: None for group in self._outdated for other in group.overlapping}
        for group in self._outdated:
            if not group.classes:
                self._remove(group)
        self._outdated = {}
        for group in self._groups_with(touched):
            group.free_ascending = {}
            outdated[group] = None
        changed = []
        for group in outdated:
            if group.classes and (short := self._short_in(group)) != group.short:
                group.short = short
                changed.append(group)
        return changed

    def close(self) -> None:
        """Empty the groups.

        The groups refer to each other, so their large sets would stay until a full garbage collection.
        """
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
        return frozenset(name for name in group.asked if not self._supply.adds_up_to(asked[name], name, group.nodes))

    def _group_for(self, pod_class: EquivalenceClass, needs: dict[str, int]) -> NodeGroup:
        supply = self._supply
        sizes = tuple([(resource, supply.least_size(resource, amount)) for resource, amount in sorted(needs.items())])
        key = (pod_class.eligible, sizes)
        if key not in self._groups:
            nodes = pod_class.eligible.names.intersection(*(supply.nodes_offering(*size) for size in sizes))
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
