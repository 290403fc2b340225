"""Which of the nodes that fit the scheduler prefers. Nothing here runs during the fold."""

from collections.abc import Sequence
from itertools import chain, islice, zip_longest
from typing import Final

from streams.fit import SCORERS, Subject, filters_for, first_objector
from streams.fit.scorer import Scorer
from streams.fit.sieve import Sieve
from streams.kinds.node import ZONE, Node
from streams.state import ClusterState
from streams.state.indexes import MultiMap

_FEWEST_SAMPLED: Final = 100


class Scores:
    """The weighted scores of some nodes. Several plugins rate a node against the others that are given."""

    def __init__(self, subject: Subject, nodes: Sequence[Node]) -> None:
        weights = dict(subject.profile.scoring.weights)
        self.scorers: dict[str, Scorer] = {}  # those that had something to say
        self.reads: set[str] = set()
        self._position = {node.key: position for position, node in enumerate(nodes)}
        self._by_plugin: dict[str, list[int]] = {}
        for plugin in SCORERS if nodes else ():
            if weight := weights.get(plugin.name, plugin.weight):
                scorer = plugin(subject)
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
        """Best first. The scheduler picks any of several equals; here they go by name."""
        return sorted(self.totals, key=lambda name: (-self.totals[name], name))


def sample_size(subject: Subject) -> int:
    """After how many nodes that fit the scheduler stops looking."""
    nodes = len(subject.state.nodes)
    percentage = subject.profile.scoring.percentage_of_nodes or max(5, 50 - nodes // 125)
    return max(_FEWEST_SAMPLED, nodes * percentage // 100)


class NodeChooser:
    """Chooses nodes for one pod after another as the scheduler does: each search starts where the last one stopped.

    The caller puts each pod into the state. The set of nodes must stay as it is.
    """

    def __init__(self, state: ClusterState, most_scored: int | None = None) -> None:
        """`most_scored` cuts the sample below the scheduler's own, which is quicker and less faithful."""
        self._most_scored = most_scored or len(state.nodes)
        zones: MultiMap[str, str] = MultiMap()
        for name in sorted(state.nodes):
            zones.add(state.nodes[name].labels.get(ZONE, ""), name)
        # The zones take turns, so that every sample holds some of each.
        self._names = [name for name in chain.from_iterable(zip_longest(*zones.values())) if name]
        self._position = {name: position for position, name in enumerate(self._names)}
        self._start = 0

    def choose(self, subject: Subject) -> str | None:
        """None if no node certainly fits."""
        filters, nodes = filters_for(subject), subject.state.nodes
        if any(each.objects_everywhere for each in filters):
            return None
        nominated = nodes.get(subject.pod.nominated)
        if nominated and not first_objector(filters, nominated):
            return nominated.key
        in_turn = self._names[self._start :] + self._names[: self._start]
        sample = list(islice(Sieve(subject, filters).fitting(in_turn), min(sample_size(subject), self._most_scored)))
        if not sample:
            return None
        self._start = self._position[sample[-1].key] + 1
        return Scores(subject, sample).ranked()[0]
