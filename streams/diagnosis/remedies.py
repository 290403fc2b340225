"""Puts cures together into remedies, and keeps those that place the pod when they are tried on the model."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import product

from streams.diagnosis.culprits import Culprit
from streams.diagnosis.cures import Cure, Preference, adding_a_node, cures_for
from streams.diagnosis.pools import NearMiss, Pools, Suitability
from streams.fit import Subject
from streams.fit.filter import name_some
from streams.fit.shape import shape_key
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.simulation import Simulation
from streams.simulation.nodes import is_lifecycle_taint
from streams.simulation.placing import first_fitting_node, gains_from_other_pods, is_queued, place_pods
from streams.state import ClusterState
from streams.state.setup import Setup
from streams.verdicts import Remedy

_MOST_STEPS = 2

Plan = tuple[Cure, ...]


class RemedyFinder:
    """For one state. What it learns of the pending pods serves every pod that is asked about."""

    def __init__(self, state: ClusterState, setup: Setup, most: int) -> None:
        self._most = most
        self._state = state
        self._setup = setup
        self._pending_by_shape: dict[Hashable, list[Pod]] = {}
        for pod in state.pending.values():
            if is_queued(pod, state, setup):
                self._pending_by_shape.setdefault(shape_key(pod), []).append(pod)
        self._is_stuck: dict[Hashable, bool] = {}
        self._frees: dict[str, int] = {}  # by the text of a plan that edits no pod

    def remedies(self, pools: Pools, culprit: Culprit | None) -> tuple[Remedy, ...]:
        pod = pools.subject.pod
        found: list[Remedy] = []
        sorts: set[Hashable] = set()
        has_single_step = False
        for sort, plan in _plans(pools, culprit):
            is_needless = sort in sorts or (len(plan) > 1 and has_single_step)
            if not is_needless and self._places(plan, pod):
                has_single_step |= len(plan) == 1 and plan[0].preference is not Preference.ADD_NODE
                sorts.add(sort)
                text = ", and ".join(cure.text for cure in plan)
                if not any(text == each.text for each in found):
                    found.append(Remedy(text, self._count_freed(plan, text, pod)))
            if len(found) == self._most:
                break
        return tuple(Remedy(each.text[0].upper() + each.text[1:], each.frees) for each in found)

    def _places(self, plan: Plan, pod: Pod) -> bool:
        with Simulation(self._state, self._setup) as simulation:
            _apply(plan, simulation, [pod])
            return first_fitting_node(simulation.subject(self._state.pods[pod.key])) is not None

    def _count_freed(self, plan: Plan, text: str, pod: Pod) -> int:
        edits_pods = any(cure.edit_pod for cure in plan)
        if not edits_pods and text in self._frees:
            return self._frees[text]
        replicas = self._replicas(pod)
        with Simulation(self._state, self._setup) as simulation:
            _apply(plan, simulation, replicas)
            touched = set(simulation.touched_nodes)
            hopeful = [
                pods
                for pods in self._pending_by_shape.values()
                if touched and first_fitting_node(simulation.subject(pods[0]), touched)
            ]
        keys = {each.key for pods in hopeful if self._fits_nowhere(pods[0]) for each in pods}
        keys.update(each.key for each in replicas)

        def choose(subject: Subject) -> Node | None:
            anywhere = gains_from_other_pods(subject.pod) or subject.pod.owner == pod.owner
            return first_fitting_node(subject, None if anywhere else touched)

        with Simulation(self._state, self._setup) as simulation:
            _apply(plan, simulation, replicas)
            freed = len(place_pods(simulation, filter(None, map(self._state.pending.get, keys)), choose))
        if not edits_pods:
            self._frees[text] = freed
        return freed

    def _replicas(self, pod: Pod) -> list[Pod]:
        """The pod, and the stuck pods that an edit of its manifest would change too."""
        alike = [
            pods
            for pods in self._pending_by_shape.values()
            if (pods[0].rules, pods[0].footprint) == (pod.rules, pod.footprint)
        ]
        others = [each for pods in alike if self._fits_nowhere(pods[0]) for each in pods]
        return [pod, *(each for each in others if each.owner == pod.owner and each.key != pod.key)]

    def _fits_nowhere(self, pod: Pod) -> bool:
        if shape_key(pod) not in self._is_stuck:
            self._is_stuck[shape_key(pod)] = first_fitting_node(Subject(pod, self._state, self._setup)) is None
        return self._is_stuck[shape_key(pod)]


def _apply(plan: Plan, simulation: Simulation, replicas: Sequence[Pod]) -> None:
    for cure in plan:
        if cure.edit_cluster:
            cure.edit_cluster(simulation)
        for pod in replicas if cure.edit_pod else ():
            assert cure.edit_pod
            simulation.put_pod(cure.edit_pod(simulation.state.pods[pod.key]))


def _plans(pools: Pools, culprit: Culprit | None) -> Iterator[tuple[Hashable, Plan]]:
    """Best first, each with its sort. Of one sort, such as adding a node, the first that works is enough."""
    if culprit:
        yield Preference.UNDO, (Cure(_undoing(culprit), Preference.UNDO, culprit.undo),)
    undone = culprit.nodes if culprit else ()
    plans: list[tuple[Hashable, Plan]] = []
    for candidate in _one_of_each_sort(pools.nearest):
        if cure := adding_a_node(pools, candidate):
            plans.append(((cure.preference,), (cure,)))
        if candidate.node.key not in undone:
            plans += _plans_for(pools, candidate)
    yield from sorted(plans, key=lambda each: (len(each[1]), max(cure.preference for cure in each[1])))
    other_pools = [each for each in pools.candidates if each.suitability is Suitability.TAINTED]
    if other_pools and pools.nearest[0].suitability is not Suitability.TAINTED:
        node = other_pools[0].node
        for _, plan in _plans_for(pools, other_pools[0])[:1]:
            text = f"{plan[-1].text}, if it may use {node.key}, which is set aside for other pods"
            yield Suitability.TAINTED.name, (*plan[:-1], plan[-1]._replace(text=text))


def _plans_for(pools: Pools, candidate: NearMiss) -> list[tuple[Hashable, Plan]]:
    """Every way to take all obstacles off one node, if they are few."""
    by_plugin = {reason.plugin: cures_for(pools, candidate.node, reason) for reason in candidate.reasons}
    # Where a plugin has no cure, another's may serve for both, as for a cordon and its taint.
    choices = {plugin: cures for plugin, cures in by_plugin.items() if cures}
    if not 0 < len(choices) <= _MOST_STEPS:
        return []
    plans = [tuple({cure.text: cure for cure in plan}.values()) for plan in product(*choices.values())]
    return [((*choices, *(cure.preference for cure in plan)), plan) for plan in plans]


def _one_of_each_sort(candidates: Sequence[NearMiss]) -> list[NearMiss]:
    """The nearest two nodes for each set of objecting plugins."""
    sorts: dict[frozenset[str], list[NearMiss]] = {}
    for candidate in candidates:
        sorts.setdefault(frozenset(reason.plugin for reason in candidate.reasons), []).append(candidate)
    return [candidate for alike in sorts.values() for candidate in alike[:2]]


def _undoing(culprit: Culprit) -> str:
    change, names = culprit.changes[-1], name_some(culprit.keys)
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
