"""Which of the nodes that fit the scheduler prefers. Nothing here runs during the fold."""

from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice, zip_longest
from operator import attrgetter, neg
from typing import Final

from streams.api.node import ZONE, Node
from streams.cache.cluster import ClusterState
from streams.cache.indexes import MultiMap
from streams.framework.cycle import SchedulingCycle
from streams.framework.registry import SCORERS
from streams.framework.signature import score_signature
from streams.plugins.interface import CycleState, Scorer

_FEWEST_SAMPLED: Final = 100
_name_of = attrgetter("key")


def pre_score(state: CycleState) -> dict[Scorer, int]:
    """Return the profile's score plugins, made for the pod, each with its weight."""
    weights = dict(state.profile.scoring.weights)
    return {plugin(state): weight for plugin in SCORERS if (weight := weights.get(plugin.name, plugin.weight))}


class Scores:
    """The weighted scores of some nodes. Several plugins rate a node against the others that are given."""

    def __init__(self, weights: Mapping[Scorer, int], nodes: Sequence[Node]) -> None:
        self._weights = weights
        self._nodes = nodes
        self._by_plugin: dict[Scorer, list[int]] = {}  # of those that had something to say
        self._totals = totals = [0] * len(nodes)
        for scorer, weight in weights.items() if nodes else ():
            if (scores := scorer.scores(nodes)) is not None:
                self._by_plugin[scorer] = scores
                for position, score in enumerate(scores):
                    totals[position] += weight * score

    @cached_property
    def totals(self) -> dict[str, int]:
        return {name: self._totals[position] for name, position in self._positions.items()}

    @property
    def scorers(self) -> dict[str, Scorer]:
        return {scorer.name: scorer for scorer in self._by_plugin}

    @property
    def reads(self) -> set[str]:
        return {kind for scorer in self._weights for kind in scorer.reads}

    def of(self, node: str) -> dict[str, int]:
        position = self._positions[node]
        return {scorer.name: self._weights[scorer] * scores[position] for scorer, scores in self._by_plugin.items()}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {node.key: position for position, node in enumerate(self._nodes)}

    def ranked(self) -> list[str]:
        """Return the nodes by score, best first. The scheduler picks any of several equals; here they go by name."""
        return [name for _, name in sorted(zip(map(neg, self._totals), map(_name_of, self._nodes), strict=True))]


def sample_size(state: CycleState) -> int:
    """Return the number of feasible nodes after which the scheduler stops looking."""
    nodes = len(state.cluster.nodes)
    percentage = state.profile.scoring.percentage_of_nodes or max(5, 50 - nodes // 125)
    return max(_FEWEST_SAMPLED, nodes * percentage // 100)


class NodeChooser:
    """The scheduler's choice of nodes for one pod after another. Each search starts where the last one stopped.

    The caller puts each pod into the cluster. The set of nodes must stay as it is.
    """

    def __init__(self, cluster: ClusterState, most_scored: int | None = None) -> None:
        """Start at the first node.

        `most_scored` cuts the sample below the scheduler's own, which is quicker and less faithful.
        """
        self._most_scored = most_scored or len(cluster.nodes)
        zones: MultiMap[str, str] = MultiMap()
        for name in sorted(cluster.nodes):
            zones.add(cluster.nodes[name].labels.get(ZONE, ""), name)
        # The zones take turns, so that every sample holds some of each.
        self._names = deque(filter(None, chain.from_iterable(zip_longest(*zones.values()))))
        self._position = {name: position for position, name in enumerate(self._names)}
        self._start = 0
        # Replicas follow each other in the queue, and share their score plugins.
        self._scored: Hashable = None
        self._weights: dict[Scorer, int] = {}
        self._sample_size = 0

    def choose(self, cycle: SchedulingCycle) -> Node | None:
        """Return the pod's nominated node if that is feasible, and else the best of a sample of the feasible nodes."""
        pod = cycle.pod
        if (signature := score_signature(pod)) != self._scored:
            self._scored, self._weights = signature, pre_score(cycle.state)
            self._sample_size = min(sample_size(cycle.state), self._most_scored)
        if pod.nominated and (nominated := next(cycle.feasible_nodes([pod.nominated]), None)):
            return nominated
        sample = list(islice(cycle.feasible_nodes(order=self._names), self._sample_size))
        if not sample:
            return None
        start = self._position[sample[-1].key] + 1
        self._names.rotate(self._start - start)
        self._start = start
        return cycle.cluster.nodes[Scores(self._weights, sample).ranked()[0]]
