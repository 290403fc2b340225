"""Placing the pod must not take a domain more than maxSkew above the emptiest one. Soft constraints only score."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from msgspec.structs import replace

from streams.api.node import HOSTNAME, ZONE, Node
from streams.api.pod import Pod
from streams.api.pod.spec import PodSpec, PodTerm, Spread
from streams.api.shared import NamespacedLabels
from streams.cache.cluster import ClusterState
from streams.cache.topology import Topology
from streams.plugins.interface import MAX_SCORE, CycleState, Filter, Scorer, rounded
from streams.plugins.node_affinity import pod_accepts
from streams.selectors import Selector, describe, from_labels, matches
from streams.verdicts import Reason

_SYSTEM_SPREAD = (Spread((), HOSTNAME, 3, 1, True, False, ()), Spread((), ZONE, 5, 1, True, False, ()))
_SPREAD_OWNERS = ("ReplicaSet", "StatefulSet", "ReplicationController")


@lru_cache(maxsize=8192)
def _counted(spread: Spread, pod_labels: NamespacedLabels) -> PodTerm:
    """Return the selector of the pods that the constraint counts.

    The scheduler merges the pod's current labels, whether or not the API server has merged its first ones.
    """
    merged = from_labels({key: pod_labels.labels[key] for key in spread.match_label_keys if key in pod_labels.labels})
    return PodTerm(None if spread.selector is None else spread.selector + merged, (pod_labels.namespace,))


def _eligible_domains(cluster: ClusterState, spec: PodSpec, spread: Spread, keys: frozenset[str]) -> Topology:
    """Return the domains over which the skew is taken. `keys` are the labels that a node must have to count at all."""

    def admits(node: Node) -> bool:
        return (
            keys <= node.labels.keys()
            and (not spread.honours_affinity or pod_accepts(spec, node))
            and (not spread.honours_taints or all(map(spec.tolerates, node.taints)))
        )

    affinity = (spec.node_selector, spec.node_affinity) if spread.honours_affinity else None
    return cluster.topologies.of(
        spread.topology_key, (keys, affinity, spec.tolerations if spread.honours_taints else None), admits
    )


class Balance:
    """One constraint's counts."""

    def __init__(self, state: CycleState, spread: Spread) -> None:
        cluster, pod_labels = state.cluster, state.pod.namespaced_labels
        self.spread = spread
        self.term = _counted(spread, pod_labels)
        keys = frozenset(constraint.topology_key for constraint in state.pod.spec.spread)
        self.topology = _eligible_domains(cluster, state.pod.spec, spread, keys)
        self.own = int(matches(self.term.selector, pod_labels.labels))
        self.counts: Mapping[str, int] = {}
        if self.term.selector or not state.behaviour.empty_spread_selector_counts_nothing:
            pod_counts = cluster.pod_index.pod_counts((self.term,), with_terminating=False)
            if state.behaviour.spread_counts_ineligible_nodes:
                labelled = cluster.topologies.of(spread.topology_key)
                everywhere = Counter(pod_counts.by_domain(labelled))
                if "" in self.topology.members:  # these versions read a missing label as an empty one
                    unlabelled = (pod_counts.by_node.keys() & cluster.nodes.keys()) - labelled.domain_of.keys()
                    everywhere += Counter({"": sum(pod_counts.by_node[name] for name in unlabelled)})
                self.counts = {domain: n for domain, n in everywhere.items() if domain in self.topology.members}
            else:
                self.counts = pod_counts.by_domain(self.topology)
        domains = len(self.topology.members)
        self.least = min(self.counts.values()) if len(self.counts) == domains >= spread.min_domains else 0

    def skew(self, domain: str, added: int = 0) -> int:
        """Return the skew with the pod in the domain. `added` are nominated pods, less those that are evicted."""
        count, least = self.counts.get(domain, 0) + added, self.least
        if added < 0:
            least = min(count, least) if len(self.topology.members) >= self.spread.min_domains else 0
        elif added and least and count - added == least:  # they may lift the emptiest domain
            least = min([count, *(n for other, n in self.counts.items() if other != domain)])
        elif added and domain not in self.counts and len(self.counts) + 1 == len(self.topology.members):
            least = min([count, *self.counts.values()]) if len(self.topology.members) >= self.spread.min_domains else 0
        return count + self.own - least


class PodTopologySpread(Filter[Balance]):
    name = "PodTopologySpread"
    phrases = (r"node\(s\) didn't match pod topology spread constraints.*",)
    reads = ("Node", "Pod")
    yields_to_preemption = True

    @classmethod
    def applies(cls, state: CycleState) -> bool:
        return bool(state.pod.spec.spread)

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        self.balances = [Balance(state, spread) for spread in self.pod.spec.spread]
        self._is_void = not (state.behaviour.spread_needs_a_domain or self.balances[0].topology.members)

    def obstacles(self, node: Node) -> list[Balance]:
        return self.obstacles_without(node, ())

    def minds(self, other: Pod) -> bool:
        return any(self.cluster.pod_index.matches(balance.term, other.namespaced_labels) for balance in self.balances)

    def is_resolvable(self, obstacle: Balance, node: Node) -> bool:
        return obstacle.spread.topology_key in node.labels

    def obstacles_without(self, node: Node, gone: Sequence[Pod]) -> list[Balance]:
        found = []
        for balance in () if self._is_void else self.balances:
            spread = balance.spread
            if spread.topology_key not in node.labels or self._skew(balance, node, gone) > spread.max_skew:
                found.append(balance)
        return found

    def more_objects_may_lift(self, obstacle: object) -> bool:
        return True

    def describe(self, obstacle: Balance, node: Node) -> Reason:
        key, limit = obstacle.spread.topology_key, obstacle.spread.max_skew
        if key not in node.labels:
            return Reason(self.name, f"lacks the label {key}, which the pod spreads over", f"label the node {key}")
        skew = self._skew(obstacle, node)
        message = f"would skew {describe(obstacle.term.selector)} by {skew} over {key}, and maxSkew is {limit}"
        if len(obstacle.topology.members) < obstacle.spread.min_domains:
            message += f", with {len(obstacle.topology.members)} of {obstacle.spread.min_domains} minDomains"
        return Reason(
            self.name, message, f"raise maxSkew to {skew}, or move {skew - limit} out of {key}={node.labels[key]}"
        )

    def pod_selectors(self) -> Iterable[Selector | None]:
        return [balance.term.selector for balance in self.balances]

    def pre_filter(self, names: set[str]) -> set[str]:
        for balance in () if self._is_void else self.balances:
            # Only a domain that holds such pods can be too full.
            crowded = [domain for domain in balance.counts if balance.skew(domain) > balance.spread.max_skew]
            names = self.cluster.topologies.of(balance.spread.topology_key).outside(crowded, names)
        return names

    def _skew(self, balance: Balance, node: Node, gone: Sequence[Pod] = ()) -> int:
        added = 0
        if (gone or node.key in self.cluster.nominees) and node.key in balance.topology.domain_of:
            selects = self.cluster.pod_index.matches
            added = sum(selects(balance.term, other.namespaced_labels) for other in self.state.nominees(node.key))
            # The scheduler also takes off a terminating pod, which it had not counted.
            added -= sum(selects(balance.term, other.namespaced_labels) for other in gone)
        return balance.skew(node.labels[balance.spread.topology_key], added)


class PodTopologySpreadScore(Scorer):
    """A pod with no constraint of its own is spread from the other pods of its Services and of its controller."""

    name = PodTopologySpread.name
    weight = 2
    advantage = "fewer pods like it nearby"

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        spec = self.pod.spec
        has_own = bool(spec.spread or spec.soft_spread)
        constraints = spec.soft_spread if has_own else self._default_constraints()
        # A node that lacks a key scores nothing, except under the built-in constraints: not every cluster has zones.
        needs_keys = has_own or not self.settings.has_system_spread
        self._keys = frozenset(constraint.topology_key for constraint in constraints if needs_keys)
        self._constraints = [(spread, self._term_of(spread), self._topology_of(spread)) for spread in constraints]

    def _topology_of(self, spread: Spread) -> Topology | None:
        """Return the constraint's domains, or None if each node is one."""
        is_by_host = spread.topology_key == HOSTNAME
        return None if is_by_host else _eligible_domains(self.cluster, self.pod.spec, spread, self._keys)

    def _term_of(self, spread: Spread) -> PodTerm:
        term = _counted(spread, self.pod.namespaced_labels)
        counts_nothing = not term.selector and self.state.behaviour.empty_spread_selector_counts_nothing
        return replace(term, selector=None) if counts_nothing else term

    def scores(self, nodes: Sequence[Node]) -> list[int] | None:
        behaviour, keys = self.state.behaviour, self._keys
        if not self._constraints:
            return None if behaviour.spread_skips_pods_without_constraints else [MAX_SCORE] * len(nodes)
        rated = [node for node in nodes if keys <= node.labels.keys()] if keys else nodes
        if not rated:
            return [0] * len(nodes)
        crowding = [0.0] * len(rated)
        for constraint in self._constraints:
            self._add_crowding(crowding, rated, *constraint)
        points = list(map(rounded if behaviour.spread_scores_are_rounded else int, crowding))
        least, most = min(points), max(points)
        scores = [MAX_SCORE * (most + least - point) // most if most else MAX_SCORE for point in points]
        if len(rated) == len(nodes):
            return scores
        by_name = {node.key: score for node, score in zip(rated, scores, strict=True)}
        return [by_name.get(node.key, 0) for node in nodes]

    def _add_crowding(
        self, crowding: list[float], nodes: Sequence[Node], spread: Spread, term: PodTerm, topology: Topology | None
    ) -> None:
        key, pod_counts = spread.topology_key, self.cluster.pod_index.pod_counts((term,), with_terminating=False)
        counts = pod_counts.by_domain(topology) if topology else pod_counts.by_node
        domains = [node.labels.get(key, "") for node in nodes] if topology else [node.key for node in nodes]
        # Each pod weighs more where there are many domains, so that a few large ones do not drown out the rest.
        weight, allowance = math.log(len(set(domains)) + 2), spread.max_skew - 1
        for position, node in enumerate(nodes):
            if key in node.labels:
                crowding[position] += counts.get(domains[position], 0) * weight + allowance

    def _default_constraints(self) -> tuple[Spread, ...]:
        defaults = _SYSTEM_SPREAD if self.settings.has_system_spread else self.added_rules.soft_spread
        if not defaults:
            return ()
        pod, cluster = self.pod, self.cluster
        services = (cluster.services[key] for key in sorted(cluster.services_in.get(pod.namespace, ())))
        wanted = [
            requirement
            for service in services
            if matches(service.selector, pod.labels)
            for requirement in service.selector
        ]
        self.reads = ["Service"]
        kind, _, name = pod.owner.partition("/")
        if kind in _SPREAD_OWNERS:
            self.reads.append(kind)
            if owner := cluster.tables[kind].get(f"{pod.namespace}/{name}"):
                # A ReplicationController's selector is a map of labels, which overwrites those of the Services.
                overwritten = {requirement.key for requirement in owner.selector if kind == "ReplicationController"}
                wanted = [
                    *(requirement for requirement in wanted if requirement.key not in overwritten),
                    *owner.selector,
                ]
        joined = tuple(dict.fromkeys(wanted))
        return tuple(replace(default, selector=joined, match_label_keys=()) for default in defaults) if joined else ()
