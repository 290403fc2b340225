"""What filters see of a pending pod's labels. A label that nothing reads, such as a Job's index, is left out."""

from collections.abc import Hashable
from itertools import chain

from streams.kinds.pod import Pod
from streams.kinds.pod_rules import PodTerm
from streams.policy import named_policy
from streams.selectors import matches
from streams.state import ClusterState
from streams.state.indexes import SelectorIndex

_SPARE_TERMS = 64


def own_reading(pod: Pod) -> Hashable:
    """What the pod's own rules, and the policy engines, make of its labels."""
    rules, labels = pod.rules, pod.labels
    selectors = [term.selector for term in rules.affinity] + [spread.selector for spread in rules.spread]
    selects_itself = tuple(matches(selector, labels) for selector in selectors)
    merged = tuple(labels.get(key) for each in rules.spread for key in each.match_label_keys)
    policy = named_policy(pod)
    return pod.namespace, selects_itself, merged, (policy[0].kind, policy[1]) if policy else None


def may_select(term: PodTerm, pod: Pod) -> bool:
    """Whatever labels the pod's namespace has."""
    in_scope = term.namespace_selector is not None or pod.namespace in term.namespaces
    return in_scope and matches(term.selector, pod.labels)


class Repellers:
    """The required anti-affinity terms of all pods, in the present state and in any that it can step back to."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._collect()

    def of(self, pod: Pod) -> frozenset[PodTerm]:
        return frozenset(term for term in self._terms.candidates(pod.labels) if may_select(term, pod))

    def add(self, pod: Pod) -> list[PodTerm]:
        """For each new version of a pod, once the state has it. Returns its terms that were not known."""
        new = [term for term in pod.rules.anti_affinity if term not in self._terms]
        for term in new:
            self._terms.add(term.selector, term)
        if len(self._terms) > self._limit:  # drops those that no pod has any longer
            self._collect()
        return new

    def _collect(self) -> None:
        state = self._state
        pods = chain(state.pending.values(), (change.old for change in state.recent if isinstance(change.old, Pod)))
        terms = chain(state.census.repelling_terms, (term for pod in pods for term in pod.rules.anti_affinity))
        self._terms: SelectorIndex[PodTerm] = SelectorIndex()
        for term in dict.fromkeys(terms):
            self._terms.add(term.selector, term)
        self._limit = 2 * len(self._terms) + _SPARE_TERMS
