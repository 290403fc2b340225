"""Reads and checks values that may be secret. No error here repeats the value."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from pipeline.errors import UserError
from pipeline.values import decode_text

_LARGEST_FILE = 64 * 1024
_HEADER = re.compile(r"([A-Za-z0-9!#$%&'*+.^_`|~-]+)[ \t]*:[ \t]*([\t\x20-\x7e]*)")
_OWN_HEADERS = frozenset({"content-length", "transfer-encoding", "x-schedaudit-signature", "x-schedaudit-timestamp"})


def read_value(value: str, what: str) -> str:
    """The value itself or, for @FILE, the file's text without the blank space around it."""
    if not value.startswith("@"):
        return value
    # A secret pasted after the @ would be echoed as a file's name, so errors name only the setting.
    try:
        with Path(value[1:]).expanduser().open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"{what}: cannot read its file: {getattr(error, 'strerror', None) or 'bad name'}") from None
    if len(data) > _LARGEST_FILE:
        raise UserError(f"{what}: its file is over {_LARGEST_FILE // 1024} KiB")
    try:
        text = decode_text(data).strip()
    except UnicodeDecodeError:
        raise UserError(f"{what}: its file is not UTF-8 text") from None
    if not text:
        raise UserError(f"{what}: its file is empty")
    return text


def _lines(values: list[str], what: str) -> list[str]:
    lines: list[str] = []
    for value in values:
        text = read_value(value, what)
        lines += filter(str.strip, text.splitlines()) if value.startswith("@") else [text]
    return [line.strip() for line in lines]


def read_urls(values: list[str], what: str) -> list[str]:
    """A file holds one URL a line. A URL that is given twice counts once."""
    return list(dict.fromkeys(checked_url(line, what) for line in _lines(values, what)))


def checked_url(url: str, what: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or re.search(r'[ <>|"\\]', url):
        raise UserError(f"{what} takes an http:// or https:// URL (the value is not shown, as it may be secret)")
    return url


def read_headers(values: list[str], what: str) -> dict[str, str]:
    headers = {}
    for line in _lines(values, what):
        match = _HEADER.fullmatch(line)
        if not match:
            raise UserError(f"{what} takes 'Name: value' in ASCII (the value is not shown, as it may be secret)")
        if match[1].lower() in _OWN_HEADERS:
            raise UserError(f"{what} cannot set {match[1]}")
        headers[match[1].title()] = match[2]
    return headers
