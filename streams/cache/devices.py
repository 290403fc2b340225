"""The objects of dynamic resource allocation, indexed by node, pool and device."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from streams.api.devices.common import CLASS_RESOURCE_PREFIX, DeviceId, PoolId
from streams.api.devices.device_class import DeviceClass
from streams.api.devices.device_taint_rule import DeviceTaintRule
from streams.api.devices.resource_claim import AllocatedDevice, ResourceClaim
from streams.api.devices.resource_slice import ResourceSlice
from streams.api.pod import Pod
from streams.cache.indexes import MultiMap

DeviceHold = tuple[ResourceClaim, AllocatedDevice]


class DeviceInventory:
    def __init__(self, tables: Mapping[str, dict[str, Any]]) -> None:
        self.classes: dict[str, DeviceClass] = tables["DeviceClass"]
        self.slices: dict[str, ResourceSlice] = tables["ResourceSlice"]
        self.claims: dict[str, ResourceClaim] = tables["ResourceClaim"]
        self.taint_rules: dict[str, DeviceTaintRule] = tables["DeviceTaintRule"]
        self.node_slices: MultiMap[str, str] = MultiMap()  # those that name no one node are under ""
        self.pool_slices: MultiMap[PoolId, str] = MultiMap()
        self.holds: dict[DeviceId, list[DeviceHold]] = {}
        self.claim_users: MultiMap[str, str] = MultiMap()  # unbound pods by the claims that they name
        self.extended_claims: MultiMap[str, str] = MultiMap()  # by the uid of the pod that they were made for

    def claims_of(self, pod: Pod) -> list[ResourceClaim]:
        """Return the pod's claims that exist, with the one that the scheduler has made for its extended resources."""
        if not (pod.device_claims or pod.uid in self.extended_claims):
            return []
        keys = (*(named.key for named in pod.device_claims), *sorted(self.extended_claims.get(pod.uid, ())))
        return [self.claims[key] for key in dict.fromkeys(keys) if key in self.claims]

    def released_claims(self, pod: Pod) -> dict[str, ResourceClaim | None]:
        """Return the claims that are reserved for the pod, as they would be without it. None if one would be gone."""
        released: dict[str, ResourceClaim | None] = {}
        for claim in self.claims_of(pod):
            others = tuple(consumer for consumer in claim.consumers if consumer[1] != pod.uid)
            if claim.is_for_extended_resources:
                released[claim.key] = None
            elif others != claim.consumers:
                released[claim.key] = replace(claim, consumers=others, allocation=claim.allocation if others else None)
        return released

    def users_of(self, *versions: object) -> list[str]:
        """Return the keys of the pods that may be waiting for a claim, given its versions before and after a change."""
        claims = [claim for claim in versions if isinstance(claim, ResourceClaim)]
        owners = (claim.owner for claim in claims if claim.is_for_extended_resources)
        return sorted({*owners, *(key for claim in claims for key in self.claim_users.get(claim.key, ()))})

    @property
    def has_remote_devices(self) -> bool:
        """Whether a slice is not tied to one node."""
        return "" in self.node_slices

    def nodes_reached(self, *versions: object) -> set[str] | None:
        """Return the nodes of the pools that these slices or claims are about.

        None if a pool is not tied to named nodes.
        """
        specs = [version.spec for version in versions if isinstance(version, ResourceSlice)]
        held = [allocated.device for claim in versions if isinstance(claim, ResourceClaim) for allocated in claim.held]
        pools = {spec.pool for spec in specs} | {PoolId(device.driver, device.pool) for device in held}
        specs += [self.slices[key].spec for pool in pools for key in self.pool_slices.get(pool, ())]
        nodes = {spec.node for spec in specs}
        return None if "" in nodes else nodes

    def class_behind(self, resource: str) -> DeviceClass | None:
        """Return the DeviceClass behind an extended resource.

        Of several the newest counts, and then the first by name.
        """
        if resource.startswith(CLASS_RESOURCE_PREFIX):
            return self.classes.get(resource.removeprefix(CLASS_RESOURCE_PREFIX))
        named = sorted(key for key, device_class in self.classes.items() if device_class.extended_resource == resource)
        return max((self.classes[key] for key in named), key=lambda device_class: device_class.created, default=None)

    def index_unbound_pod(self, pod: Pod, by: int) -> None:
        for named in pod.device_claims:
            self.claim_users.count(named.key, pod.key, by)

    def index_slice(self, resource_slice: ResourceSlice, by: int) -> None:
        self.node_slices.count(resource_slice.spec.node, resource_slice.key, by)
        self.pool_slices.count(resource_slice.spec.pool, resource_slice.key, by)

    def index_claim(self, claim: ResourceClaim, by: int) -> None:
        for allocated in claim.held:
            if by > 0:
                self.holds.setdefault(allocated.device, []).append((claim, allocated))
            elif others := [holder for holder in self.holds.pop(allocated.device, ()) if holder[0].key != claim.key]:
                self.holds[allocated.device] = others
        if claim.is_for_extended_resources and claim.owner_uid:
            self.extended_claims.count(claim.owner_uid, claim.key, by)
