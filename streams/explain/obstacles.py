"""Says in a clause or two what keeps a pod off the nodes that it was meant for."""

from collections import Counter
from collections.abc import Sequence

from streams.api.node import Node
from streams.api.node_lifecycle import is_being_removed, is_lifecycle_taint, is_started_by_autoscaler, is_startup_taint
from streams.api.pod import Pod, belongs_to_its_node, named_nodes
from streams.cache.node_info import POD_SLOTS
from streams.explain.blocking_change import BlockingChange
from streams.explain.pools import NearMiss, Pools, Suitability, is_about_equipment
from streams.plugins.inter_pod_affinity import InterPodAffinity
from streams.plugins.node_affinity import NodeAffinity
from streams.plugins.node_resources_fit import NodeResourcesFit
from streams.plugins.node_unschedulable import NodeUnschedulable
from streams.plugins.pod_topology_spread import Balance, PodTopologySpread
from streams.plugins.taint_toleration import TaintToleration
from streams.quantity import format_amount, is_extended
from streams.selectors import describe
from streams.timestamps import format_clock
from streams.verdicts import Reason
from streams.wording import listed, name_some

_CLAUSES = 2
_CLOSED = (NodeAffinity.name, NodeUnschedulable.name, TaintToleration.name)
# A reason's message has the node as its subject, except for these plugins.
_SENTENCE_FORMS = {
    "NodePorts": "on {node}, {message} by {holders}",
    "VolumeRestrictions": "{message} by {holders}",
    "NodeVolumeLimits": "on {node} it {message}{held}",
}


def emptiest_domains(balance: Balance) -> list[str]:
    return sorted(domain for domain in balance.topology.members if balance.counts.get(domain, 0) == balance.least)


def takers(pools: Pools, node: Node, resource: str) -> list[Pod]:
    """Return the pods that hold the resource on the node, largest first. Those that every node has come last."""
    pods = [pod for pod in pools.cycle.state.neighbours(node.key) if amount_held(pod, resource)]
    return sorted(pods, key=lambda pod: (belongs_to_its_node(pod), -amount_held(pod, resource), pod.key))


def amount_held(pod: Pod, resource: str) -> int:
    return 1 if resource == POD_SLOTS else pod.resources.requests.get(resource, 0)


def free_amount(pools: Pools, node: Node, resource: str) -> int:
    """Return what the node has left for the pod, after the room that is held for nominated pods."""
    return pools.cycle.state.node_info(node.key).free(resource)


class Obstacles:
    def __init__(self, pools: Pools, blocking: BlockingChange | None) -> None:
        self._pools = pools
        self._blocking = blocking
        self._lately_closed = set(blocking.nodes if blocking else ())
        self._told_blocking = False

    def describe(self) -> str:
        text = self._prefilter_rejection() or self._nearest_nodes()
        if self._blocking and not self._told_blocking:
            cause, others = self._blocking.cause, len(self._blocking.keys) - 1
            alike = f", like {others} more," if others else ""
            text += f"; {cause.clause}{alike} at {format_clock(cause.time)}"
        return text

    def _prefilter_rejection(self) -> str | None:
        pools = self._pools
        if not pools.candidates:
            return "the cluster has no nodes"
        for plugin in pools.prefilter_rejections():
            if isinstance(plugin, InterPodAffinity):
                wanted = " and ".join(dict.fromkeys(describe(term.selector) for term in plugin.pod.spec.affinity))
                return f"its affinity needs a pod matching {wanted}, and none is running"
            if reasons := plugin.reasons(pools.candidates[0].node):
                return reasons[0].message
        return None

    def _nearest_nodes(self) -> str:
        nearest = self._pools.nearest
        suitability = nearest[0].suitability
        if suitability is Suitability.NOT_SELECTED:
            return self._not_selected(nearest[0])
        if suitability is Suitability.UNEQUIPPED:
            return self._unequipped(nearest)
        if suitability is Suitability.TOO_SMALL:
            return self._too_small(nearest)
        if len(nearest) == 1:
            reasons = _one_per_plugin(nearest[0].reasons)[:_CLAUSES]
            return "; and ".join(self._clause(reason, nearest) for reason in reasons)
        return "; and ".join(self._clauses(nearest, _CLAUSES))

    def _clauses(self, candidates: Sequence[NearMiss], limit: int, but: str = "") -> list[str]:
        """Return a clause for each reason, with its count of nodes.

        Each node counts under its first reason. A constraint on a node with room says more than a full node.
        """
        groups: dict[str, list[NearMiss]] = {}
        for candidate in sorted(candidates, key=lambda miss: miss.node.key not in self._lately_closed):
            if reasons := [reason for reason in _one_per_plugin(candidate.reasons) if reason.plugin != but]:
                category = _CLOSED[0] if reasons[0].plugin in _CLOSED else reasons[0].plugin
                groups.setdefault(category, []).append(candidate._replace(reasons=tuple(reasons)))
        open_nodes = [candidate for category, group in groups.items() if category not in _CLOSED for candidate in group]
        if but != PodTopologySpread.name and open_nodes and all(map(self._spread_explains, open_nodes)):
            return [self._skewed(open_nodes[0].node)]  # they may be full too, but room on them would not help
        if PodTopologySpread.name in groups and self._spread_explains(groups[PodTopologySpread.name][0]):
            groups = {PodTopologySpread.name: groups[PodTopologySpread.name]}
        order = sorted(groups, key=lambda category: (category in _CLOSED, category == NodeResourcesFit.name))
        return [self._clause(groups[category][0].reasons[0], groups[category]) for category in order[:limit]]

    def _clause(self, reason: Reason, group: Sequence[NearMiss]) -> str:
        node = group[0].node
        if reason.plugin == NodeResourcesFit.name:
            return self._full(group)
        if reason.plugin == PodTopologySpread.name and self._spread_explains(group[0]):
            return self._skewed(node)
        if reason.plugin in _CLOSED:
            return self._closed(reason, group)
        holders = name_some(reason.holders)
        held = f" ({holders})" if holders and reason.holders[0] not in reason.message else ""
        form = _SENTENCE_FORMS.get(reason.plugin, "{node} {message}{held}")
        text = form.format(node=node.key, message=reason.message, holders=holders, held=held)
        is_same_everywhere = (
            len(group) > 1 and all(candidate.reasons[0] == reason for candidate in group) and "{node}" not in form
        )
        return text if is_same_everywhere else text + _likewise(reason, group[1:])

    def _closed(self, reason: Reason, group: Sequence[NearMiss]) -> str:
        node = group[0].node
        text = f"{node.key} {reason.message}"
        if reason.plugin == TaintToleration.name:
            taint = self._pools.untolerated(node)[0]
            text = f"it does not tolerate the taint {taint} on {node.key}"
            text = (
                f"{node.key} {_out_of_service(node)}, with the taint {taint.key}" if is_lifecycle_taint(taint) else text
            )
        if self._blocking and node.key in self._lately_closed:
            self._told_blocking = True
            text += f", since {format_clock(self._blocking.cause.time)}"
        return text + _likewise(reason, group[1:])

    def _full(self, group: Sequence[NearMiss]) -> str:
        pools = self._pools
        resources = pools.cycle.plugin(NodeResourcesFit)
        assert resources
        short = {candidate.node.key: resources.obstacles(candidate.node) for candidate in group}
        counts = Counter(resource for names in short.values() for resource in names)
        resource = max(sorted(counts), key=lambda name: (counts[name], is_extended(name)))
        nodes = [candidate.node for candidate in group if resource in short[candidate.node.key]]
        free = {node.key: max(free_amount(pools, node, resource), 0) for node in nodes}
        node = max(nodes, key=lambda node: free[node.key])
        if resource == POD_SLOTS:
            reason = resources.describe(POD_SLOTS, node)
            return f"{node.key} {reason.message}{_likewise(reason, [miss for miss in group if miss.node is not node])}"
        need, most, total = (
            format_amount(resource, amount) for amount in (pools.needs[resource], free[node.key], sum(free.values()))
        )
        holders = takers(pools, node, resource)
        if not holders or pools.needs[resource] > node.allocatable.get(
            resource, 0
        ):  # it has only just lost the resource
            return self._too_small(group, resource)
        holders = [pod for pod in holders if not belongs_to_its_node(pod)] or holders
        names = listed([pod.key if pod.node else f"{pod.key} (not bound yet)" for pod in holders])
        if len(nodes) == 1:
            return f"it needs {need} {resource}, and {node.key} has {most} free since {names} took the room"
        is_fragmented = sum(free.values()) >= pools.needs[resource]
        spare = f"{total} free in all but at most {most} each" if is_fragmented else f"at most {most} free each"
        where = f"on {node.key}, {names} took the room"
        return f"it needs {need} {resource}, and {len(nodes):,} nodes that it may use have {spare} ({where})"

    def _spread_explains(self, candidate: NearMiss) -> bool:
        spread = self._pools.cycle.plugin(PodTopologySpread)
        balances = spread.obstacles(candidate.node) if spread else []
        return bool(balances) and balances[0].spread.topology_key in candidate.node.labels

    def _skewed(self, node: Node) -> str:
        spread = self._pools.cycle.plugin(PodTopologySpread)
        assert spread
        balance = spread.obstacles(node)[0]
        key, domains = balance.spread.topology_key, balance.topology.members
        rule = f"its spread over {key} (maxSkew {balance.spread.max_skew})"
        if len(domains) < balance.spread.min_domains:
            return f"{rule} asks for {balance.spread.min_domains} minDomains, and there are only {len(domains)}"
        emptiest = emptiest_domains(balance)
        members = {name for domain in emptiest for name in domains[domain]}
        there = [candidate for candidate in self._pools.candidates if candidate.node.key in members]
        there = [candidate for candidate in there if candidate.suitability == there[0].suitability]
        text = f"{rule} needs the next pod in the emptiest domain, {name_some(emptiest)}"
        why = self._clauses(there, 1, but=spread.name)
        if why:
            return f"{text}, but {why[0]}"
        return (
            f"{text}, which another of its spread constraints rules out" if there else f"{text}, where no node is left"
        )

    def _not_selected(self, nearest: NearMiss) -> str:
        named = named_nodes(self._pools.cycle.pod)
        if named and named.isdisjoint(self._pools.cycle.cluster.nodes):
            return f"the node {name_some(named)} does not exist"
        labels = [candidate.node.labels for candidate in self._pools.candidates]
        for wanted in self._pools.cycle.pod.spec.node_selector:
            if not any(map(wanted.matches, labels)):
                values = {node_labels[wanted.key] for node_labels in labels if wanted.key in node_labels}
                there = f"; the values in use are {name_some(values, 5)}" if values else ""
                return f"no node has the label {wanted} that its nodeSelector asks for{there}"
        reason = next(reason for reason in nearest.reasons if reason.plugin == NodeAffinity.name)
        return f"no node is selected, and the nearest, {nearest.node.key}, {reason.message}"

    def _unequipped(self, group: Sequence[NearMiss]) -> str:
        nearest = group[0]
        if reason := next(filter(is_about_equipment, nearest.reasons), None):
            return f"{nearest.node.key} {reason.message}{_likewise(reason, group[1:])}"
        return self._too_small(group)

    def _too_small(self, group: Sequence[NearMiss], resource: str = "") -> str:
        resource = resource or self._pools.oversized(group[0].node)[0]
        largest = max((candidate.node for candidate in group), key=lambda node: node.allocatable.get(resource, 0))
        need, most = self._pools.needs[resource], largest.allocatable.get(resource, 0)
        text = f"it needs {format_amount(resource, need)} {resource}"
        if not most:
            return f"{text}, which no node that it selects offers"
        if most >= need:
            return f"{text}, and no node that large has enough of its other resources too"
        return f"{text}, and the largest node open to it, {largest.key}, has only {format_amount(resource, most)}"


def _one_per_plugin(reasons: Sequence[Reason]) -> list[Reason]:
    """Return one reason of each plugin. A cordoned node also has the cordon's taint, which is no second reason."""
    first: dict[str, Reason] = {}
    for reason in reasons:
        first.setdefault(reason.plugin, reason)
    if NodeUnschedulable.name in first:
        first.pop(TaintToleration.name, None)
    return list(first.values())


def _likewise(reason: Reason, others: Sequence[NearMiss]) -> str:
    """Name those of the other nodes that have the very same reason."""
    names = [miss.node.key for miss in others if any(it.message == reason.message for it in miss.reasons)]
    return f" (likewise {name_some(names, 2)})" if names else ""


def _out_of_service(node: Node) -> str:
    if is_being_removed(node):
        return "is being removed"
    is_starting = is_started_by_autoscaler(node) or any(map(is_startup_taint, node.taints))
    return "has not finished starting" if is_starting else "is out of service"
