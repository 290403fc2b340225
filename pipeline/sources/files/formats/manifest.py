"""Reads the objects of a manifest, as `kubectl apply -f` takes it."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec

from pipeline.errors import UserError
from pipeline.sources.files.containers.content import Input, find_inputs
from pipeline.sources.files.containers.json_documents import json_records
from pipeline.sources.files.containers.records import FramingLimitError, InputRecord
from pipeline.sources.files.containers.scratch import ScratchFile
from pipeline.sources.files.containers.yaml_documents import FLOW_START, yaml_records
from pipeline.terminal import printable

_MAX_OBJECTS = 10_000
_NO_BREAK_SPACE = "\u00a0".encode()  # in text that was copied from a web page
_EMPTY_DOCUMENTS = (b"null", b"{}")


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    generate_name: str = ""
    namespace: str | None = None


class _Object(msgspec.Struct):
    kind: str
    metadata: _Metadata


def read_manifests(path: Path) -> list[dict[str, Any]]:
    """Return the objects in a YAML or JSON file, which may have several documents or a List.

    The path may be a folder, and `-` is standard input.
    """
    manifests: list[dict[str, Any]] = []
    with ExitStack() as cleanup:
        for source in find_inputs([str(path)], ScratchFile(cleanup)):
            manifests += islice(_manifests_in(source), _MAX_OBJECTS + 1)
            if len(manifests) > _MAX_OBJECTS:
                raise UserError(f"{path} holds over {_MAX_OBJECTS:,} objects, which is too many to apply")
    if not manifests:
        raise UserError(f"{path} holds no Kubernetes object")
    return manifests


def _manifests_in(source: Input) -> Iterator[dict[str, Any]]:
    chunks = (chunk.replace(_NO_BREAK_SPACE, b" ") for chunk in source.chunks())
    head = next(chunks, b"")
    is_json = head.lstrip().startswith((b"{", b"[")) and not FLOW_START.match(head)
    try:
        for record in (json_records if is_json else yaml_records)(chain([head] if head else [], chunks), 1):
            if not record.ends_list and record.data not in _EMPTY_DOCUMENTS:
                yield _manifest(record, source.name)
    except FramingLimitError as error:
        raise UserError(f"{source.name}, line {error.line}: {error}") from None


def _manifest(record: InputRecord, file: str) -> dict[str, Any]:
    where = f"{file}, line {record.line}"
    try:
        manifest: dict[str, Any] = without_nulls(msgspec.json.decode(record.data))
        metadata = msgspec.convert(manifest, _Object).metadata
    except msgspec.ValidationError as error:
        raise UserError(f"{where}: this is no Kubernetes object: {error}") from None
    except (msgspec.DecodeError, RecursionError):
        # Up to its colon, since a value may be secret.
        start = printable(record.data.partition(b":")[0].partition(b"\n")[0].decode(errors="replace")[:40])
        raise UserError(f"{where}, which starts with `{start}`: {record.problem or 'it is not valid JSON'}") from None
    if not (metadata.name or metadata.generate_name):
        raise UserError(f"{where}: the object has no name")
    manifest["metadata"]["name"] = metadata.name or f"{metadata.generate_name}new"
    return manifest


def without_nulls(value: Any) -> Any:
    """Return the value without its null fields. Helm writes them, and the API server takes them for unset."""
    if isinstance(value, dict):
        return {name: without_nulls(inner) for name, inner in value.items() if inner is not None}
    return [without_nulls(item) for item in value if item is not None] if isinstance(value, list) else value
