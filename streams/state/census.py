"""Counts placed pods by selector and topology domain, and keeps the counts that were asked for up to date."""

from collections.abc import Iterable, Iterator, Mapping

from streams.kinds.namespace import Namespace
from streams.kinds.pod import Pod
from streams.kinds.pod_rules import PodTerm
from streams.kinds.shared import Identity
from streams.state.indexes import LabelIndex, SelectorIndex
from streams.state.topology import Topology

_TALLY_LIMIT = 20_000
_TOPOLOGIES_PER_TALLY = 8


def bump(counts: dict[str, int], key: str, by: int) -> None:
    """Keeps no zeros, so that an empty dict means none anywhere."""
    total = counts.get(key, 0) + by
    if total:
        counts[key] = total
    else:
        counts.pop(key, None)


class Tally:
    """How many of some set of pods are on each node, and in each topology domain."""

    __slots__ = ("_by_domain", "by_node")

    def __init__(self) -> None:
        self.by_node: dict[str, int] = {}
        self._by_domain: dict[Topology, tuple[int, dict[str, int]]] = {}

    def add(self, node: str, count: int) -> None:
        bump(self.by_node, node, count)
        for topology, (revision, counts) in self._by_domain.items():
            if revision == topology.revision and node in topology.domain_of:
                bump(counts, topology.domain_of[node], count)

    def by_domain(self, topology: Topology) -> Mapping[str, int]:
        revision, counts = self._by_domain.get(topology, (-1, {}))
        if revision != topology.revision:
            counts = {}
            for node, count in self.by_node.items():
                if node in topology.domain_of:
                    bump(counts, topology.domain_of[node], count)
            if len(self._by_domain) >= _TOPOLOGIES_PER_TALLY:
                self._by_domain.clear()
            self._by_domain[topology] = (topology.revision, counts)
        return counts


class TermTallies:
    """For each affinity term that placed pods carry, how many do so on each node, or with what total weight."""

    def __init__(self) -> None:
        self._tallies: dict[PodTerm, Tally] = {}
        self._terms: SelectorIndex[PodTerm] = SelectorIndex()

    def __iter__(self) -> Iterator[PodTerm]:
        return iter(self._tallies)

    def add(self, term: PodTerm, node: str, weight: int) -> None:
        tally = self._tallies.get(term)
        if tally is None:
            tally = self._tallies[term] = Tally()
            self._terms.add(term.selector, term)
        tally.add(node, weight)
        if not tally.by_node:
            del self._tallies[term]
            self._terms.remove(term)

    def candidates(self, identity: Identity) -> list[tuple[PodTerm, Tally]]:
        """The terms whose label selector might match the identity."""
        return [(term, self._tallies[term]) for term in self._terms.candidates(identity.labels)]


# Pods that match all the terms, and whether terminating ones count.
Query = tuple[tuple[PodTerm, ...], bool]


class _Group:
    """The placed pods of one identity, each with its node."""

    __slots__ = ("running", "tallies", "terminating")

    def __init__(self) -> None:
        self.running: dict[str, str] = {}
        self.terminating: dict[str, str] = {}
        self.tallies: list[tuple[Tally, bool]] = []


class Census:
    """The placed pods by their labels, and a tally for each selector that has been asked about."""

    def __init__(self, namespaces: Mapping[str, Namespace]) -> None:
        self._namespaces = namespaces
        self._groups: dict[Identity, _Group] = {}
        self._identities: LabelIndex[Identity] = LabelIndex()
        self._tallies: dict[Query, Tally] = {}
        self._queries: SelectorIndex[Query] = SelectorIndex()
        self._repellers = TermTallies()  # of required anti-affinity

    def matches(self, term: PodTerm, identity: Identity) -> bool:
        namespace = self._namespaces.get(identity.namespace) if term.namespace_selector else None
        return term.matches(identity.namespace, namespace.labels if namespace else {}, identity.labels)

    def add(self, pod: Pod, node: str) -> None:
        group = self._groups.get(pod.identity) or self._new_group(pod.identity)
        (group.terminating if pod.terminating else group.running)[pod.key] = node
        if group.tallies or pod.rules.anti_affinity:
            self._count(group, pod, node, 1)

    def remove(self, pod: Pod, node: str) -> None:
        group = self._groups[pod.identity]
        del (group.terminating if pod.terminating else group.running)[pod.key]
        self._count(group, pod, node, -1)
        if not (group.running or group.terminating):
            del self._groups[pod.identity]
            self._identities.remove(pod.identity)

    def _count(self, group: _Group, pod: Pod, node: str, by: int) -> None:
        for tally, with_terminating in group.tallies:
            if with_terminating or not pod.terminating:
                tally.add(node, by)
        for term in pod.rules.anti_affinity:
            self._repellers.add(term, node, by)

    def tally(self, terms: tuple[PodTerm, ...], *, with_terminating: bool) -> Tally:
        query = (terms, with_terminating)
        tally = self._tallies.get(query)
        if tally is None:
            if len(self._tallies) >= _TALLY_LIMIT:
                self.forget_tallies()
            tally = self._tallies[query] = Tally()
            self._queries.add(terms[0].selector, query)
            for identity in self._identities.candidates(terms[0].selector):
                if all(self.matches(term, identity) for term in terms):
                    self._enrol(self._groups[identity], tally, with_terminating)
        return tally

    @property
    def repelling_terms(self) -> Iterable[PodTerm]:
        return self._repellers

    def repellers_of(self, identity: Identity) -> list[tuple[PodTerm, Tally]]:
        """The anti-affinity terms of placed pods whose label selector might match the identity."""
        return self._repellers.candidates(identity)

    def namespace_changed(self) -> None:
        if any(term.namespace_selector for terms, _ in self._tallies for term in terms):
            self.forget_tallies()

    def forget_tallies(self) -> None:
        self._tallies = {}
        self._queries = SelectorIndex()
        for group in self._groups.values():
            group.tallies = []

    def _new_group(self, identity: Identity) -> _Group:
        group = self._groups[identity] = _Group()
        self._identities.add(identity.labels, identity)
        for query in self._queries.candidates(identity.labels) if self._tallies else ():
            if all(self.matches(term, identity) for term in query[0]):
                group.tallies.append((self._tallies[query], query[1]))
        return group

    @staticmethod
    def _enrol(group: _Group, tally: Tally, with_terminating: bool) -> None:
        group.tallies.append((tally, with_terminating))
        for nodes in (group.running, group.terminating) if with_terminating else (group.running,):
            for node in nodes.values():
                tally.add(node, 1)
