"""Reads the times in files, and dates objects that come with no time of their own."""

import re
from dataclasses import dataclass
from datetime import datetime, tzinfo

from streams.timestamps import SECOND, parse_time

HANDOVER = 5 * SECOND  # a source that begins so soon after another's end continues it
_LATEST = parse_time("3000-01-01T00:00:00Z")
_STAMP = re.compile(rb'"(2\d{3}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.]{0,10}(?:Z|[+-]\d\d:?\d\d))"')
# Only fields that tell of the past: an annotation may hold an expiry.
_PAST_FIELD = re.compile(
    rb'"(creationTimestamp|deletionTimestamp|(?:first|last)Timestamp|(?:last[A-Z]\w+|event|renew|acquire|start)Time'
    rb'|time|timeAdded|startedAt|finishedAt)"\s*:\s*$'
)
_GRACE = re.compile(rb'"deletionGracePeriodSeconds"\s*:\s*(\d{1,12})')


def checked(time: int) -> int:
    """Return the time. Raises ValueError if it is before 1970 or absurdly far ahead."""
    if not 0 <= time < _LATEST:
        raise ValueError("a time is out of range")
    return time


def read_time(text: str) -> int:
    """Parse an RFC 3339 time. Raises ValueError, which does not repeat the text."""
    try:
        moment = datetime.fromisoformat(text)
        # A double holds microseconds exactly enough to round back until 2100 and beyond.
        return checked(round(moment.timestamp() * SECOND) if moment.tzinfo else parse_time(text))
    except (ValueError, OverflowError):
        raise ValueError("a time is not RFC 3339") from None


def deletion_grace(text: bytes) -> int | None:
    grace = _GRACE.search(text)
    return int(grace[1]) if grace else None


def newest_time(text: bytes) -> int:
    """Return the latest past timestamp in an object's JSON, or zero. It was in this state no earlier than then."""
    newest = 0
    for stamp in sorted(_STAMP.finditer(text), key=lambda stamp: stamp[1], reverse=True):
        field = _PAST_FIELD.search(text, max(0, stamp.start() - 40), stamp.start())
        if not field:
            continue
        try:
            time = read_time(stamp[1].decode())
        except ValueError:
            continue
        if field[1] != b"deletionTimestamp":
            return max(newest, time)
        newest = time - (deletion_grace(text) or 0) * SECOND  # the field is the deadline, not the request
    return max(newest, 0)


@dataclass(frozen=True)
class ReadOptions:
    """The flags that supply what a file may not tell about itself, such as its date."""

    at: int | None = None  # when a dump was taken
    log_year: int | None = None  # in which a klog text log begins
    log_zone: tzinfo | None = None
    lease: str = ""  # the scheduler's, as "namespace/name", where its configuration is given
