"""Prints rows and findings to stdout, as a table, JSON or CSV."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import islice
from typing import Any

import msgspec

from pipeline.output.finding_text import print_finding, print_finding_list
from pipeline.output.tables import cell_text, print_table
from pipeline.terminal import printable
from streams.findings import Finding

__all__ = [
    "Format",
    "csv_line",
    "json_text",
    "print_finding",
    "print_findings",
    "print_json",
    "print_json_array",
    "print_rows",
]

TABLE_ROWS = 10_000
# JSON already escapes the other control characters.
_ACTS_ON_TERMINALS = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
_FORMULA_AFTER_SEMICOLON = re.compile(r";(?=[\s\"]*[=+\-@])")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def json_text(value: Any, indent: int = 2) -> str:
    """With an indent of 0 it is one line."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    return _ACTS_ON_TERMINALS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def print_json(value: Any) -> None:
    print(json_text(value))


def print_json_array(values: Iterable[Any]) -> None:
    """One value a line, each as it comes."""
    opening = "["
    for value in values:
        sys.stdout.write(f"{opening}\n  {json_text(value, indent=0)}")
        opening = ","
    print("[]" if opening == "[" else "\n]")


def print_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]], format: Format) -> None:
    """JSON and CSV are streamed. A table needs its rows at hand, so it shows only the first TABLE_ROWS."""
    if format == Format.JSON:
        print_json_array(dict(zip(columns, row, strict=True)) for row in rows)
    elif format == Format.CSV:
        sys.stdout.write(csv_line(columns))
        sys.stdout.writelines(map(csv_line, rows))
    else:
        shown = list(islice(rows, TABLE_ROWS + 1))
        print_table(columns, shown[:TABLE_ROWS])
        if len(shown) > TABLE_ROWS:
            print(f"These are the first {TABLE_ROWS:,} rows; -o csv and -o json give them all.", file=sys.stderr)


def csv_line(values: Iterable[Any]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(map(_spreadsheet_cell, values))
    return line.getvalue()


def _spreadsheet_cell(value: Any) -> str:
    """A spreadsheet runs text that looks like a formula, unless an apostrophe leads it. Numbers stay numbers."""
    if isinstance(value, int | float):
        return cell_text(value)
    text = printable(json_text(value, indent=0) if isinstance(value, list | tuple | dict) else cell_text(value))
    text = _FORMULA_AFTER_SEMICOLON.sub(";'", text)
    return f"'{text}" if _FORMULA.match(text) else text


def print_findings(findings: Sequence[Finding], format: Format) -> None:
    if format == Format.JSON:
        print_json(findings)
    elif format == Format.CSV:
        rows = (list(msgspec.to_builtins(finding).values()) for finding in findings)
        print_rows(Finding.__struct_fields__, rows, format)
    else:
        print_finding_list(findings)
