"""The node must have room for the pod's requests, and for one more pod."""

from functools import lru_cache

from streams.fit.filter import Filter, Subject, name_some
from streams.kinds.node import Node
from streams.kinds.pod_footprint import Footprint
from streams.policy import ENGINES
from streams.quantity import format_amount
from streams.settings import Profile
from streams.state.cluster import NO_LOAD
from streams.state.setup import Setup
from streams.verdicts import Reason

POD_SLOTS = "pods"


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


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

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self.needs = _needs(self.pod.footprint, subject.profile, subject.setup)

    def obstacles(self, node: Node) -> list[str]:
        requested, count = self._taken(node)
        allocatable = node.allocatable
        short = [name for name, amount in self.needs if amount > allocatable.get(name, 0) - requested.get(name, 0)]
        if count >= allocatable.get(POD_SLOTS, 0):
            short.append(POD_SLOTS)
        return short

    def describe(self, obstacle: str, node: Node) -> Reason:
        requested, count = self._taken(node)
        total = node.allocatable.get(obstacle, 0)
        if obstacle == POD_SLOTS:
            return Reason(self.name, f"is full at {total} pods", f"move {count - total + 1} of its pods")
        need = dict(self.needs)[obstacle]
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
