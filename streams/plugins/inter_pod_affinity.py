"""Required pod affinity, required anti-affinity, and the anti-affinity of pods that are already placed.

The API server has merged matchLabelKeys into the selectors, so they are not read here.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum, auto
from itertools import islice

from msgspec.structs import replace

from streams.api.node import Node
from streams.api.pod import Pod
from streams.api.pod.spec import PodTerm
from streams.cache.pod_index import TopologyCounts
from streams.plugins.interface import MAX_SCORE, CycleState, Filter, Scorer
from streams.selectors import Selector, describe, matches
from streams.verdicts import Reason
from streams.wording import name_some

_DOMAIN_NODES_NAMED = 50


class Rule(Enum):
    AFFINITY = auto()
    ANTI_AFFINITY = auto()
    EXISTING_ANTI_AFFINITY = auto()


def _as_applied(terms: tuple[PodTerm, ...], state: CycleState) -> tuple[PodTerm, ...]:
    """Return the term as the scheduler applies it.

    From 1.34 the scheduler also tries the pod's own namespace selectors on no labels, which NotIn always passes.
    """
    if not (terms and state.behaviour.negated_namespace_selectors_match_all):
        return terms
    return tuple(
        replace(term, namespace_selector=()) if matches(term.namespace_selector, {}) else term for term in terms
    )


class InterPodAffinity(Filter[tuple[Rule, PodTerm]]):
    name = "InterPodAffinity"
    phrases = (
        r"node\(s\) didn't match pod (affinity/anti-affinity|affinity|anti-affinity)( rules)?",
        r"node\(s\) didn't satisfy existing pods anti-affinity rules",
    )
    yields_to_preemption = True

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        pod_index, spec, pod_labels = self.cluster.pod_index, self.pod.spec, self.pod.namespaced_labels
        affinity, self._anti_affinity = _as_applied(spec.affinity, state), _as_applied(spec.anti_affinity, state)
        self._counted: list[tuple[Rule, PodTerm, TopologyCounts]] = []
        by_namespace = False
        for term, pod_counts in pod_index.anti_affinity_for(pod_labels):
            if pod_index.matches(term, pod_labels):
                self._counted.append((Rule.EXISTING_ANTI_AFFINITY, term, pod_counts))
            if term.namespace_selector and matches(term.selector, pod_labels.labels):
                by_namespace = True
        for term in self._anti_affinity:
            self._counted.append((Rule.ANTI_AFFINITY, term, pod_index.pod_counts((term,), with_terminating=True)))
        self._avoided = [(rule, term, self._by_domain(pod_counts, term)) for rule, term, pod_counts in self._counted]
        self._wanted: list[tuple[PodTerm, Mapping[str, int]]] = []
        self._is_first_of_its_group = False
        if affinity:
            # Only a pod that matches every term counts for any of them.
            pod_counts = pod_index.pod_counts(affinity, with_terminating=True)
            self._wanted = [(term, self._by_domain(pod_counts, term)) for term in affinity]
            self._is_first_of_its_group = not any(counts for _, counts in self._wanted) and all(
                pod_index.matches(term, pod_labels) for term in affinity
            )
            self.rejects_every_node = not (self._is_first_of_its_group or all(counts for _, counts in self._wanted))
        # With nothing else to check, the scheduler skips the plugin before it has looked at nominated pods.
        self._is_skipped = state.behaviour.idle_filters_are_skipped and not (
            affinity or self._anti_affinity or (self._avoided and any(counts for _, _, counts in self._avoided))
        )
        for term in affinity + self._anti_affinity:
            by_namespace |= bool(term.namespace_selector)
        self.reads = ("Node", "Pod", "Namespace") if by_namespace else ("Node", "Pod")

    def obstacles(self, node: Node) -> list[tuple[Rule, PodTerm]]:
        if self._is_skipped:
            return []
        labels = node.labels
        found = [(rule, term) for rule, term, counts in self._avoided if labels.get(term.topology_key) in counts]
        for term, counts in self._wanted:
            domain = labels.get(term.topology_key)
            if domain is None or not (domain in counts or self._is_first_of_its_group):
                found.append((Rule.AFFINITY, term))
        return self._with_nominees(found, node) if node.key in self.cluster.nominees else found

    def minds(self, other: Pod) -> bool:
        has_terms = self._anti_affinity or other.spec.anti_affinity
        return bool(has_terms and self._clashes(other)) or self._is_partner(other)

    def obstacles_without(self, node: Node, gone: Sequence[Pod]) -> list[tuple[Rule, PodTerm]]:
        if not gone:
            return self.obstacles(node)
        labels, selects = node.labels, self.cluster.pod_index.matches
        found = []
        for rule, term, counts in self._avoided:
            own = rule is Rule.ANTI_AFFINITY
            freed = sum(
                selects(term, other.namespaced_labels) if own else other.spec.anti_affinity.count(term)
                for other in gone
            )
            if term.topology_key in labels and counts.get(labels[term.topology_key], 0) > freed:
                found.append((rule, term))
        # Evicting the pod's partners can leave its affinity unmet, or make it the first of its group.
        partners = sum(map(self._is_partner, gone))
        domains = [(term, counts, labels.get(term.topology_key)) for term, counts in self._wanted]
        is_first = self._is_partner(self.pod) and all(
            not counts or (len(counts) == 1 and domain is not None and counts.get(domain) == partners)
            for _, counts, domain in domains
        )
        for term, counts, domain in domains:
            if domain is None or not (is_first or counts.get(domain, 0) > partners):
                found.append((Rule.AFFINITY, term))
        return self._with_nominees(found, node)

    def is_resolvable(self, obstacle: tuple[Rule, PodTerm], node: Node) -> bool:
        return obstacle[0] is not Rule.AFFINITY

    def reasons(self, node: Node) -> list[Reason]:
        return sorted(super().reasons(node), key=lambda reason: reason.message)

    def describe(self, obstacle: tuple[Rule, PodTerm], node: Node) -> Reason:
        rule, term = obstacle
        key, wanted = term.topology_key, describe(term.selector)
        if key not in node.labels:
            return Reason(self.name, f"lacks the label {key}, which the pod's affinity needs", f"label the node {key}")
        domain = f"{key}={node.labels[key]}"
        if rule is Rule.AFFINITY:
            return Reason(self.name, f"has no pod matching {wanted} in its {key}", f"run such a pod in {domain}")
        clashing = tuple(sorted(self._clashing_pods(obstacle, node)))
        fix = f"move {name_some(clashing) if clashing else 'those pods'} out of {domain}"
        if rule is Rule.ANTI_AFFINITY:
            message = f"has a pod matching {wanted} in its {key}, which this pod avoids"
        else:
            message = f"has a pod in its {key} whose anti-affinity keeps out {wanted}"
        return Reason(self.name, message, fix, holders=clashing)

    def more_objects_may_lift(self, obstacle: tuple[Rule, PodTerm]) -> bool:
        return obstacle[0] is Rule.AFFINITY

    def pod_selectors(self) -> Iterable[Selector | None]:
        return [term.selector for term in (*self.pod.spec.affinity, *self.pod.spec.anti_affinity)]

    def pre_filter(self, names: set[str]) -> set[str]:
        topologies = self.cluster.topologies
        for _, term, counts in self._avoided:
            names = topologies.of(term.topology_key).outside(counts, names)
        for term, counts in () if self._is_first_of_its_group else self._wanted:
            names = names - topologies.of(term.topology_key).outside(counts, names)
        return names

    def _with_nominees(self, found: list[tuple[Rule, PodTerm]], node: Node) -> list[tuple[Rule, PodTerm]]:
        for nominee in self.state.nominees(node.key):
            clashes = self._clashes(nominee)
            found += [clash for clash in clashes if clash[1].topology_key in node.labels and clash not in found]
        return found

    def _is_partner(self, other: Pod) -> bool:
        return bool(self._wanted) and all(
            self.cluster.pod_index.matches(term, other.namespaced_labels) for term, _ in self._wanted
        )

    def _by_domain(self, pod_counts: TopologyCounts, term: PodTerm) -> Mapping[str, int]:
        return pod_counts.by_domain(self.cluster.topologies.of(term.topology_key))

    def _domain_around(self, node: str, key: str) -> Collection[str]:
        topology = self.cluster.topologies.of(key)
        return topology.members[topology.domain_of[node]] if node in topology.domain_of else ()

    def _clashes(self, other: Pod) -> list[tuple[Rule, PodTerm]]:
        selects = self.cluster.pod_index.matches
        mine = [(Rule.ANTI_AFFINITY, term) for term in self._anti_affinity if selects(term, other.namespaced_labels)]
        theirs = [term for term in other.spec.anti_affinity if selects(term, self.pod.namespaced_labels)]
        return mine + [(Rule.EXISTING_ANTI_AFFINITY, term) for term in theirs]

    def _clashing_pods(self, obstacle: tuple[Rule, PodTerm], node: Node) -> list[str]:
        domain = self._domain_around(node.key, obstacle[1].topology_key)
        if len(domain) > _DOMAIN_NODES_NAMED:
            return []
        pod_counts = next((counts.by_node for *clash, counts in self._counted if tuple(clash) == obstacle), {})
        clashing: list[Pod] = []
        for name in domain:
            placed = (pod for pod in self.cluster.node_info(name).pods.values() if obstacle in self._clashes(pod))
            clashing += islice(placed, pod_counts.get(name, 0))
            clashing += (pod for pod in self.state.nominees(name) if obstacle in self._clashes(pod))
        return [pod.key for pod in clashing]


class InterPodAffinityScore(Scorer):
    """The pod's preferred terms count, and so do the preferred terms and required affinity of placed pods."""

    name = InterPodAffinity.name
    weight = 2
    advantage = "neighbours that suit the pod affinities better"

    _terms: list[tuple[PodTerm, TopologyCounts, int]] | None = None

    def scores(self, nodes: Sequence[Node]) -> list[int] | None:
        spec = self.pod.spec
        if self.settings.ignores_preferences_of_placed_pods and not spec.preferred_pods:
            return None
        if self._terms is None or spec.preferred_pods or spec.affinity:  # else a placed replica adds no term
            self._terms = [weighted for weighted in self._weighted_terms() if weighted[1].by_node]
        if not (terms := self._terms):
            return None
        points = [0] * len(nodes)
        for term, pod_counts, weight in terms:
            topology = self.cluster.topologies.of(term.topology_key)
            counts, domain_of = pod_counts.by_domain(topology), topology.domain_of
            for position, node in enumerate(nodes):
                if node.key in domain_of:
                    points[position] += weight * counts.get(domain_of[node.key], 0)
        least = min(points)
        span = max(points) - least or 1
        return [int(MAX_SCORE * ((point - least) / span)) for point in points]

    def _weighted_terms(self) -> Iterable[tuple[PodTerm, TopologyCounts, int]]:
        pod_index, index, pod_labels = self.cluster.pod_index, self.cluster.score_index, self.pod.namespaced_labels
        for term, weight in self.pod.spec.preferred_pods:
            yield term, pod_index.pod_counts(_as_applied((term,), self.state), with_terminating=True), weight
        for kept_counts, weight in (
            (index.preferences, 1),
            (index.required_affinity, self.settings.hard_pod_affinity_weight),
        ):
            yield from (
                (term, pod_counts, weight)
                for term, pod_counts in kept_counts.candidates(pod_labels)
                if pod_index.matches(term, pod_labels)
            )
