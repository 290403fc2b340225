"""DeviceClasses: the devices that a request for the class may have, and the extended resource that stands for them."""

from typing import Any, Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.devices.common import (
    DEVICE_API_VERSIONS,
    DEVICE_GROUP,
    DEVICES_UNJUDGED,
    SELECTORS,
    WrittenSelector,
    expressions,
    first_unknown_field,
)
from streams.api.fields import Fields
from streams.api.kind import Kind
from streams.api.record import Record

_SPEC_FIELDS: Final[Fields] = {"selectors": SELECTORS, "extendedResourceName": "resource"}


class DeviceClass(Record, frozen=True):
    selectors: tuple[str, ...]  # in CEL
    extended_resource: str
    created: str
    unknown_field: str


class _Spec(Struct, rename="camel"):
    selectors: list[WrittenSelector] | None = None
    extended_resource_name: str | None = None


class _Metadata(Struct, rename="camel"):
    creation_timestamp: str | None = None


class _DeviceClass(Struct):
    metadata: _Metadata
    spec: dict[str, Any] = field(default_factory=dict)


def _read(key: str, uid: str, raw: Raw) -> DeviceClass:
    written = msgspec.json.decode(raw, type=_DeviceClass)
    spec = msgspec.convert(written.spec, _Spec)
    return DeviceClass(
        key,
        uid,
        expressions(spec.selectors),
        spec.extended_resource_name or "",
        written.metadata.creation_timestamp or "",
        first_unknown_field(written.spec, _SPEC_FIELDS),
    )


DEVICE_CLASS: Final = Kind(
    name="DeviceClass",
    group=DEVICE_GROUP,
    plural="deviceclasses",
    versions=DEVICE_API_VERSIONS,
    record=DeviceClass,
    read=_read,
    loss=DEVICES_UNJUDGED,
    name_category="class",
    fields={"spec": _SPEC_FIELDS},
    is_needed_for=lambda _class, selection: selection.has_devices,
    reproduced=True,
)
