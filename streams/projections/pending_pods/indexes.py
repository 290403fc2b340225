"""Two indexes by which a change to a node's pods finds the few classes that it affects, out of thousands."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping
from itertools import count, islice

from streams.cache.cluster import ClusterState
from streams.cache.indexes import MultiMap
from streams.cache.node_info import POD_SLOTS
from streams.cache.node_sets import NodeSet
from streams.projections.pending_pods.equivalence_class import EquivalenceClass

# An amount that is needed, a serial number that keeps classes from being compared, and the class.
_Need = tuple[int, int, EquivalenceClass]
_Category = tuple[frozenset[str], NodeSet | None]  # the resources, and the nodes


class ClassesByRequests:
    """The classes that need the same resources of the same nodes, in ascending order of each resource."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._ascending: dict[_Category, dict[str, list[_Need]]] = {}
        self._rejected_nodes: dict[EquivalenceClass, tuple[int, Mapping[str, int], _Category]] = {}
        self._serials = count()

    def add(self, pod_class: EquivalenceClass) -> None:
        serial, needs = next(self._serials), dict(pod_class.needs) or {"cpu": 0}
        # A DaemonSet's pods have a node each, and would make thousands of sorts.
        category = frozenset(needs), pod_class.eligible if len(pod_class.eligible.names) > 1 else None
        self._rejected_nodes[pod_class] = serial, needs, category
        lists = self._ascending.setdefault(category, {resource: [] for resource in needs})
        for resource, amount in needs.items():
            insort(lists[resource], (amount, serial, pod_class))

    def remove(self, pod_class: EquivalenceClass) -> None:
        serial, needs, category = self._rejected_nodes.pop(pod_class)
        lists = self._ascending[category]
        for resource, amount in needs.items():
            del lists[resource][bisect_left(lists[resource], (amount, serial))]
        if not any(lists.values()):
            del self._ascending[category]

    def with_room_on(self, node: str) -> Iterator[EquivalenceClass]:
        """Yield the classes that are eligible for the node and have room on it."""
        info = self._cluster.node_info(node)
        for (_, eligible), lists in self._ascending.items():
            if eligible and node not in eligible.names:
                continue
            # The scarcest resource rules out the most.
            small_enough, scarcest = min(
                (bisect_left(needs, (max(info.free(resource), 0) + 1,)), resource) for resource, needs in lists.items()
            )
            for _, _, pod_class in islice(lists[scarcest], small_enough):
                if pod_class.has_room(node):
                    yield pod_class


class ClassesByFeasibleNode:
    """The classes that fit, by the node that shows it."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._needing_only_room: MultiMap[str, EquivalenceClass] = MultiMap()
        self._others: MultiMap[str, EquivalenceClass] = MultiMap()
        self._largest: dict[str, dict[str, int]] = {}  # by node and resource: no class there needs more

    def add(self, pod_class: EquivalenceClass, name: str) -> None:
        if not pod_class.needs_only_room:
            self._others.add(name, pod_class)
            return
        self._needing_only_room.add(name, pod_class)
        largest = self._largest.setdefault(name, {})
        for resource, amount in pod_class.needs:
            largest[resource] = max(amount, largest.get(resource, 0))

    def remove(self, pod_class: EquivalenceClass, name: str) -> None:
        self._others.discard(name, pod_class)
        self._needing_only_room.discard(name, pod_class)
        if name not in self._needing_only_room:
            self._largest.pop(name, None)

    def at_risk_on(self, name: str) -> list[EquivalenceClass]:
        """Return the classes that may no longer fit the node, now that an unrelated pod has come or gone."""
        at_risk = list(self._others.get(name, ()))
        if name not in self._needing_only_room:
            return at_risk
        cluster, info, classes = self._cluster, self._cluster.node_info(name), self._needing_only_room[name]
        if info.free(POD_SLOTS) < 1 or name in cluster.nominees or name in cluster.undercounted:
            return [*at_risk, *classes]
        if not info.has_free(self._largest[name].items()):
            self._largest[name] = {}
            for pod_class in list(classes):
                if pod_class.has_room(name):
                    self.add(pod_class, name)
                else:
                    at_risk.append(pod_class)
        return at_risk
