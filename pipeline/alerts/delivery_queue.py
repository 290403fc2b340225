"""Delivers one cluster's outbox to one sink, in order. A queue waits only for its own sink."""

import asyncio
import contextlib
import logging
import time
import traceback
from typing import TYPE_CHECKING, Final

import msgspec

from pipeline.alerts.client import LONGEST_BACKOFF, SinkClient
from pipeline.alerts.firing_file import FiringFile
from pipeline.alerts.grouping import FiringAlerts, merge
from streams.findings import Finding
from streams.timestamps import format_time

if TYPE_CHECKING:
    from pipeline.store.write.writer import ClusterWriter

CONSUMER_PREFIX: Final = "alert:"
# Findings of one cause can span commits. Gathering ends once none has come for a lull, or at the limit.
LULL_SECONDS = 1.5
GATHER_SECONDS = 4.0
# How long alerts are kept for a sink that denies access, or that is no longer configured.
KEEP_SECONDS = 24 * 3600.0
_SAVE_SECONDS = 1.0

log = logging.getLogger(__name__)


class DeliveryQueue:
    def __init__(self, writer: "ClusterWriter", client: SinkClient) -> None:
        self._writer = writer
        self._client = client
        self._consumer = CONSUMER_PREFIX + client.name
        writer.outbox.subscribe(self._consumer)
        self._file = FiringFile(writer.folder, client.name)
        self._firing = self._file.load() or self._guess_firing()
        self._unsaved = False
        self._saved_at = self._refresh_at = self._changed_at = 0.0
        self._has_committed = self._closing = False
        self._woken = asyncio.Event()
        self._task = asyncio.create_task(self._run(), name=f"{self._consumer} {writer.cluster}")

    def backlog(self) -> int:
        return len(self._writer.outbox.pending(self._consumer))

    def committed(self, has_changes: bool) -> None:
        self._has_committed = True
        if has_changes:
            self._changed_at = time.monotonic()
        if has_changes or self._firing.alerts:
            self._woken.set()

    async def close(self, drain_seconds: float) -> None:
        """What is not delivered in time stays in the outbox. A sink that is failing is not waited for."""
        self._closing = True
        self._woken.set()
        try:
            if not self._client.is_retrying:
                await asyncio.wait([self._task], timeout=drain_seconds)
        finally:
            self._task.cancel()
            await asyncio.wait([self._task])
        try:
            self._save()
        except OSError as error:
            log.warning("alerts: cannot note what %s was told, so it may be told again: %s", self._client.name, error)

    async def _run(self) -> None:
        while not self._closing or self.backlog():
            self._woken.clear()
            try:
                await self._work()
            except Exception as error:
                # Its text is left out, as it could come from the HTTP client and hold the URL.
                cause = error.strerror if isinstance(error, OSError) else type(error).__name__
                place = traceback.extract_tb(error.__traceback__)[-1].name
                log.error("alerts: delivery to %s failed in %s, and will resume: %s", self._client.name, place, cause)
                await asyncio.sleep(LONGEST_BACKOFF)

    async def _work(self) -> None:
        if self.backlog():
            await self._gather()
            entries = list(self._writer.outbox.pending(self._consumer))
            await self._send([entry.finding for entry in entries])
            if entries:
                self._writer.outbox.acknowledge(self._consumer, entries[-1].seq)
        elif vanished := self._vanished():
            await self._send(vanished)
        elif not self._is_refresh_due():
            await self._sleep(self._refresh_at - time.monotonic() if self._needs_refresh() else None)
        await self._refresh_if_due()

    async def _gather(self) -> None:
        limit = time.monotonic() + GATHER_SECONDS
        while not self._closing and (left := min(limit, self._changed_at + LULL_SECONDS) - time.monotonic()) > 0:
            self._woken.clear()
            await self._sleep(left)

    async def _sleep(self, seconds: float | None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()

    async def _send(self, changes: list[Finding]) -> None:
        retry_denied_until = time.monotonic() + KEEP_SECONDS
        for run in merge(changes):
            for message in self._firing.messages(run, self._client.wants):
                taken = await self._client.deliver(message, retry_denied_until)
                # A refused `resolved` is not owed any more. A refused `firing` is forgotten, unless it is refreshed.
                if taken or message.status == "resolved" or self._client.refresh_will_retry:
                    self._firing.record(message)
                    self._unsaved = True
                if time.monotonic() - self._saved_at > _SAVE_SECONDS:
                    self._save()
        self._save()  # before the acknowledgement, so that a crash repeats a message rather than forgets one

    def _save(self) -> None:
        if self._unsaved:
            self._file.save(self._firing)
            self._unsaved, self._saved_at = False, time.monotonic()

    def _vanished(self) -> list[Finding]:
        """Findings that ended with no word in the outbox: it overflowed, or the store was rebuilt."""
        is_settled = self._has_committed and not self._writer.quiet and not self._writer.has_new_findings
        if not self._firing.alerts or not is_settled:
            return []
        still_open = {finding.id for finding in self._writer.open_findings()}
        now = format_time(self._writer.processor.time)
        gone = (finding for finding in self._firing.findings() if finding.id not in still_open)
        return [msgspec.structs.replace(finding, resolved_at=max(now, finding.detected_at)) for finding in gone]

    def _guess_firing(self) -> FiringAlerts:
        """With the file lost, a needless `resolved` is better than an alert that never ends."""
        assumed = {finding.id: finding for finding in self._writer.open_findings()}
        for entry in reversed(list(self._writer.outbox.pending(self._consumer))):
            if entry.finding.resolved_at is None:
                assumed.pop(entry.finding.id, None)
            else:
                assumed[entry.finding.id] = msgspec.structs.replace(entry.finding, resolved_at=None)
        firing = FiringAlerts()
        for run in merge(assumed.values()):
            for message in firing.messages(run, self._client.wants):
                firing.record(message)
        return firing

    def _needs_refresh(self) -> bool:
        return bool(self._firing.alerts) and self._client.sink.refresh_seconds is not None

    def _is_refresh_due(self) -> bool:
        return self._needs_refresh() and time.monotonic() >= self._refresh_at

    async def _refresh_if_due(self) -> None:
        if not self._is_refresh_due() or self._closing:
            return
        self._refresh_at = time.monotonic() + (self._client.sink.refresh_seconds or 0)
        self._firing.reword(self._writer.open_findings())
        # An alert that the configuration has muted since is left to lapse.
        alerts = [alert for alert in self._firing.alerts.values() if any(map(self._client.wants, alert.open.values()))]
        if alerts:
            await self._client.refresh(alerts)
