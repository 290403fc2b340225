"""The node must have room for the pod's requests, and for one more pod. By default the roomiest node scores best."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from streams.api.node import Node
from streams.api.pod import Pod
from streams.api.pod.resources import PodResources
from streams.cache.node_info import POD_SLOTS
from streams.cache.setup import Setup
from streams.plugins.dynamic_resources.demand import device_resources, may_be_devices
from streams.plugins.interface import MAX_SCORE, CycleState, Filter, Scorer, on_curve, rounded
from streams.quantity import format_amount, is_extended
from streams.settings import Profile
from streams.tas.engine import ENGINES
from streams.verdicts import Reason
from streams.wording import name_some

_ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")
_ADVANTAGES = {
    "LeastAllocated": "more room left",
    "MostAllocated": "less room left over",
    "RequestedToCapacityRatio": "a utilization that the profile prefers",
}


@lru_cache(maxsize=8192)
def _needs(pod_resources: PodResources, profile: Profile, setup: Setup) -> tuple[tuple[str, int], ...]:
    ignored = {*profile.ignored_resources, *(engine.resource for engine in ENGINES)}
    ignored.update(resource for extender in setup.scheduler.extenders for resource in extender.ignored_resources)
    requests = pod_resources.requests
    if setup.behaviour.zero_requests_always_fit:
        requests = {resource: amount for resource, amount in requests.items() if amount}
    elif any(requests.values()) or requests.keys() - {"cpu", "memory", "ephemeral-storage"}:
        requests = {"cpu": 0, "memory": 0, "ephemeral-storage": 0} | requests
    else:
        requests = {}
    return tuple(
        (resource, amount)
        for resource, amount in requests.items()
        if not (
            is_extended(resource) and (resource in ignored or resource.split("/")[0] in profile.ignored_resource_groups)
        )
    )


class NodeResourcesFit(Filter[str]):
    name = "NodeResourcesFit"
    phrases = (r"Insufficient \S+", r"Too many pods")
    reads = ("Node", "Pod")
    local = True
    yields_to_preemption = True

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        self._asked = self.needs = _needs(self.pod.resources, state.profile, state.setup)
        self._devices: Collection[str] = ()
        if state.behaviour.devices_as_extended_resources and any(
            may_be_devices(name, state.behaviour) for name, _ in self._asked
        ):
            self.excusing_kinds = ("DeviceClass",)
            self._devices = device_resources(self.pod, self.cluster, state.behaviour)
            self.needs = tuple(need for need in self._asked if need[0] not in self._devices)  # of every node

    def obstacles(self, node: Node) -> list[str]:
        info = self.state.node_info(node.key)
        short = [] if info.has_free(self._asked) else [name for name, n in self._needs_on(node) if n > info.free(name)]
        if info.free(POD_SLOTS) < 1:
            short.append(POD_SLOTS)
        return short

    def is_excusable(self, obstacle: str, node: Node) -> bool:
        return may_be_devices(obstacle, self.state.behaviour) and not node.allocatable.get(obstacle)

    def describe(self, obstacle: str, node: Node) -> Reason:
        free, total = self.state.node_info(node.key).free(obstacle), node.allocatable.get(obstacle, 0)
        if obstacle == POD_SLOTS:
            return Reason(self.name, f"is full at {total} pods", f"move {1 - free} of its pods")
        need = dict(self._asked)[obstacle]
        wanted, left = f"needs {format_amount(obstacle, need)} {obstacle}", format_amount(obstacle, max(free, 0))
        shortfall = round((need - free) / max(need, 1), 4)
        if need > total:
            has = f"the node has only {format_amount(obstacle, total)}" if total else "the node has none"
            return Reason(
                self.name, f"{wanted}, {has}", f"request at most {left} {obstacle}", shortfall, summary=wanted
            )
        message = f"{wanted}, {left} free"
        nominees = [other.key for other in self.state.nominees(node.key) if other.resources.requests.get(obstacle)]
        if nominees:
            message += f" after room held for {name_some(nominees)}"
        return Reason(
            self.name, message, f"free {format_amount(obstacle, need - free)} {obstacle}", shortfall, summary=wanted
        )

    def spare(self, node: Node, gone: Sequence[Pod]) -> dict[str, int]:
        """Return what would be left of each resource that the pod needs, with it on the node and those pods off it."""
        info = self.state.node_info(node.key)
        spare = {POD_SLOTS: info.free(POD_SLOTS) + len(gone) - 1}
        for name, need in self._needs_on(node):
            freed = sum([other.resources.requests.get(name, 0) for other in gone])
            spare[name] = info.free(name) + freed - need
        return spare

    @staticmethod
    def spare_beside(spare: dict[str, int], other: Pod) -> dict[str, int] | None:
        """Return what is left of `spare` with the other pod back, or None if there is no room for it."""
        requests = other.resources.requests
        left = {name: amount - requests.get(name, name == POD_SLOTS) for name, amount in spare.items()}
        return left if min(left.values()) >= 0 else None

    def obstacles_without(self, node: Node, gone: Sequence[Pod]) -> list[str]:
        return [name for name, amount in self.spare(node, gone).items() if amount < 0]

    def reasons_without(self, node: Node, gone: Sequence[Pod]) -> list[Reason]:
        spare, needs = self.spare(node, gone), dict(self._asked)
        reasons = [self.describe(POD_SLOTS, node)] if spare.pop(POD_SLOTS) < 0 else []
        for name, amount in spare.items():
            if amount < 0:
                need, free = format_amount(name, needs[name]), format_amount(name, max(needs[name] + amount, 0))
                shortfall = round(-amount / max(needs[name], 1), 4)
                reasons.append(Reason(self.name, f"needs {need} {name}, {free} free", shortfall=shortfall))
        return reasons

    def is_resolvable(self, obstacle: str, node: Node) -> bool:
        return obstacle == POD_SLOTS or dict(self._asked)[obstacle] <= node.allocatable.get(obstacle, 0)

    def _needs_on(self, node: Node) -> Sequence[tuple[str, int]]:
        """Return what the pod needs of this node.

        A resource that a device class stands behind is left to DynamicResources where the node advertises none.
        """
        if not self._devices:
            return self._asked
        return [need for need in self._asked if need[0] not in self._devices or node.allocatable.get(need[0])]


def scored_requests(state: CycleState, resources: Iterable[str]) -> dict[str, int]:
    """Return the pod's request of each of the resources that count in its scores."""
    requests = state.pod.resources.requests
    return {name: requests.get(name, 0) for name in resources if requests.get(name) or name in _ALWAYS_SCORED}


class _Scored(NamedTuple):
    """A resource that is scored. A container that requests no cpu or memory counts as using a little."""

    name: str
    weight: int
    own: int
    corrections: list[tuple[int, Mapping[str, int]]]  # a sign, and an amount by node


class NodeResourcesFitScore(Scorer):
    name = NodeResourcesFit.name

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        requests = scored_requests(state, dict(self.settings.resources))
        self._resources = [
            self._padded(name, weight, requests[name]) for name, weight in self.settings.resources if name in requests
        ]
        self._strategy = self.settings.strategy
        self.advantage = _ADVANTAGES[self._strategy]

    def _padded(self, name: str, weight: int, own: int) -> _Scored:
        pod_resources, index, behaviour = self.pod.resources, self.cluster.score_index, self.state.behaviour
        corrections = [(1, index.padding)]
        if behaviour.pod_level_requests_are_scored:
            own += pod_resources.placed_padding.get(name, 0) + pod_resources.pod_level_padding.get(name, 0)
            corrections.append((1, index.pod_level_padding))
        else:
            own += pod_resources.padding.get(name, 0)
        if not behaviour.placed_sidecars_are_scored:
            corrections.append((-1, index.sidecar_excess))
        return _Scored(name, weight, own, [(sign, amounts[name]) for sign, amounts in corrections if name in amounts])

    def scores(self, nodes: Sequence[Node]) -> list[int]:
        scores, strategy, node_info = [], self._strategy, self.cluster.node_info
        is_rounded = strategy == "RequestedToCapacityRatio"
        for node in nodes:
            points = weights = 0
            requested = node_info(node.key).requested
            for name, weight, own, corrections in self._resources:
                if not (total := node.allocatable.get(name)):
                    continue
                used = requested.get(name, 0) + own
                for sign, by_node in corrections:
                    if by_node:
                        used += sign * by_node.get(node.key, 0)
                if strategy == "LeastAllocated":
                    score = MAX_SCORE * (total - used) // total if used < total else 0
                elif strategy == "MostAllocated":
                    score = MAX_SCORE * min(used, total) // total
                elif not (score := on_curve(self.settings.resource_curve, used, total)):
                    continue  # a resource that scores nothing is left out of the mean
                points += weight * score
                weights += weight
            scores.append(rounded(points / (weights or 1)) if is_rounded else points // (weights or 1))
        return scores
