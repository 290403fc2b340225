"""Does a writer's disk work, in order and on a thread of its own, so that the fold and the watches never wait for it.

It works on a draft of the manifest. Files that it has written count for nothing until a commit names them.
"""

import contextlib
import logging
from bisect import bisect_right
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from typing import Any, NamedTuple

from pipeline.errors import UserError
from pipeline.store.format import finding_files, segments
from pipeline.store.format.buffer import EventBuffer
from pipeline.store.format.columns import PROJECTION
from pipeline.store.format.disk import Damaged
from pipeline.store.format.folder import ClusterFolder
from pipeline.store.format.manifest import Manifest, Segment
from pipeline.store.format.outbox import FindingChange, Outbox
from pipeline.store.format.segments import merge_segments, runs_of
from pipeline.store.format.snapshots import SnapshotWriter
from pipeline.store.write.publisher import publisher_of
from pipeline.store.write.retention import Retention

logger = logging.getLogger(__name__)

FAN_IN = 8  # how many segments of one level make one of the next


class LogChunk(NamedTuple):
    """The events that are to be written next."""

    events: EventBuffer
    state: bytes | None = None  # a snapshot of the fold after them
    is_tail: bool = False  # heartbeats, which stay in the manifest, and come again in the next chunk


class Committer:
    """Writes segments and snapshots, and commits them. What fails to be written is tried again with the next call."""

    def __init__(self, folder: ClusterFolder, draft: Manifest, outbox: Outbox, retention: Retention | None) -> None:
        self.draft = draft
        self._folder = folder
        self._outbox = outbox
        self._retention = retention
        self._snapshots = SnapshotWriter(folder)
        self._publisher = publisher_of(folder.store)
        self._unwritten: deque[LogChunk] = deque()
        self._damaged: set[str] = set()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="commit")

    def write(self, chunk: LogChunk) -> Future[None]:
        return self._thread.submit(self._write, chunk)

    def commit(self, chunk: LogChunk, changes: Sequence[FindingChange], fields: Mapping[str, Any]) -> Future[None]:
        """Commit the chunk and all that was written before it. `fields` are set in the manifest."""
        return self._thread.submit(self._commit, chunk, changes, fields)

    def _write(self, chunk: LogChunk) -> None:
        self._unwritten.append(chunk)
        with writing(self._folder):
            while self._unwritten:
                self._add(self._unwritten[0])
                self._unwritten.popleft()

    def _add(self, chunk: LogChunk) -> None:
        draft, events = self.draft, chunk.events
        end_time = max(draft.end_time, events.end_time)
        has_segment = events.size and not chunk.is_tail
        written = [segments.write_segment(self._folder, events)] if has_segment else []
        if chunk.state:
            draft.snapshots.append(self._snapshots.write(chunk.state, events.stop, end_time))
        draft.segments += written
        if not draft.stop:
            draft.start_time = events.start_time
        draft.stop, draft.end_time = events.stop, end_time
        draft.tail = events.as_tail() if chunk.is_tail else ""

    def _commit(self, chunk: LogChunk, changes: Sequence[FindingChange], fields: Mapping[str, Any]) -> None:
        self._write(chunk)
        before = self._folder.committed
        for name, value in fields.items():
            setattr(self.draft, name, value)
        if not (changes or self._outbox.changed or self.draft != before):
            self._publisher.catch_up()
            return
        if before is None or before.segments != self.draft.segments:
            self._trim_and_compact()
        manifest = self.draft.copy()
        with writing(self._folder):
            if changes:
                changed = (change.finding for change in changes)
                manifest.findings = finding_files.with_changes(self._folder, manifest.findings, changed)
            manifest.outbox, entries = self._outbox.prepare(changes)
            self.draft = self._folder.commit(manifest).copy()
        self._outbox.settle(manifest.outbox, entries)
        if before is None or changes or before.segments != manifest.segments:
            self._publisher.changed(urgent=before is None or bool(changes))
        else:
            self._publisher.catch_up()

    def _trim_and_compact(self) -> None:
        """Apply retention, then compaction. If either fails, the draft stays whole and the commit goes on."""
        with self._postponed_on_error("retention"):
            if self._retention:
                self._retention.apply(self._folder, self.draft, self._damaged)
        with self._postponed_on_error("compaction"):
            compact(self._folder, self.draft, self._damaged)

    @contextlib.contextmanager
    def _postponed_on_error(self, step: str) -> Iterator[None]:
        try:
            yield
        except (OSError, UserError) as error:
            if isinstance(error, Damaged):
                self._damaged.add(error.path.name)
            logger.warning("%s is put off: %s", step, error)

    def close(self) -> None:
        """Drop what was not committed, apart from acknowledgements, and release the lock."""
        try:
            self._thread.shutdown(cancel_futures=True)
            stored = self._folder.committed
            if stored and (stored.tail or self._outbox.changed):
                self._commit_leftovers(stored.copy())
        except (OSError, UserError) as error:
            logger.warning("some alerts may be sent again, since the store cannot be written: %s", error)
        finally:
            self._folder.close()
        self._publisher.catch_up(urgent=True)

    def _commit_leftovers(self, manifest: Manifest) -> None:
        if manifest.tail:
            tail = EventBuffer.of_tail(manifest.tail, manifest.stop)
            manifest.segments.append(segments.write_segment(self._folder, tail))
            manifest.tail = ""
        manifest.outbox, _ = self._outbox.prepare(())
        self._folder.commit(manifest)
        self._publisher.changed(urgent=True)


@contextlib.contextmanager
def writing(folder: ClusterFolder) -> Iterator[None]:
    """Turn an OSError into a UserError that names the store."""
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write to the store {folder.store}: {error.strerror or error}") from error


def compact(folder: ClusterFolder, draft: Manifest, damaged: Collection[str]) -> None:
    """Merge small segments, since a reader pays for every file. It does one merge at most, to keep a commit short."""
    run = _next_merge(draft, damaged)
    if run:
        start = draft.segments.index(run[0])
        draft.segments[start : start + len(run)] = [merge_segments(folder, run)]


def _next_merge(draft: Manifest, damaged: Collection[str]) -> Sequence[Segment]:
    """Return the segments to merge next, if any."""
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
    """Return FAN_IN or more adjacent segments of one level, if there are so many.

    At the growing end of the log only those merge, so that an event is rewritten a few times and not at every commit.
    """
    for _, equals in groupby(growing, key=lambda segment: segment.level):
        run = list(equals)
        if len(run) >= FAN_IN:
            return run
    return ()
