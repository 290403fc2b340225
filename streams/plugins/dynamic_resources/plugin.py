"""The node must reach the devices that the pod's claims hold, and have free ones for those that hold none yet."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Final

from streams.api.devices.resource_claim import ResourceClaim
from streams.api.node import Node
from streams.api.pod import Pod
from streams.cache.changes import Change
from streams.plugins.dynamic_resources.allocation import allocate, usage_for
from streams.plugins.dynamic_resources.demand import Demand, device_resources, held_back
from streams.plugins.dynamic_resources.errors import AttemptFails, NodeFails, Undecided
from streams.plugins.dynamic_resources.offers import NodeDevices
from streams.plugins.dynamic_resources.search import find_devices
from streams.plugins.dynamic_resources.shortage import PLUGIN, Shortage
from streams.plugins.dynamic_resources.usage import Usage
from streams.plugins.interface import CycleState, Filter, Scorer, relative_to_best
from streams.verdicts import Reason

_DEVICE_KINDS: Final = ("DeviceClass", "ResourceSlice", "ResourceClaim", "DeviceTaintRule")
_MOST_ALTERNATIVES: Final = 8
_MOST_CONSUMERS: Final = 256
_FAILED_ATTEMPT: Final = 'running "DynamicResources" filter plugin'
_SHORTAGE: Final = "cannot allocate all claims"
_UNDECLARED: Final = re.compile(r"node does not declare the (\S+) feature")


def device_complaint(pod: Pod) -> str:
    """Return the words in the scheduler's last message that this filter goes by, if it has any."""
    return _complaint_in(pod.rejection or "")


@lru_cache(maxsize=4096)  # every scheduling cycle asks
def _complaint_in(message: str) -> str:
    if _FAILED_ATTEMPT in message:
        return _FAILED_ATTEMPT
    undeclared = _UNDECLARED.search(message)
    return undeclared[0] if undeclared else _SHORTAGE if _SHORTAGE in message else ""


class DynamicResources(Filter[Reason | Shortage]):
    name = PLUGIN
    phrases = (
        _SHORTAGE,
        r"cannot fit resource",
        r"cannot schedule extended resource claim",
        r"resourceclaim (in use|not available on the node)",
        r"invalid resource pools were encountered",
        r"claim \S+, request \S+: asks for all devices, but resource pool \S+ is currently .*",
        r"timed out trying to allocate devices",
        r"request \S+: device class \S+ does not exist",
        r"resource claim \S+ is in the process of being allocated",
        r"ResourceClaim is being allocated for another pod",
        r"node does not declare the \S+ feature",
        r'resourceclaim(\.resource\.k8s\.io)? "[^"]*" (not found|is being deleted)',
        r'could not find \S*ResourceClaim "[^"]*"',
        r'pod "[^"]*": ResourceClaim not created yet',
        r"ResourceClaim \S+ was not created for [pP]od.*",
        rf"{_FAILED_ATTEMPT}.*",
    )
    reads = ("Node", "Pod", *_DEVICE_KINDS)
    may_doubt = True

    @classmethod
    def applies(cls, state: CycleState) -> bool:
        pod, behaviour = state.pod, state.behaviour
        # Where device classes cannot be seen, only the scheduler's words show that one stands behind a resource.
        asks = pod.device_claims or device_resources(pod, state.cluster, behaviour) or device_complaint(pod)
        return behaviour.device_claims and bool(asks)

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        self._demand = Demand(self.pod, self.cluster, state.behaviour)
        self._everywhere = list(self._problems())
        if not self._everywhere and device_complaint(self.pod) == _FAILED_ATTEMPT:
            self._everywhere = self._failure_on_any_node()
        self.rejects_every_node = bool(self._everywhere)
        # Which devices need a feature of the kubelet is not modelled, so only the scheduler's words tell.
        undeclared = _UNDECLARED.match(device_complaint(self.pod))
        self._feature = undeclared[1] if undeclared else ""

    def obstacles(self, node: Node) -> list[Reason | Shortage]:
        if self._everywhere:
            return [*self._everywhere]
        found: list[Reason | Shortage] = [
            Reason(self.name, f"cannot reach the devices that the claim {claim.key} already holds")
            for claim in self._demand.claims
            if claim.allocation and claim.allocation.nodes and not claim.allocation.nodes.matches(node.key, node.labels)
        ]
        if self._feature and self._feature not in node.declared_features:
            found.append(
                self._unknown(f"does not declare the feature {self._feature}, which the pod's devices may need")
            )
        try:
            if shortage := self._shortage(node):
                found.append(shortage)
        except NodeFails as failure:
            found.append(Reason(self.name, str(failure)))
        except Undecided as doubt:
            found.append(self._unknown(str(doubt)))
        return found

    def describe(self, obstacle: Reason | Shortage, node: Node) -> Reason:
        return obstacle.reason() if isinstance(obstacle, Shortage) else obstacle

    def more_objects_may_lift(self, obstacle: object) -> bool:
        return True

    def is_affected_by(self, change: Change) -> bool:
        if change.kind != "ResourceClaim" or self.pod.key in self.cluster.devices.users_of(change.old, change.new):
            return True
        # Another pod's claim matters by what it holds, or by what it is about to hold if that pod is assumed.
        before, after = (
            claim.allocation if isinstance(claim, ResourceClaim) else None for claim in (change.old, change.new)
        )
        users = self.cluster.devices.users_of(change.old, change.new)
        return before != after or any(key in self.cluster.assumed_pods for key in users)

    @cached_property
    def _usage(self) -> Usage:
        return usage_for(self.pod, self.cluster, self.state.behaviour)

    def _shortage(self, node: Node) -> Shortage | None:
        claims = self._demand.to_allocate(node)
        if not claims:
            return None
        devices = NodeDevices(node, self.cluster.devices, self._usage, self.state.behaviour)
        is_served = find_devices([claim.spec for claim in claims], devices) is not None
        return None if is_served else Shortage(claims, devices, self.cluster)

    def _problems(self) -> Iterator[Reason]:
        """Yield the problems with the pod's claims that hold on every node."""
        if problem := held_back(self.pod, self.cluster):
            yield Reason(self.name, problem)
            return
        for claim in self._demand.claims:
            yield from self._claim_problems(claim)
        requests = [
            request for claim in self._demand.unallocated for listed in claim.spec.requests for request in listed
        ]
        for name in sorted({*(request.device_class for request in requests), *self._demand.resources.values()}):
            device_class = self.cluster.devices.classes.get(name)
            if device_class is None:
                yield Reason(self.name, f"the device class {name} does not exist", f"create the device class {name}")
            elif field := device_class.unknown_field:
                yield self._unknown(f"the device class {name} uses the field {field}, which is not modelled")

    def _claim_problems(self, claim: ResourceClaim) -> Iterator[Reason]:
        named, is_reserved = f"the device claim {claim.key}", claim.is_reserved_for(self.pod.uid)
        if claim.is_for_extended_resources and not is_reserved:
            yield Reason(self.name, f"{named} is left from an earlier attempt, and the scheduler must delete it first")
        elif claim.allocation is None:
            if claim.spec.unknown_field:
                yield self._unknown(f"{named} uses the field {claim.spec.unknown_field}, which is not modelled")
            users = self.cluster.devices.claim_users.get(claim.key, ())
            if assumed := sorted(key for key in users if key != self.pod.key and key in self.cluster.assumed_pods):
                yield Reason(self.name, f"{named} is being allocated for {assumed[0]}", holders=(assumed[0],))
        elif claim.allocation.has_failed:
            yield Reason(self.name, f"{named} holds a device that its driver could not prepare")
        elif not is_reserved and len(claim.consumers) >= _MOST_CONSUMERS:
            holders = tuple(sorted(key for key, _ in claim.consumers))
            yield Reason(self.name, f"{named} already has {_MOST_CONSUMERS} pods, which is its limit", holders=holders)
        elif not (is_reserved or claim.allocation.is_ready):
            yield self._unknown(f"{named} holds a device that is not ready, and the wait for it may have timed out")

    def _failure_on_any_node(self) -> list[Reason]:
        """Return the error that some node's devices would raise.

        An error on one node ends the attempt, so while it lasts the nodes that would do are of no use.
        """
        for name in sorted(self.cluster.nodes):
            try:
                self._shortage(self.cluster.nodes[name])
            except AttemptFails as failure:
                return [self._unknown(f"each attempt may end in an error, since on {name} {failure}")]
            except Undecided as doubt:
                return [self._unknown(f"the last attempt ended in an error, and on {name} {doubt}")]
        return []

    def _unknown(self, message: str) -> Reason:
        return Reason(self.name, message, doubt="unmodelled")


class DynamicResourcesScore(Scorer):
    name = PLUGIN
    weight = 2
    advantage = "devices that come earlier in a claim's prioritized list"

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        self.reads = _DEVICE_KINDS if self.pod.device_claims else ()

    def scores(self, nodes: Sequence[Node]) -> list[int] | None:
        if not (self.pod.device_claims and self.state.behaviour.device_preferences_are_scored):
            return None
        allocations = (allocate(self.pod, node, self.cluster, self.state.behaviour) or () for node in nodes)
        return relative_to_best([sum(map(_points, claims)) for claims in allocations])


def _points(claim: ResourceClaim) -> int:
    chosen = {
        allocated.request
        for allocated in (claim.allocation.devices if claim.allocation else ())
        if "/" in allocated.request
    }
    ranked = (ranked_request for alternatives in claim.spec.requests for ranked_request in enumerate(alternatives))
    return sum(_MOST_ALTERNATIVES - rank for rank, request in ranked if request.name in chosen)
