"""What is on a node and what it has free, for one node and for all nodes at once."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Final

from streams.api.node import Node
from streams.api.pod import Pod
from streams.cache.node_sets import NodeSet

POD_SLOTS: Final = "pods"


class NodeInfo:
    """A node's pods and their total requests. It outlives its node for as long as pods name that node."""

    __slots__ = ("allocatable", "pods", "requested")

    def __init__(self) -> None:
        self.allocatable: Mapping[str, int] = {}  # empty while the node does not exist
        self.pods: dict[str, Pod] = {}  # bound and assumed
        self.requested: dict[str, int] = {}

    def free(self, resource: str) -> int:
        """Return how much of the resource is left, which is negative on an overcommitted node."""
        taken = len(self.pods) if resource == POD_SLOTS else self.requested.get(resource, 0)
        return self.allocatable.get(resource, 0) - taken

    def has_free(self, requests: Iterable[tuple[str, int]]) -> bool:
        """Return whether each of these amounts is left. Pod slots are not among them."""
        allocatable, requested = self.allocatable, self.requested
        for resource, amount in requests:  # noqa: SIM110 (a generator, or a call of `free`, would slow the hottest loop)
            if amount > allocatable.get(resource, 0) - requested.get(resource, 0):
                return False
        return True

    def add_pod(self, pod: Pod) -> None:
        self.pods[pod.key] = pod
        requested = self.requested
        for resource, amount in pod.resources.requests.items():
            requested[resource] = requested.get(resource, 0) + amount

    def remove_pod(self, pod: Pod) -> None:
        del self.pods[pod.key]
        for resource, amount in pod.resources.requests.items():
            self.requested[resource] -= amount

    def with_pods(self, pods: Iterable[Pod]) -> "NodeInfo":
        """Return a copy that holds these pods too."""
        info = NodeInfo()
        info.allocatable, info.pods, info.requested = self.allocatable, self.pods.copy(), self.requested.copy()
        for pod in pods:
            info.add_pod(pod)
        return info


class FreeResources:
    """`NodeInfo.free` of every node, for the resources that were asked about. Nominated pods are not counted."""

    def __init__(self, nodes: Mapping[str, Node], node_infos: Mapping[str, NodeInfo]) -> None:
        self._nodes = nodes
        self._node_infos = node_infos
        self._by_resource: dict[str, dict[str, int]] = {}
        self._most: dict[tuple[Hashable, str], int] = {}

    def by_node(self, resource: str) -> Mapping[str, int]:
        if resource not in self._by_resource:
            self._by_resource[resource] = {name: self._node_infos[name].free(resource) for name in self._nodes}
        return self._by_resource[resource]

    def nodes_having(self, names: Iterable[str], resource: str, amount: int) -> Iterator[str]:
        """Yield those of the nodes that have this much left."""
        free = self.by_node(resource)
        return (name for name in names if free[name] >= amount)

    def upper_bound(self, nodes: NodeSet, resource: str) -> int:
        """Return an amount that none of the nodes has more than."""
        if (nodes, resource) not in self._most:
            self._most[nodes, resource] = max(map(self.by_node(resource).__getitem__, nodes.names), default=0)
        return self._most[nodes, resource]

    def update(self, name: str, *, may_have_grown: bool = True) -> None:
        """Take in a change to the node, or to its pods."""
        for resource, free in self._by_resource.items():
            if name in self._nodes:
                free[name] = self._node_infos[name].free(resource)
            else:
                free.pop(name, None)
        if may_have_grown and self._most:
            self._most.clear()
