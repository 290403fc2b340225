"""Defines the record that every reader takes, and splits JSON lines, text logs and log consoles' CSV into records."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Final

import msgspec

from pipeline.sources.objects import LimitError

MAX_RECORD_BYTES: Final = 64 << 20

# A document with an array under one of these keys is a wrapper, and its elements are the records.
WRAPPER_KEYS: Final = ("items", "events", "logEvents", "results", "records", "entries")

# `kubectl cluster-info dump` prints containers' logs between its lists.
LOGS_START: Final = b"==== START logs for container"
LOGS_END: Final = b"==== END logs for container"

CODE_FENCE: Final = b"```"  # around text that was copied from a chat or a bug report

# A line of a terminal session that is no output: a shell's prompt, with or without a command.
_PROMPT_SIGN = r"[$#%>](?: |$)|\bkubectl |" + "|".join("\u276f\u279c\u03bb\u250c\u256d")  # themes use arrows and boxes
_USER_AT_HOST = r'[\w.-]+@[\w.-]+ [^"{}]*$'  # the first line of a prompt that has two
PROMPT: Final = re.compile(
    rf"""(?![\s{{"'-]|(?i:error))(?:[^"{{}}]{{0,200}}?(?:{_PROMPT_SIGN})|{_USER_AT_HOST})""".encode()
)


class InputRecord(msgspec.Struct, gc=False):
    """One line, document or list item of an input file."""

    line: int
    data: bytes  # JSON, a line of text, or what could not be parsed
    is_last: bool = False  # the file ends inside it
    list_kind: str | None = None  # for an element of `items`: the list's kind, or "" where that comes later
    ends_list: bool = False  # `data` is the list's other fields
    time: int | None = None  # from a prefix or an envelope
    wrapped: bool = False  # it came out of an envelope, among other programs' output
    problem: str = ""  # why it is not valid YAML, with the line


class FramingLimitError(LimitError):
    def __init__(self, line: int, cause: str = f"a record is larger than {MAX_RECORD_BYTES >> 20} MiB") -> None:
        super().__init__(cause)
        self.line = line


def line_records(chunks: Iterable[bytes], first_line: int) -> Iterator[InputRecord]:
    """Yield a record for each line that is not blank, with its indentation."""
    number = first_line
    unfinished: list[bytes] = []
    unfinished_bytes = 0
    for chunk in chunks:
        if not unfinished_bytes and chunk.endswith(b"\n") and chunk.isspace():
            number += chunk.count(b"\n")
            continue
        lines = io.BytesIO(chunk).readlines()  # several times quicker than split on long lines
        rest = b"" if chunk.endswith(b"\n") else lines.pop()
        if lines:
            lines[0] = b"".join([*unfinished, lines[0]])
            unfinished, unfinished_bytes = [], 0
        for line in lines:
            if line := line.rstrip():
                yield InputRecord(number, line)
            number += 1
        unfinished.append(rest)
        unfinished_bytes += len(rest)
        if unfinished_bytes > MAX_RECORD_BYTES:
            raise FramingLimitError(number)
    if line := b"".join(unfinished).rstrip():
        yield InputRecord(number, line, is_last=True)


def csv_records(chunks: Iterable[bytes], first_line: int) -> Iterator[InputRecord]:
    """Yield each row as a JSON object under the header's names."""
    current = InputRecord(first_line, b"")

    def texts() -> Iterator[str]:
        nonlocal current
        for current in line_records(chunks, first_line):
            yield current.data.decode() + "\n"

    csv.field_size_limit(MAX_RECORD_BYTES)
    lines = texts()
    header = next(lines, "")
    delimiter = max(",;\t", key=header.count)
    try:
        rows = csv.reader(chain([header], lines), delimiter=delimiter, skipinitialspace=True)
        names = [name.removesuffix(" [UTC]").strip() for name in next(rows, ())]
        names = [name.lower() if name.lower().lstrip("@") in ("message", "timestamp") else name for name in names]
        for row in rows:
            yield InputRecord(current.line, msgspec.json.encode(dict(zip(names, row, strict=False))), current.is_last)
    except csv.Error as error:
        raise FramingLimitError(current.line, f"not valid CSV: {error}") from None
