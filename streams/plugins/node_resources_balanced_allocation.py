"""Prefers nodes whose resources would be used in equal shares, so that none is left stranded."""

import math
from collections.abc import Sequence

from streams.api.node import Node
from streams.plugins.interface import MAX_SCORE, Scorer
from streams.plugins.node_resources_fit import Usage, usage_by_node

_HALF = MAX_SCORE // 2


def _balance(shares: list[float]) -> int:
    if len(shares) == 2:
        deviation = abs(shares[0] - shares[1]) / 2
    elif shares:
        mean = sum(shares) / len(shares)
        deviation = math.sqrt(sum((share - mean) ** 2 for share in shares) / len(shares))
    else:
        deviation = 0
    return int((1 - deviation) * MAX_SCORE)


def _balance_with_pod(usage: Sequence[Usage]) -> int:
    return _balance([after / total if after < total else 1.0 for _, after, total in usage if total])


def _improvement(usage: Sequence[Usage]) -> int:
    without = _balance([before / total if before < total else 1.0 for before, _, total in usage if total])
    return _HALF + (_HALF + _balance_with_pod(usage) - without) // 2


class BalancedAllocationScore(Scorer):
    name = "NodeResourcesBalancedAllocation"
    advantage = "a more even use of its resources"

    def scores(self, nodes: Sequence[Node]) -> list[int] | None:
        behaviour, resources = self.state.behaviour, self.settings.balanced_resources
        if behaviour.balance_skips_pods_without_requests and not any(map(self.pod.resources.requests.get, resources)):
            return None
        rate = _improvement if behaviour.balance_scores_the_improvement else _balance_with_pod
        return list(map(rate, usage_by_node(self.state, resources, nodes, padded=False)))
