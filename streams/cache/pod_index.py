"""Counts placed pods by selector and topology domain, and keeps the counts that were asked for up to date."""

from collections.abc import Iterable, Iterator, Mapping

from streams.api.namespace import Namespace
from streams.api.pod import Pod
from streams.api.pod.spec import PodTerm
from streams.api.shared import NamespacedLabels
from streams.cache.indexes import LabelIndex, SelectorIndex
from streams.cache.topology import Topology

_COUNTS_KEPT = 20_000
_TOPOLOGIES_KEPT = 8


def bump(counts: dict[str, int], key: str, by: int) -> None:
    """Add to a count. No zero is kept, so that an empty dict means none anywhere."""
    total = counts.get(key, 0) + by
    if total:
        counts[key] = total
    else:
        counts.pop(key, None)


class TopologyCounts:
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
            if len(self._by_domain) >= _TOPOLOGIES_KEPT:
                self._by_domain.clear()
            self._by_domain[topology] = (topology.revision, counts)
        return counts


class CountsByTerm:
    """The number of placed pods on each node, or their total weight, for each affinity term that they carry."""

    def __init__(self) -> None:
        self._counts: dict[PodTerm, TopologyCounts] = {}
        self._terms: SelectorIndex[PodTerm] = SelectorIndex()

    def __iter__(self) -> Iterator[PodTerm]:
        return iter(self._counts)

    def add(self, term: PodTerm, node: str, weight: int) -> None:
        pod_counts = self._counts.get(term)
        if pod_counts is None:
            pod_counts = self._counts[term] = TopologyCounts()
            self._terms.add(term.selector, term)
        pod_counts.add(node, weight)
        if not pod_counts.by_node:
            del self._counts[term]
            self._terms.remove(term)

    def candidates(self, pod_labels: NamespacedLabels) -> list[tuple[PodTerm, TopologyCounts]]:
        """Return the terms whose label selector might match a pod's labels."""
        return [(term, self._counts[term]) for term in self._terms.candidates(pod_labels.labels)]


# Pods that match all the terms, and whether terminating ones count.
Query = tuple[tuple[PodTerm, ...], bool]


class _Group:
    """The placed pods with one namespace and set of labels, each with its node."""

    __slots__ = ("kept_counts", "running", "terminating")

    def __init__(self) -> None:
        self.running: dict[str, str] = {}
        self.terminating: dict[str, str] = {}
        self.kept_counts: list[tuple[TopologyCounts, bool]] = []


class PodSelectorIndex:
    """The placed pods by their labels, and the counts for each selector that has been asked about."""

    def __init__(self, namespaces: Mapping[str, Namespace]) -> None:
        self._namespaces = namespaces
        self._groups: dict[NamespacedLabels, _Group] = {}
        self._label_index: LabelIndex[NamespacedLabels] = LabelIndex()
        self._counts: dict[Query, TopologyCounts] = {}
        self._queries: SelectorIndex[Query] = SelectorIndex()
        self._anti_affinity = CountsByTerm()  # of required anti-affinity

    def matches(self, term: PodTerm, pod_labels: NamespacedLabels) -> bool:
        namespace = self._namespaces.get(pod_labels.namespace) if term.namespace_selector else None
        return term.matches(pod_labels.namespace, namespace.labels if namespace else {}, pod_labels.labels)

    def add(self, pod: Pod, node: str) -> None:
        group = self._groups.get(pod.namespaced_labels) or self._new_group(pod.namespaced_labels)
        (group.terminating if pod.terminating else group.running)[pod.key] = node
        if group.kept_counts or pod.spec.anti_affinity:
            self._count(group, pod, node, 1)

    def remove(self, pod: Pod, node: str) -> None:
        group = self._groups[pod.namespaced_labels]
        del (group.terminating if pod.terminating else group.running)[pod.key]
        self._count(group, pod, node, -1)
        if not (group.running or group.terminating):
            del self._groups[pod.namespaced_labels]
            self._label_index.remove(pod.namespaced_labels)

    def _count(self, group: _Group, pod: Pod, node: str, by: int) -> None:
        for pod_counts, with_terminating in group.kept_counts:
            if with_terminating or not pod.terminating:
                pod_counts.add(node, by)
        for term in pod.spec.anti_affinity:
            self._anti_affinity.add(term, node, by)

    def pod_counts(self, terms: tuple[PodTerm, ...], *, with_terminating: bool) -> TopologyCounts:
        query = (terms, with_terminating)
        pod_counts = self._counts.get(query)
        if pod_counts is None:
            if len(self._counts) >= _COUNTS_KEPT:
                self.forget_counts()
            pod_counts = self._counts[query] = TopologyCounts()
            self._queries.add(terms[0].selector, query)
            for pod_labels in self._label_index.candidates(terms[0].selector):
                if all(self.matches(term, pod_labels) for term in terms):
                    self._enrol(self._groups[pod_labels], pod_counts, with_terminating)
        return pod_counts

    @property
    def anti_affinity_terms(self) -> Iterable[PodTerm]:
        return self._anti_affinity

    def anti_affinity_for(self, pod_labels: NamespacedLabels) -> list[tuple[PodTerm, TopologyCounts]]:
        """Return the anti-affinity terms of placed pods whose label selector might match a pod's labels."""
        return self._anti_affinity.candidates(pod_labels)

    def namespace_changed(self) -> None:
        if any(term.namespace_selector for terms, _ in self._counts for term in terms):
            self.forget_counts()

    def forget_counts(self) -> None:
        self._counts = {}
        self._queries = SelectorIndex()
        for group in self._groups.values():
            group.kept_counts = []

    def _new_group(self, pod_labels: NamespacedLabels) -> _Group:
        group = self._groups[pod_labels] = _Group()
        self._label_index.add(pod_labels.labels, pod_labels)
        for query in self._queries.candidates(pod_labels.labels) if self._counts else ():
            if all(self.matches(term, pod_labels) for term in query[0]):
                group.kept_counts.append((self._counts[query], query[1]))
        return group

    @staticmethod
    def _enrol(group: _Group, pod_counts: TopologyCounts, with_terminating: bool) -> None:
        group.kept_counts.append((pod_counts, with_terminating))
        for nodes in (group.running, group.terminating) if with_terminating else (group.running,):
            for node in nodes.values():
                pod_counts.add(node, 1)
