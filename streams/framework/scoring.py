"""Which of the nodes that fit the scheduler prefers. Nothing here runs during the fold."""

from collections.abc import Sequence
from itertools import chain, islice, zip_longest
from typing import Final

from streams.api.node import ZONE, Node
from streams.cache.cluster import ClusterState
from streams.cache.indexes import MultiMap
from streams.framework.cycle import SchedulingCycle
from streams.framework.registry import SCORERS
from streams.plugins.interface import CycleState, Scorer

_FEWEST_SAMPLED: Final = 100


class Scores:
    """The weighted scores of some nodes. Several plugins rate a node against the others that are given."""

    def __init__(self, state: CycleState, nodes: Sequence[Node]) -> None:
        weights = dict(state.profile.scoring.weights)
        self.scorers: dict[str, Scorer] = {}  # those that had something to say
        self.reads: set[str] = set()
        self._position = {node.key: position for position, node in enumerate(nodes)}
        self._by_plugin: dict[str, list[int]] = {}
        for plugin in SCORERS if nodes else ():
            if weight := weights.get(plugin.name, plugin.weight):
                scorer = plugin(state)
                if (scores := scorer.scores(nodes)) is not None:
                    self.scorers[plugin.name] = scorer
                    self._by_plugin[plugin.name] = [weight * score for score in scores]
                self.reads.update(scorer.reads)
        totals = map(sum, zip([0] * len(nodes), *self._by_plugin.values(), strict=True))
        self.totals: dict[str, int] = dict(zip(self._position, totals, strict=True))

    def of(self, node: str) -> dict[str, int]:
        position = self._position[node]
        return {plugin: scores[position] for plugin, scores in self._by_plugin.items()}

    def ranked(self) -> list[str]:
        """Return the nodes by score, best first. The scheduler picks any of several equals; here they go by name."""
        return sorted(self.totals, key=lambda name: (-self.totals[name], name))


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
        self._names = [name for name in chain.from_iterable(zip_longest(*zones.values())) if name]
        self._position = {name: position for position, name in enumerate(self._names)}
        self._start = 0

    def choose(self, cycle: SchedulingCycle) -> Node | None:
        """Return the pod's nominated node if that is feasible, and else the best of a sample of the feasible nodes."""
        if nominated := next(cycle.feasible_nodes([cycle.pod.nominated]), None):
            return nominated
        in_turn = self._names[self._start :] + self._names[: self._start]
        sample = list(islice(cycle.feasible_nodes(order=in_turn), min(sample_size(cycle.state), self._most_scored)))
        if not sample:
            return None
        self._start = self._position[sample[-1].key] + 1
        return cycle.cluster.nodes[Scores(cycle.state, sample).ranked()[0]]
