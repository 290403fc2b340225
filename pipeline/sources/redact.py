"""Drops what may be secret from an object. Everything else is kept, known or not.

The rules go by a field's name and its parent's, at any depth. So they hold for a pod template wherever a kind keeps
one, and a new kind needs no rule of its own. Parts stay raw JSON unless they can hold a secret, and the updates and
replicas of a pod share one redaction.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Final

import msgspec
from msgspec import Raw

from streams.kinds.token_volume import COMMON_NAME, with_common_name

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
# Text that scheduling needs or people ask for, from which only credentials are cut.
_SCRUBBED = frozenset({"message", "note", "repository", "diskURI"})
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

_SECRET_WORD = r"(?:passw(?:or)?d|passphrase|secret|token|credentials?|(?:api|access|account|private)[-_]?key)"
# Appliers keep a copy of the object, at times compressed, so that only the annotation's name tells.
_SECRET_NAME = re.compile(
    rf"last-?(?:applied|handled)|/applied$|/original(?:-diff)?$|change-cause$|(?:{_SECRET_WORD}|command)[^/]*$",
    re.IGNORECASE,
)
_COPY_TEXT = re.compile(
    r"""(?:^|["'{,])[ -]*(?:apiVersion|containers|initContainers|env|args|command|httpHeaders)\\*["']?\s?:"""
    r"""|/(?:env|args|command)\b[^"]{0,40}"\s?,\s?"value\"""",
    re.MULTILINE,
)
_SECRET_TEXT = re.compile(
    rf"""{_SECRET_WORD}\w{{0,40}}\\*["']?\s?[:=]|\bbearer \S|PRIVATE KEY-----|\beyJ[\w-]{{10,200}}\.eyJ"""
    r"|\b(?:kubectl|oc|helm) .{0,400}=",
    re.IGNORECASE,
)
# A URL's user and query, and a value that is assigned to a telling name.
_CREDENTIALS = re.compile(
    rf"""(?P<scheme>://)[^\s/@"']{{1,400}}@|(?P<address>://[^\s?"']{{1,400}})\?[^\s"']*"""
    rf"""|(?P<name>{_SECRET_WORD}\w{{0,40}}=)(?:"[^"]*"|[^\s,"']+)""",
    re.IGNORECASE,
)
_CACHED_BYTES = 16_384

_decode = msgspec.json.Decoder().decode
_decode_containers = msgspec.json.Decoder(list[dict[str, Raw]]).decode
_decode_spec = msgspec.json.Decoder(dict[str, Raw] | None).decode
_encode = msgspec.json.Encoder().encode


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
    # Most events bring one of these, in which only a message can. Plain searches are quicker than a pattern.
    if name in _SCRUBBED or (name == "status" and kind in ("Pod", "Node")):
        if name == "status" and b'"message"' not in text:
            return False
        return b"=" in text or b"://" in text or b'"terminated"' in text or b'"waiting"' in text
    return bool(_TELLTALE.search(text))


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
        return _harmless_annotations(value)
    if isinstance(value, str):
        return _without_credentials(value) if name in _SCRUBBED else value
    if isinstance(value, list):
        return [_redact(name, item) for item in value]
    if not isinstance(value, dict) or name in _USER_MAPS:
        return value
    dropped = _dropped_under(name)
    return {field: _redact(field, inner) for field, inner in value.items() if field not in dropped}


def _harmless_annotations(annotations: Any) -> dict[str, Any]:
    if not isinstance(annotations, dict):
        return {}
    return {
        name: _without_credentials(text) if isinstance(text, str) else text
        for name, text in annotations.items()
        if not (_SECRET_NAME.search(name) or _COPY_TEXT.search(str(text)) or _SECRET_TEXT.search(str(text)))
    }


def _without_credentials(text: str) -> str:
    if "=" not in text and "://" not in text:
        return text
    for _ in range(2):  # a URL may have both a user and a query
        text = _CREDENTIALS.sub(lambda found: found["scheme"] or found["address"] or f"{found['name']}***", text)
    return text
