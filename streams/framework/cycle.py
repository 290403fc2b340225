"""A scheduling cycle: runs the filter plugins for one pod."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Final, TypeVar

from streams.api.node import Node
from streams.api.pod import Pod
from streams.cache.changes import ASSUMED_POD, Change
from streams.cache.cluster import ClusterState
from streams.cache.node_sets import NodeSet
from streams.framework.hints import affects_from_any_node, may_hold_unwritten_devices
from streams.framework.registry import FILTERS
from streams.framework.status import Doubts, Status
from streams.plugins.dynamic_resources.plugin import DynamicResources
from streams.plugins.interface import CycleState, Filter
from streams.plugins.node_affinity import NodeAffinity
from streams.plugins.node_resources_fit import NodeResourcesFit
from streams.verdicts import FITS, NO_FIT, UNKNOWN, Reason, Verdict

AnyFilter = TypeVar("AnyFilter", bound=Filter[Any])
NOT_ALL_SEEN: Final = Reason("BlindSpot", "pods or nodes cannot be seen in full", doubt="blind")
_NODES_SAMPLED = 16


class SchedulingCycle:
    """The filters for one pod, which must not be on a node. Making it runs PreFilter, so it holds until a change.

    A node is *feasible* if no filter rejects it in the model. `filter` also says whether that is certain.
    """

    def __init__(
        self,
        pod: Pod,
        cluster: ClusterState,
        plugins: Iterable[type[Filter[Any]]] = FILTERS,
        *,
        respects_nominees: bool = True,
        was_bound: bool = False,
    ) -> None:
        """Run PreFilter. A pod that `was_bound` is held to kube-scheduler's rules, whichever scheduler it names."""
        self.pod = pod
        self.cluster = cluster
        self.state = state = CycleState(pod, cluster, respects_nominees)
        disabled = state.profile.disabled_filters
        self.filters = [plugin(state) for plugin in plugins if plugin.applies(state) and plugin.name not in disabled]
        self._was_bound = was_bound
        self._doubts: Doubts | None = None
        self._eligible: NodeSet | None = None

    def for_replica(self, pod: Pod) -> "SchedulingCycle":
        """Return the cycle of a pod with the same signature, after this cycle's pod was bound. This one is used up.

        Only the filters that look across nodes, and may count the bound pod, run PreFilter again.
        """
        if pod.resources.unknown_field:  # the binding may have made UnmodelledNeighbour apply
            return SchedulingCycle(pod, self.cluster)
        if pod.key in self.cluster.failed or self.pod.key in self.cluster.failed:
            self._doubts = None
        bound, self.pod, self.state.pod = self.pod, pod, pod
        for position, plugin in enumerate(self.filters):
            plugin.pod = pod
            if not (plugin.static or plugin.local or (plugin.yields_to_preemption and not plugin.minds(bound))):
                self.filters[position] = again = type(plugin)(self.state)
                if again.reads != plugin.reads:
                    self._doubts = None
        return self

    @property
    def reads(self) -> set[str]:
        """The kinds that the filters' answers depend on."""
        return {"Pod", "Node"}.union(*[plugin.reads for plugin in self.filters])

    @property
    def needs(self) -> Sequence[tuple[str, int]]:
        """The amount of each resource that any node must have free."""
        resources = self.plugin(NodeResourcesFit)
        return resources.needs if resources else ()

    @property
    def is_cross_node(self) -> bool:
        """Whether other nodes, or their pods, can alter the answer for a node."""
        return any(plugin.is_cross_node for plugin in self.filters)

    @property
    def doubts(self) -> Doubts:
        if self._doubts is None:
            self._doubts = Doubts(self.state, self.reads, was_bound=self._was_bound)
        return self._doubts

    @property
    def is_unknown_everywhere(self) -> bool:
        """Whether no node can be said to fit, whatever is on it."""
        for plugin in self.filters:
            if plugin.may_doubt and plugin.rejects_every_node:
                return True
        return bool(self.doubts.on_every_node)

    def plugin(self, wanted: type[AnyFilter]) -> AnyFilter | None:
        """Return that plugin, unless it does not apply to the pod."""
        for plugin in self.filters:
            if type(plugin) is wanted:
                return plugin
        return None

    def run_filter_plugins(self, node: Node) -> Filter[Any] | None:
        """Return the first plugin that rejects the node, or None if it is feasible."""
        return _first_to_reject(self.filters, node)

    def filter(self, node: Node) -> Status:
        """Return every plugin's answer for the node, and whether it is certain."""
        return Status(node, self.filters, self.doubts)

    def surely_rejects(self, plugin: Filter[Any], node: Node) -> bool:
        """Return whether this one plugin rejects the node for certain."""
        return Status(node, (plugin,), self.doubts).verdict == NO_FIT

    def eligible_nodes(self) -> NodeSet:
        """Return the nodes that pass the static filters, such as selectors and taints. The set stays up to date."""
        if self._eligible is None:
            static, affinity = [plugin for plugin in self.filters if plugin.static], self.pod.spec.node_affinity
            named = affinity.named_nodes() if affinity and self.plugin(NodeAffinity) else None
            key = (self._static_inputs(), *(plugin.name for plugin in static))
            self._eligible = self.cluster.node_sets.of(key, lambda node: not _first_to_reject(static, node), named)
        return self._eligible

    def feasible_nodes(self, among: Iterable[str] | None = None, order: Iterable[str] | None = None) -> Iterator[Node]:
        """Yield the feasible nodes: of a few, in their order, or else of all, in `order` or by name."""
        if among is None:
            return self._search(self.filters, order)
        needs, node_info = self.needs, self.cluster.node_info
        nodes = (node for name in among if node_info(name).has_free(needs) and (node := self.cluster.nodes.get(name)))
        return (node for node in nodes if not _first_to_reject(self.filters, node))

    def find_feasible_node(self, preferred: str = "") -> Node | None:
        """Return the preferred node if it is feasible, and else the first by name that is."""
        return next(self.feasible_nodes([preferred]), None) or next(self.feasible_nodes(), None)

    def nodes_rejected_by(self, plugin: Filter[Any], among: Iterable[str] | None = None) -> Iterator[str]:
        """Yield the nodes that this one plugin rejects: of a few, in their order, or else of all, in any order."""
        nodes = self.cluster.nodes
        if among is None and plugin.static:
            # Callers want few, so only a plugin that rejects few of thousands is worth a set.
            yield from (first := list(self.nodes_rejected_by(plugin, islice(nodes, _NODES_SAMPLED))))
            key = (self._static_inputs(), "rejected by", plugin.name)
            yield from self.cluster.node_sets.of(key, lambda node: bool(plugin.obstacles(node))).names.difference(first)
        else:
            names = nodes if among is None else among
            yield from (name for name in names if name in nodes and plugin.obstacles(nodes[name]))

    def verdict(self) -> tuple[Verdict, Reason | None]:
        """Return whether the pod fits any node, and why if that is unknown. It looks at few nodes."""
        doubts, doubt = self.doubts, None
        if doubts.about_pod:
            return UNKNOWN, doubts.about_pod[0]
        certain = [plugin for plugin in self.filters if not plugin.may_doubt and doubts.sees_all_of(plugin)]
        for status in map(self.filter, self._search(certain, self.cluster.nodes)):
            if status.verdict == FITS:
                return FITS, None
            if status.verdict == UNKNOWN and doubt is None:
                doubt = status.reasons[0]
                if self.is_unknown_everywhere:
                    break
        return (UNKNOWN, doubt or NOT_ALL_SEEN) if doubt or self.overall_verdict(()) == UNKNOWN else (NO_FIT, None)

    def overall_verdict(self, by_node: Iterable[Verdict]) -> Verdict:
        """Return whether the pod fits any node, given the verdict for each."""
        verdicts = set(by_node)
        if FITS in verdicts:
            return FITS
        is_open = UNKNOWN in verdicts or self.doubts.about_pod or self.cluster.watches.first_unseen(["Node"])
        return UNKNOWN if is_open else NO_FIT

    def affected_nodes(self, change: Change) -> set[str] | None:
        """Return the nodes on which the change can alter a filter's answer, or None for all: a queueing hint."""
        if change.kind == "Pod":
            if change.key == self.pod.key:
                return None
            if all(plugin.static for plugin in self.filters):
                return set()
            is_placed = change.nodes or change.key in self.cluster.assumed_pods
            others = (record for record in (change.old, change.new) if isinstance(record, Pod))
            if change.key in self.cluster.assumed_pods or (is_placed and any(map(self._counts_anywhere, others))):
                return None
            return set(change.nodes)
        if change.kind == "Node":
            return None if self.is_cross_node else {change.key}
        # The last three can make a filter apply that did not.
        if change.watch in self.reads or change.kind in (ASSUMED_POD, "Namespace", "DeviceClass"):
            return {change.key} if change.kind == "CSINode" else None
        return set()

    def changes_since(self, time: int, node: str | None = None) -> Iterator[Change]:
        """Yield the changes to what the filters read, newest first. With a node, only those that can matter there."""
        for change in self.cluster.changes.since(time, {*self.reads, ASSUMED_POD}):
            if node is None or (affected := self.affected_nodes(change)) is None or node in affected:
                yield change

    def _counts_anywhere(self, other: Pod) -> bool:
        if not (self.is_cross_node or self.pod.claims):
            return False
        return affects_from_any_node(other, self.pod) or (
            self.plugin(DynamicResources) is not None and may_hold_unwritten_devices(other, self.cluster)
        )

    def _static_inputs(self) -> Hashable:
        """Return all that the static filters read, other than the node."""
        spec = self.pod.spec
        of_pod = spec.scheduler, spec.tolerations, spec.node_selector, spec.node_affinity, spec.node_features
        return self.cluster.setup, self.pod.node, of_pod

    def _search(self, filters: Sequence[Filter[Any]], order: Iterable[str] | None) -> Iterator[Node]:
        """Yield the nodes that these filters pass. The cheap tests come first, and each works on many nodes at once."""
        free = self.cluster.free_resources
        others: list[Filter[Any]] = []
        needs: Sequence[tuple[str, int]] = ()
        for plugin in filters:
            if plugin.rejects_every_node:
                return
            if not plugin.static:
                others.insert(len(others) if plugin.local else 0, plugin)  # the local ones reject fewer, at more cost
            if type(plugin) is NodeResourcesFit:
                needs = plugin.needs
        eligible = self.eligible_nodes() if len(others) < len(filters) else None
        # Hundreds of classes of pod wait for room on the same nodes, and one look at those serves them all.
        for resource, amount in needs:
            if eligible and amount > free.upper_bound(eligible, resource):
                return
        candidates = eligible.names if eligible else set(self.cluster.nodes)
        if order:
            # A search for a few nodes often ends among the first, before narrowing thousands would have paid.
            order = filter(candidates.__contains__, order)
            yield from self._passing(others, islice(order, _NODES_SAMPLED))
        for plugin in others:
            candidates = plugin.pre_filter(candidates) if candidates else candidates
        names: Iterable[str] = filter(candidates.__contains__, order) if candidates and order else sorted(candidates)
        for resource, amount in needs:
            names = free.nodes_having(names, resource, amount)
        yield from self._passing(others, names)

    def _passing(self, filters: Sequence[Filter[Any]], names: Iterable[str]) -> Iterator[Node]:
        for node in map(self.cluster.nodes.__getitem__, names):
            if not _first_to_reject(filters, node):
                yield node


def _first_to_reject(filters: Iterable[Filter[Any]], node: Node) -> Filter[Any] | None:
    for plugin in filters:
        if plugin.obstacles(node):
            return plugin
    return None
