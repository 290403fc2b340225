"""A record per line: JSON lines, text logs, and the CSV that log consoles export."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec

from pipeline.sources.files.framing.record import MAX_RECORD_BYTES, FramingLimitError, InputRecord


def line_records(chunks: Iterable[bytes], first_line: int) -> Iterator[InputRecord]:
    """Leaves out blank lines, and keeps indentation."""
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
    """Each row becomes a JSON object under the header's names."""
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
