"""Whom the scheduler would evict to make room for a pod, and on which node. Nothing here changes the cluster."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, NamedTuple

from streams.api.node import Node
from streams.api.pod import Pod
from streams.api.pod_disruption_budget import Budget
from streams.api.shared import NamespacedLabels
from streams.cache.cluster import ClusterState
from streams.framework.cycle import SchedulingCycle
from streams.framework.registry import IN_TREE_FILTERS
from streams.plugins.interface import Filter
from streams.plugins.node_resources_fit import NodeResourcesFit
from streams.verdicts import Reason
from streams.wording import name_some

NAME: Final = "DefaultPreemption"
_NOT_STARTED: Final = 1 << 62  # such a pod counts as the youngest
_PRIORITY_OFFSET: Final = 1 << 31  # it makes every priority positive, so that one more victim never lowers the sum


class Candidate(NamedTuple):
    """A node on which evicting the victims lets the pod fit."""

    node: str
    victims: tuple[Pod, ...]
    violations: int  # how many of the victims a disruption budget protects
    budgets: tuple[str, ...]  # those budgets
    is_arbitrary: bool  # a pod that is spared has the same priority and start as a victim, and may go in its place


def importance(pod: Pod) -> tuple[int, int]:
    """Return a sort key that puts first the pods that the scheduler would most like to spare."""
    return -pod.spec.priority, pod.started or _NOT_STARTED


def _priority_sum(candidate: Candidate) -> int:
    return sum(victim.spec.priority + _PRIORITY_OFFSET for victim in candidate.victims)


# What the scheduler asks of candidates, in order, until one is left. The lowest wins.
CRITERIA: Final[dict[str, Callable[[Candidate], int]]] = {
    "the fewest victims that a disruption budget protects": lambda candidate: candidate.violations,
    "the lowest priority of its most important victim": lambda candidate: candidate.victims[0].spec.priority,
    "the fewest and lowest-priority victims": _priority_sum,
    "the fewest victims": lambda candidate: len(candidate.victims),
    "the victims that started last": lambda candidate: -min(map(importance, candidate.victims))[1],
}


def choose(candidates: Iterable[Candidate]) -> tuple[list[Candidate], str]:
    """Return the best candidates, of which the scheduler takes any, and the last criterion that ruled others out."""
    best, decisive = list(candidates), ""
    for criterion, cost in CRITERIA.items():
        least = min(map(cost, best), default=0)
        kept = [candidate for candidate in best if cost(candidate) == least]
        if len(kept) < len(best):
            best, decisive = kept, criterion
    return best, decisive


class _Trial:
    """A node with some pods taken off it, which can be put back one by one."""

    def __init__(self, node: Node, pods: Sequence[Pod], filters: Sequence[Filter[Any]]) -> None:
        self._node = node
        self._resources = next((plugin for plugin in filters if isinstance(plugin, NodeResourcesFit)), None)
        self._spare = self._resources.spare(node, pods) if self._resources else {}
        self._gone = {
            plugin: [pod for pod in pods if plugin.minds(pod)] for plugin in filters if plugin is not self._resources
        }

    def fits(self) -> bool:
        if any(amount < 0 for amount in self._spare.values()):
            return False
        return not any(plugin.obstacles_without(self._node, gone) for plugin, gone in self._gone.items())

    def put_back(self, pod: Pod) -> bool:
        """Put a victim back if the preemptor then still fits, and return whether it does."""
        spare = self._resources.spare_beside(self._spare, pod) if self._resources else {}
        if spare is None:
            return False
        changed = {plugin: [other for other in gone if other is not pod] for plugin, gone in self._gone.items() if gone}
        for plugin, gone in changed.items():
            if len(gone) < len(self._gone[plugin]) and plugin.obstacles_without(self._node, gone):
                return False
        self._spare = spare
        self._gone.update(changed)
        return True


class DefaultPreemption:
    """The DefaultPreemption plugin. Like a filter, it is made afresh for one pod in one state of the cluster."""

    def __init__(self, pod: Pod, cluster: ClusterState) -> None:
        # The scheduler tries its evictions on its own plugins, and does not ask an extender's filter again.
        self._cycle = SchedulingCycle(pod, cluster, IN_TREE_FILTERS)
        self._state = self._cycle.state
        self._cluster = cluster
        self._priority = pod.spec.priority
        self._fixed = [plugin for plugin in self._cycle.filters if not plugin.yields_to_preemption]
        self._yielding = [plugin for plugin in self._cycle.filters if plugin.yields_to_preemption]
        self._budgets: dict[NamespacedLabels, list[Budget]] = {}
        self.refusal = self._refusal()  # why the pod may not preempt at all, or nothing

    def evictable(self, node: str) -> list[Pod]:
        priority = self._priority
        return [pod for pod in self._cluster.node_info(node).pods.values() if pod.spec.priority < priority]

    def candidate(self, node: Node) -> Candidate | None:
        """Return the victims on a node.

        None where the pod fits as it is, where no eviction helps, and if the pod may not preempt.
        """
        if self.refusal or any(plugin.obstacles(node) for plugin in self._fixed):
            return None
        if not any(plugin.obstacles(node) for plugin in self._yielding):
            return None
        pods = self.evictable(node.key)
        if not pods or not (trial := _Trial(node, pods, self._yielding)).fits():
            return None
        pods.sort(key=lambda pod: (importance(pod), pod.key))
        protected = self._protected(pods)
        in_turn = sorted(pods, key=lambda pod: pod.key not in protected) if protected else pods
        victims = [pod for pod in in_turn if not trial.put_back(pod)]
        if not victims:
            return None
        if self._state.behaviour.victims_are_sorted_again:
            victims.sort(key=importance)
        broken = [protected[victim.key] for victim in victims if victim.key in protected]
        ranks = set(map(importance, victims))
        is_arbitrary = sum(importance(pod) in ranks for pod in pods) > len(victims)
        return Candidate(node.key, tuple(victims), len(broken), tuple(sorted(set(broken))), is_arbitrary)

    def obstacles_left(self, node: Node) -> list[Reason]:
        """Return what would keep the pod off the node with every pod of lower priority gone from it."""
        pods = self.evictable(node.key)
        reasons = [reason for plugin in self._fixed for reason in plugin.reasons(node)]
        for plugin in self._yielding:
            reasons += plugin.reasons_without(node, [pod for pod in pods if plugin.minds(pod)])
        return reasons

    def is_resolvable(self, node: Node) -> bool:
        """Return whether the scheduler would think of evicting there, going by the first obstacle that it meets."""
        plugin = self._cycle.run_filter_plugins(node)
        return plugin is None or all(plugin.is_resolvable(obstacle, node) for obstacle in plugin.obstacles(node))

    def sample_size(self) -> int:
        """Return the least number of candidates after which the scheduler stops looking."""
        settings = self._state.profile.preemption
        resolvable = sum(map(self.is_resolvable, self._cluster.nodes.values()))
        return max(settings.min_candidates, resolvable * settings.min_candidates_percentage // 100)

    def _refusal(self) -> str:
        pod, behaviour = self._state.pod, self._state.behaviour
        if not self._state.profile.preemption.enabled:
            return f"the scheduler's profile has {NAME} disabled"
        if not pod.spec.may_preempt:
            return "its preemptionPolicy is Never"
        node = self._cluster.nodes.get(pod.nominated)
        if node is None or not self.is_resolvable(node):
            return ""
        leaving = [
            other.key
            for other in self.evictable(node.key)
            if other.terminating and (other.preempted or not behaviour.preemptors_wait_only_for_victims)
        ]
        return f"it is nominated for {node.key}, and waits for {name_some(leaving)} to end" if leaving else ""

    def _protected(self, pods: Sequence[Pod]) -> dict[str, str]:
        """Return the pods that would each break a budget if all were evicted in this order, with that budget."""
        protected: dict[str, str] = {}
        spent: Counter[str] = Counter()
        for pod in pods:
            for budget in self._budgets_of(pod):
                if pod.key not in budget.disrupted:
                    spent[budget.key] += 1
                    if spent[budget.key] > budget.disruptions_allowed:
                        protected.setdefault(pod.key, budget.key)
                        if self._state.behaviour.a_victim_spends_no_budget_after_a_broken_one:
                            break
        return protected

    def _budgets_of(self, pod: Pod) -> list[Budget]:
        """Return the budgets that cover the pod. Before 1.38 that is none with an empty selector, or for no labels."""
        if pod.namespaced_labels not in self._budgets:
            covering = self._cluster.budgets_covering(pod)
            if not self._state.behaviour.empty_budget_selector_covers_all:
                covering = [budget for budget in covering if budget.selector and pod.labels]
            self._budgets[pod.namespaced_labels] = covering
        return self._budgets[pod.namespaced_labels]
