"""One round of one watch: a request, and its bytes cut into lines."""

import time
from collections.abc import AsyncGenerator

import msgspec

from pipeline.sources.cluster.api import Api, Query
from pipeline.sources.cluster.failures import DISCONNECTED, UNREADABLE, ApiFailure, refusal
from pipeline.sources.cluster.liveness import Pace
from pipeline.sources.objects import MAX_OBJECT_BYTES


class WatchLine(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: str


class _Versioned(msgspec.Struct):
    metadata: _Metadata


_decode_line = msgspec.json.Decoder(WatchLine).decode
_decode_versioned = msgspec.json.Decoder(_Versioned).decode


def version_of(raw: msgspec.Raw) -> str:
    """Raises ValueError."""
    return _decode_versioned(raw).metadata.resource_version


class Round:
    """One watch request, which the server ends after a few seconds."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self.opened_at = time.monotonic()
        self.drained = False

    async def lines(self, api: Api, path: str, query: Query, version: int) -> AsyncGenerator[WatchLine]:
        watch: Query = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": self._pace.round,
        }
        async with api.stream(path, {**query, **watch}, patience=self._pace.patience + 2) as content:
            rest, size = b"", 0
            asked_at = time.monotonic()
            while chunk := await content.readany():
                size += len(chunk)
                *whole, rest = (rest + chunk).split(b"\n")
                if len(rest) > MAX_OBJECT_BYTES:
                    raise ApiFailure(UNREADABLE, f"a line of the watch is over {MAX_OBJECT_BYTES >> 20} MiB")
                for text in filter(bytes.strip, whole):
                    yield _line(text)
                asked_at = time.monotonic()
            if rest.strip():
                raise ApiFailure(DISCONNECTED, "the watch ended within a line")
            now = time.monotonic()
            self.drained = self._pace.left_no_backlog(now - self.opened_at, now - asked_at, size)


def _line(text: bytes) -> WatchLine:
    try:
        line = _decode_line(text)
    except (ValueError, RecursionError) as error:
        raise ApiFailure(UNREADABLE, f"a line of the watch is malformed: {error}") from None
    if line.type == "ERROR":
        raise refusal(line.object)
    return line
