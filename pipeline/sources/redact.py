"""Drops what may be secret from an object, and the values of the annotations that nothing reads.

The rules go by a field's name and its parent's, at any depth. So they hold for a pod template wherever a kind keeps
one, and a new kind needs no rule of its own. Parts stay raw JSON unless they can hold a secret, and the updates and
replicas of a pod share one redaction.
"""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Final

import msgspec
from msgspec import Raw

from pipeline.sources.redact_text import without_credentials, without_secrets
from streams.objects import COMMON_NAME, WATCHED_KINDS, with_common_name

_CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
_POD_SPEC_PARTS = (*_CONTAINER_LISTS, "volumes", "securityContext")  # those that can hold a secret
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
_CONTAINER_PARTS = frozenset({"env", "lifecycle", "securityContext", *_PROBES})

# The fields that are dropped, under the name of their parent. No filter reads one of them.
_DROPPED: Mapping[str, tuple[str, ...]] = {
    **dict.fromkeys(_CONTAINER_LISTS, ("command", "args")),
    "env": ("value",),
    "exec": ("command",),
    "httpGet": ("httpHeaders", "path"),
    "windowsOptions": ("gmsaCredentialSpec",),
    "metadata": ("managedFields",),
    "csi": ("volumeAttributes",),
    "flexVolume": ("options",),
    "spec": ("mountOptions",),
    "inlineVolumeSpec": ("mountOptions",),
    "opaque": ("parameters",),  # a device driver's configuration
    "devices": ("data",),  # what a device driver reports in a claim's status
    # A container's last output, and errors that quote a command line or mount options.
    **dict.fromkeys(("terminated", "waiting", "attachError", "detachError"), ("message",)),
}
_DROPPED_ANYWHERE = ("attachmentMetadata",)
# A container that waits for one of these reasons keeps its message, which names an image, a Secret or a ConfigMap.
_WAITS_FOR_OBJECT = (
    *("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"),
    *("RegistryUnavailable", "SignatureValidationFailed", "CreateContainerConfigError"),
)
# Text that scheduling needs or people ask for, from which only secrets are cut.
_MESSAGES = ("message", "note")
_ADDRESSES = ("repository", "diskURI")
# Maps whose keys users choose, so that a key there is no field.
_USER_MAPS = frozenset({"labels", "matchLabels", "nodeSelector", "nodeLabels", "attributes", "capacity", "counters"})
_HARMLESS_PARAMETERS = frozenset(
    {"type", "fstype", "csi.storage.k8s.io/fstype", "zone", "zones", "replication-type", "skuname", "encrypted"}
)
# Every field above that lies outside a container. A part with none of these words needs no decoding.
_TELLTALE = re.compile(
    rb'ontainers"|"(?:annotations|managedFields|volumeAttributes|flexVolume|mountOptions|opaque|data|diskURI'
    rb'|repository|gmsaCredentialSpec|attachmentMetadata|message)"|\\u00[4-7]'
)
REDACTED_FIELDS: Final = frozenset({"annotations", "parameters", *_DROPPED_ANYWHERE}.union(*_DROPPED.values()))

# Whatever kind declares them, since a template holds those of the object that is made from it.
_READ_ANNOTATIONS = frozenset(name for kind in WATCHED_KINDS.values() for name in kind.annotations)
_kept_patterns: list[str] = []
_MESSAGE = re.compile(rb'"message"\s*:\s*("(?:[^"\\]++|\\.)*+")')
_CACHED_BYTES = 16_384

_decode = msgspec.json.Decoder().decode
_decode_containers = msgspec.json.Decoder(list[dict[str, Raw]]).decode
_decode_spec = msgspec.json.Decoder(dict[str, Raw] | None).decode
_encode = msgspec.json.Encoder().encode


def keep_annotations(patterns: Iterable[str]) -> None:
    """Keep the values of the annotations that match these shell patterns, for every source in this process."""
    _kept_patterns[:] = patterns
    _redact_json_cached.cache_clear()
    _spec_part_cached.cache_clear()


def redact_object(kind: str, fields: dict[str, Any]) -> None:
    """Alters an object's top-level fields. Each is raw JSON or split into raw parts, as `metadata` must be."""
    _redact_metadata(fields["metadata"])
    fields.pop("mountOptions", None)
    for name, value in fields.items():
        if name in ("kind", "apiVersion", "metadata"):
            continue
        if kind == "Pod" and name == "spec":
            fields[name] = _pod_spec(value if isinstance(value, dict) else _decode_spec(_text(value)))
            continue
        text = _text(value)
        if name == "parameters":
            fields[name] = _harmless_parameters(_decode(text))
        elif kind == "ControllerRevision" and name == "data":
            fields[name] = _redacted(name, _encode(_pod_template_only(_decode(text))))
        elif _may_hold_secret(kind, name, text):
            is_split = name in ("spec", "status") and isinstance(value, dict)
            fields[name] = _redacted_parts(name, value) if is_split else _redacted(name, text)


def _redacted_parts(name: str, parts: dict[str, Raw]) -> dict[str, Raw]:
    """One by one, since most stay as they were, as a workload's template does when it is scaled."""
    dropped = _dropped_under(name)
    return {field: _redacted(field, bytes(part)) for field, part in parts.items() if field not in dropped}


def _dropped_under(name: str) -> tuple[str, ...]:
    return _DROPPED.get(name, ()) + _DROPPED_ANYWHERE


def _text(value: Any) -> bytes:
    return bytes(value) if isinstance(value, Raw) else _encode(value)


def _may_hold_secret(kind: str, name: str, text: bytes) -> bool:
    if name == "status" and kind in ("Pod", "Node"):  # most events bring one, in which only a message can
        messages = _MESSAGE.findall(text)
        if messages and (b'"terminated"' in text or b'"waiting"' in text):
            return True
        return any(without_secrets(message) != message for message in map(_decode, messages))
    return name in _MESSAGES or bool(_TELLTALE.search(text))


def _redact_metadata(metadata: dict[str, Raw]) -> None:
    metadata.pop("managedFields", None)
    if "annotations" in metadata:
        metadata["annotations"] = _redacted("annotations", bytes(metadata["annotations"]))
        if bytes(metadata["annotations"]) == b"{}":
            del metadata["annotations"]


def _pod_spec(spec: dict[str, Raw] | None) -> dict[str, Raw] | None:
    if spec:
        for name in _POD_SPEC_PARTS:
            if name in spec:
                text, own_name = with_common_name(bytes(spec[name]))
                text = (_spec_part_cached if len(text) <= _CACHED_BYTES else _spec_part)(name, text)
                spec[name] = Raw(text.replace(COMMON_NAME, own_name) if own_name else text)
    return spec


def _spec_part(name: str, text: bytes) -> bytes:
    if name in _CONTAINER_LISTS:
        return bytes(_containers(name, text))
    return bytes(_redacted(name, text)) if _TELLTALE.search(text) else text


_spec_part_cached = lru_cache(maxsize=2048)(_spec_part)


def _containers(name: str, text: bytes) -> Raw:
    """Pods that differ in a container, as an indexed Job's may, still share most of its parts."""
    try:
        containers = _decode_containers(text)
    except msgspec.ValidationError:
        return _redacted(name, text)
    for container in containers:
        for field in _DROPPED[name]:
            container.pop(field, None)
        for part in _CONTAINER_PARTS.intersection(container):
            container[part] = _redacted(part, bytes(container[part]))
    return Raw(_encode(containers))


def _harmless_parameters(parameters: Any) -> dict[str, Any]:
    if not isinstance(parameters, dict):
        return {}
    return {name: value for name, value in parameters.items() if name.lower() in _HARMLESS_PARAMETERS}


def _pod_template_only(data: Any) -> Any:
    """Operators keep anything in a revision, such as a virtual machine with its cloud-init script."""
    try:
        template = data["spec"]["template"]
        return {"spec": {"template": template}} if "containers" in template["spec"] else None
    except (LookupError, TypeError):
        return None


def _redacted(name: str, text: bytes) -> Raw:
    return (_redact_json_cached if len(text) <= _CACHED_BYTES else _redact_json)(name, text)


def _redact_json(name: str, text: bytes) -> Raw:
    return Raw(_encode(_redact(name, _decode(text))))


_redact_json_cached = lru_cache(maxsize=8192)(_redact_json)


def _redact(name: str, value: Any) -> Any:
    """A list stands for its items, so that a file with the wrong shape is still redacted."""
    if name == "annotations":
        return _redacted_annotations(value)
    if isinstance(value, str):
        if name in _MESSAGES:
            return without_secrets(value)
        return without_credentials(value) if name in _ADDRESSES else value
    if isinstance(value, list):
        return [_redact(name, item) for item in value]
    if not isinstance(value, dict) or name in _USER_MAPS:
        return value
    dropped = () if name == "waiting" and value.get("reason") in _WAITS_FOR_OBJECT else _dropped_under(name)
    return {field: _redact(field, inner) for field, inner in value.items() if field not in dropped}


def _redacted_annotations(annotations: Any) -> dict[str, Any]:
    if not isinstance(annotations, dict):
        return {}
    return {name: value if _keeps_value(name) else "" for name, value in annotations.items()}


def _keeps_value(annotation: str) -> bool:
    return annotation in _READ_ANNOTATIONS or any(fnmatchcase(annotation, pattern) for pattern in _kept_patterns)
