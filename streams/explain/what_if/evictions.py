"""The Eviction API's decisions, as disruption budgets are spent by a drain and refilled by replacement pods."""

from streams.api.pod import Pod
from streams.cache.cluster import ClusterState


class Evictions:
    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        # Healthy pods beyond those that each budget demands. Below zero, the budget is already broken.
        self._spare = {
            key: budget.disruptions_allowed or min(budget.current_healthy - budget.desired_healthy, 0)
            for key, budget in cluster.budgets.items()
        }

    def refusing_budget(self, pod: Pod) -> str | None:
        budgets = self._cluster.budgets_covering(pod)
        if len(budgets) > 1:  # the API evicts no pod that two budgets cover
            return budgets[0].key
        for budget in budgets:
            spare = self._spare.get(budget.key, 0)
            is_met = spare >= 0 and budget.desired_healthy > 0  # the API does not count one that demands no pod
            is_free = not pod.ready and (budget.always_allows_unhealthy or is_met)
            if not is_free and spare < 1:
                return budget.key
        return None

    def note_gone(self, pod: Pod) -> None:
        if pod.ready:
            self._count(pod, -1)

    def note_placed(self, pod: Pod) -> None:
        """Count a pod that has got a node as healthy."""
        self._count(pod, 1)

    def _count(self, pod: Pod, by: int) -> None:
        for budget in self._cluster.budgets_covering(pod) if self._cluster.budgets else ():
            self._spare[budget.key] = self._spare.get(budget.key, 0) + by
