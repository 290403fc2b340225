"""Replaces CEL selectors and the attributes of devices, so that each selector still selects the same devices.

A selector can hold any words, and can test them by prefix or pattern, so aliases would not do. Instead, devices that
every selector treats alike get the same number, and a selector becomes the numbers that it selects.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Final

from streams.events import OBJECT_TYPES, Event, object_key
from streams.model import Undecided, selects
from streams.objects import (
    DEVICE_GROUP,
    READERS,
    UNREADABLE,
    WATCHED_KINDS,
    Attribute,
    Device,
    DeviceClass,
    DeviceTaintRule,
    Record,
    ResourceClaim,
    ResourceSlice,
    Rewrite,
)

_DOMAIN: Final = "anonymous.example"
_NUMBER: Final = f'device.attributes["{_DOMAIN}"].number'


class DeviceNumbering:
    def __init__(self, originals: Iterable[Event]) -> None:
        records = _device_records(originals)
        specs = [each.spec for each in records if isinstance(each, ResourceClaim)]
        requests = [request for spec in specs for alternatives in spec.requests for request in alternatives]
        expressions = {text for each in records if isinstance(each, DeviceClass) for text in each.selectors}
        expressions |= {text for request in requests for text in request.selectors}
        self._expressions = sorted(expressions)
        self._constrained = {constraint.attribute for spec in specs for constraint in spec.constraints}
        self._numbers: dict[tuple[bool | None, ...], int] = {}  # by the outcome of each expression
        self._values: dict[Attribute, int] = {}
        for each in records:
            for device in each.spec.devices if isinstance(each, ResourceSlice) else ():
                self._number(device)

    def selector(self, expression: str) -> str | None:
        if expression not in self._expressions:
            return None
        position = self._expressions.index(expression)
        outcomes = {number: each[position] for each, number in self._numbers.items() if each[position] is not None}
        if len(outcomes) == len(self._numbers):
            return f"{_NUMBER} in {[number for number, is_selected in outcomes.items() if is_selected]}"
        # A number that the map lacks is an error, as the selector was on those devices.
        return f"{str({0: False} | outcomes).lower()}[{_NUMBER}]"

    def replace_attributes(self, resource_slice: ResourceSlice, kept: dict[str, Any], rewrite: Rewrite) -> None:
        """Besides the number, only the attributes that a constraint names stay. It asks only which values are equal."""
        written = kept.get("spec", {}).get("devices", ())
        for device, fields in zip(resource_slice.spec.devices, written, strict=True):
            attributes = {
                rewrite("attribute", name): self._stand_in(value)
                for name, value in device.attributes.items()
                if name in self._constrained
            }
            fields.get("basic", fields)["attributes"] = {
                f"{_DOMAIN}/number": {"int": self._number(device)},
                **attributes,
            }

    def _stand_in(self, value: Attribute) -> dict[str, object]:
        number = self._values.setdefault(value, len(self._values) + 1)
        if value.version is None:
            return {"int": number}
        # From 1.38 a constraint ignores what follows the plus sign.
        release = self._values.setdefault(Attribute(version=value.version.partition("+")[0]), len(self._values) + 1)
        return {"version": f"{release}.0.0+{number}"}

    def _number(self, device: Device) -> int:
        outcomes = tuple(_outcome(expression, device) for expression in self._expressions)
        return self._numbers.setdefault(outcomes, len(self._numbers) + 1)


def has_unknown_field(record: Record | None) -> bool:
    if isinstance(record, ResourceSlice | ResourceClaim):
        return bool(record.spec.unknown_field)
    return isinstance(record, DeviceClass | DeviceTaintRule) and bool(record.unknown_field)


def _device_records(originals: Iterable[Event]) -> list[Record]:
    kinds = {name for name, kind in WATCHED_KINDS.items() if kind.group == DEVICE_GROUP}
    records = []
    for event in originals:
        if event.kind in kinds and event.type in OBJECT_TYPES:
            with suppress(*UNREADABLE):
                records.append(READERS[event.kind](object_key(event.namespace, event.name), event.uid, event.object))
    return records


def _outcome(expression: str, device: Device) -> bool | None:
    try:
        return selects(expression, device)
    except Undecided:
        return None
