"""Merges small segments, since a reader pays for every file."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from itertools import groupby

from pipeline.store.columns import PROJECTION
from pipeline.store.folder import ClusterFolder
from pipeline.store.manifest import Manifest, Segment
from pipeline.store.segments import merge_segments, runs_of

FAN_IN = 8


def compact(folder: ClusterFolder, draft: Manifest, damaged: Collection[str]) -> None:
    """Does at most one merge, so that a commit stays short."""
    run = _next_merge(draft, damaged)
    if run:
        start = draft.segments.index(run[0])
        draft.segments[start : start + len(run)] = [merge_segments(folder, run)]


def _next_merge(draft: Manifest, damaged: Collection[str]) -> Sequence[Segment]:
    # Retention cuts at snapshots, so no segment may reach across one.
    stops = [snapshot.stop for snapshot in draft.snapshots]

    def group(segment: Segment) -> int | None:
        is_sound = segment.projection == PROJECTION and segment.name not in damaged
        return bisect_right(stops, segment.first) if is_sound else None

    for number, between in groupby(draft.segments, key=group):
        for run in runs_of(list(between)) if number is not None else ():
            if run[-1] is draft.segments[-1] and run[-1].stop not in stops:
                return _full_level(run)
            if len(run) > 1:
                return run
    return ()


def _full_level(growing: Sequence[Segment]) -> Sequence[Segment]:
    """Where the log still grows, only equals merge. So an event is rewritten a few times, and not at every commit."""
    for _, equals in groupby(growing, key=lambda segment: segment.level):
        run = list(equals)
        if len(run) >= FAN_IN:
            return run
    return ()
