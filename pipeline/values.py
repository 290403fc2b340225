"""Parses the values of flags."""

import codecs
import json
import re
import time

from pipeline.errors import UserError
from streams.timestamps import SECOND, parse_time

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_NUMBER = r"\d{1,9}(?:\.\d{1,9})?"
_PART = re.compile(rf"({_NUMBER})(ms|[smhdw])")
_CLUSTER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


def duration_seconds(text: str, flag: str) -> float:
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not text or _PART.sub("", text):
        raise UserError(f"{flag} takes a duration such as 20s, 15m or 7d, not {text!r}")
    return sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in _PART.findall(text))


def moment(text: str | None, flag: str) -> int | None:
    """A time as RFC 3339 (UTC where it has no zone), `now`, or how long ago."""
    if text is None:
        return None
    now = time.time_ns() // 1000
    if text == "now":
        return now
    if text and not _PART.sub("", text):
        return max(0, now - round(duration_seconds(text, flag) * SECOND))
    try:
        return parse_time(text)
    except (ValueError, OverflowError):
        raise UserError(f"{flag} takes a time such as 2026-03-01T12:00:00Z or 15m, not {text!r}") from None


def text_decoder(head: bytes, errors: str) -> codecs.IncrementalDecoder:
    """Return a decoder for a file that starts with these bytes: UTF-8, or UTF-16 or UTF-32 as PowerShell writes."""
    return codecs.getincrementaldecoder(json.detect_encoding(head))(errors)


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Return the text of a whole file."""
    return text_decoder(data, errors).decode(data, final=True)


def cluster_name(text: str) -> str:
    """The name becomes a folder's and a Kafka key."""
    if not _CLUSTER_NAME.fullmatch(text):
        raise UserError(f"a cluster's name is up to 128 letters, digits, dots, dashes and underscores, not {text!r}")
    return text


def address(text: str, flag: str) -> tuple[str, int]:
    """HOST:PORT. With no host it is loopback."""
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535):
        raise UserError(f"{flag} takes HOST:PORT, not {text!r}")
    return host.strip("[]") or "127.0.0.1", int(port)
