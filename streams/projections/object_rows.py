"""Makes the SQL rows that describe one version of a pod, a ResourceSlice or a ResourceClaim."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Final

from streams.api.devices.resource_claim import ResourceClaim
from streams.api.devices.resource_slice import Attribute, ResourceSlice, qualified
from streams.api.pod import Pod, decode_pod
from streams.api.pod.resources import PodResources
from streams.cache.cluster import ClusterState
from streams.cache.workloads import workload_of
from streams.events import Event
from streams.quantity import Quantity, parse_quantity
from streams.rows import AllocationRow, DeviceRow, PodRow, Row
from streams.tas.engine import named_policy


@lru_cache(maxsize=4096)
def _requested(pod_resources: PodResources) -> dict[str, float]:
    return {name: amount / 1000 if name == "cpu" else amount for name, amount in pod_resources.requests.items()}


def pod_rows(event: Event, pod: Pod, state: ClusterState) -> list[Row]:
    shown = decode_pod(event.object)  # what the views show beyond the record, where a change to it would count
    owners, requested, policy = shown.metadata.owner_references, _requested(pod.resources), named_policy(pod)
    condition = message = since = None
    for entry in shown.status.conditions or ():
        if entry.type == "PodScheduled":
            condition = "Scheduled" if entry.status == "True" else entry.reason
            message, since = entry.message, entry.last_transition_time
            break
    row = PodRow(
        owner=f"{owners[0].kind}/{owners[0].name}" if owners else None,
        created=shown.metadata.creation_timestamp,
        policy=policy[1].rpartition("/")[2] if policy else None,
        node=shown.node or None,
        scheduler=shown.spec.scheduler_name,
        priority=shown.spec.priority,
        phase=shown.status.phase or None,
        requested=requested,
        cpu=requested.get("cpu", 0),
        memory=pod.resources.requests.get("memory", 0),
        condition=condition,
        condition_message=message,
        condition_since=since,
        workload=workload_of(state, pod),
    )
    return [row]


def _text(attribute: Attribute) -> str:
    if attribute.flag is not None:
        return str(attribute.flag).lower()
    return attribute.text or attribute.version or ("" if attribute.number is None else str(attribute.number))


def _amounts(quantities: dict[str, Quantity], driver: str) -> dict[str, float]:
    return {qualified(name, driver): float(parse_quantity(quantity)) for name, quantity in quantities.items()}


def device_rows(event: Event, resource_slice: ResourceSlice, state: ClusterState) -> list[Row]:
    spec = resource_slice.spec
    return [
        DeviceRow(
            resource_slice.uid,
            spec.pool.driver,
            spec.pool.name,
            spec.generation,
            device.id.name,
            device.reach.node_name or None,
            {name: _text(attribute) for name, attribute in device.attributes.items()},
            _amounts({name: capacity.value for name, capacity in device.capacity.items()}, spec.pool.driver),
        )
        for device in spec.devices
    ]


def allocation_rows(event: Event, claim: ResourceClaim, state: ClusterState) -> list[Row]:
    return [
        AllocationRow(
            claim.uid,
            *allocated.device,
            [key for key, _ in claim.consumers],
            _amounts(allocated.share or {}, allocated.device.driver),
            allocated.share is not None,
        )
        for allocated in claim.held
    ]


# By kind. Each gets the event, the object's record, and the cluster after the event.
DESCRIBERS: Final[dict[str, Callable[[Event, Any, ClusterState], list[Row]]]] = {
    "Pod": pod_rows,
    "ResourceSlice": device_rows,
    "ResourceClaim": allocation_rows,
}
