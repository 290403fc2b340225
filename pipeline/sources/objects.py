"""The one door through which Kubernetes objects become events, so that no source can skip redaction."""

import re
from collections.abc import Callable, Mapping
from itertools import accumulate, islice
from typing import Any, Final

import msgspec
from msgspec import Raw

from pipeline.sources.redact import redact_object
from streams.events import Event
from streams.objects import WATCHED_KINDS, is_kept, watched_as

MAX_OBJECT_BYTES: Final = 16 << 20  # etcd takes 1.5 MiB
MAX_DEPTH: Final = 200
MAX_ENTRIES: Final = 250_000  # each costs over a hundred bytes once it is decoded
TOO_MANY_ENTRIES: Final = f"an object has more than {MAX_ENTRIES:,} entries"

_NULL = Raw(b"null")
_NEITHER_BRACKET_NOR_BREAK = bytes(set(range(256)) - set(b"{[\r\n"))
_STRING_OR_SCALARS = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[^"\[\]{}]++')
_ENTRY = re.compile(rb'(?:[^",]++|"(?:[^"\\]++|\\.?)*+"?)*+,?', re.DOTALL)
_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_text = msgspec.json.Decoder(str | None).decode
_encode = msgspec.json.Encoder().encode

ANY_LEASE = "*"  # for a Lease that was chosen already

# An object's top-level field, raw or already split one level further, which saves scanning a pod's metadata twice.
Split = dict[str, Raw] | list[Raw] | str | int | float | bool | None
# Takes an object's kind, uid and version. Where it answers true, the event gets no body.
Skip = Callable[[str, str, str], bool] | None


class LimitError(ValueError):
    """An object is larger or deeper than any that a cluster produces."""


def has_too_many_entries(text: bytes | Raw, limit: int = MAX_ENTRIES) -> bool:
    """Counts the commas outside strings, without decoding."""
    if len(text) <= 2 * limit or bytes(text).count(b",") <= limit:
        return False
    return next(islice(_ENTRY.finditer(bytes(text)), limit, None), None) is not None


def object_event(
    time: int, type: str, raw: bytes | Raw, kind: str = "", actor: str = "", *, lease: str = "", skip: Skip = None
) -> Event | None:
    """Redacts an object. `kind` serves list items, which lack their own; `lease` is as in `is_scheduler_lease`.

    Returns None for what is never kept, and raises ValueError for a malformed object.
    """
    if len(raw) > MAX_OBJECT_BYTES:
        raise LimitError(f"an object is larger than {MAX_OBJECT_BYTES >> 20} MiB")
    if has_too_many_entries(raw):
        raise LimitError(TOO_MANY_ENTRIES)
    try:
        return fields_event(time, type, _decode_fields(raw), kind, actor, lease=lease, skip=skip)
    except RecursionError:
        raise LimitError(f"an object is nested deeper than {MAX_DEPTH} levels") from None


def fields_event(
    time: int,
    type: str,
    fields: Mapping[str, Raw | Split],
    kind: str = "",
    actor: str = "",
    *,
    lease: str = "",
    skip: Skip = None,
) -> Event | None:
    """As `object_event`, for a caller that has split the object while decoding its envelope. Alters its parts."""
    own_kind = text_of(fields.get("kind"))
    kind = own_kind or kind
    watched = WATCHED_KINDS.get(kind)
    if watched is None:
        if not kind:
            raise ValueError("an object has no kind")
        return None
    api_version = text_of(fields.get("apiVersion"))
    # A custom resource may share a kind's name, as Longhorn's Node does.
    if api_version and api_version.rpartition("/")[0] not in watched.groups:
        return None
    if kind == "Event" and not _is_event_kept(fields):
        return None

    metadata = parts_of(fields.get("metadata", {}))
    name = _decode_text(metadata.get("name", _NULL))
    if not name:
        raise ValueError(f"a {kind} has no name")
    namespace = _decode_text(metadata.get("namespace", _NULL)) or ""
    api_kind = watched.part_of[0] if watched.part_of else kind
    kind = watched_as(own_kind or api_kind, name)
    if kind == "Lease" and not is_scheduler_lease(namespace, name, lease):
        return None
    uid = _decode_text(metadata.get("uid", _NULL)) or ""
    version = _decode_text(metadata.get("resourceVersion", _NULL)) or ""
    if skip and skip(kind, uid, version):
        return Event(time, type, kind, namespace, name, uid, version)

    kept: dict[str, Any] = {**fields} if own_kind else {"kind": api_kind, **fields} | {"kind": api_kind}
    kept["metadata"] = metadata
    try:
        redact_object(kind, kept)
        text = _one_line(_encode(kept))
    except RecursionError:
        raise LimitError(f"an object is nested deeper than {MAX_DEPTH} levels") from None
    return Event(time, type, kind, namespace, name, uid, version, Raw(text), actor)


def _is_event_kept(fields: Mapping[str, Raw | Split]) -> bool:
    subject = fields.get("involvedObject") or fields.get("regarding") or {}
    return is_kept(lambda name: text_of(fields.get(name)), lambda: text_of(parts_of(subject).get("kind")))


def text_of(field: Raw | Split) -> str | None:
    return field if field is None or isinstance(field, str) else _decode_text(_raw(field))


def parts_of(field: Raw | Split) -> dict[str, Raw]:
    return field if isinstance(field, dict) else _decode_fields(_raw(field))


def _raw(field: Raw | Split) -> Raw:
    return field if isinstance(field, Raw) else Raw(_encode(field))


def is_scheduler_lease(namespace: str, name: str, named: str) -> bool:
    """`named` is the one that the scheduler's configuration names, if any, or ANY_LEASE."""
    return named in (ANY_LEASE, f"{namespace}/{name}") or ("scheduler" in name and namespace != "kube-node-lease")


def _one_line(text: bytes) -> bytes:
    """Also checks what raw parts have skipped: their encoding, size and depth."""
    marks = text.translate(None, _NEITHER_BRACKET_NOR_BREAK)  # one pass, and several times quicker than counting
    if b"\n" in marks or b"\r" in marks:
        text = msgspec.json.format(text, indent=-1)
    if not text.isascii():
        text.decode()
    if len(text) > MAX_OBJECT_BYTES:
        raise LimitError(f"an object is larger than {MAX_OBJECT_BYTES >> 20} MiB")
    if len(marks) > MAX_DEPTH:
        brackets = _STRING_OR_SCALARS.sub(b"", text)
        if max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)) > MAX_DEPTH:
            raise LimitError(f"an object is nested deeper than {MAX_DEPTH} levels")
    return text
