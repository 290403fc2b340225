"""Plain aligned tables. On a terminal they fit its width; in a pipe each row is one whole line."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from typing import Any

import msgspec
from rich.cells import cell_len, chop_cells

from pipeline.terminal import printable

_GAP = "  "
_NARROWEST_CUT = 24  # a column is never wrapped to less than this, which a time just fits
_TIME = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d{3})\d{3}Z")
_TIME_FORMS = (r"\1\2Z", r"\1Z")  # milliseconds, if there is room for them
_STYLES = {"bold": "1", "dim": "2", "red": "1;31", "yellow": "1;33"}


def screen_width() -> int | None:
    """None where stdout is a pipe or a file, and COLUMNS does not ask for a width."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() or "COLUMNS" in os.environ else None


def styled(text: str, style: str) -> str:
    plain = not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return text if plain or not style else f"\x1b[{_STYLES[style]}m{text}\x1b[0m"


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def wrap(text: str, width: int) -> list[str]:
    """Breaks at spaces where it can, and counts wide characters as two."""
    if cell_len(text) <= width:
        return [text]
    lines = [""]
    for word in text.split(" "):
        if lines[-1] and cell_len(lines[-1]) + 1 + cell_len(word) <= width:
            lines[-1] += f" {word}"
        else:
            lines[len(lines) - (not lines[-1]) :] = chop_cells(word, max(width, 2)) or [""]
    return lines


def print_paragraph(text: str, style: str = "", margin: str = "", indent: str = "") -> None:
    """Print text that is wrapped to the screen. `indent` is a further margin for the lines after the first."""
    for number, line in enumerate(wrap(printable(text), (screen_width() or sys.maxsize) - len(margin + indent))):
        print(margin + (indent if number else "") + styled(line, style))


def print_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Wraps the widest columns to fit. Where that is not enough, each row becomes a block of lines."""
    header = [printable(column) for column in columns]
    screen = screen_width()
    for time_form in _TIME_FORMS:
        body = [[_shown(value, time_form) for value in row] for row in rows]
        widths = [max(map(cell_len, cells)) for cells in zip(header, *body, strict=True)]
        if not screen or not body or _shrink(widths, screen - len(_GAP) * (len(widths) - 1)):
            break
    else:
        _print_blocks(header, [[_shown(value, _TIME_FORMS[0]) for value in row] for row in rows], screen or 0)
        return
    numeric = [all(type(row[i]) in (int, float, type(None)) for row in rows) for i in range(len(header))]
    for number, cells in enumerate((header, *body)):
        wrapped = [wrap(cell, width) for cell, width in zip(cells, widths, strict=True)]
        for line in range(max(map(len, wrapped))):
            parts = (lines[line] if line < len(lines) else "" for lines in wrapped)
            text = _GAP.join(map(_pad, parts, widths, numeric)).rstrip()
            print(text if number else styled(text, "bold"))


def _shown(value: Any, time_form: str) -> str:
    text = cell_text(value)
    time = _TIME.fullmatch(text)
    return time.expand(time_form) if time else printable(text)


def _pad(text: str, width: int, to_the_right: bool) -> str:
    space = " " * (width - cell_len(text))
    return space + text if to_the_right else text + space


def _shrink(widths: list[int], room: int) -> bool:
    for limit in range(min(max(widths), room), 0, -1):
        if sum(min(width, limit) for width in widths) <= room:
            if limit < min(_NARROWEST_CUT, max(widths)):
                return False
            widths[:] = [min(width, limit) for width in widths]
            return True
    return False


def _print_blocks(header: Sequence[str], body: Sequence[Sequence[str]], screen: int) -> None:
    margin = max(map(cell_len, header))
    for number, cells in enumerate(body):
        if number:
            print()
        for column, cell in zip(header, cells, strict=True):
            label = styled(_pad(column, margin, False), "bold")
            for line in wrap(cell, max(screen - margin - len(_GAP), _NARROWEST_CUT)):
                print(f"{label}{_GAP}{line}".rstrip())
                label = " " * margin
