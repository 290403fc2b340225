"""Pods that the filters cannot tell apart, and what is known of where they fit."""

from collections.abc import Hashable, Iterable

from msgspec.structs import replace

from streams.fit import FILTERS, Filters, Subject, filters_for, first_objector, kinds_read
from streams.fit.devices.demand import demand_key
from streams.fit.dynamic_resources import device_complaint
from streams.fit.inter_pod_affinity import InterPodAffinity
from streams.fit.node_resources_fit import NodeResourcesFit
from streams.fit.pod_topology_spread import PodTopologySpread
from streams.fit.repellers import own_reading
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.kinds.pod_rules import PodTerm
from streams.state import ClusterState
from streams.state.cluster import NO_LOAD
from streams.state.setup import Setup

_LOCAL = frozenset(plugin.name for plugin in FILTERS if plugin.local)
_BY_ROOM_OR_COUNT = (NodeResourcesFit, InterPodAffinity, PodTopologySpread)


def shape_key(pod: Pod) -> Hashable:
    """Equal for pods that are alike in any state."""
    return pod.identity, pod.device_claims, _apart_from_labels(pod)


def present_shape_key(pod: Pod, state: ClusterState, repellers: frozenset[PodTerm] | None = None) -> Hashable:
    """Goes by what the pod's device claims ask for and not by their names, so it changes when they do.

    Given the anti-affinity terms that select the pod, it also goes only by what is read of its labels.
    """
    labels = pod.identity if repellers is None else (own_reading(pod), repellers)
    unnamed = replace(pod, device_claims=()) if pod.device_claims else pod
    return labels, demand_key(pod, state), _apart_from_labels(unnamed)


def _apart_from_labels(pod: Pod) -> Hashable:
    is_special = pod.nominated or pod.claims  # its own nomination, or its own claims, set it apart
    return pod.rules, pod.footprint, pod.disks, device_complaint(pod), pod.uid if is_special else ""


class Eligible:
    """The nodes that pass the static filters. Shapes with the same rules about nodes share one."""

    def __init__(self, filters: Filters, nodes: Iterable[Node]) -> None:
        self._filters = [each for each in filters if each.static]
        self.nodes = {node.key: node for node in nodes if not first_objector(self._filters, node)}

    def update(self, name: str, node: Node | None) -> None:
        if node and not first_objector(self._filters, node):
            self.nodes[name] = node
        else:
            self.nodes.pop(name, None)


class Shape:
    """Either a node that fits is known, or none does and each eligible node with room is filed under its blocker."""

    def __init__(self, pod: Pod, state: ClusterState, setup: Setup, repellers: frozenset[PodTerm]) -> None:
        self.pod = pod  # one of the members, which stands for all
        self.key = present_shape_key(pod, state, repellers)
        self.repellers = repellers  # other pods' anti-affinity terms that select it
        self.counts_pods = bool(repellers or pod.rules.affinity or pod.rules.anti_affinity or pod.rules.spread)
        self.members: dict[str, None] = {}
        self.witness: str | None = None
        self.blocked: dict[str, set[str]] = {}  # by filter name
        self.is_walled = False  # its one blocker objects to every node there could be, so none is filed
        self.eligible: Eligible
        self._state = state
        self._setup = setup
        self.prepare()

    def prepare(self) -> Filters:
        self.filters = filters_for(Subject(self.pod, self._state, self._setup))
        self.reads = kinds_read(self.filters)
        self.needs = next((each.needs for each in self.filters if isinstance(each, NodeResourcesFit)), ())
        return self.filters

    @property
    def blockers(self) -> Filters:
        return [each for each in self.filters if each.name in self.blocked] if self.blocked else []

    @property
    def needs_only_room(self) -> bool:
        """Whether a pod that it does not count can keep it off a node only by taking the room."""
        return all(isinstance(each, _BY_ROOM_OR_COUNT) for each in self.filters if each.local or "Pod" in each.reads)

    def has_room(self, node: Node) -> bool:
        """A quick necessary condition, which leaves out nominated pods and the count of pods."""
        requested, allocatable = self._state.loads.get(node.key, NO_LOAD).requested, node.allocatable
        for resource, amount in self.needs:
            if amount > allocatable.get(resource, 0) - requested.get(resource, 0):
                return False
        return True

    def is_blocked_from_afar(self, name: str) -> bool:
        """Whether the node's blocker is one to which the node's own load makes no difference."""
        for blocker, filed in self.blocked.items():
            if name in filed:
                return blocker not in _LOCAL
        return False

    def search(self) -> None:
        self.witness, self.blocked, self.is_walled = None, {}, False
        names = set(self.eligible.nodes)
        for each in self.prepare():
            if each.objects_everywhere:
                self.blocked, self.is_walled = {each.name: set()}, True
                return
            if len(hopeful := each.may_pass(names)) < len(names):
                self.blocked[each.name], names = names - hopeful, hopeful
        self._try(names, self.filters)

    def restart(self, _names: Iterable[str]) -> None:
        """For a shape that fits nowhere: what it needs of a node has changed."""
        self.search()

    def retry(self, names: Iterable[str]) -> None:
        """For a shape that fits nowhere: looks again at nodes that may have become free."""
        if not self.is_walled:
            names = set(names)
            self.blocked = {blocker: filed for blocker, filed in self.blocked.items() if _without(filed, names)}
            self._try(names, None)

    def reconsider(self, blockers: Iterable[str]) -> None:
        """For a shape that fits nowhere: what these filters read has changed."""
        names = self.blocked.keys() & blockers
        concerned = [each for each in self.prepare() if each.name in names] if names else []
        if not self.is_walled:
            self.retry([name for each in concerned for name in each.may_pass(self.blocked[each.name])])
        elif not all(each.objects_everywhere for each in concerned):
            self.search()

    def confirm(self) -> None:
        """For a shape that fitted: checks that it still does."""
        node = self.eligible.nodes.get(self.witness or "")
        if node is None or not self.has_room(node) or first_objector(self.prepare(), node):
            self.search()

    def first_fitting(self, preferred: str) -> str | None:
        """The witness depends on the order in which things were looked at. This does not."""
        filters, nodes = self.prepare(), self.eligible.nodes
        for name in (preferred, *sorted(nodes)):
            if name in nodes and self.has_room(nodes[name]) and not first_objector(filters, nodes[name]):
                return name
        return None

    def _try(self, names: Iterable[str], filters: Filters | None) -> None:
        for node in filter(self.has_room, filter(None, map(self.eligible.nodes.get, names))):
            filters = filters or self.prepare()
            objector = first_objector(filters, node)
            if objector is None:
                self.witness, self.blocked = node.key, {}
                return
            if not isinstance(objector, NodeResourcesFit):
                self.blocked.setdefault(objector.name, set()).add(node.key)


def _without(filed: set[str], names: set[str]) -> set[str]:
    filed -= names
    return filed
