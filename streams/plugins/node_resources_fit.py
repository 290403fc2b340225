"""The node must have room for the pod's requests, and for one more pod. By default the roomiest node scores best."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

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

Usage = tuple[int, int, int]  # of one resource: requested without the pod, requested with it, and allocatable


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
        if any(may_be_devices(name, state.behaviour) for name, _ in self._asked):
            self.excusing_kinds = ("DeviceClass",)
            self._devices = device_resources(self.pod, self.cluster, state.behaviour)
            self.needs = tuple(need for need in self._asked if need[0] not in self._devices)  # of every node

    def obstacles(self, node: Node) -> list[str]:
        info = self.state.node_info(node.key)
        short = [name for name, amount in self._needs_on(node) if amount > info.free(name)]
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


def usage_by_node(
    state: CycleState, resources: Sequence[str], nodes: Sequence[Node], *, padded: bool
) -> Iterator[tuple[Usage, ...]]:
    """Yield each node's usage of each resource. A resource that does not count there has nothing allocatable.

    With `padded`, a container that requests no cpu or memory counts as using a little.
    """
    pod_resources, cluster = state.pod.resources, state.cluster
    requested = [cluster.node_info(node.key).requested for node in nodes]
    columns = []
    for name in resources:
        own = pod_resources.requests.get(name, 0)
        used = [amounts.get(name, 0) for amounts in requested]
        if padded:
            paddings = [cluster.score_index.padding]
            if state.behaviour.pod_level_requests_are_scored:
                own += pod_resources.placed_padding.get(name, 0) + pod_resources.pod_level_padding.get(name, 0)
                paddings.append(cluster.score_index.pod_level_padding)
            else:
                own += pod_resources.padding.get(name, 0)
            for by_node in filter(None, (padding.get(name) for padding in paddings)):
                used = [amount + by_node.get(node.key, 0) for amount, node in zip(used, nodes, strict=True)]
            if not state.behaviour.placed_sidecars_are_scored and (
                excess := cluster.score_index.sidecar_excess.get(name)
            ):
                used = [amount - excess.get(node.key, 0) for amount, node in zip(used, nodes, strict=True)]
        counts = own or name in _ALWAYS_SCORED
        totals = [node.allocatable.get(name, 0) if counts else 0 for node in nodes]
        columns.append(zip(used, [amount + own for amount in used], totals, strict=True))
    return zip(*columns, strict=True)


class NodeResourcesFitScore(Scorer):
    name = NodeResourcesFit.name

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        self._weights = [weight for _, weight in self.settings.resources]
        self.advantage, self._rate = {
            "LeastAllocated": ("more room left", self._by_room),
            "MostAllocated": ("less room left over", self._by_use),
            "RequestedToCapacityRatio": ("a utilization that the profile prefers", self._by_curve),
        }[self.settings.strategy]

    def scores(self, nodes: Sequence[Node]) -> list[int]:
        resources = [name for name, _ in self.settings.resources]
        return list(map(self._rate, usage_by_node(self.state, resources, nodes, padded=True)))

    def _by_room(self, usage: Sequence[Usage]) -> int:
        points = weights = 0
        for (_, used, total), weight in zip(usage, self._weights, strict=True):
            if total:
                points += weight * (MAX_SCORE * (total - used) // total) if used < total else 0
                weights += weight
        return points // (weights or 1)

    def _by_use(self, usage: Sequence[Usage]) -> int:
        return self._by_room([(0, max(total - used, 0), total) for _, used, total in usage])

    def _by_curve(self, usage: Sequence[Usage]) -> int:
        points = weights = 0
        for (_, used, total), weight in zip(usage, self._weights, strict=True):
            # A resource that scores nothing is left out of the mean.
            if total and (score := on_curve(self.settings.resource_curve, used, total)):
                points, weights = points + weight * score, weights + weight
        return rounded(points / (weights or 1))
