"""Placing the pod must not take a domain more than maxSkew above the emptiest one."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from streams.fit.filter import Filter, Subject
from streams.fit.node_affinity import pod_accepts
from streams.kinds.node import Node
from streams.kinds.pod_rules import PodTerm, Rules, Spread
from streams.kinds.shared import Identity
from streams.selectors import Selector, describe, from_labels, matches
from streams.state import ClusterState
from streams.state.topology import Topology
from streams.verdicts import Reason


@lru_cache(maxsize=8192)
def _counted(spread: Spread, identity: Identity) -> PodTerm:
    """The scheduler merges the pod's current labels, whether or not the API server has merged its first ones."""
    merged = from_labels({key: identity.labels[key] for key in spread.match_label_keys if key in identity.labels})
    return PodTerm(None if spread.selector is None else spread.selector + merged, (identity.namespace,))


def _eligible_domains(state: ClusterState, rules: Rules, spread: Spread) -> Topology:
    keys = frozenset(each.topology_key for each in rules.spread)

    def admits(node: Node) -> bool:
        return (
            keys <= node.labels.keys()
            and (not spread.honours_affinity or pod_accepts(rules, node))
            and (not spread.honours_taints or all(map(rules.tolerates, node.taints)))
        )

    affinity = (rules.node_selector, rules.node_affinity) if spread.honours_affinity else None
    return state.topologies.of(
        spread.topology_key, (keys, affinity, rules.tolerations if spread.honours_taints else None), admits
    )


class Balance:
    """One constraint's counts."""

    def __init__(self, subject: Subject, spread: Spread) -> None:
        state, identity = subject.state, subject.pod.identity
        self.spread = spread
        self.term = _counted(spread, identity)
        self.topology = _eligible_domains(state, subject.pod.rules, spread)
        self.own = int(matches(self.term.selector, identity.labels))
        self.counts: Mapping[str, int] = {}
        if self.term.selector or not subject.behaviour.empty_spread_selector_counts_nothing:
            tally = state.census.tally((self.term,), with_terminating=False)
            if subject.behaviour.spread_counts_ineligible_nodes:
                labelled = state.topologies.of(spread.topology_key)
                everywhere = Counter(tally.by_domain(labelled))
                if "" in self.topology.members:  # these versions read a missing label as an empty one
                    unlabelled = (tally.by_node.keys() & state.nodes.keys()) - labelled.domain_of.keys()
                    everywhere += Counter({"": sum(tally.by_node[name] for name in unlabelled)})
                self.counts = {domain: n for domain, n in everywhere.items() if domain in self.topology.members}
            else:
                self.counts = tally.by_domain(self.topology)
        domains = len(self.topology.members)
        self.least = min(self.counts.values()) if len(self.counts) == domains >= spread.min_domains else 0

    def skew(self, domain: str, nominees: int = 0) -> int:
        count, least = self.counts.get(domain, 0) + nominees, self.least
        if nominees and least and count - nominees == least:  # they may lift the emptiest domain
            least = min([count, *(n for other, n in self.counts.items() if other != domain)])
        elif nominees and domain not in self.counts and len(self.counts) + 1 == len(self.topology.members):
            least = min([count, *self.counts.values()]) if len(self.topology.members) >= self.spread.min_domains else 0
        return count + self.own - least


class PodTopologySpread(Filter[Balance]):
    name = "PodTopologySpread"
    phrases = (r"node\(s\) didn't match pod topology spread constraints.*",)
    reads = ("Node", "Pod")

    @classmethod
    def applies(cls, subject: Subject) -> bool:
        return bool(subject.pod.rules.spread)

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._balances = [Balance(subject, spread) for spread in self.pod.rules.spread]
        self._is_void = not (subject.behaviour.spread_needs_a_domain or self._balances[0].topology.members)

    def obstacles(self, node: Node) -> list[Balance]:
        if self._is_void:
            return []
        return [
            balance
            for balance in self._balances
            if balance.spread.topology_key not in node.labels or self._skew(balance, node) > balance.spread.max_skew
        ]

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
        return [balance.term.selector for balance in self._balances]

    def may_pass(self, names: set[str]) -> set[str]:
        for balance in () if self._is_void else self._balances:
            # Only a domain that holds such pods can be too full.
            crowded = [domain for domain in balance.counts if balance.skew(domain) > balance.spread.max_skew]
            names = self.state.topologies.of(balance.spread.topology_key).outside(crowded, names)
        return names

    def _skew(self, balance: Balance, node: Node) -> int:
        nominees = 0
        if node.key in self.state.nominees and node.key in balance.topology.domain_of:
            selects = self.state.census.matches
            nominees = sum(selects(balance.term, other.identity) for other in self.subject.nominees(node.key))
        return balance.skew(node.labels[balance.spread.topology_key], nominees)
