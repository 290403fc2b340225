"""An event loop that wakes five times a second, and reads in one go all that the watches have brought meanwhile.

To wake for each event costs several times what the event itself does.
"""

import asyncio
import selectors
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, Final

PERIOD_SECONDS: Final = 0.2


class _PacedSelector(selectors.DefaultSelector):
    lists_under_way = 0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if self.lists_under_way or timeout == 0:
            return super().select(timeout)
        if ready := super().select(0):
            return ready
        time.sleep(PERIOD_SECONDS - time.monotonic() % PERIOD_SECONDS)
        return super().select(0)


def run_paced(main: Coroutine[Any, Any, None]) -> None:
    """Run a coroutine as `asyncio.run` does, on such a loop."""
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(_PacedSelector())) as runner:
        runner.run(main)


@contextmanager
def without_pauses() -> Iterator[None]:
    """Have the loop wake at once meanwhile, since a list waits for many answers in a row."""
    _PacedSelector.lists_under_way += 1
    try:
        yield
    finally:
        _PacedSelector.lists_under_way -= 1
