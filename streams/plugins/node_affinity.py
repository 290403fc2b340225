"""The node must match the pod's nodeSelector, its required node affinity, and the profile's added affinity."""

from collections.abc import Sequence
from functools import cache, lru_cache

import msgspec

from streams.api.node import Node
from streams.api.pod.spec import PodSpec
from streams.plugins.interface import CycleState, Filter, Scorer, relative_to_best
from streams.selectors import NodeSelector, describe, matches
from streams.verdicts import Reason

_SELECTOR = "the pod's nodeSelector"
_AFFINITY = "the pod's node affinity"
_PROFILE = "the scheduler profile's added affinity"


def pod_accepts(spec: PodSpec, node: Node) -> bool:
    affinity = spec.node_affinity
    return matches(spec.node_selector, node.labels) and (affinity is None or affinity.matches(node.key, node.labels))


@cache
def _added_affinity(text: str) -> NodeSelector | None:
    return msgspec.json.decode(text, type=NodeSelector) if text else None


class NodeAffinity(Filter[str]):
    name = "NodeAffinity"
    phrases = (
        r"node\(s\) didn't match (node selector|Pod's node affinity(/selector)?)",
        r"node\(s\) didn't satisfy plugin\(s\) \[.*NodeAffinity.*\]( simultaneously)?",
        r"node is filtered out by the prefilter result",
        r"pod affinity terms conflict",
        r'nodeinfo not found for node name "[^"]*"',
    )
    static = True

    @classmethod
    def applies(cls, state: CycleState) -> bool:
        spec = state.pod.spec
        return bool(spec.node_selector or spec.node_affinity or state.profile.added_affinity)

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        choices = {_AFFINITY: self.pod.spec.node_affinity, _PROFILE: _added_affinity(state.profile.added_affinity)}
        self._affinities = {source: affinity for source, affinity in choices.items() if affinity}

    def obstacles(self, node: Node) -> list[str]:
        unmet = [] if matches(self.pod.spec.node_selector, node.labels) else [_SELECTOR]
        for source, affinity in self._affinities.items():
            if not affinity.matches(node.key, node.labels):
                unmet.append(source)
        return unmet

    def describe(self, obstacle: str, node: Node) -> Reason:
        if obstacle == _SELECTOR:
            unmet = [requirement for requirement in self.pod.spec.node_selector if not requirement.matches(node.labels)]
            return _reason(_describe(tuple(unmet)), obstacle)
        return _reason(self._affinities[obstacle].nearest_unmet(node.key, node.labels), obstacle)


# Thousands of nodes fail in the same way.
_describe = lru_cache(maxsize=256)(describe)


@lru_cache(maxsize=256)
def _reason(unmet: str, source: str) -> Reason:
    fix = "" if "metadata.name" in unmet else f"make the node's labels match {unmet}"
    return Reason(NodeAffinity.name, f"does not match {unmet} in {source}", fix)


class NodeAffinityScore(Scorer):
    name = NodeAffinity.name
    weight = 2
    advantage = "a better match for the preferred node affinity"

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        preferences = (*self.pod.spec.preferred_nodes, *self.added_rules.preferred_nodes)
        self._wishes = [preference for preference in preferences if not preference.term.is_empty]

    def scores(self, nodes: Sequence[Node]) -> list[int] | None:
        if not (wishes := self._wishes):
            return None
        return relative_to_best(
            [sum(wish.weight for wish in wishes if not wish.term.unmet(node.key, node.labels)) for node in nodes]
        )
