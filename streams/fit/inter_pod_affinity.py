"""Required pod affinity, required anti-affinity, and the anti-affinity of pods that are already placed.

The API server has merged matchLabelKeys into the selectors, so they are not read here.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum, auto

from msgspec.structs import replace

from streams.fit.filter import Filter, Subject, name_some
from streams.fit.scorer import MAX_SCORE, Scorer
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.kinds.pod_rules import PodTerm
from streams.selectors import Selector, describe, matches
from streams.state.census import Tally
from streams.verdicts import Reason

_DOMAIN_NODES_NAMED = 50


class Rule(Enum):
    AFFINITY = auto()
    ANTI_AFFINITY = auto()
    EXISTING_ANTI_AFFINITY = auto()


def _as_applied(terms: tuple[PodTerm, ...], subject: Subject) -> tuple[PodTerm, ...]:
    """From 1.34 the scheduler also tries the pod's own namespace selectors on no labels, which NotIn always passes."""
    if not (terms and subject.behaviour.negated_namespace_selectors_match_all):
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

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        census, rules, identity = self.state.census, self.pod.rules, self.pod.identity
        affinity, self._anti_affinity = _as_applied(rules.affinity, subject), _as_applied(rules.anti_affinity, subject)
        repellers = census.repellers_of(identity)
        self._avoided = [
            (Rule.EXISTING_ANTI_AFFINITY, term, self._by_domain(tally, term))
            for term, tally in repellers
            if census.matches(term, identity)
        ]
        for term in self._anti_affinity:
            self._avoided.append(
                (Rule.ANTI_AFFINITY, term, self._by_domain(census.tally((term,), with_terminating=True), term))
            )
        self._wanted: list[tuple[PodTerm, Mapping[str, int]]] = []
        self._is_first_of_its_group = False
        if affinity:
            # Only a pod that matches every term counts for any of them.
            tally = census.tally(affinity, with_terminating=True)
            self._wanted = [(term, self._by_domain(tally, term)) for term in affinity]
            self._is_first_of_its_group = not any(counts for _, counts in self._wanted) and all(
                census.matches(term, identity) for term in affinity
            )
        self.objects_everywhere = not (self._is_first_of_its_group or all(counts for _, counts in self._wanted))
        # With nothing else to check, the scheduler skips the plugin before it has looked at nominated pods.
        self._is_skipped = subject.behaviour.idle_filters_are_skipped and not (
            affinity or self._anti_affinity or any(counts for _, _, counts in self._avoided)
        )
        by_namespace = any(term.namespace_selector for term in (*affinity, *self._anti_affinity)) or any(
            term.namespace_selector and matches(term.selector, identity.labels) for term, _ in repellers
        )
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
        return self._with_nominees(found, node) if node.key in self.state.nominees else found

    def minds(self, other: Pod) -> bool:
        has_terms = self._anti_affinity or other.rules.anti_affinity
        return bool(has_terms and self._clashes(other)) or self._is_partner(other)

    def obstacles_without(self, node: Node, gone: Sequence[Pod]) -> list[tuple[Rule, PodTerm]]:
        if not gone:
            return self.obstacles(node)
        labels, selects = node.labels, self.state.census.matches
        found = []
        for rule, term, counts in self._avoided:
            own = rule is Rule.ANTI_AFFINITY
            freed = sum(selects(term, each.identity) if own else each.rules.anti_affinity.count(term) for each in gone)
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
        return [term.selector for term in (*self.pod.rules.affinity, *self.pod.rules.anti_affinity)]

    def may_pass(self, names: set[str]) -> set[str]:
        topologies = self.state.topologies
        for _, term, counts in self._avoided:
            names = topologies.of(term.topology_key).outside(counts, names)
        for term, counts in () if self._is_first_of_its_group else self._wanted:
            names = names - topologies.of(term.topology_key).outside(counts, names)
        return names

    def _with_nominees(self, found: list[tuple[Rule, PodTerm]], node: Node) -> list[tuple[Rule, PodTerm]]:
        for nominee in self.subject.nominees(node.key):
            clashes = self._clashes(nominee)
            found += [each for each in clashes if each[1].topology_key in node.labels and each not in found]
        return found

    def _is_partner(self, other: Pod) -> bool:
        return bool(self._wanted) and all(self.state.census.matches(term, other.identity) for term, _ in self._wanted)

    def _by_domain(self, tally: Tally, term: PodTerm) -> Mapping[str, int]:
        return tally.by_domain(self.state.topologies.of(term.topology_key))

    def _domain_around(self, node: str, key: str) -> Collection[str]:
        topology = self.state.topologies.of(key)
        return topology.members[topology.domain_of[node]] if node in topology.domain_of else ()

    def _clashes(self, other: Pod) -> list[tuple[Rule, PodTerm]]:
        selects = self.state.census.matches
        mine = [(Rule.ANTI_AFFINITY, term) for term in self._anti_affinity if selects(term, other.identity)]
        theirs = [term for term in other.rules.anti_affinity if selects(term, self.pod.identity)]
        return mine + [(Rule.EXISTING_ANTI_AFFINITY, term) for term in theirs]

    def _clashing_pods(self, obstacle: tuple[Rule, PodTerm], node: Node) -> list[str]:
        domain = self._domain_around(node.key, obstacle[1].topology_key)
        if len(domain) > _DOMAIN_NODES_NAMED:
            return []
        return [
            other.key for name in domain for other in self.subject.neighbours(name) if obstacle in self._clashes(other)
        ]


class InterPodAffinityScore(Scorer):
    """The pod's preferred terms count, and so do the preferred terms and required affinity of placed pods."""

    name = InterPodAffinity.name
    weight = 2
    advantage = "neighbours that suit the pod affinities better"

    def scores(self, nodes: Sequence[Node]) -> list[int] | None:
        if self.settings.ignores_preferences_of_placed_pods and not self.pod.rules.preferred_pods:
            return None
        terms = [each for each in self._weighted_terms() if each[1].by_node]
        if not terms:
            return None
        points = [0] * len(nodes)
        for term, tally, weight in terms:
            topology = self.state.topologies.of(term.topology_key)
            counts, domain_of = tally.by_domain(topology), topology.domain_of
            for position, node in enumerate(nodes):
                if node.key in domain_of:
                    points[position] += weight * counts.get(domain_of[node.key], 0)
        least = min(points)
        span = max(points) - least or 1
        return [int(MAX_SCORE * ((each - least) / span)) for each in points]

    def _weighted_terms(self) -> Iterable[tuple[PodTerm, Tally, int]]:
        census, index, identity = self.state.census, self.state.score_index, self.pod.identity
        for term, weight in self.pod.rules.preferred_pods:
            yield term, census.tally(_as_applied((term,), self.subject), with_terminating=True), weight
        for tallies, weight in (
            (index.preferences, 1),
            (index.required_affinity, self.settings.hard_pod_affinity_weight),
        ):
            yield from (
                (term, tally, weight) for term, tally in tallies.candidates(identity) if census.matches(term, identity)
            )
