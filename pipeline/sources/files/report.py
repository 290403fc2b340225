"""Reports on reading to the user: a progress bar on a terminal, and warnings once the bar is gone."""

import logging
from collections.abc import Callable
from typing import Final

from pipeline.errors import UserError
from pipeline.progress import ProgressBars
from pipeline.sources.files.containers.content import Input
from pipeline.sources.files.containers.records import InputRecord
from pipeline.sources.objects import MAX_DEPTH, LimitError
from pipeline.terminal import printable

_log = logging.getLogger(__name__)
_LINES_NAMED = 5
MAX_BAD_LINES: Final = 20_000

# What a record that is malformed in any way can raise while it is decoded.
UNREADABLE = (ValueError, OverflowError, RecursionError)


class ReadReport:
    def __init__(self, *, silent: bool = False) -> None:
        self._silent = silent
        self._warnings: list[str] = []
        self._notes: list[str] = []
        self._bars = ProgressBars()

    def warn(self, text: str) -> None:
        self._warnings.append(text)

    def note(self, text: str) -> None:
        """Add a hint that is about no fault of a file, such as the command that would add to it."""
        self._notes.append(text)

    def task(self, description: str, total: int) -> Callable[[int], None] | None:
        """Start a progress bar, and return the function that advances it. Returns None where there is no terminal."""
        return None if self._silent else self._bars.add(description, total)

    def stop_progress(self) -> None:
        self._bars.close()

    def log_warnings(self) -> None:
        for text in dict.fromkeys(self._warnings):
            _log.warning("warning: %s", printable(text))
        for text in self._notes:
            _log.info("note: %s", printable(text))


class BadLines:
    """One file's unreadable lines. Their text may hold secrets, so only their numbers are reported."""

    def __init__(self, source: Input, report: ReadReport) -> None:
        self._source = source
        self._report = report
        self._count = 0
        self._first: list[tuple[int, str]] = []
        self._cut_at = 0

    def note(self, record: InputRecord, error: Exception) -> bool:
        """Count an unreadable line, and return whether it leaves a gap. A last line that was cut off does not."""
        if isinstance(error, LimitError | RecursionError):
            cause = error if isinstance(error, LimitError) else f"an object is nested deeper than {MAX_DEPTH} levels"
            raise UserError(f"{self._source.name}:{record.line}: {cause}")
        if record.is_last:
            self._cut_at = record.line
            return False
        self._count += 1
        if self._count > MAX_BAD_LINES:
            raise UserError(
                f"{self._source.name} has more than {MAX_BAD_LINES:,} unreadable lines, the first at line "
                f"{self._first[0][0]}; it is damaged, or mixed with other output"
            )
        if len(self._first) < _LINES_NAMED:
            self._first.append((record.line, (record.problem or str(error))[:120]))
        return True

    def finish(self, consequence: str = "each counts as a gap") -> None:
        name = self._source.name
        for line, cause in self._first:
            self._report.warn(f"{name}:{line}: unreadable line: {cause}")
        if self._count:
            self._report.warn(f"{name}: {self._count} bad line{'s' * (self._count > 1)} skipped; {consequence}")
        if self._cut_at:
            self._report.warn(f"{name}:{self._cut_at}: the last line is cut off, and is left out")
        elif self._source.cut_off:
            self._report.warn(f"{name}: the compressed file is cut off; what came before the cut is read")
