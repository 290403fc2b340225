"""Progress bars on stderr, which are drawn only on a terminal and leave nothing behind."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


class ProgressBars:
    def __init__(self) -> None:
        self._progress: Progress | None = None

    def add(self, description: str, total: int | None) -> Callable[[int], None] | None:
        """Start a bar, and return the function that advances it. Returns None where there is no terminal."""
        if not (sys.stderr and sys.stderr.isatty()):
            return None
        if self._progress is None:
            from rich.console import Console
            from rich.progress import Progress

            self._progress = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._progress.start()
        progress, task = self._progress, self._progress.add_task(description, total=total)
        return lambda amount: progress.advance(task, amount)

    def close(self) -> None:
        if self._progress:
            self._progress.stop()
