"""Converts times: whole microseconds since the Unix epoch inside the program, and RFC 3339 in UTC outside it."""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def from_datetime(moment: datetime) -> int:
    """Return a datetime as a timestamp. A moment with no zone counts as UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


def to_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time)


def parse_time(text: str) -> int:
    """Parse an ISO 8601 time, or raise ValueError."""
    return from_datetime(datetime.fromisoformat(text))


def format_time(time: int) -> str:
    return to_datetime(time).isoformat(timespec="microseconds").replace("+00:00", "Z")


def format_clock(time: int) -> str:
    return to_datetime(time).strftime("%H:%M:%S UTC")


def format_duration(duration: int) -> str:
    minutes, seconds = divmod(round(duration / SECOND), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    if minutes:
        return f"{minutes} min {seconds} s" if seconds else f"{minutes} min"
    return f"{seconds} s"


def time_or(text: str, default: int) -> int:
    """Return the time that an object states, or the default if that is missing or malformed."""
    try:
        return parse_time(text)
    except ValueError:
        return default
