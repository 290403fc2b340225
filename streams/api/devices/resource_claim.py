"""ResourceClaims: the devices that pods ask for, and those that the scheduler gave them."""

from functools import lru_cache
from typing import Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.devices.common import (
    DEVICE_API_VERSIONS,
    DEVICE_GROUP,
    DEVICES_UNJUDGED,
    SELECTORS,
    DeviceId,
    PoolId,
    WrittenSelector,
    expressions,
    first_unknown_field,
)
from streams.api.fields import NODE_SELECTOR, TAINT, Fields, Keyed
from streams.api.kind import Kind
from streams.api.pod.spec import Toleration
from streams.api.record import Metadata, Record, controller_of
from streams.api.selection import Selection
from streams.api.shared import Shared
from streams.quantity import Quantity
from streams.selectors import NodeSelector

# The scheduler puts it on the claim that it makes for a pod's extended resources.
_FOR_EXTENDED_RESOURCES: Final = "resource.kubernetes.io/extended-resource-claim"

_CAPACITIES: Final = Keyed("attribute", "quantity")
_REQUEST_FIELDS: Final[Fields] = {
    "name": "request",
    "deviceClassName": "class",
    "selectors": SELECTORS,
    "allocationMode": "constant",
    "count": int,
    "adminAccess": bool,
    "tolerations": [TAINT | {"operator": "constant"}],
    "capacity": {"requests": _CAPACITIES},
}
_SPEC_FIELDS: Final[Fields] = {
    "devices": {
        "requests": [{"exactly": _REQUEST_FIELDS, "firstAvailable": [_REQUEST_FIELDS], **_REQUEST_FIELDS}],
        "constraints": [{"requests": ["request"], "matchAttribute": "attribute", "distinctAttribute": "attribute"}],
    }
}
_DEVICE_FIELDS: Final[Fields] = {"driver": "driver", "pool": "pool", "device": "device", "shareID": "uid"}
_RESULT_FIELDS: Final[Fields] = _DEVICE_FIELDS | {
    "request": "request",
    "adminAccess": bool,
    "consumedCapacity": _CAPACITIES,
    "bindingConditions": ["key"],
    "bindingFailureConditions": ["key"],
}
_STATUS_FIELDS: Final[Fields] = {
    "allocation": {"devices": {"results": [_RESULT_FIELDS]}, "nodeSelector": NODE_SELECTOR},
    "reservedFor": [{"resource": "constant", "name": "pod", "uid": "uid"}],
    "devices": [_DEVICE_FIELDS | {"conditions": [{"type": "key", "status": "constant"}]}],
}


class DeviceRequest(Struct, frozen=True):
    name: str  # "request", or "request/subrequest" for one of a prioritized list
    device_class: str
    count: int | None  # None asks for every device that matches
    selectors: tuple[str, ...] = ()  # in CEL
    tolerations: tuple[Toleration, ...] = ()
    capacity: tuple[tuple[str, Quantity], ...] = ()
    admin_access: bool = False


class Constraint(Struct, frozen=True, rename="camel"):
    requests: tuple[str, ...] | None = None
    match_attribute: str | None = None
    distinct_attribute: str | None = None

    @property
    def attribute(self) -> str:
        return self.match_attribute or self.distinct_attribute or ""

    def covers(self, request: DeviceRequest) -> bool:
        return not self.requests or request.name in self.requests or request.name.partition("/")[0] in self.requests


class _Capacity(Struct):
    requests: dict[str, Quantity] | None = None


class _Request(Struct, rename="camel"):
    """A request, what is under its `exactly`, or a subrequest. In v1beta1 a request holds its own terms."""

    name: str = ""
    exactly: "_Request | None" = None
    first_available: "list[_Request] | None" = None
    device_class_name: str = ""
    selectors: list[WrittenSelector] | None = None
    allocation_mode: str | None = None
    count: int | None = None
    admin_access: bool | None = None
    tolerations: tuple[Toleration, ...] | None = None
    capacity: _Capacity | None = None

    def alternatives(self) -> list[tuple[str, "_Request"]]:
        listed = [(f"{self.name}/{alternative.name}", alternative) for alternative in self.first_available or ()]
        return listed or [(self.name, self.exactly or self)]


class _Devices(Struct):
    requests: list[_Request] | None = None
    constraints: tuple[Constraint, ...] | None = None


class _Spec(Struct):
    devices: _Devices = field(default_factory=_Devices)


def _request(name: str, written: _Request) -> DeviceRequest:
    return DeviceRequest(
        name,
        written.device_class_name,
        None if written.allocation_mode == "All" else max(written.count or 1, 1),
        expressions(written.selectors),
        written.tolerations or (),
        tuple((written.capacity.requests or {}).items()) if written.capacity else (),
        bool(written.admin_access),
    )


class ClaimSpec(Shared):
    """Each of `requests` lists its alternatives, best first. A plain request has one."""

    __slots__ = ("constraints", "requests", "unknown_field")

    def __init__(self, source: bytes) -> None:
        super().__init__(source)
        written = msgspec.json.decode(source)
        devices = msgspec.convert(written, _Spec).devices
        listed = [request.alternatives() for request in devices.requests or ()]
        self.requests = tuple(tuple(_request(*alternative) for alternative in alternatives) for alternatives in listed)
        self.constraints = devices.constraints or ()
        modes = {alternative.allocation_mode for alternatives in listed for _, alternative in alternatives}
        has_unknown_mode = not modes <= {None, "", "ExactCount", "All"}
        self.unknown_field = "allocationMode" if has_unknown_mode else first_unknown_field(written, _SPEC_FIELDS)

    @classmethod
    def for_counts(cls, counts: list[tuple[str, int]]) -> "ClaimSpec":
        """Return a claim that asks for so many devices of each class."""
        requests = [{"name": name, "exactly": {"deviceClassName": name, "count": count}} for name, count in counts]
        return cls.of(msgspec.json.encode({"devices": {"requests": requests}}))


class AllocatedDevice(Struct, frozen=True, array_like=True):
    request: str
    device: DeviceId
    admin_access: bool = False  # it leaves the device free for others
    share: dict[str, Quantity] | None = None  # the capacity that it takes, where the device is shared


class Allocation(Struct, frozen=True, array_like=True):
    devices: tuple[AllocatedDevice, ...]
    nodes: NodeSelector | None  # None where the devices can be used from anywhere
    is_ready: bool = True  # false while a binding condition is not met
    has_failed: bool = False  # a binding failure condition is met


class ResourceClaim(Record, frozen=True):
    spec: ClaimSpec
    allocation: Allocation | None = None
    consumers: tuple[tuple[str, str], ...] = ()  # the key and the uid of each pod for which it is reserved
    owner: str = ""  # the key of the pod that it was made for
    owner_uid: str = ""
    terminating: bool = False
    is_for_extended_resources: bool = False

    @property
    def held(self) -> list[AllocatedDevice]:
        """The devices that it keeps from other claims. Admin access keeps none."""
        return (
            [allocated for allocated in self.allocation.devices if not allocated.admin_access]
            if self.allocation
            else []
        )

    def is_reserved_for(self, uid: str) -> bool:
        return any(consumer == uid for _, consumer in self.consumers)


class _DeviceReference(Struct, rename={"share_id": "shareID"}):
    driver: str = ""
    pool: str = ""
    device: str = ""
    share_id: str | None = None

    @property
    def id(self) -> DeviceId:
        return DeviceId(self.driver, self.pool, self.device)


class _Result(_DeviceReference, rename="camel"):
    request: str = ""
    admin_access: bool | None = None
    consumed_capacity: dict[str, Quantity] | None = None
    binding_conditions: list[str] | None = None
    binding_failure_conditions: list[str] | None = None


class _Results(Struct):
    results: list[_Result] | None = None


class _Allocation(Struct, rename="camel"):
    devices: _Results = field(default_factory=_Results)
    node_selector: NodeSelector | None = None


class _Consumer(Struct):
    name: str = ""
    uid: str = ""


class _Condition(Struct):
    type: str = ""
    status: str = ""


class _DeviceStatus(_DeviceReference):
    conditions: list[_Condition] | None = None


class _Status(Struct, rename="camel"):
    allocation: _Allocation | None = None
    reserved_for: list[_Consumer] | None = None
    devices: list[_DeviceStatus] | None = None


class _Claim(Struct):
    metadata: Metadata
    spec: Raw = Raw(b"{}")
    status: _Status = field(default_factory=_Status)


@lru_cache(maxsize=1024)
def _spec(written: bytes) -> ClaimSpec:
    return ClaimSpec.of(msgspec.json.encode(msgspec.json.decode(written), order="sorted"))


def _allocation(written: _Allocation, statuses: list[_DeviceStatus]) -> Allocation:
    met = {(status.id, c.type) for status in statuses for c in status.conditions or () if c.status == "True"}
    results = written.devices.results or []
    return Allocation(
        tuple(
            AllocatedDevice(
                result.request,
                result.id,
                bool(result.admin_access),
                (result.consumed_capacity or {}) if result.share_id else None,
            )
            for result in results
        ),
        written.node_selector,
        all((result.id, name) in met for result in results for name in result.binding_conditions or ()),
        any((result.id, name) in met for result in results for name in result.binding_failure_conditions or ()),
    )


_decode = msgspec.json.Decoder(_Claim).decode


def _read(key: str, uid: str, raw: Raw) -> ResourceClaim:
    claim = _decode(raw)
    metadata, status, namespace = claim.metadata, claim.status, key.partition("/")[0]
    owner = controller_of(metadata.owner_references)
    return ResourceClaim(
        key,
        uid,
        _spec(bytes(claim.spec)),
        _allocation(status.allocation, status.devices or []) if status.allocation else None,
        tuple((f"{namespace}/{consumer.name}", consumer.uid) for consumer in status.reserved_for or ()),
        f"{namespace}/{owner.name}" if owner else "",
        owner.uid if owner else "",
        metadata.deletion_timestamp is not None,
        metadata.annotation(_FOR_EXTENDED_RESOURCES) == "true",
    )


def _is_needed_for(claim: ResourceClaim, selection: Selection) -> bool:
    return any(
        PoolId(allocated.device.driver, allocated.device.pool) in selection.device_pools for allocated in claim.held
    )


RESOURCE_CLAIM: Final = Kind(
    name="ResourceClaim",
    group=DEVICE_GROUP,
    plural="resourceclaims",
    namespaced=True,
    versions=DEVICE_API_VERSIONS,
    record=ResourceClaim,
    read=_read,
    loss=DEVICES_UNJUDGED,
    blind_if_not_dumped=True,
    name_category="claim",
    fields={"spec": _SPEC_FIELDS, "status": _STATUS_FIELDS},
    annotations={_FOR_EXTENDED_RESOURCES: "flag"},
    constants="All ExactCount pods",
    is_needed_for=_is_needed_for,
    reproduced=True,
)
