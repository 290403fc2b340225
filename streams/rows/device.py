"""Devices and their allocations, as the macro `devices_at` reads them."""

from typing import Annotated

from streams.events import Event
from streams.kinds.resource_claim import ResourceClaim
from streams.kinds.resource_slice import Attribute, ResourceSlice, qualified
from streams.quantity import Quantity, parse_quantity
from streams.rows.row import Row
from streams.state import ClusterState

_Texts = Annotated[list[str], "VARCHAR[]"]
_Amounts = Annotated[dict[str, float], "MAP(VARCHAR, DOUBLE)"]


class DeviceRow(Row, frozen=True):
    """A device in a version of a ResourceSlice."""

    table = "device"

    uid: str  # the slice's
    driver: str
    pool: str
    generation: int
    device: str
    node: str | None
    attributes: Annotated[dict[str, str], "MAP(VARCHAR, VARCHAR)"]
    capacity: _Amounts


class AllocationRow(Row, frozen=True):
    """A device that a version of a ResourceClaim holds."""

    table = "allocation"

    uid: str  # the claim's
    driver: str
    pool: str
    device: str
    pods: _Texts
    share: _Amounts
    is_shared: bool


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
            _amounts({name: each.value for name, each in device.capacity.items()}, spec.pool.driver),
        )
        for device in spec.devices
    ]


def allocation_rows(event: Event, claim: ResourceClaim, state: ClusterState) -> list[Row]:
    return [
        AllocationRow(
            claim.uid,
            *each.device,
            [key for key, _ in claim.consumers],
            _amounts(each.share or {}, each.device.driver),
            each.share is not None,
        )
        for each in claim.held
    ]
