"""What filters see of a pending pod's labels. A label that nothing reads, such as a Job's index, is left out."""

from itertools import chain

from streams.api.pod import Pod
from streams.api.pod.spec import PodTerm
from streams.cache.cluster import ClusterState
from streams.cache.indexes import SelectorIndex
from streams.framework.hints import may_select

_SPARE_TERMS = 64


class ExistingAntiAffinityTerms:
    """The required anti-affinity terms of all pods, in the present state and in any that it can step back to."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._collect()

    def of(self, pod: Pod) -> frozenset[PodTerm]:
        return frozenset(term for term in self._terms.candidates(pod.labels) if may_select(term, pod))

    def add(self, pod: Pod) -> list[PodTerm]:
        """Add the terms of a pod's new version, once the cluster has it, and return those that were not known."""
        new = [term for term in pod.spec.anti_affinity if term not in self._terms]
        for term in new:
            self._terms.add(term.selector, term)
        if len(self._terms) > self._limit:  # drops those that no pod has any longer
            self._collect()
        return new

    def _collect(self) -> None:
        cluster = self._cluster
        pods = chain(
            cluster.pending.values(), (change.old for change in cluster.changes.recent if isinstance(change.old, Pod))
        )
        terms = chain(cluster.pod_index.anti_affinity_terms, (term for pod in pods for term in pod.spec.anti_affinity))
        self._terms: SelectorIndex[PodTerm] = SelectorIndex()
        for term in dict.fromkeys(terms):
            self._terms.add(term.selector, term)
        self._limit = 2 * len(self._terms) + _SPARE_TERMS
