"""Two indexes by which a change to a node's load finds the few shapes that it concerns, out of thousands."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping
from itertools import count, islice

from streams.fit.node_resources_fit import POD_SLOTS
from streams.fit.shape import Eligible, Shape
from streams.kinds.node import Node
from streams.state import ClusterState
from streams.state.cluster import NO_LOAD
from streams.state.indexes import MultiMap

# An amount that is needed, a serial number that keeps shapes from being compared, and the shape.
_Need = tuple[int, int, Shape]
_Sort = tuple[frozenset[str], Eligible | None]  # the resources, and the nodes


def _free(state: ClusterState, node: Node, resource: str) -> int:
    return node.allocatable.get(resource, 0) - state.loads.get(node.key, NO_LOAD).requested.get(resource, 0)


class ShapesBySize:
    """The shapes that need the same resources of the same nodes, in ascending order of each resource."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._ascending: dict[_Sort, dict[str, list[_Need]]] = {}
        self._filed: dict[Shape, tuple[int, Mapping[str, int], _Sort]] = {}
        self._serials = count()

    def add(self, shape: Shape) -> None:
        serial, needs = next(self._serials), dict(shape.needs) or {"cpu": 0}
        # A DaemonSet's pods have a node each, and would make thousands of sorts.
        sort = frozenset(needs), shape.eligible if len(shape.eligible.nodes) > 1 else None
        self._filed[shape] = serial, needs, sort
        lists = self._ascending.setdefault(sort, {resource: [] for resource in needs})
        for resource, amount in needs.items():
            insort(lists[resource], (amount, serial, shape))

    def remove(self, shape: Shape) -> None:
        serial, needs, sort = self._filed.pop(shape)
        lists = self._ascending[sort]
        for resource, amount in needs.items():
            del lists[resource][bisect_left(lists[resource], (amount, serial))]
        if not any(lists.values()):
            del self._ascending[sort]

    def with_room_on(self, node: Node) -> Iterator[Shape]:
        """Those that are eligible for the node and have room on it. The scarcest resource rules out the most."""
        for (_, eligible), lists in self._ascending.items():
            if eligible and node.key not in eligible.nodes:
                continue
            small_enough, scarcest = min(
                (bisect_left(needs, (max(_free(self._state, node, resource), 0) + 1,)), resource)
                for resource, needs in lists.items()
            )
            for _, _, shape in islice(lists[scarcest], small_enough):
                if node.key in shape.eligible.nodes and shape.has_room(node):
                    yield shape


class ShapesByWitness:
    """The shapes that fit, by the node that shows it."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._needing_only_room: MultiMap[str, Shape] = MultiMap()
        self._others: MultiMap[str, Shape] = MultiMap()
        self._largest: dict[str, dict[str, int]] = {}  # by node and resource: no shape there needs more

    def add(self, shape: Shape, name: str) -> None:
        if not shape.needs_only_room:
            self._others.add(name, shape)
            return
        self._needing_only_room.add(name, shape)
        largest = self._largest.setdefault(name, {})
        for resource, amount in shape.needs:
            largest[resource] = max(amount, largest.get(resource, 0))

    def remove(self, shape: Shape, name: str) -> None:
        self._others.discard(name, shape)
        self._needing_only_room.discard(name, shape)
        if name not in self._needing_only_room:
            self._largest.pop(name, None)

    def at_risk_on(self, name: str) -> list[Shape]:
        """Those that may no longer fit the node, now that a pod to which they are not related has come or gone."""
        at_risk = list(self._others.get(name, ()))
        if name not in self._needing_only_room:
            return at_risk
        state, node, shapes = self._state, self._state.nodes[name], self._needing_only_room[name]
        is_full = len(state.loads.get(name, NO_LOAD).pods) >= node.allocatable.get(POD_SLOTS, 0)
        if is_full or name in state.nominees or name in state.undercounted:
            return [*at_risk, *shapes]
        if any(amount > _free(state, node, resource) for resource, amount in self._largest[name].items()):
            self._largest[name] = {}
            for shape in list(shapes):
                if shape.has_room(node):
                    self.add(shape, name)
                else:
                    at_risk.append(shape)
        return at_risk
