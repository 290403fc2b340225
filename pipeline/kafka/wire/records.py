"""The records of the events topic. The format is public: docs/kafka.md describes it.

The value is compressed here and not by Kafka, so that a watcher's buffer and a worker's fetches hold compressed bytes.
"""

from collections.abc import Iterable
from typing import Annotated, Final, Literal

import msgspec
import zstandard

from pipeline.errors import UserError
from pipeline.values import cluster_name
from streams.events import Event

VERSION: Final = 1
# Stays under a default topic's limit of 1 MiB even if nothing compresses.
TARGET_BYTES: Final = 900_000
MAX_RECORD_BYTES: Final = 8 << 20
MAX_PLAIN_BYTES: Final = 32 << 20

_LAST_TIME = 253_402_300_799_999_999  # the end of the year 9999


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """One run of `watch` or `publish`."""

    command: Literal["watch", "publish"]
    id: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9._-]{1,64}\Z")]
    host: Annotated[str, msgspec.Meta(max_length=255)] = ""
    cluster_uid: Annotated[str, msgspec.Meta(max_length=255)] | None = None
    alert: bool = False  # published files page only when this is set


class EventRecord(msgspec.Struct):
    version: int
    cluster: str
    origin: Origin
    number: Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]  # counts an origin's records from 0, so a loss shows
    events: Annotated[list[Event], msgspec.Meta(min_length=1)]


class Unreadable(Exception):
    """A record cannot be decoded. The message says why."""


class _Versioned(msgspec.Struct):
    version: int


_encoder = msgspec.json.Encoder()
_decoder = msgspec.json.Decoder(EventRecord)
_compressor = zstandard.ZstdCompressor(level=3, write_checksum=True)
_decompressor = zstandard.ZstdDecompressor()


def encode(record: EventRecord) -> bytes:
    return _compressor.compress(_encoder.encode(record) + b"\n")


def pinned_uid(events: Iterable[Event]) -> str | None:
    """kube-system's uid, which tells one cluster from another."""
    return next((e.uid for e in events if e.name == "kube-system" and e.kind == "Namespace" and e.uid), None)


def named_cluster(key: bytes | None) -> str | None:
    try:
        return cluster_name((key or b"").decode("latin-1"))
    except UserError:
        return None


def decode(key: bytes | None, value: bytes | None) -> EventRecord:
    """Raises Unreadable."""
    record = _parse(_decompress(value or b""))
    if record.cluster != named_cluster(key):
        raise Unreadable("the key is not the name of the record's cluster")
    if not all(0 <= event.time <= _LAST_TIME and 0 <= event.seq < 1 << 63 for event in record.events):
        raise Unreadable("an event's time or seq is out of range")
    return record


def _decompress(value: bytes) -> bytes:
    try:
        if zstandard.frame_content_size(value) > MAX_PLAIN_BYTES:
            raise Unreadable(f"the value holds more than {MAX_PLAIN_BYTES >> 20} MiB")
        return _decompressor.decompress(value, max_output_size=MAX_PLAIN_BYTES, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise Unreadable(f"the value is not one zstd frame: {error}") from None


def _parse(text: bytes) -> EventRecord:
    try:
        if text.find(b"\n", 0, -1) >= 0:
            raise Unreadable("the value has more than one line")
        if not text.isascii():
            text.decode()  # objects stay raw, so msgspec does not check their encoding
        try:
            record = _decoder.decode(text)
        except msgspec.ValidationError:
            _check_version(msgspec.json.decode(text, type=_Versioned).version)
            raise
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Unreadable(f"the value is not a batch of events: {error}") from None
    _check_version(record.version)
    return record


def _check_version(version: int) -> None:
    if version != VERSION:
        raise Unreadable(f"the record's version is {version} and this worker reads {VERSION}: upgrade workers first")
