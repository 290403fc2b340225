"""The events at the start of an exported stretch, which restore the state and the blind spots of that moment."""

from collections.abc import Iterator

from msgspec.structs import replace

from pipeline.export.survey import InitialState
from streams import events
from streams.events import Event, Gap, object_key, with_payload
from streams.objects import WATCHED_KINDS
from streams.settings import Config

# Nodes come after pods: only then does the fold note which of them can hold no unseen pod.
_KINDS = sorted(WATCHED_KINDS, key=lambda kind: kind == "Node")


def opening(start: InitialState, latest: list[Event], is_first: bool) -> Iterator[Event]:
    """`latest` has the last version of each kept object."""
    time, watches = start.interval.start, start.watches
    if start.config != Config():
        yield with_payload(time, events.CONFIG, start.config)
    versions: dict[str, list[Event]] = {kind: [] for kind in _KINDS}
    for event in latest:
        if object_key(event.namespace, event.name) in start.held[event.kind]:
            is_newborn = event.kind == "Node" and event.name in watches.born_in_view
            type = events.ADDED if is_newborn else events.LISTED
        elif event.kind in watches.partial and not is_first:  # no list will show that it has gone
            type = events.DELETED
        else:
            continue
        versions[event.kind].append(replace(event, time=time, type=type, actor="", epoch="", seq=0))

    # A gap of every kind ends in another way than a gap of one, so it has to begin in the same way too.
    in_general_gap = [kind for kind in _KINDS if kind in watches.in_general_gap]
    for kind in in_general_gap:
        yield from _as_last_seen(start, kind, versions[kind])
    if in_general_gap:
        yield _gap(start, events.EVERY_KIND, watches.gaps[in_general_gap[0]])
    for kind in _KINDS:
        if kind not in in_general_gap:
            yield from _as_last_seen(start, kind, versions[kind])
            if kind in watches.gaps:
                yield _gap(start, kind, watches.gaps[kind])
        if kind in watches.listing:
            yield Event(time, events.LIST_BEGIN, kind)
            yield from (
                each for each in versions[kind] if object_key(each.namespace, each.name) in watches.listing[kind]
            )


def _as_last_seen(start: InitialState, kind: str, versions: list[Event]) -> Iterator[Event]:
    time, watches = start.interval.start, start.watches
    if kind not in watches.seen_since:
        yield from versions
        return
    if kind in watches.partial:
        yield from (*versions, Event(time, events.PARTIAL, kind))
    else:
        yield from (Event(time, events.LIST_BEGIN, kind), *versions, Event(time, events.LIST_END, kind))
    if kind in watches.lossy:
        yield with_payload(time, events.GAP, Gap("lost", "changes were lost earlier", lost=True), kind)
        yield Event(time, events.RESUMED, kind)


def _gap(start: InitialState, kind: str, gap: Gap) -> Event:
    """Return the gap's event again. What it lost is restored apart from it."""
    return with_payload(start.interval.start, events.GAP, Gap(gap.reason, gap.message), kind)
