"""The node must have room for the pod's requests, and for one more pod. By default the roomiest node scores best."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from streams.fit.devices.demand import device_resources, may_be_devices
from streams.fit.filter import Filter, Subject, name_some
from streams.fit.scorer import MAX_SCORE, Scorer, on_curve, rounded
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.kinds.pod_footprint import Footprint
from streams.policy import ENGINES
from streams.quantity import format_amount, is_extended
from streams.settings import Profile
from streams.state.cluster import NO_LOAD
from streams.state.setup import Setup
from streams.verdicts import Reason

POD_SLOTS = "pods"
_ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")

Usage = tuple[int, int, int]  # of one resource: requested without the pod, requested with it, and allocatable


@lru_cache(maxsize=8192)
def _needs(footprint: Footprint, profile: Profile, setup: Setup) -> tuple[tuple[str, int], ...]:
    ignored = {*profile.ignored_resources, *(engine.resource for engine in ENGINES)}
    ignored.update(resource for extender in setup.scheduler.extenders for resource in extender.ignored_resources)
    requests = footprint.requests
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

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._asked = self.needs = _needs(self.pod.footprint, subject.profile, subject.setup)
        self._devices: Collection[str] = ()
        if any(may_be_devices(name, subject.behaviour) for name, _ in self._asked):
            self.excusing_kinds = ("DeviceClass",)
            self._devices = device_resources(self.pod, self.state, subject.behaviour)
            self.needs = tuple(need for need in self._asked if need[0] not in self._devices)  # of every node

    def obstacles(self, node: Node) -> list[str]:
        requested, count = self._taken(node)
        allocatable = node.allocatable
        short = []
        for name, amount in self._needs_on(node):
            if amount > allocatable.get(name, 0) - requested.get(name, 0):
                short.append(name)
        if count >= allocatable.get(POD_SLOTS, 0):
            short.append(POD_SLOTS)
        return short

    def is_excusable(self, obstacle: str, node: Node) -> bool:
        return may_be_devices(obstacle, self.subject.behaviour) and not node.allocatable.get(obstacle)

    def describe(self, obstacle: str, node: Node) -> Reason:
        requested, count = self._taken(node)
        total = node.allocatable.get(obstacle, 0)
        if obstacle == POD_SLOTS:
            return Reason(self.name, f"is full at {total} pods", f"move {count - total + 1} of its pods")
        need = dict(self._asked)[obstacle]
        free = total - requested.get(obstacle, 0)
        wanted, left = f"needs {format_amount(obstacle, need)} {obstacle}", format_amount(obstacle, max(free, 0))
        shortfall = round((need - free) / max(need, 1), 4)
        if need > total:
            has = f"the node has only {format_amount(obstacle, total)}" if total else "the node has none"
            return Reason(self.name, f"{wanted}, {has}", f"request at most {left} {obstacle}", shortfall)
        message = f"{wanted}, {left} free"
        nominees = [other.key for other in self.subject.nominees(node.key) if other.footprint.requests.get(obstacle)]
        if nominees:
            message += f" after room held for {name_some(nominees)}"
        return Reason(self.name, message, f"free {format_amount(obstacle, need - free)} {obstacle}", shortfall)

    def spare(self, node: Node, gone: Sequence[Pod]) -> dict[str, int]:
        """What would be left of each resource that the pod needs, with it on the node and those pods off it."""
        requested, count = self._taken(node)
        spare = {POD_SLOTS: node.allocatable.get(POD_SLOTS, 0) - count + len(gone) - 1}
        for name, need in self._needs_on(node):
            freed = sum([other.footprint.requests.get(name, 0) for other in gone])
            spare[name] = node.allocatable.get(name, 0) - requested.get(name, 0) + freed - need
        return spare

    @staticmethod
    def spare_beside(spare: dict[str, int], other: Pod) -> dict[str, int] | None:
        """What is left of `spare` with the other pod back, or None if there is no room for it."""
        requests = other.footprint.requests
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
        """A resource that a device class stands behind is left to DynamicResources where the node advertises none."""
        if not self._devices:
            return self._asked
        return [need for need in self._asked if need[0] not in self._devices or node.allocatable.get(need[0])]

    def _taken(self, node: Node) -> tuple[dict[str, int], int]:
        load = self.state.loads.get(node.key, NO_LOAD)
        if node.key not in self.state.nominees:
            return load.requested, len(load.pods)
        requested = load.requested.copy()
        nominees = self.subject.nominees(node.key)
        for nominee in nominees:
            for resource, amount in nominee.footprint.requests.items():
                requested[resource] = requested.get(resource, 0) + amount
        return requested, len(load.pods) + len(nominees)


def usage_by_node(
    subject: Subject, resources: Sequence[str], nodes: Sequence[Node], *, padded: bool
) -> Iterator[tuple[Usage, ...]]:
    """For each node, the usage of each resource. One that does not count there has nothing allocatable.

    With `padded`, a container that requests no cpu or memory counts as using a little.
    """
    footprint, state = subject.pod.footprint, subject.state
    loads = [state.loads.get(node.key, NO_LOAD).requested for node in nodes]
    columns = []
    for name in resources:
        own = footprint.requests.get(name, 0)
        used = [load.get(name, 0) for load in loads]
        if padded:
            paddings = [state.score_index.padding]
            if subject.behaviour.pod_level_requests_are_scored:
                own += footprint.placed_padding.get(name, 0) + footprint.pod_level_padding.get(name, 0)
                paddings.append(state.score_index.pod_level_padding)
            else:
                own += footprint.padding.get(name, 0)
            for by_node in filter(None, (padding.get(name) for padding in paddings)):
                used = [amount + by_node.get(node.key, 0) for amount, node in zip(used, nodes, strict=True)]
            if not subject.behaviour.placed_sidecars_are_scored and (
                excess := state.score_index.sidecar_excess.get(name)
            ):
                used = [amount - excess.get(node.key, 0) for amount, node in zip(used, nodes, strict=True)]
        counts = own or name in _ALWAYS_SCORED
        totals = [node.allocatable.get(name, 0) if counts else 0 for node in nodes]
        columns.append(zip(used, [amount + own for amount in used], totals, strict=True))
    return zip(*columns, strict=True)


class NodeResourcesFitScore(Scorer):
    name = NodeResourcesFit.name

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._weights = [weight for _, weight in self.settings.resources]
        self.advantage, self._rate = {
            "LeastAllocated": ("more room left", self._by_room),
            "MostAllocated": ("less room left over", self._by_use),
            "RequestedToCapacityRatio": ("a utilization that the profile prefers", self._by_curve),
        }[self.settings.strategy]

    def scores(self, nodes: Sequence[Node]) -> list[int]:
        resources = [name for name, _ in self.settings.resources]
        return list(map(self._rate, usage_by_node(self.subject, resources, nodes, padded=True)))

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
