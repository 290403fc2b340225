"""All of a cluster's watches and metric polls, as one ordered stream of events."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from pipeline.network import Backoff
from pipeline.sources.cluster import listing
from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.blindness import BlindnessLog
from pipeline.sources.cluster.cache_check import CLOSELY_CHECKED
from pipeline.sources.cluster.clock import Clock
from pipeline.sources.cluster.discovery import ServedGroups
from pipeline.sources.cluster.failures import FORBIDDEN, REFUSED, THROTTLED, ApiFailure
from pipeline.sources.cluster.identity import ClusterIdentity, unusable
from pipeline.sources.cluster.liveness import BookmarkProgress, Liveness, Pace
from pipeline.sources.cluster.metrics import MetricPoller
from pipeline.sources.cluster.resources import Resource, watched_resources
from pipeline.sources.cluster.sequencer import Sequencer
from pipeline.sources.cluster.watcher import Watcher
from pipeline.terminal import printable
from streams.events import CONFIG, EVERY_KIND, GAP, METRIC, STARTING, TICK, Event, Gap, Tick
from streams.objects import NODE, POD
from streams.settings import Config
from streams.verdicts import UNWATCHED

log = logging.getLogger(__name__)

RELIST_SECONDS = 6 * 3600.0
FIRST_CONTACT_SECONDS = 15.0
_VERSION_SECONDS = 60.0
_GATHER_SECONDS = 0.02  # events are stamped on arrival, so waiting for a fuller batch changes no time
_LATE = Gap("late", "the watch is silent or behind")
_NO_STORAGE = Gap("late", "the API server answers no consistent read")


class ClusterSource:
    """An async context manager. Entering it raises UserError where the cluster cannot be watched at all."""

    def __init__(
        self,
        kubeconfig: Path | None,
        context: str | None,
        config: Config,
        *,
        not_before: int = 0,
        relist_seconds: float = RELIST_SECONDS,
    ) -> None:
        clock = Clock(not_before)
        self._api = Api(kubeconfig, context, clock)
        self._identity = ClusterIdentity(self._api)
        self._out = Sequencer(clock)
        self._config = config
        self._relist_seconds = relist_seconds
        self._pace = Pace.of(config)
        self._server = Liveness(self._pace)
        self._metrics = MetricPoller(self._api, self._out)
        self._watchers: list[Watcher] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._watching: list[asyncio.Task[None]] = []
        self._late: tuple[str, ...] = ()
        self._error: BaseException | None = None
        self.server_version: str | None = None

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._api)
            await self._first_contact()
            self._exit = stack.pop_all()
        self._repeat_config()
        self._watch(Gap(STARTING, "the first lists have not ended", lost=True))
        for job in (self._tick(), self._heartbeat(), self._metrics.run()):
            self._spawn(job)
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._exit.aclose()

    @property
    def server(self) -> str:
        return self._api.server

    @property
    def cluster_uid(self) -> str | None:
        return self._identity.uid

    @property
    def ready(self) -> bool:
        """The server answers, no watch is late, and every kind has been listed or refused."""
        settled = all(watcher.listed or (watcher.gap and not watcher.listing) for watcher in self._watchers)
        return settled and self._server.alive and not self._late

    @property
    def unserved(self) -> list[str]:
        return [w.resource.kind.name for w in self._watchers if w.listed and not w.gap and w.api_version is None]

    @property
    def gaps(self) -> dict[str, Gap]:
        """Why a kind, or `Metric/NAME`, cannot be seen. A first list that is under way is no gap."""
        found = {}
        for watcher in self._watchers:
            if (watcher.gap and not watcher.is_denied) or (watcher.listed and not self._healthy(watcher)):
                found[watcher.resource.kind.name] = watcher.gap or (_NO_STORAGE if watcher.liveness.alive else _LATE)
        return found | {f"{METRIC}/{name}": gap for name, gap in self._metrics.gaps.items()}

    @property
    def blind(self) -> dict[str, str]:
        """Each kind that cannot be seen, with a word for why. Failed polls are all under `Metric`."""
        listing = {
            watcher.resource.kind.name: UNWATCHED if watcher.is_denied else "listing"
            for watcher in self._watchers
            if not watcher.listed
        }
        return listing | {name.partition("/")[0]: gap.reason for name, gap in self.gaps.items()}

    async def take(self) -> list[Event]:
        """The next batch, within about a second. Cancelling it loses nothing."""
        if self._out.has_events.is_set():
            await asyncio.sleep(0)
        elif self._error is None:
            await self._out.has_events.wait()
            await asyncio.sleep(_GATHER_SECONDS)
        if self._error:
            raise self._error
        return self._out.take()

    def relist(self, reason: str, message: str) -> None:
        """For a caller that has lost events. Those not yet taken go too: they would come before the gap's record."""
        self._out.take()
        self._watch(Gap(reason, message, lost=True))
        self._repeat_config()
        self._metrics.repeat_gaps()

    async def _first_contact(self) -> None:
        deadline, backoff = time.monotonic() + FIRST_CONTACT_SECONDS, Backoff()
        while True:
            try:
                self.server_version = await self._identity.server_version(FIRST_CONTACT_SECONDS)
                await self._identity.confirm(FIRST_CONTACT_SECONDS)
                if self.cluster_uid is None:
                    await self._need_some_access()
                self._server.prove(time.monotonic())
                return
            except ApiFailure as failure:
                delay = failure.retry_delay(backoff)
                if failure.reason not in (THROTTLED, REFUSED) or time.monotonic() + delay > deadline:
                    raise unusable(self._api, failure) from None
                await asyncio.sleep(delay)

    async def _need_some_access(self) -> None:
        """One forbidden kind is a blind spot. With no namespaces, nodes or pods there is nothing to record."""
        try:
            await listing.first_page(self._api, Resource(NODE), size=1)
        except ApiFailure as failure:
            if failure.reason != FORBIDDEN:
                raise
            await listing.first_page(self._api, Resource(POD), size=1)

    def _spawn(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            self._error = self._error or task.exception()
            self._out.has_events.set()

    def _repeat_config(self) -> None:
        served = Config(server_version=self.server_version, emulated_version=self._identity.emulated_version)
        self._out.mark(CONFIG, payload=self._config.updated(served))

    def _watch(self, why: Gap) -> None:
        for task in self._watching:
            task.cancel()
        self._out.mark(GAP, EVERY_KIND, why)
        groups, progress = ServedGroups(self._api), BookmarkProgress(self.server_version or "")
        self._watchers = [
            Watcher(resource, self._api, self._identity, groups, self._out, self._pace, progress, self._metrics.see)
            for resource in watched_resources(self._config)
        ]
        self._watching = [self._spawn(job()) for each in self._watchers for job in (each.run, each.check_cache)]
        self._watching.append(self._spawn(self._relist_now_and_then()))

    def _healthy(self, watcher: Watcher) -> bool:
        return watcher.liveness.alive and self._server.alive

    async def _tick(self) -> None:
        blindness = BlindnessLog()
        while True:
            # A kind in a gap is blind already, but must not look healthy the moment that a long list ends.
            late = (w for w in self._watchers if (w.listing or (w.listed and not w.gap)) and not self._healthy(w))
            self._late = tuple(watcher.resource.kind.name for watcher in late)
            if not self._out.abandoned:
                self._out.mark(TICK, payload=Tick(self._late, self._seconds_behind()))
            blindness.update(self.gaps)
            await asyncio.sleep(1)

    def _seconds_behind(self) -> dict[str, int]:
        """Return for how long each healthy watch has not been proved current. The usual ones share one figure."""
        now, behind = time.monotonic(), {EVERY_KIND: 0}
        for watcher in self._watchers:
            if watcher.listed and not watcher.gap and self._healthy(watcher):
                name = watcher.resource.kind.name
                seconds = math.ceil(now - min(watcher.liveness.confirmed_at, self._server.current_at))
                if name not in CLOSELY_CHECKED and seconds <= self._pace.round + self._pace.patience:
                    name = EVERY_KIND
                behind[name] = max(behind.get(name, 0), seconds)
        return behind

    async def _heartbeat(self) -> None:
        """A server that is cut off from etcd still ends its watches on time, though they have nothing to say."""
        version_due = time.monotonic() + _VERSION_SECONDS
        while True:
            await asyncio.sleep(self._pace.round / 2)
            asked_at = time.monotonic()
            try:
                await self._identity.confirm(self._pace.round)
                self._server.prove(asked_at)
                if asked_at >= version_due:
                    before = self.server_version, self._identity.emulated_version
                    version = await self._identity.server_version(self._pace.round)
                    version_due = asked_at + _VERSION_SECONDS
                    if version and (version, self._identity.emulated_version) != before:
                        self.server_version = version
                        self._repeat_config()
            except ApiFailure as failure:
                version_due = asked_at  # a restart may be an upgrade
                await asyncio.sleep(failure.retry_after)

    async def _relist_now_and_then(self) -> None:
        """A log whose start has been cut off can be folded from any of these."""
        while True:
            await asyncio.sleep(self._relist_seconds * random.uniform(0.9, 1))
            self._repeat_config()
            self._metrics.repeat_gaps()
            await asyncio.gather(*map(self._refresh, self._watchers))

    async def _refresh(self, watcher: Watcher) -> None:
        for _ in range(3):
            try:
                await watcher.refresh()
                return
            except ApiFailure as failure:
                log.warning("could not list %s again: %s", watcher.resource.kind.name, printable(str(failure)))
                await asyncio.sleep(failure.retry_after + min(60, self._relist_seconds))
