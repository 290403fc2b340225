"""Runs background tasks, reports their errors, and cancels them until they end."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any


@contextlib.asynccontextmanager
async def background(*jobs: Coroutine[Any, Any, None]) -> AsyncIterator[Callable[[], None]]:
    """Gives a function that raises the error of any job that has failed."""
    tasks = [asyncio.create_task(job) for job in jobs]

    def check() -> None:
        for task in tasks:
            if task.done():
                task.result()

    try:
        yield check
    finally:
        # aiokafka swallows a cancellation that arrives while it closes a client.
        while running := [task for task in tasks if not task.done()]:
            for task in running:
                task.cancel()
            await asyncio.wait(running, timeout=0.2)
        for task in tasks:
            if not task.cancelled():
                task.exception()
