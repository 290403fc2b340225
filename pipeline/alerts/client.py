"""Sends every cluster's messages to one sink, with pacing and retries, and counts the outcomes."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Final, Literal

from pipeline.alerts.errors import SinkError
from pipeline.alerts.grouping import Alert, Message
from pipeline.alerts.settings import SinkSettings
from pipeline.alerts.sinks import make_sink
from pipeline.network import Backoff

Outcome = Literal["delivered", "retried", "refused"]
OUTCOMES: Final[tuple[Outcome, ...]] = ("delivered", "retried", "refused")
FIRST_BACKOFF = 1.0
LONGEST_BACKOFF = 30.0

log = logging.getLogger(__name__)


class SinkClient:
    def __init__(self, settings: SinkSettings) -> None:
        self.name = settings.name
        self.wants = settings.routing.wants
        self.sink = make_sink(settings)
        self.outcomes: Counter[Outcome] = Counter()
        self.error: SinkError | None = None  # of the latest attempt
        self.is_retrying = False  # whether that attempt will be repeated
        self._turn = asyncio.Lock()
        self._not_before = 0.0
        self._backoff = Backoff(FIRST_BACKOFF, LONGEST_BACKOFF, jitter=0.25)

    @property
    def refresh_will_retry(self) -> bool:
        """Whether the alert that was just refused belongs in the next refresh. A malformed one would spoil it."""
        return self.sink.refresh_seconds is not None and self.error is not None and self.error.is_about_access

    async def deliver(self, message: Message, retry_denied_until: float = 0) -> bool:
        """Send the message until the sink takes it (True) or refuses it (False).

        A 401, 403 or 404 is a refusal only after `retry_denied_until`, by time.monotonic.
        """
        if not self.sink.is_news(message):
            return True
        while not await self._attempt(lambda: self.sink.send(message), retry_denied_until):
            if not self.is_retrying:
                return False
        self.outcomes["delivered"] += 1
        return True

    async def refresh(self, alerts: Sequence[Alert]) -> None:
        """One attempt: the next refresh is its retry."""
        await self._attempt(lambda: self.sink.refresh(alerts), retry_denied_until=math.inf)

    async def close(self) -> None:
        await self.sink.endpoint.close()

    async def _attempt(self, request: Callable[[], Awaitable[None]], retry_denied_until: float) -> bool:
        async with self._turn:
            await asyncio.sleep(self._not_before - time.monotonic())
            try:
                await request()
            except SinkError as error:
                may_pass = error.is_about_access and time.monotonic() < retry_denied_until
                self._failed(error, will_retry=may_pass or not error.permanent)
                return False
            if self.error:
                log.info("alerts: %s takes messages again", self.name)
            self.error, self.is_retrying = None, False
            self._backoff.reset()
            self._pause(0)
            return True

    def _failed(self, error: SinkError, will_retry: bool) -> None:
        is_repeat = (str(error), will_retry) == (str(self.error), self.is_retrying)
        self.error, self.is_retrying = error, will_retry
        if not will_retry:
            self.outcomes["refused"] += 1
            if not self.refresh_will_retry:
                log.warning("alerts: %s refused a message, which is not sent again: %s", self.name, error)
            elif not is_repeat:
                log.warning("alerts: %s refused an alert; `run` and `process` repeat it: %s", self.name, error)
            self._pause(error.retry_after)
            return
        self.outcomes["retried"] += 1
        if not is_repeat:
            log.warning("alerts: %s did not take a message, which will be sent again: %s", self.name, error)
        self._pause(max(error.retry_after, self._backoff.next_delay()))

    def _pause(self, seconds: float) -> None:
        self._not_before = time.monotonic() + max(seconds, self.sink.seconds_between_messages)
