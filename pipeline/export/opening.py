"""The events at the start of an exported stretch, which restore the state and the blind spots of that moment."""

from collections.abc import Iterator

from msgspec.structs import replace

from pipeline.export.survey import InitialState
from streams import events
from streams.events import Event, Gap, object_key, with_payload
from streams.kinds.registry import WATCHED_KINDS
from streams.settings import Config

# Nodes come after pods: only then does the fold note which of them can hold no unseen pod.
_KINDS = sorted(WATCHED_KINDS, key=lambda kind: kind == "Node")


def opening(start: InitialState, latest: list[Event], is_first: bool) -> Iterator[Event]:
    """`latest` has the last version of each kept object."""
    time, visibility = start.stretch.start, start.visibility
    if start.config != Config():
        yield with_payload(time, events.CONFIG, start.config)
    versions: dict[str, list[Event]] = {kind: [] for kind in _KINDS}
    for event in latest:
        if object_key(event.namespace, event.name) in start.held[event.kind]:
            is_newborn = event.kind == "Node" and event.name in visibility.born_in_view
            type = events.ADDED if is_newborn else events.LISTED
        elif event.kind in visibility.partial and not is_first:  # no list will show that it has gone
            type = events.DELETED
        else:
            continue
        versions[event.kind].append(replace(event, time=time, type=type, actor="", epoch="", seq=0))

    # A gap of every kind ends in another way than a gap of one, so it has to begin in the same way too.
    blanketed = [kind for kind in _KINDS if kind in visibility.blanketed]
    for kind in blanketed:
        yield from _as_last_seen(start, kind, versions[kind])
    if blanketed:
        yield _gap(start, events.EVERY_KIND, visibility.gaps[blanketed[0]])
    for kind in _KINDS:
        if kind not in blanketed:
            yield from _as_last_seen(start, kind, versions[kind])
            if kind in visibility.gaps:
                yield _gap(start, kind, visibility.gaps[kind])
        if kind in visibility.listing:
            yield Event(time, events.LIST_BEGIN, kind)
            yield from (
                each for each in versions[kind] if object_key(each.namespace, each.name) in visibility.listing[kind]
            )


def _as_last_seen(start: InitialState, kind: str, versions: list[Event]) -> Iterator[Event]:
    time, visibility = start.stretch.start, start.visibility
    if kind not in visibility.seen_since:
        yield from versions
        return
    if kind in visibility.partial:
        yield from (*versions, Event(time, events.PARTIAL, kind))
    else:
        yield from (Event(time, events.LIST_BEGIN, kind), *versions, Event(time, events.LIST_END, kind))
    if kind in visibility.lossy:
        yield with_payload(time, events.GAP, Gap("lost", "changes were lost earlier", lost=True), kind)
        yield Event(time, events.RESUMED, kind)


def _gap(start: InitialState, kind: str, why: str) -> Event:
    reason, _, message = why.partition(": ")
    return with_payload(start.stretch.start, events.GAP, Gap(reason, message), kind)
