"""Prefers nodes whose resources would be used in equal shares, so that none is left stranded."""

import math
from collections.abc import Sequence

from streams.api.node import Node
from streams.plugins.interface import MAX_SCORE, CycleState, Scorer
from streams.plugins.node_resources_fit import scored_requests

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


class BalancedAllocationScore(Scorer):
    name = "NodeResourcesBalancedAllocation"
    advantage = "a more even use of its resources"

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        resources = self.settings.balanced_resources
        requests = scored_requests(state, resources)
        self._requests = [(name, requests[name]) for name in resources if name in requests]
        self._is_skipped = state.behaviour.balance_skips_pods_without_requests and not any(requests.values())

    def scores(self, nodes: Sequence[Node]) -> list[int] | None:
        if self._is_skipped:
            return None
        with_pod = self._balances(nodes, self._requests)
        if not self.state.behaviour.balance_scores_the_improvement:
            return with_pod
        without = self._balances(nodes, [(name, 0) for name, _ in self._requests])
        return [_HALF + (_HALF + after - before) // 2 for before, after in zip(without, with_pod, strict=True)]

    def _balances(self, nodes: Sequence[Node], added: Sequence[tuple[str, int]]) -> list[int]:
        balances, node_info = [], self.cluster.node_info
        for node in nodes:
            shares, requested = [], node_info(node.key).requested
            for name, amount in added:
                if total := node.allocatable.get(name):
                    used = requested.get(name, 0) + amount
                    shares.append(used / total if used < total else 1.0)
            balances.append(_balance(shares))
        return balances
