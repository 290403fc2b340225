"""ResourceSlices, in which drivers publish their devices. The slices of one pool belong together."""

from fractions import Fraction
from typing import Any, Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.devices.common import (
    DEVICE_API_VERSIONS,
    DEVICE_GROUP,
    DEVICES_UNJUDGED,
    DeviceId,
    PoolId,
    first_unknown_field,
)
from streams.api.fields import NODE_SELECTOR, TAINT, Fields, Keyed
from streams.api.kind import Kind
from streams.api.node import Node, Taint
from streams.api.record import Record
from streams.api.selection import Selection
from streams.api.shared import Shared
from streams.quantity import Quantity, parse_quantity
from streams.selectors import NodeSelector

_REACH_FIELDS: Final[Fields] = {"nodeName": "node", "nodeSelector": NODE_SELECTOR, "allNodes": bool}
_COUNTERS: Final = Keyed("counter", {"value": "quantity"})
_POLICY_FIELDS: Final[Fields] = {
    "default": "quantity",
    "validValues": ["quantity"],
    "validRange": {"min": "quantity", "max": "quantity", "step": "quantity"},
}
_DEVICE_FIELDS: Final[Fields] = {
    "attributes": Keyed("attribute", {"int": int, "bool": bool, "string": "value", "version": "semver"}),
    "capacity": Keyed("attribute", {"value": "quantity", "requestPolicy": _POLICY_FIELDS}),
    "consumesCounters": [{"counterSet": "counter", "counters": _COUNTERS}],
    "taints": [TAINT],
    "allowMultipleAllocations": bool,
    "bindsToNode": bool,
    "bindingConditions": ["key"],
    "bindingFailureConditions": ["key"],
    **_REACH_FIELDS,
}
_SPEC_FIELDS: Final[Fields] = {
    "driver": "driver",
    "pool": {"name": "pool", "generation": int, "resourceSliceCount": int},
    "perDeviceNodeSelection": bool,
    "sharedCounters": [{"name": "counter", "counters": _COUNTERS}],
    "devices": [{"name": "device", "basic": _DEVICE_FIELDS, **_DEVICE_FIELDS}],
    **_REACH_FIELDS,
}

CounterId = tuple[str, str]  # a counter set's name, and the counter's


class NodeSelection(Struct, rename="camel"):
    """The nodes from which a slice's devices, or one device, can be used."""

    node_name: str | None = None
    node_selector: NodeSelector | None = None
    all_nodes: bool | None = None

    def includes(self, node: Node) -> bool:
        if self.node_name:
            return self.node_name == node.key
        return bool(self.all_nodes or (self.node_selector and self.node_selector.matches(node.key, node.labels)))


class Attribute(Struct, frozen=True, rename={"number": "int", "flag": "bool", "text": "string"}):
    """One of the four is set."""

    number: int | None = None
    flag: bool | None = None
    text: str | None = None
    version: str | None = None


class ValidRange(Struct, frozen=True):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Struct, frozen=True, rename="camel"):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] | None = None
    valid_range: ValidRange | None = None


class DeviceCapacity(Struct, frozen=True, rename="camel"):
    value: Quantity = 0
    request_policy: RequestPolicy | None = None


class Device(Struct, frozen=True, eq=False):
    id: DeviceId
    reach: NodeSelection
    attributes: dict[str, Attribute]  # by "domain/name"
    capacity: dict[str, DeviceCapacity]  # by name as it is written, which is how a request must write it too
    counters: dict[CounterId, Fraction]  # what it takes of its pool's
    taints: tuple[Taint, ...]
    is_shareable: bool
    binds_to_node: bool
    has_binding_conditions: bool


class _Counter(Struct):
    value: Quantity = 0


class _CounterSet(Struct, rename="camel"):
    """A slice calls the set `name`, and a device calls it `counterSet`."""

    name: str = ""
    counter_set: str = ""
    counters: dict[str, _Counter] | None = None


class _Device(NodeSelection, rename="camel"):
    name: str = ""
    attributes: dict[str, Attribute] | None = None
    capacity: dict[str, DeviceCapacity] | None = None
    consumes_counters: list[_CounterSet] | None = None
    taints: tuple[Taint, ...] | None = None
    allow_multiple_allocations: bool | None = None
    binds_to_node: bool | None = None
    binding_conditions: list[str] | None = None
    basic: "_Device | None" = None  # where v1beta1 keeps all but the name


class _Pool(Struct, rename="camel"):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 0


class _Spec(NodeSelection, rename="camel"):
    driver: str = ""
    pool: _Pool = field(default_factory=_Pool)
    per_device_node_selection: bool | None = None
    shared_counters: list[_CounterSet] | None = None
    devices: list[_Device] | None = None


def qualified(name: str, driver: str) -> str:
    """Return the name of an attribute or a capacity with its domain, which is the driver's if it names none."""
    return name if "/" in name else f"{driver}/{name}"


def _counters(sets: list[_CounterSet] | None) -> dict[CounterId, Fraction]:
    return {
        (counter_set.name or counter_set.counter_set, name): parse_quantity(counter.value)
        for counter_set in sets or ()
        for name, counter in (counter_set.counters or {}).items()
    }


def _device(written: _Device, spec: _Spec) -> Device:
    device = written.basic or written
    return Device(
        DeviceId(spec.driver, spec.pool.name, written.name),
        device if spec.per_device_node_selection else spec,
        {qualified(name, spec.driver): value for name, value in (device.attributes or {}).items()},
        device.capacity or {},
        _counters(device.consumes_counters),
        device.taints or (),
        bool(device.allow_multiple_allocations),
        bool(device.binds_to_node),
        bool(device.binding_conditions),
    )


class SliceSpec(Shared):
    __slots__ = (
        "_reaches",
        "counter_sets",
        "counters",
        "devices",
        "generation",
        "node",
        "pool",
        "slice_count",
        "unknown_field",
    )

    def __init__(self, source: bytes) -> None:
        super().__init__(source)
        written = msgspec.json.decode(source)
        spec = msgspec.convert(written, _Spec)
        self.pool = PoolId(spec.driver, spec.pool.name)
        self.generation = spec.pool.generation
        self.slice_count = spec.pool.resource_slice_count
        self.node = spec.node_name or ""
        self.devices = tuple(_device(device, spec) for device in spec.devices or ())
        self.counter_sets = tuple(counter_set.name for counter_set in spec.shared_counters or ())
        self.counters = _counters(spec.shared_counters)
        self.unknown_field = first_unknown_field(written, _SPEC_FIELDS)
        self._reaches = [device.reach for device in self.devices] if spec.per_device_node_selection else [spec]

    def reaches(self, node: Node) -> bool:
        return any(reach.includes(node) for reach in self._reaches)


class ResourceSlice(Record, frozen=True):
    spec: SliceSpec


class _Slice(Struct):
    spec: dict[str, Any]


def _read(key: str, uid: str, raw: Raw) -> ResourceSlice:
    spec = msgspec.json.decode(raw, type=_Slice).spec
    return ResourceSlice(key, uid, SliceSpec.of(msgspec.json.encode(spec, order="sorted")))


def _is_needed_for(resource_slice: ResourceSlice, selection: Selection) -> bool:
    return resource_slice.spec.pool in selection.device_pools


RESOURCE_SLICE: Final = Kind(
    name="ResourceSlice",
    group=DEVICE_GROUP,
    plural="resourceslices",
    versions=DEVICE_API_VERSIONS,
    record=ResourceSlice,
    read=_read,
    loss=DEVICES_UNJUDGED,
    blind_if_not_dumped=True,
    name_category="slice",
    fields={"spec": _SPEC_FIELDS},
    is_needed_for=_is_needed_for,
    reproduced=True,
)
