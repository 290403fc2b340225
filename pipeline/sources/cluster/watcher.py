"""Keeps one kind in view: lists it, follows its changes, and records every stretch in which it could not."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager, suppress

import msgspec

from pipeline.network import Backoff
from pipeline.sources.cluster import listing
from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.cache_check import CacheCheck
from pipeline.sources.cluster.discovery import ServedGroups
from pipeline.sources.cluster.failures import (
    DISCONNECTED,
    EXPIRED,
    FORBIDDEN,
    THROTTLED,
    UNREADABLE,
    UNSERVED,
    ApiFailure,
)
from pipeline.sources.cluster.identity import ClusterIdentity
from pipeline.sources.cluster.liveness import BookmarkProgress, Liveness, Marker, Pace
from pipeline.sources.cluster.paced_loop import without_pauses
from pipeline.sources.cluster.resources import Resource
from pipeline.sources.cluster.sequencer import Sequencer
from pipeline.sources.cluster.stream import Round, WatchLine, version_of
from pipeline.sources.objects import ANY_LEASE, object_event
from pipeline.sources.relists import ListShortener
from streams.events import (
    ADDED,
    DELETED,
    GAP,
    LIST_BEGIN,
    LIST_END,
    LISTED,
    MODIFIED,
    RESUMED,
    Event,
    Gap,
    with_payload,
)

log = logging.getLogger(__name__)

_SHORTEST_ROUND = 1.0
_READ_BEFORE_END = 3.5  # of a round, so that the bookmark of that round can confirm the read


class Watcher:
    def __init__(
        self,
        resource: Resource,
        api: Api,
        identity: ClusterIdentity,
        groups: ServedGroups,
        out: Sequencer,
        pace: Pace,
        progress: BookmarkProgress,
        seen: Callable[[Event], None],
    ) -> None:
        self.resource = resource
        self.liveness = Liveness(pace, progress, has_selector=bool(resource.query))
        self.gap: Gap | None = None
        self.listing = False
        self.listed = False
        self.api_version: str | None = None  # None while the kind is not served
        self._api, self._identity, self._out, self._pace, self._seen = api, identity, out, pace, seen
        self._groups = groups
        self._version: int | None = None  # where to resume; None calls for a list
        self._marker: Marker | None = None
        self._cache_check = CacheCheck(resource, api, self.liveness, pace)
        self._backoff = Backoff()
        self._shortener = ListShortener()
        self._lists = 0
        self._last_change: Event | None = None  # since the last list
        self._outages = 0  # of the server, as of when its history was last known to be the one that was watched
        self._round_began = asyncio.Event()
        self._changed: dict[object, set[str]] = {}

    @property
    def is_denied(self) -> bool:
        """Whether this is an optional kind that the role has never granted. That is a choice, and no fault."""
        return self.resource.kind.optional and not self.listed and self.gap is not None and self.gap.reason == FORBIDDEN

    async def run(self) -> None:
        """Ends only by cancellation, or with UserError where the server has become another cluster's."""
        while True:
            try:
                if self.gap or not (self.listed and self.liveness.alive):
                    await self._identity.confirm(self._pace.patience)
                    if self._identity.outages != self._outages and self._version is not None and self.api_version:
                        self._version = await self._version_to_resume_from(self.api_version)
                self._outages = self._identity.outages
                if self._version is None or self.api_version is None:
                    await self._list()
                else:
                    await self._follow(self.api_version, self._version)
            except ApiFailure as failure:
                self._note(failure)
                await asyncio.sleep(failure.retry_delay(self._backoff))

    async def check_cache(self) -> None:
        """Runs beside `run` until it is cancelled."""
        while self.resource.kind.bookmarks:  # other kinds are watched in etcd itself
            for _ in range(self._cache_check.rounds_apart):
                self._round_began.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._pace.patience):
                        await self._round_began.wait()
            await asyncio.sleep(max(self._pace.round - _READ_BEFORE_END, 0))
            if self.api_version and self._version is not None and not self.listing:
                await self._cache_check.run_once(self.api_version)

    async def _version_to_resume_from(self, api_version: str) -> int:
        """Return the version of the last watched change, if the server's history has it. Raises ApiFailure otherwise.

        After a restore of etcd the server takes any version that its new history has passed, and would skip changes.
        """
        change = self._last_change
        try:
            if change and await self._is_in_history(change, api_version):
                return int(change.resource_version)
        except ApiFailure as failure:
            if failure.reason in (DISCONNECTED, THROTTLED):
                raise
        except ValueError:
            pass  # the list will tell of a malformed object
        raise ApiFailure(EXPIRED, "the server was away, and its etcd may have been restored meanwhile")

    async def _is_in_history(self, change: Event, api_version: str) -> bool:
        named, version = Resource(self.resource.kind, change.namespace, change.name), int(change.resource_version)

        async def read_at(version: int) -> Event | None:
            raw = await listing.read_at(self._api, named, api_version, version, self._pace.patience)
            return None if raw is None else self._event(MODIFIED, raw)

        after = await read_at(version)
        if change.type != DELETED:  # another history may have written the same object at that very version
            return after is not None and _content(after) == _content(change)
        before = await read_at(version - 1)
        return after is None and before is not None and before.uid == change.uid

    def _note(self, failure: ApiFailure) -> None:
        self.listing, self._marker = False, None
        if failure.reason in (EXPIRED, UNREADABLE, UNSERVED):
            self._version = None
        if failure.reason == THROTTLED and self._version is not None and self.liveness.alive:
            return  # nothing is lost, and ticks will tell if it lasts
        lost = self.listed and self._version is None
        if not self.gap or (self.gap.reason, self.gap.lost) != (failure.reason, lost):
            self.gap = Gap(failure.reason, failure.message, lost)
            self._mark_gap(self.gap)

    async def _list(self) -> None:
        asked_at = time.monotonic()
        may_be_absent = self.api_version is None and (self.listed or self.resource.kind.only_with_group)
        if may_be_absent and (absent_at := await self._groups.absent_at(self.resource)):
            await self._unserved(absent_at)
            return
        found = await listing.first_page(self._api, self.resource)
        if found is None:
            await self._unserved(asked_at)
            return
        self._lists, self._last_change = self._lists + 1, None
        self.listing = True
        self.liveness.prove(asked_at)
        self._mark(LIST_BEGIN)
        self.api_version, page = found
        self._version = page.version
        self.liveness.restart(page.version, asked_at)
        # The server keeps changes for about a minute. A longer list would end too late to watch from, every time.
        follower = asyncio.create_task(self._follow_during_list(self.api_version))
        try:
            with self._noting_changes() as changed:
                problem = await self._put_items(self.api_version, page, lambda event: event.uid not in changed)
        except ApiFailure:
            self._version = None
            raise
        finally:
            follower.cancel()
        self._end_list(problem)

    async def _follow_during_list(self, api_version: str) -> None:
        await asyncio.sleep(_SHORTEST_ROUND)  # most lists are over by then
        while self._version is not None:
            try:
                await self._follow(api_version, self._version)
            except ApiFailure as failure:  # what lasts is met again, and recorded, after the list
                await asyncio.sleep(failure.retry_delay(self._backoff))

    @contextmanager
    def _noting_changes(self) -> Iterator[set[str]]:
        """The uids that the watch brings meanwhile. A list's older versions of them must be left out."""
        key = object()
        try:
            yield self._changed.setdefault(key, set())
        finally:
            del self._changed[key]

    async def _unserved(self, asked_at: float) -> None:
        """A server that has just started may not know its CRDs yet, so a kind must be missing twice to be gone."""
        if self.api_version is None:
            self.liveness.restart(0, asked_at)
            self.liveness.prove(asked_at)
            self._backoff.reset()
            if self.gap or not self.listed:
                self._mark(LIST_BEGIN)
                self._end_list(None)
        self.api_version = None
        await asyncio.sleep(self._pace.round)

    async def _put_items(self, api_version: str, page: listing.Page, wanted: Callable[[Event], bool]) -> Gap | None:
        problem = None
        with without_pauses():
            async for raw in listing.items(self._api, self.resource, api_version, page):
                await self._out.room()
                try:
                    if (event := self._event(LISTED, raw)) and wanted(event):
                        self._put(event)
                except ValueError as error:
                    problem = Gap(UNREADABLE, f"a listed object is malformed: {error}", lost=True)
        return problem

    def _end_list(self, problem: Gap | None) -> None:
        self.gap, self.listing, self.listed = None, False, True
        self._mark(LIST_END)
        if problem:
            log.warning("%s: a listed object is malformed, and is left out", self.resource.kind.name)
            self._mark_gap(problem)
            self._mark(RESUMED)

    def _mark(self, type: str) -> None:
        self._put(Event(0, type, self.resource.kind.name))

    def _mark_gap(self, gap: Gap) -> None:
        self._put(with_payload(0, GAP, gap, self.resource.kind.name))

    def _event(self, type: str, raw: msgspec.Raw) -> Event | None:
        skip = self._shortener.is_unchanged if type == LISTED else None
        return object_event(0, type, raw, self.resource.kind.name, lease=ANY_LEASE, skip=skip)

    def _put(self, event: Event) -> None:
        for each in self._shortener.take(event):
            self._out.put(each)
            self._seen(each)
            self._cache_check.see(each)

    async def _follow(self, api_version: str, version: int) -> None:
        if self.gap and (await self._set_marker(api_version)).version < version:
            raise ApiFailure(EXPIRED, "the server's history has gone back, as after a restore of etcd")
        round, before = Round(self._pace), self.liveness.current_at
        path = self.resource.path(api_version)
        self._round_began.set()
        async with aclosing(round.lines(self._api, path, self.resource.query, version)) as lines:
            async for line in lines:
                await self._out.room()
                self._take(line, round)
        lasted = time.monotonic() - round.opened_at
        if round.drained:
            self.liveness.prove_round(round.opened_at)
            if self._marker and not self.resource.kind.bookmarks and lasted >= self._pace.round:
                # Without this, each round would have etcd search all that has happened since our last match.
                self._version = max(self._version or 0, int(self._marker.version))
            self._caught_up()
        elif lasted < _SHORTEST_ROUND:
            await asyncio.sleep(self._backoff.next_delay())
        if self.liveness.current_at <= max(before, round.opened_at) or not self.resource.kind.bookmarks:
            await self._set_marker(api_version)

    async def _set_marker(self, api_version: str) -> Marker:
        asked_at = time.monotonic()
        version = await listing.current_version(self._api, self.resource, api_version, self._pace.patience)
        self._marker = Marker(asked_at, version)
        return self._marker

    def _take(self, line: WatchLine, round: Round) -> None:
        try:
            event = self._event(line.type, line.object) if line.type in (ADDED, MODIFIED, DELETED) else None
            self._version = listing.version_number(event.resource_version if event else version_of(line.object))
        except (ValueError, RecursionError) as error:
            raise ApiFailure(UNREADABLE, f"a watched object is malformed: {error}") from None
        (self.liveness.note_bookmark if line.type == "BOOKMARK" else self.liveness.note_change)(self._version)
        if event:
            self._last_change = event
            self._put(event)
            for changed in self._changed.values():
                changed.add(event.uid)
        if line.type == "BOOKMARK":
            self.liveness.prove_round(round.opened_at)
            self._caught_up()
        elif self._marker and self._version >= self._marker.version:
            self.liveness.prove(self._marker.moment)
            self._marker = None
            self._caught_up()

    def _caught_up(self) -> None:
        self._backoff.reset()
        if self.gap and self.liveness.alive and not self.listing:
            self.gap = None
            self._mark(RESUMED)

    async def refresh(self) -> None:
        """Lists again beside the running watch, which leaves no blind moment. Raises ApiFailure."""
        if self.listing:
            return
        if self.gap:
            self._mark_gap(self.gap)
        elif self.listed and self.api_version is None:
            self._mark(LIST_BEGIN)
            self._end_list(None)
        elif self._version is not None:
            with self._noting_changes() as changed:
                await self._list_beside(self._version, changed)

    async def _list_beside(self, base: int, changed: set[str]) -> None:
        """The watch brings whatever has changed since `base`, and the list brings the rest."""
        lists = self._lists
        self._shortener.keep_whole(self.resource.kind.name)  # a history can be rebuilt from this one
        self._mark(LIST_BEGIN)

        def wanted(event: Event) -> bool:
            return lists == self._lists and event.uid not in changed and int(event.resource_version) <= base

        if found := await listing.first_page(self._api, self.resource):
            listed_at = time.monotonic()
            problem = await self._put_items(*found, wanted)
            while lists == self._lists and not self.gap:
                # Until the watch has passed the list, an object that was left to it would count as gone.
                if self.liveness.current_at > listed_at + self._pace.slack:
                    self._end_list(problem)
                    return
                await asyncio.sleep(0.5)
        if lists == self._lists:
            raise ApiFailure(DISCONNECTED, "the watch broke during the list")


def _content(event: Event) -> dict[str, object]:
    """Return the object without its API version, which a list's items lack."""
    return msgspec.json.decode(event.object, type=dict[str, object]) | {"apiVersion": ""}
