"""The events of a scope during a finding's stretches. The time between two stretches is a gap, and says so."""

import heapq
from collections.abc import Iterable, Iterator
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from pipeline.export.opening import opening
from pipeline.export.revisions import omitted_revisions
from pipeline.export.scope import Scope
from pipeline.export.survey import InitialState, Survey
from pipeline.sources.relists import with_whole_lists
from pipeline.store.read.history import History
from streams import events
from streams.events import Event, Gap, MetricSample, object_key, with_payload
from streams.objects import UNREADABLE, pods_named, read_pod
from streams.settings import Config

OMITTED = Gap("omitted", "the export leaves this stretch out")


class Excerpt:
    """Reads from a history the events that an export holds."""

    def __init__(self, history: History, survey: Survey, scope: Scope) -> None:
        self._history, self._survey, self._scope = history, survey, scope
        self._cluster = survey.finding.cluster
        self._introduced: set[tuple[str, str]] = set()

    def events(self) -> list[Event]:
        revisions = omitted_revisions(self._history, self._survey, self._scope.keys)
        by_time = attrgetter("time")
        return list(heapq.merge(sorted(revisions, key=by_time), with_whole_lists(self._stretches()), key=by_time))

    def _stretches(self) -> Iterator[Event]:
        starts = self._survey.starts
        for start in starts:
            interval = start.interval
            yield from opening(start, self._latest(start), is_first=start is starts[0])
            yield from self._kept(self._history.events(self._cluster, since=interval.start + 1, until=interval.end))
            if start is not starts[-1]:
                yield with_payload(interval.end, events.GAP, OMITTED, events.EVERY_KIND)
        # The end of a file fires no deadline, so the time needs an event. This one changes nothing.
        yield with_payload(starts[-1].interval.end, events.CONFIG, Config())

    def _latest(self, start: InitialState) -> list[Event]:
        wanted = (
            (kind, *key.rpartition("/")[::2])
            for kind, held in start.held.items()
            for key in self._scope.keys.get(kind, ())
            if key in held or kind in start.watches.partial
        )
        objects = ((kind, namespace, name) for kind, namespace, name in wanted)
        return list(self._kept(self._history.latest(self._cluster, objects, start.interval.start)))

    def _kept(self, stored: Iterable[Event]) -> Iterator[Event]:
        for event in stored:
            try:
                kept = self._narrowed(event)
            except UNREADABLE:
                kept = event if event.kind != "Event" else None  # it leaves the same blind spot again
            if kept:
                yield kept

    def _narrowed(self, event: Event) -> Event | None:
        scope, key = self._scope, object_key(event.namespace, event.name)
        if event.kind == events.METRIC:
            return self._metric(event) if event.name in scope.metrics else None
        if event.type == events.LOG:
            return event if not key or key in scope.followed else None
        if event.type not in events.OBJECT_TYPES:
            return event
        if event.kind == "Event":
            return event if not scope.followed.isdisjoint(pods_named(event.object)) else None
        if key not in scope.keys.get(event.kind, ()):
            return None
        return self._neighbour(event, key) if event.kind == "Pod" and key not in scope.followed else event

    def _metric(self, event: Event) -> Event:
        if event.type != events.METRICS:
            return event
        values, nodes = msgspec.json.decode(event.object, type=MetricSample).values, self._scope.keys["Node"]
        sample = MetricSample({node: value for node, value in values.items() if node in nodes})
        return replace(event, object=msgspec.Raw(msgspec.json.encode(sample)))

    def _neighbour(self, event: Event, key: str) -> Event | None:
        """It arrives already bound. Its own placement cannot be judged without the objects that are left out."""
        if read_pod(key, event.uid, event.object).node not in self._scope.keys["Node"]:
            return None
        is_new = (key, event.uid) not in self._introduced
        self._introduced.add((key, event.uid))
        return replace(event, type=events.ADDED) if is_new and event.type == events.MODIFIED else event
