"""Reads the objects of a manifest, as `kubectl apply -f` takes it."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec

from pipeline.errors import UserError
from pipeline.sources.files.content import Input, find_inputs
from pipeline.sources.files.framing.json_documents import json_records
from pipeline.sources.files.framing.record import FramingLimitError, InputRecord
from pipeline.sources.files.framing.yaml_documents import yaml_records
from pipeline.sources.files.scratch import ScratchFile

_MOST_OBJECTS = 10_000


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    generate_name: str = ""
    namespace: str | None = None


class _Object(msgspec.Struct):
    kind: str
    metadata: _Metadata


def read_manifests(path: Path) -> list[dict[str, Any]]:
    """YAML or JSON, with several documents or a List. It may be a folder, and `-` is standard input."""
    manifests: list[dict[str, Any]] = []
    with ExitStack() as cleanup:
        for source in find_inputs([str(path)], ScratchFile(cleanup)):
            manifests += islice(_manifests_in(source), _MOST_OBJECTS + 1)
            if len(manifests) > _MOST_OBJECTS:
                raise UserError(f"{path} holds over {_MOST_OBJECTS:,} objects, which is too many to apply")
    return manifests


def _manifests_in(source: Input) -> Iterator[dict[str, Any]]:
    chunks = source.chunks()
    head = next(chunks, b"")
    framing = json_records if head.lstrip().startswith((b"{", b"[")) else yaml_records
    try:
        yield from (_manifest(each, source.name) for each in framing(chain([head], chunks), 1) if not each.ends_list)
    except FramingLimitError as error:
        raise UserError(f"{source.name}, line {error.line}: {error}") from None


def _manifest(record: InputRecord, file: str) -> dict[str, Any]:
    try:
        metadata = msgspec.json.decode(record.data, type=_Object).metadata
    except msgspec.DecodeError as error:
        cause = error if isinstance(error, msgspec.ValidationError) else "it is not valid YAML or JSON"
        raise UserError(f"{file}, line {record.line}: this is no Kubernetes object: {cause}") from None
    if not (metadata.name or metadata.generate_name):
        raise UserError(f"{file}, line {record.line}: the object has no name")
    manifest = msgspec.json.decode(record.data, type=dict[str, Any])
    manifest["metadata"]["name"] = metadata.name or f"{metadata.generate_name}new"
    return manifest
