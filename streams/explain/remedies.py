"""Puts steps together into remedies, and keeps those that place the pod when they are tried on a fork."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import product

from streams.api.node import Node
from streams.api.node_lifecycle import is_lifecycle_taint
from streams.api.pod import Pod
from streams.cache.cluster import ClusterState, Fork
from streams.explain.blocking_change import BlockingChange
from streams.explain.pools import NearMiss, Pools, Suitability
from streams.explain.remedy_steps import Preference, RemedyStep, adding_a_node, steps_for
from streams.framework.binding import gains_from_other_pods, is_queued, place_pods
from streams.framework.cycle import SchedulingCycle
from streams.framework.signature import pod_signature
from streams.verdicts import Remedy
from streams.wording import name_some

_MOST_STEPS = 2

Plan = tuple[RemedyStep, ...]


class RemedyFinder:
    """The search for remedies in one state of the cluster.

    What it learns of the pending pods serves every pod that is asked about.
    """

    def __init__(self, cluster: ClusterState, most: int) -> None:
        self._most = most
        self._cluster = cluster
        self._pending_by_signature: dict[Hashable, list[Pod]] = {}
        for pod in cluster.pending.values():
            if is_queued(pod, cluster):
                self._pending_by_signature.setdefault(pod_signature(pod), []).append(pod)
        self._is_stuck: dict[Hashable, bool] = {}
        self._frees: dict[str, int] = {}  # by the text of a plan that edits no pod

    def remedies(self, pools: Pools, blocking: BlockingChange | None) -> tuple[Remedy, ...]:
        pod = pools.cycle.pod
        found: list[Remedy] = []
        categories: set[Hashable] = set()
        has_single_step = False
        for category, plan in _plans(pools, blocking):
            is_needless = category in categories or (len(plan) > 1 and has_single_step)
            if not is_needless and self._places(plan, pod):
                has_single_step |= len(plan) == 1 and plan[0].preference is not Preference.ADD_NODE
                categories.add(category)
                text = ", and ".join(step.text for step in plan)
                if not any(text == remedy.text for remedy in found):
                    found.append(Remedy(text, self._count_freed(plan, text, pod)))
            if len(found) == self._most:
                break
        return tuple(Remedy(remedy.text[0].upper() + remedy.text[1:], remedy.frees) for remedy in found)

    def count_placed(self, pod: Pod, step: RemedyStep) -> int:
        """Return how many pending pods the step places, or zero if it does not place this one."""
        return self._count_freed((step,), "", pod) if self._places((step,), pod) else 0

    def _places(self, plan: Plan, pod: Pod) -> bool:
        with self._cluster.fork() as fork:
            _apply(plan, fork, [pod])
            return any(SchedulingCycle(self._cluster.pods[pod.key], self._cluster).feasible_nodes())

    def _count_freed(self, plan: Plan, text: str, pod: Pod) -> int:
        is_for_any_pod = bool(text) and not any(step.edit_pod for step in plan)
        if is_for_any_pod and text in self._frees:
            return self._frees[text]
        replicas = self._replicas(pod)
        with self._cluster.fork() as fork:
            _apply(plan, fork, replicas)
            touched = sorted(fork.touched_nodes)
            candidates = [
                pods
                for pods in self._pending_by_signature.values()
                if touched and any(SchedulingCycle(pods[0], self._cluster).feasible_nodes(touched))
            ]
        keys = {member.key for pods in candidates if self._fits_nowhere(pods[0]) for member in pods}
        keys.update(replica.key for replica in replicas)

        def choose(cycle: SchedulingCycle) -> Node | None:
            anywhere = gains_from_other_pods(cycle.pod) or cycle.pod.owner == pod.owner
            return next(cycle.feasible_nodes(None if anywhere else touched), None)

        with self._cluster.fork() as fork:
            _apply(plan, fork, replicas)
            freed = len(place_pods(fork, filter(None, map(self._cluster.pending.get, keys)), choose))
        if is_for_any_pod:
            self._frees[text] = freed
        return freed

    def _replicas(self, pod: Pod) -> list[Pod]:
        """Return the pod, and the stuck pods that an edit of its manifest would change too."""
        alike = [
            pods
            for pods in self._pending_by_signature.values()
            if (pods[0].spec, pods[0].resources) == (pod.spec, pod.resources)
        ]
        others = [member for pods in alike if self._fits_nowhere(pods[0]) for member in pods]
        return [pod, *(replica for replica in others if replica.owner == pod.owner and replica.key != pod.key)]

    def _fits_nowhere(self, pod: Pod) -> bool:
        if pod_signature(pod) not in self._is_stuck:
            self._is_stuck[pod_signature(pod)] = not any(SchedulingCycle(pod, self._cluster).feasible_nodes())
        return self._is_stuck[pod_signature(pod)]


def _apply(plan: Plan, fork: Fork, replicas: Sequence[Pod]) -> None:
    for step in plan:
        if step.edit_cluster:
            step.edit_cluster(fork)
        for pod in replicas if step.edit_pod else ():
            assert step.edit_pod
            fork.put_pod(step.edit_pod(fork.cluster.pods[pod.key]))


def _plans(pools: Pools, blocking: BlockingChange | None) -> Iterator[tuple[Hashable, Plan]]:
    """Yield the plans, best first, each with its category.

    In a category, such as adding a node, the first that works is enough.
    """
    if blocking:
        yield Preference.UNDO, (RemedyStep(_undoing(blocking), Preference.UNDO, blocking.undo),)
    undone = blocking.nodes if blocking else ()
    plans: list[tuple[Hashable, Plan]] = []
    for candidate in _one_of_each_category(pools.nearest):
        if step := adding_a_node(pools, candidate):
            plans.append(((step.preference,), (step,)))
        if candidate.node.key not in undone:
            plans += _plans_for(pools, candidate)
    yield from sorted(plans, key=lambda item: (len(item[1]), max(step.preference for step in item[1])))
    other_pools = [candidate for candidate in pools.candidates if candidate.suitability is Suitability.TAINTED]
    if other_pools and pools.nearest[0].suitability is not Suitability.TAINTED:
        node = other_pools[0].node
        for _, plan in _plans_for(pools, other_pools[0])[:1]:
            text = f"{plan[-1].text}, if it may use {node.key}, which is set aside for other pods"
            yield Suitability.TAINTED.name, (*plan[:-1], plan[-1]._replace(text=text))


def _plans_for(pools: Pools, candidate: NearMiss) -> list[tuple[Hashable, Plan]]:
    """Return every way to take all obstacles off one node, if they are few."""
    by_plugin = {reason.plugin: steps_for(pools, candidate.node, reason) for reason in candidate.reasons}
    # Where a plugin has no remedy, another's may serve for both, as for a cordon and its taint.
    choices = {plugin: steps for plugin, steps in by_plugin.items() if steps}
    if not 0 < len(choices) <= _MOST_STEPS:
        return []
    plans = [tuple({step.text: step for step in plan}.values()) for plan in product(*choices.values())]
    return [((*choices, *(step.preference for step in plan)), plan) for plan in plans]


def _one_of_each_category(candidates: Sequence[NearMiss]) -> list[NearMiss]:
    """Return the nearest two nodes for each set of rejecting plugins."""
    categories: dict[frozenset[str], list[NearMiss]] = {}
    for candidate in candidates:
        categories.setdefault(frozenset(reason.plugin for reason in candidate.reasons), []).append(candidate)
    return [candidate for alike in categories.values() for candidate in alike[:2]]


def _undoing(blocking: BlockingChange) -> str:
    change, names = blocking.changes[-1], name_some(blocking.keys)
    old, new = change.old, change.new
    if not isinstance(old, Node):
        verb = "delete" if old is None else "restore" if new is None else "undo the change to"
        return f"{verb} the {change.kind} {names}"
    if not isinstance(new, Node):
        return f"replace the lost node {names}"
    taints = [taint for taint in new.taints if taint not in old.taints]
    if new.unschedulable and (not old.unschedulable or (taints and all(map(is_lifecycle_taint, taints)))):
        return f"uncordon {names}"
    if taints and all(map(is_lifecycle_taint, taints)):
        return f"bring {names} back into service"
    steps = [f"remove the taint {name_some(map(str, taints))}"] if taints else []
    if labels := [f"{key}={value}" for key, value in old.labels.items() if new.labels.get(key) != value]:
        steps.append(f"restore the label {name_some(labels)}")
    return f"{' and '.join(steps) or 'undo that change'} on {names}"
