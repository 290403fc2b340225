"""DeviceTaintRules, with which an administrator taints devices that a driver publishes."""

from typing import Any, Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.devices.common import DEVICE_GROUP, DEVICES_UNJUDGED, DeviceId, first_unknown_field
from streams.api.fields import TAINT, Fields
from streams.api.kind import Kind
from streams.api.node import Taint
from streams.api.record import Record

_SPEC_FIELDS: Final[Fields] = {
    "deviceSelector": {"driver": "driver", "pool": "pool", "device": "device", "all": bool},
    "taint": TAINT,
}


class DeviceSelector(Struct, frozen=True, gc=False):
    """A part that is None matches anything, so `all: true` is the same as an empty selector."""

    driver: str | None = None
    pool: str | None = None
    device: str | None = None


class DeviceTaintRule(Record, frozen=True):
    selector: DeviceSelector | None
    taint: Taint
    unknown_field: str

    def selects(self, device: DeviceId) -> bool:
        selector = self.selector
        return (
            selector is not None
            and selector.driver in (None, device.driver)
            and selector.pool in (None, device.pool)
            and selector.device in (None, device.name)
        )


class _Spec(Struct, rename="camel"):
    device_selector: DeviceSelector | None = None
    taint: Taint = field(default_factory=Taint)


class _Rule(Struct):
    spec: dict[str, Any] = field(default_factory=dict)


def _read(key: str, uid: str, raw: Raw) -> DeviceTaintRule:
    written = msgspec.json.decode(raw, type=_Rule).spec
    spec = msgspec.convert(written, _Spec)
    return DeviceTaintRule(key, uid, spec.device_selector, spec.taint, first_unknown_field(written, _SPEC_FIELDS))


DEVICE_TAINT_RULE: Final = Kind(
    name="DeviceTaintRule",
    group=DEVICE_GROUP,
    plural="devicetaintrules",
    versions={"v1": (1, 37), "v1beta2": (1, 36), "v1alpha3": (1, 33)},
    record=DeviceTaintRule,
    read=_read,
    loss=DEVICES_UNJUDGED,
    name_category="rule",
    fields={"spec": _SPEC_FIELDS},
    constants="None",
    is_needed_for=lambda _rule, selection: selection.has_devices,
    reproduced=True,
)
