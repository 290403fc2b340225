"""What a pod asks of devices: the claims that it names, and the extended resources that device classes stand behind."""

from collections.abc import Hashable

from streams.kinds.devices import CLASS_RESOURCE_PREFIX
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.kinds.resource_claim import ClaimSpec, ResourceClaim
from streams.quantity import is_extended
from streams.state import ClusterState
from streams.versions import Behaviour


def may_be_devices(resource: str, behaviour: Behaviour) -> bool:
    """Whether a device class could stand behind the resource."""
    return behaviour.devices_as_extended_resources and (
        is_extended(resource) or resource.startswith(CLASS_RESOURCE_PREFIX)
    )


def device_resources(pod: Pod, state: ClusterState, behaviour: Behaviour) -> dict[str, str]:
    """The class behind each of the pod's extended resources that has one. It serves on nodes that advertise none."""
    if not (state.devices.classes and behaviour.devices_as_extended_resources):
        return {}
    asked = (name for name, amount in pod.footprint.requests.items() if amount and may_be_devices(name, behaviour))
    return {name: device_class.key for name in asked if (device_class := state.devices.class_behind(name))}


def held_back(pod: Pod, state: ClusterState) -> str | None:
    """Why the scheduler does not even try the pod, as a clause. Such a pod gets no condition and no Event."""
    for named in pod.device_claims:
        claim = state.devices.claims.get(named.key)
        if not named.key:
            return f"the device claim {named.name} has not been made from its template yet"
        if claim is None:
            return f"the device claim {named.key} does not exist"
        if claim.terminating:
            return f"the device claim {named.key} is being deleted"
        if named.is_generated and claim.owner_uid != pod.uid:
            return f"the device claim {named.key} was not created for this pod"
    return None


def demand_key(pod: Pod, state: ClusterState) -> Hashable:
    """Equal for pods whose claims differ only in name, as those of replicas do until they are allocated."""
    if not (pod.device_claims or pod.uid in state.devices.extended_claims):
        return ()
    claims = state.devices.claims_of(pod)
    is_fresh = not any(claim.allocation or claim.is_for_extended_resources for claim in claims)
    is_own = all(named.is_generated for named in pod.device_claims) and not held_back(pod, state)
    return tuple(claim.spec for claim in claims) if is_fresh and is_own else pod.uid


class Demand:
    """A pod's claims as they are now, and what is still to be allocated for it."""

    def __init__(self, pod: Pod, state: ClusterState, behaviour: Behaviour) -> None:
        self._pod = pod
        self.claims = state.devices.claims_of(pod)
        # Once the scheduler has made a claim for the extended resources, that claim stands for them.
        is_made = any(claim.is_for_extended_resources for claim in self.claims)
        self.resources = {} if is_made else device_resources(pod, state, behaviour)
        self.unallocated = [claim for claim in self.claims if claim.allocation is None]

    def to_allocate(self, node: Node) -> list[ResourceClaim]:
        pod = self._pod
        counts = [
            (device_class, pod.footprint.requests[resource])
            for resource, device_class in self.resources.items()
            if not node.allocatable.get(resource)
        ]
        if not counts:
            return self.unallocated
        key, spec = f"{pod.key}-extended-resources", ClaimSpec.for_counts(counts)
        made = ResourceClaim(key, "", spec, owner=pod.key, owner_uid=pod.uid, is_for_extended_resources=True)
        return [*self.unallocated, made]
