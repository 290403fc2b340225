"""What a pod asks of devices: the claims that it names, and the extended resources that device classes stand behind."""

from collections.abc import Hashable

from streams.api.devices.common import CLASS_RESOURCE_PREFIX
from streams.api.devices.resource_claim import ClaimSpec, ResourceClaim
from streams.api.node import Node
from streams.api.pod import Pod
from streams.cache.cluster import ClusterState
from streams.quantity import is_extended
from streams.versions import Behaviour


def may_be_devices(resource: str, behaviour: Behaviour) -> bool:
    """Return whether a device class could stand behind the resource."""
    return behaviour.devices_as_extended_resources and (
        is_extended(resource) or resource.startswith(CLASS_RESOURCE_PREFIX)
    )


def device_resources(pod: Pod, cluster: ClusterState, behaviour: Behaviour) -> dict[str, str]:
    """Return the class behind each of the pod's extended resources that has one.

    It serves on nodes that advertise none.
    """
    if not (cluster.devices.classes and behaviour.devices_as_extended_resources):
        return {}
    asked = (name for name, amount in pod.resources.requests.items() if amount and may_be_devices(name, behaviour))
    return {name: device_class.key for name in asked if (device_class := cluster.devices.class_behind(name))}


def held_back(pod: Pod, cluster: ClusterState) -> str | None:
    """Return why the scheduler does not even try the pod, as a clause. Such a pod gets no condition and no Event."""
    for named in pod.device_claims:
        claim = cluster.devices.claims.get(named.key)
        if not named.key:
            return f"the device claim {named.name} has not been made from its template yet"
        if claim is None:
            return f"the device claim {named.key} does not exist"
        if claim.terminating:
            return f"the device claim {named.key} is being deleted"
        if named.is_generated and claim.owner_uid != pod.uid:
            return f"the device claim {named.key} was not created for this pod"
    return None


def demand_key(pod: Pod, cluster: ClusterState) -> Hashable:
    """Return a key that is equal for pods whose claims differ only in name, as unallocated replicas' do."""
    if not (pod.device_claims or pod.uid in cluster.devices.extended_claims):
        return ()
    claims = cluster.devices.claims_of(pod)
    is_fresh = not any(claim.allocation or claim.is_for_extended_resources for claim in claims)
    users = cluster.devices.claim_users
    is_own = all(len(users.get(claim.key, ())) <= 1 for claim in claims) and not held_back(pod, cluster)
    return tuple(claim.spec for claim in claims) if is_fresh and is_own else pod.uid


class Demand:
    """A pod's claims as they are now, and what is still to be allocated for it."""

    def __init__(self, pod: Pod, cluster: ClusterState, behaviour: Behaviour) -> None:
        self._pod = pod
        self.claims = cluster.devices.claims_of(pod)
        # Once the scheduler has made a claim for the extended resources, that claim stands for them.
        is_made = any(claim.is_for_extended_resources for claim in self.claims)
        self.resources = {} if is_made else device_resources(pod, cluster, behaviour)
        self.unallocated = [claim for claim in self.claims if claim.allocation is None]

    def to_allocate(self, node: Node) -> list[ResourceClaim]:
        pod = self._pod
        counts = [
            (device_class, pod.resources.requests[resource])
            for resource, device_class in self.resources.items()
            if not node.allocatable.get(resource)
        ]
        if not counts:
            return self.unallocated
        key, spec = f"{pod.key}-extended-resources", ClaimSpec.for_counts(counts)
        made = ResourceClaim(key, "", spec, owner=pod.key, owner_uid=pod.uid, is_for_extended_resources=True)
        return [*self.unallocated, made]
