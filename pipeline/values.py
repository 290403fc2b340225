"""Parses the values that people type, in flags and in the pages' forms."""

import codecs
import json
import re
import time

from pipeline.errors import UserError
from streams.timestamps import MINUTE, SECOND, format_time, parse_time

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_NUMBER = r"\d{1,9}(?:\.\d{1,9})?"
_PART = re.compile(rf"({_NUMBER})(ms|[smhdw])")
_SIZE = re.compile(r"(?P<number>\d{1,15}(?:\.\d{1,9})?) ?(?:(?P<prefix>[kKMGT]i?)B?|B)")
_UNIT = re.compile(r"(?<=\d)\s*(ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)\b\s*")
_TIME_SUFFIX = re.compile(r"(ago|utc)$", re.IGNORECASE)
_CLOCK = re.compile(r"(\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?)[zZ]?")
_DAY = 24 * 60 * MINUTE
_SLACK = 60 * MINUTE  # a time that is rounded up can lie a little after the history's end
CLUSTER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


def duration_seconds(text: str, flag: str) -> float:
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not text or _PART.sub("", text):
        raise UserError(f"{flag} takes a duration such as 20s, 15m or 7d, not {text!r}")
    return sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in _PART.findall(text))


def size_bytes(text: str) -> int | None:
    """Return a size such as 64MB, 1.5G or 2Gi in bytes, or None if the text is no size."""
    size = _SIZE.fullmatch(text)
    if not size:
        return None
    prefix = size["prefix"] or ""
    power = "KMGT".index(prefix[0].upper()) + 1 if prefix else 0
    base = 1024 if prefix.endswith("i") else 1000
    scale: int = base**power
    return round(float(size["number"]) * scale)


def moment(text: str | None, flag: str, span: tuple[int, int] | None = None, near: int | None = None) -> int | None:
    """Return a time as people type it: RFC 3339 (in UTC if it has no zone), `now`, or an age such as `15 min ago`.

    Given a history's `span`, a time of day will do too. It is taken within the span, on the day nearest to `near` or
    else to the span's end.
    """
    if text is None:
        return None
    plain, now = _TIME_SUFFIX.sub("", text).strip(), time.time_ns() // 1000
    if plain == "now":
        return now
    age = _UNIT.sub(lambda unit: "ms" if unit[1] == "ms" else unit[1][0], plain)
    if age and not _PART.sub("", age):
        return max(0, now - round(duration_seconds(age, flag) * SECOND))
    try:
        if span and (clock := _CLOCK.fullmatch(plain)):
            return _on_nearest_day(clock[1], span, span[1] if near is None else near)
        return parse_time(plain.upper())
    except (ValueError, OverflowError):
        examples = "such as 2026-03-01T12:00:00Z or 15m"
        if span:
            examples = "in UTC such as 05:50 or 2026-03-01 05:50:10, or an age such as 15 min"
        raise UserError(f"{flag} takes a time {examples}, not {text!r}") from None


def _on_nearest_day(clock: str, span: tuple[int, int], near: int) -> int:
    hours, _, rest = clock.partition(":")
    same_day = parse_time(f"{format_time(near)[:10]}T{hours:0>2}:{rest}")
    return min(
        (same_day - _DAY, same_day, same_day + _DAY),
        key=lambda time: (not span[0] - _SLACK <= time <= span[1] + _SLACK, abs(time - near)),
    )


def text_decoder(head: bytes, errors: str) -> codecs.IncrementalDecoder:
    """Return a decoder for a file that starts with these bytes: UTF-8, or UTF-16 or UTF-32 as PowerShell writes."""
    return codecs.getincrementaldecoder(json.detect_encoding(head))(errors)


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Return the text of a whole file."""
    return text_decoder(data, errors).decode(data, final=True)


def cluster_name(text: str) -> str:
    """The name becomes a folder's and a Kafka key."""
    if not CLUSTER_NAME.fullmatch(text):
        raise UserError(f"a cluster's name is up to 128 letters, digits, dots, dashes and underscores, not {text!r}")
    return text


def address(text: str, flag: str) -> tuple[str, int]:
    """HOST:PORT. With no host it is loopback."""
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535):
        raise UserError(f"{flag} takes HOST:PORT, not {text!r}")
    return host.strip("[]") or "127.0.0.1", int(port)
