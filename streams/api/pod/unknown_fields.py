"""Finds the fields and values, at any depth of a pod's spec and status, that are neither read nor known as harmless."""

import re
from collections.abc import Iterator
from functools import cache
from types import GenericAlias
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Raw

from streams.api.fields import Schema
from streams.api.pod.fields import SPEC_FIELDS, STATUS_FIELDS
from streams.api.pod.harmless_fields import HARMLESS, Names
from streams.api.record import NULL

# They bear on fit and are not modelled. Most lie behind feature gates that are off by default.
UNMODELLED_FIELDS: Final = (
    "spec.schedulingGroup",
    "spec.workloadRef",
    "spec.containers.volumeMounts.bindMountOptions",
    "spec.initContainers.volumeMounts.bindMountOptions",
    "spec.podNetwork",
    "spec.hostCgroupNamespace",
    "spec.securityContext.seccompProfile.oci",
    "spec.containers.securityContext.seccompProfile.oci",
    "spec.initContainers.securityContext.seccompProfile.oci",
    "spec.containers.securityContext.cgroupOptions",
    "spec.initContainers.securityContext.cgroupOptions",
    "status.nodeAllocatableResourceClaimStatuses",
    "status.extraNodeAllocatableResources",
)
# Values that bear on fit only in that the node must declare a feature.
FEATURE_OF_VALUE: Final = {
    "spec.resources.limits=pid": "PerPodPIDLimit",
    **{
        f"spec.volumes.projected.sources.podCertificate.keyType=MLDSA{size}": "PodCertificateMLDSA"
        for size in (44, 65, 87)
    },
}
_ABOUT_ROOM = re.compile(r"resource|allocat|overhead|request|\bports?\b|hostport", re.IGNORECASE)


def _merged(read: Schema, harmless: Names) -> Names | None:
    if isinstance(read, list):
        return _merged(read[0], harmless)
    if not isinstance(read, dict):
        return None
    names = dict(harmless)
    for name, schema in read.items():
        inner = harmless.get(name, {})
        names[name] = _merged(schema, inner) if isinstance(inner, dict) else inner
    return names


KNOWN_FIELDS: Final = _merged({"spec": SPEC_FIELDS, "status": STATUS_FIELDS}, HARMLESS) or {}


def _inner_types(names: Names) -> tuple[tuple[str, Any], ...]:
    return tuple((name, _type_of(inner)) for name, inner in names.items())


def _type_of(known: Names | re.Pattern[str] | None) -> Any:
    """Return a type that takes only what is known. The names do not say which fields are lists or maps."""
    if known is None:
        return Raw
    if isinstance(known, dict):
        struct = _struct(_inner_types(known))
        return struct | GenericAlias(list, struct)
    value: Any = Annotated[str, msgspec.Meta(pattern=known.pattern)]
    return value | GenericAlias(dict, (value, Raw))


@cache
def _struct(fields: tuple[tuple[str, Any], ...]) -> Any:
    """Return a type that refuses any other field."""
    optional = [(name, Raw, NULL) if type is Raw else (name, type | None, None) for name, type in fields]
    return msgspec.defstruct("Known", optional, forbid_unknown_fields=True, gc=False)


_CHECKS: Final = {part: msgspec.json.Decoder(_type_of(names)).decode for part, names in KNOWN_FIELDS.items()}


def unknown_fields(part: Literal["spec", "status"], text: bytes | Raw) -> list[str]:
    """Return their paths, such as "spec.containers.newField" or "spec.dnsPolicy=NewValue"."""
    try:
        _CHECKS[part](text)  # nearly every pod passes, several times sooner than a walk would tell
    except msgspec.ValidationError:
        return sorted(set(_unknown(msgspec.json.decode(text), KNOWN_FIELDS[part], part)))
    return []


def _unknown(value: Any, names: Names | re.Pattern[str] | None, path: str) -> Iterator[str]:
    if names is None:
        return
    if isinstance(names, re.Pattern):
        texts = value if isinstance(value, dict) else [value] if isinstance(value, str) else ()
        yield from (f"{path}={text}" for text in texts if not names.match(text))
        return
    for item in value if isinstance(value, list) else [value]:
        for name, inner in item.items() if isinstance(item, dict) else ():
            if name in names:
                yield from _unknown(inner, names[name], f"{path}.{name}")
            elif inner is not None:
                yield f"{path}.{name}"


def may_take_room(path: str) -> bool:
    """Return whether an unknown field sounds as if it adds to what its pod takes, and so matters to other pods."""
    if "=" in path:
        return path.startswith("spec.resources.") and path not in FEATURE_OF_VALUE
    return bool(_ABOUT_ROOM.search(path))
