"""Writes and reads the file of `export`: gzip JSON lines, a header and then events as they were stored."""

import gzip
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Final

import msgspec

from pipeline.errors import UserError
from pipeline.sources.files.containers.records import InputRecord
from pipeline.sources.files.formats.control_events import WATCH_STATUS_TYPES, Interruptions, damage
from pipeline.sources.files.formats.detect import INCIDENT_FORMAT, Detected
from pipeline.sources.files.formats.recording import looks_like_record
from pipeline.sources.files.report import UNREADABLE, BadLines
from pipeline.sources.files.times import checked
from pipeline.sources.objects import ANY_LEASE, object_event
from pipeline.sources.redact_text import without_secrets
from streams import events
from streams.events import Event
from streams.settings import Config

VERSION: Final = 1

_PAYLOADS: dict[str, type[msgspec.Struct]] = {
    events.GAP: events.Gap,
    events.TICK: events.Tick,
    events.CONFIG: Config,
    events.METRICS: events.MetricSample,
    events.LOG: events.LogNote,
}
_TYPES_WITHOUT_PAYLOAD = frozenset({events.LIST_BEGIN, events.LIST_END, events.RESUMED, events.PARTIAL})
_decode_event = msgspec.json.Decoder(Event).decode


class IncidentHeader(msgspec.Struct, frozen=True):
    cluster: str  # a finding's id depends on it
    finding_id: str = ""
    summary: str = ""
    anonymized: bool = False
    format: str = INCIDENT_FORMAT
    version: int = VERSION


class _Versioned(msgspec.Struct):
    version: int


class _Stamp(msgspec.Struct):
    time: int


def event_time(data: bytes) -> int:
    return checked(msgspec.json.decode(data, type=_Stamp).time)


def write_incident(path: Path | str, header: IncidentHeader, events: Iterable[Event]) -> None:
    """Write the file whole or not at all. The same events give the same bytes."""
    path = Path(path)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".schedaudit-") as folder:
            draft = Path(folder, "incident")
            with draft.open("wb") as file, gzip.GzipFile(filename="", fileobj=file, mode="wb", mtime=0) as packed:
                packed.write(msgspec.json.encode(header) + b"\n")
                for event in events:
                    packed.write(msgspec.json.encode(event) + b"\n")
            os.replace(draft, path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def read_header(file: Detected) -> IncidentHeader:
    first = next(file.records())
    try:
        version = msgspec.json.decode(first.data, type=_Versioned).version
        if version > VERSION:
            raise UserError(f"{file.source.name} is an incident of version {version}, which needs a newer schedaudit")
        return msgspec.json.decode(first.data, type=IncidentHeader)
    except UNREADABLE as error:
        raise UserError(f"{file.source.name}:{first.line}: the incident's header is unreadable: {error}") from None


def read_incident(records: Iterator[InputRecord], bad_lines: BadLines) -> Iterator[Event]:
    """Yield the events of the lines below the header.

    They keep their epochs and sequence numbers, by which the fold knows a restart.
    """
    interruptions = Interruptions()
    time = 0
    for record in records:
        try:
            event = _checked(_decode_event(record.data))
        except UNREADABLE as error:
            if bad_lines.note(record, error):
                interruptions.add(damage(record.line, lost=looks_like_record(record)))
            continue
        if event is None:
            continue
        event.time = max(time, record.time or event.time)
        if interruptions.pending:
            yield from interruptions.begin(time) + interruptions.end(event.time)
        time = event.time
        yield event
        if event.type in WATCH_STATUS_TYPES:
            yield from interruptions.after(event)
    bad_lines.finish()


def _checked(event: Event) -> Event | None:
    """Return the event validated and redacted again, since the file may come from anyone."""
    checked(event.time)
    if not 0 <= event.seq < 1 << 63:
        raise ValueError("a sequence number is out of range")
    if event.type in events.OBJECT_TYPES:
        kept = object_event(event.time, event.type, event.object, event.kind, event.actor, lease=ANY_LEASE)
        if kept:
            kept.epoch, kept.seq = event.epoch, event.seq
            kept.resource_version = event.resource_version or kept.resource_version
        return kept
    if event.type in _PAYLOADS:
        payload = msgspec.json.decode(event.object, type=_PAYLOADS[event.type])
        if isinstance(payload, events.LogNote):
            payload = msgspec.structs.replace(payload, text=without_secrets(payload.text))
        elif isinstance(payload, events.Gap):
            payload = msgspec.structs.replace(payload, message=without_secrets(payload.message))
        event.object = msgspec.Raw(msgspec.json.encode(payload))
    elif event.type == events.LIST_END and events.ends_partial_list(event):
        event.object = events.PARTIAL_LIST
    elif event.type in _TYPES_WITHOUT_PAYLOAD:
        event.object = events.NO_OBJECT
    else:
        raise ValueError("an event has an unknown type")
    return event
