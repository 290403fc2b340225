"""Finds the fields of a pod, at any depth of its spec and status, that are neither read nor known to be harmless."""

import re
from collections.abc import Iterator
from functools import cache
from types import GenericAlias
from typing import Any, Final, Literal

import msgspec
from msgspec import Raw

from streams.kinds.fields import Schema
from streams.kinds.pod_fields import SPEC_FIELDS, STATUS_FIELDS
from streams.kinds.pod_harmless import HARMLESS, Names
from streams.kinds.record import NULL

# They bear on fit, lie behind feature gates that are off by default, and are not modelled.
UNMODELLED_FIELDS: Final = (
    "spec.schedulingGroup",
    "spec.workloadRef",
    "spec.containers.volumeMounts.bindMountOptions",
    "spec.initContainers.volumeMounts.bindMountOptions",
    "status.nodeAllocatableResourceClaimStatuses",
)
_ABOUT_ROOM = re.compile(r"resource|allocat|overhead|request|\bports?\b|hostport", re.IGNORECASE)


def _merged(read: Schema, harmless: Names) -> Names | None:
    if isinstance(read, list):
        return _merged(read[0], harmless)
    if not isinstance(read, dict):
        return None
    names = dict(harmless)
    for name, schema in read.items():
        inner = harmless.get(name, {})
        names[name] = None if inner is None else _merged(schema, inner)
    return names


KNOWN_FIELDS: Final = _merged({"spec": SPEC_FIELDS, "status": STATUS_FIELDS}, HARMLESS) or {}


def _inner_types(names: Names) -> tuple[tuple[str, Any], ...]:
    """A nested field takes an object or a list of them, since the names do not say which."""
    structs = {name: _struct(_inner_types(inner)) for name, inner in names.items() if inner is not None}
    return tuple(
        (name, structs[name] | GenericAlias(list, structs[name]) if name in structs else Raw) for name in names
    )


@cache
def _struct(fields: tuple[tuple[str, Any], ...]) -> Any:
    """A type that refuses any other field."""
    optional = [(name, Raw, NULL) if type is Raw else (name, type | None, None) for name, type in fields]
    return msgspec.defstruct("Known", optional, forbid_unknown_fields=True, gc=False)


_CHECKS: Final = {
    part: msgspec.json.Decoder(_struct(_inner_types(names or {}))).decode for part, names in KNOWN_FIELDS.items()
}


def unknown_fields(part: Literal["spec", "status"], text: bytes | Raw) -> list[str]:
    """Their paths, such as "spec.containers.newField"."""
    try:
        _CHECKS[part](text)  # nearly every pod passes, several times sooner than a walk would tell
    except msgspec.ValidationError:
        return sorted(set(_unknown(msgspec.json.decode(text), KNOWN_FIELDS[part], part)))
    return []


def _unknown(value: Any, names: Names | None, path: str) -> Iterator[str]:
    if names is None:
        return
    for item in value if isinstance(value, list) else [value]:
        for name, inner in item.items() if isinstance(item, dict) else ():
            if name in names:
                yield from _unknown(inner, names[name], f"{path}.{name}")
            elif inner is not None:
                yield f"{path}.{name}"


def may_take_room(path: str) -> bool:
    """Whether an unknown field sounds as if it adds to what its pod takes from a node, and so matters to other pods."""
    return bool(_ABOUT_ROOM.search(path))
