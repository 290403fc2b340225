"""Merges the events of several sources in order of time."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter

from pipeline.sources.files.formats.audit_log import AuditLog, Write
from pipeline.sources.files.merge.audit_replay import AuditReplay
from pipeline.sources.files.merge.overlap import Overlap
from pipeline.sources.files.report import ReadReport
from pipeline.sources.relists import with_whole_lists
from streams.events import Event

_PROGRESS_STEP = 1024


def merged(streams: Sequence[Iterable[Event] | AuditLog], epoch: str, report: ReadReport) -> Iterator[Event]:
    """Return the streams' events as one. At equal times the earlier stream comes first.

    `epoch` is for the events that the merge itself makes.
    """
    if len(streams) == 1 and not isinstance(streams[0], AuditLog):
        return iter(streams[0])
    return _merged(streams, epoch, report)


def _merged(streams: Sequence[Iterable[Event] | AuditLog], epoch: str, report: ReadReport) -> Iterator[Event]:
    overlap = Overlap(epoch)
    # A write becomes events only when its turn has come, since they depend on what all sources have shown by then.
    replays = {
        source: AuditReplay(overlap, source, stream)
        for source, stream in enumerate(streams)
        if isinstance(stream, AuditLog)
    }
    tagged = [
        _tagged(stream, source, report.task("Replaying", len(stream)))
        if isinstance(stream, AuditLog)
        else _tagged(with_whole_lists(stream), source, None)
        for source, stream in enumerate(streams)
    ]
    for time, source, item in heapq.merge(*tagged, key=itemgetter(0)):
        if item is None:
            overlap.end(source, time)
        elif isinstance(item, Write):
            for event in replays[source].take(item):
                yield from overlap.take(event, source, unordered=True)
        else:
            yield from overlap.take(item, source)
    for replay in replays.values():
        replay.summarize(report)


def _tagged(
    items: Iterable[Event | Write], source: int, advance: Callable[[int], None] | None
) -> Iterator[tuple[int, int, Event | Write | None]]:
    """Yield each item with its time and source, and then None for the source's end."""
    time = 0
    for count, item in enumerate(items, 1):
        time = item.time
        if advance and not count % _PROGRESS_STEP:
            advance(_PROGRESS_STEP)
        yield time, source, item
    yield time, source, None
