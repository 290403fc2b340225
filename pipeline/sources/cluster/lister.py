"""Lists kinds once, side by side, for a command that answers one question and watches nothing."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

from pipeline.network import Backoff
from pipeline.progress import ProgressBars
from pipeline.sources.cluster import listing
from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.clock import Clock
from pipeline.sources.cluster.discovery import ServedGroups
from pipeline.sources.cluster.failures import FORBIDDEN, THROTTLED, UNAUTHORIZED, UNREADABLE, ApiFailure
from pipeline.sources.cluster.identity import ClusterIdentity, unusable
from pipeline.sources.cluster.metrics import MetricPoller
from pipeline.sources.cluster.probe import PATIENCE_SECONDS
from pipeline.sources.cluster.resources import Resource
from pipeline.sources.cluster.sequencer import Sequencer
from pipeline.sources.objects import ANY_LEASE, object_event
from streams.events import CONFIG, GAP, LIST_BEGIN, LIST_END, LISTED, NO_OBJECT, PARTIAL_LIST, TICK, Event, Gap, Tick
from streams.objects import POD
from streams.settings import Config

EVERY_NAMESPACE = ("",)
_ATTEMPTS_IF_THROTTLED = 4


class Lister:
    """Hands the events of its lists to `fold`. A kind that it cannot list whole is marked as blind or partial.

    Its methods raise UserError where the server cannot be used, or shows no pods.
    """

    def __init__(self, api: Api, clock: Clock, fold: Callable[[Event], object], bars: ProgressBars) -> None:
        self._api, self._fold, self._bars = api, fold, bars
        self._out = Sequencer(clock)
        self._groups = ServedGroups(api)
        self._metrics = MetricPoller(api, self._out)
        self.gaps: dict[str, Gap] = {}  # by kind, why some or all of it was not listed

    async def begin(self, config: Config) -> None:
        """Ask for the server's version, which soon shows a server that is down."""
        identity = ClusterIdentity(self._api)
        try:
            version = await identity.server_version(PATIENCE_SECONDS)
        except ApiFailure as failure:
            raise unusable(self._api, failure) from None
        served = Config(server_version=version, emulated_version=identity.emulated_version)
        self._out.mark(CONFIG, payload=config.updated(served))

    async def list(self, wanted: Mapping[Resource, Sequence[str]], own_namespaces: Sequence[str]) -> None:
        """List each resource in its namespaces, or in `own_namespaces` where the whole cluster's list is forbidden."""
        tasks = [asyncio.create_task(self._list_kind(*each, own_namespaces)) for each in wanted.items()]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        self._flush()

    async def end(self) -> None:
        """Sample the metrics that the listed policies name, and mark the state as a live cluster's."""
        await self._metrics.poll_all()
        self._out.mark(TICK, payload=Tick())
        self._flush()

    async def _list_kind(self, resource: Resource, namespaces: Sequence[str], own_namespaces: Sequence[str]) -> None:
        kind = resource.kind
        self._out.mark(LIST_BEGIN, kind.name)
        try:
            refusals = await self._list_in(resource, namespaces)
            if refusals and namespaces == EVERY_NAMESPACE and kind.namespaced and not resource.name:
                namespaces = (*namespaces, *own_namespaces)
                refusals += await self._list_in(resource, own_namespaces)
            if len(refusals) == len(namespaces):
                raise refusals[-1]
        except ApiFailure as failure:
            if kind is POD or failure.reason == UNAUTHORIZED:
                raise unusable(self._api, failure) from None
            self.gaps[kind.name] = gap = Gap(failure.reason, failure.message)
            self._out.mark(GAP, kind.name, gap)
            return
        if refusals:
            self.gaps[kind.name] = Gap(FORBIDDEN, refusals[0].message)
        self._out.put(Event(0, LIST_END, kind.name, object=PARTIAL_LIST if kind.name in self.gaps else NO_OBJECT))

    async def _list_in(self, resource: Resource, namespaces: Sequence[str]) -> tuple[ApiFailure, ...]:
        """Return the refusals of the namespaces that are forbidden. Raises ApiFailure for any other failure."""
        if resource.kind.group and await self._groups.absent_at(resource):
            return ()
        parts = (Resource(resource.kind, resource.namespace or namespace, resource.name) for namespace in namespaces)
        refusals = []
        for failure in filter(None, await asyncio.gather(*map(self._put_items, parts), return_exceptions=True)):
            if not (isinstance(failure, ApiFailure) and failure.reason == FORBIDDEN):
                raise failure
            refusals.append(failure)
        return tuple(refusals)

    async def _put_items(self, resource: Resource) -> None:
        kind, found = resource.kind.name, await self._first_page(resource)
        if found is None:
            return
        api_version, page = found
        total = page.metadata.remaining and page.metadata.remaining + len(page.items or ())
        advance = self._bars.add(f"Listing {resource.kind.plural}", total) if page.metadata.next else None
        async for raw in listing.items(self._api, resource, api_version, page):
            if advance:
                advance(1)
            try:
                event = object_event(0, LISTED, raw, kind, lease=ANY_LEASE)
            except ValueError as error:
                self.gaps[kind] = Gap(UNREADABLE, f"a listed object is malformed: {error}")
                continue
            if event:
                self._metrics.see(event)
                self._out.put(event)
                self._flush()

    async def _first_page(self, resource: Resource) -> tuple[str, listing.Page] | None:
        backoff = Backoff()
        for _ in range(_ATTEMPTS_IF_THROTTLED - 1):
            try:
                return await listing.first_page(self._api, resource)
            except ApiFailure as failure:
                if failure.reason != THROTTLED or failure.retry_after > PATIENCE_SECONDS:
                    raise
                await asyncio.sleep(failure.retry_delay(backoff))
        return await listing.first_page(self._api, resource)

    def _flush(self) -> None:
        for event in self._out.take():
            self._fold(event)
