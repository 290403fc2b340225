"""Works out a cluster's history from the files in its folder, for a repair that cannot rely on the manifest."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from pipeline.errors import UserError
from pipeline.store.format import segments, snapshots
from pipeline.store.format.columns import PROJECTION
from pipeline.store.format.disk import Damaged
from pipeline.store.format.engine import file_list, statement
from pipeline.store.format.manifest import Cut, Manifest, OutboxState, Segment, Snapshot, StoredFile, committed_files
from pipeline.store.format.outbox import read_entries
from pipeline.store.write.imports import FLAGS, MERGE_EPOCH
from streams.events import CONFIG
from streams.model import Processor
from streams.settings import Config
from streams.timestamps import SECOND

_FILE_EPOCH = re.compile(r"[a-z]+-[0-9a-f]{20}")
_LONGEST_SILENCE = 5 * SECOND  # of a live source, so a snapshot that is older has lost events after it


class Salvage:
    """The committed files in a cluster's folder.

    Replaced files stay for some minutes, so the folder may hold an interval of the log more than once.
    """

    def __init__(self, folder: Path, files_made: int) -> None:
        self._folder = folder
        names = committed_files(os.listdir(folder), files_made)
        self._files = [StoredFile(name, (folder / name).stat().st_size) for name in names if "-draft." not in name]

    def _files_of(self, kind: str) -> list[StoredFile]:
        """Return the files of one type, oldest first."""
        return [file for file in self._files if file.name.startswith(f"{kind}-")]

    def _readable(self, kind: str) -> Iterator[Segment]:
        """Yield a segment for each readable Parquet file of one type, newest first."""
        for file in reversed(self._files_of(kind)):
            with contextlib.suppress(UserError):
                segments.verify_readable(self._folder, file)
                query = statement("extent", files=file_list([self._folder / file.name]))
                ((first, stop, start, end, raw_size, stamp),) = segments.fetch(query, "read it")
                if first is not None:
                    yield Segment(file.name, file.size, first, stop, start, end, raw_size, projection=stamp)

    def segments_within(self, lost: Segment) -> list[Segment]:
        """Return the segments that a lost one was merged from, as far as they are still there."""
        return _without_overlaps(
            part
            for part in self._readable("events")
            if lost.first <= part.first < part.stop <= lost.stop
            and lost.start_time <= part.start_time <= part.end_time <= lost.end_time
        )

    def manifest(self, older: Manifest | None) -> tuple[Manifest, bool]:
        """Return a rebuilt manifest, and whether the newest events are lost.

        What no file tells comes from the `older` manifest, if there is one.
        """
        readable = list(self._readable("events"))
        log = _without_overlaps(iter(readable))
        manifest = older.copy() if older else Manifest(cluster=self._folder.name, origin="live")
        manifest.segments, manifest.tail, manifest.retired, manifest.position = log, "", {}, {}
        manifest.findings, manifest.outbox = self._files_of("findings"), self._outbox(manifest.outbox)
        manifest.cut = self._cut(log[0] if log else None)
        if log:
            manifest.start_time, manifest.end_time = log[0].start_time, max(segment.end_time for segment in log)
            manifest.stop = log[-1].stop
        elif manifest.cut:
            manifest.start_time = manifest.end_time = manifest.cut.time
            manifest.stop = manifest.cut.stop
        self._identify(manifest, guess_origin=older is None)
        manifest.snapshots = self._snapshots(manifest) if manifest.origin == "live" else []
        if manifest.cut and manifest.snapshots and manifest.snapshots[0].stop == manifest.cut.stop:
            manifest.start_time = manifest.snapshots[0].time
            manifest.cut = msgspec.structs.replace(manifest.cut, time=manifest.start_time)
        written = self._files_of("events")
        return manifest, bool(written) and written[-1].name not in [segment.name for segment in readable]

    def _cut(self, first: Segment | None) -> Cut | None:
        for carried in self._readable("carried"):
            if first is None or carried.stop <= first.first:
                stop, time = (first.first, first.start_time) if first else (carried.stop, carried.end_time)
                return Cut(stop, time, StoredFile(carried.name, carried.size), carried.projection)
        return None

    def _outbox(self, older: OutboxState) -> OutboxState:
        for file in self._files_of("outbox")[-1:]:
            with contextlib.suppress(Damaged):
                return OutboxState(file, read_entries(self._folder, file)[-1].seq + 1)
        return OutboxState(next_seq=older.next_seq)

    def _identify(self, manifest: Manifest, guess_origin: bool) -> None:
        """Set the manifest's cluster uid from the events, and for an audited cluster its files and flags."""
        epochs: dict[str, None] = {}
        for file in manifest.event_files():
            query = statement("epochs", files=file_list([self._folder / file.name]))
            epochs |= dict.fromkeys(epoch for (epoch,) in segments.fetch(query, "read it"))
            identifying = "(kind = 'Namespace' AND name = 'kube-system') OR type = 'CONFIG'"
            for event in segments.read_events(self._folder, [file], identifying):
                if event.type != CONFIG:
                    manifest.cluster_uid = event.uid or manifest.cluster_uid
                elif event.name == FLAGS:
                    manifest.settings = msgspec.json.decode(event.object, type=Config)
        if guess_origin and epochs and all(map(_FILE_EPOCH.fullmatch, epochs)) and not self._is_from_kafka():
            manifest.origin = "files"
        if manifest.origin == "files":
            manifest.epochs = tuple(epoch for epoch in epochs if not epoch.startswith(MERGE_EPOCH))

    def _is_from_kafka(self) -> bool:
        name = msgspec.json.encode(self._folder.name)
        return any(name in path.read_bytes() for path in self._folder.parent.parent.glob("kafka/*.json"))

    def _snapshots(self, manifest: Manifest) -> list[Snapshot]:
        """Return the snapshots that can be placed by their time: at the end of exactly one segment, or at the cut."""
        ends = [segment.end_time for segment in manifest.segments]
        placed: dict[int, Snapshot] = {}
        for chain, state in self._states():
            try:
                time = Processor.restore(state, lambda _, record: record).time
            except ValueError:
                continue
            cut = manifest.cut
            if ends.count(time) == 1:
                neighbour: Segment | Cut = manifest.segments[ends.index(time)]
            elif cut and time not in ends and 0 <= cut.time - time <= _LONGEST_SILENCE:
                neighbour = cut
            else:
                continue
            stamp = PROJECTION if neighbour.projection == PROJECTION else "1"
            *bases, file = chain
            placed[neighbour.stop] = Snapshot(file.name, file.size, neighbour.stop, time, len(state), (*bases,), stamp)
        return [placed[stop] for stop in sorted(placed)]

    def _states(self) -> Iterator[tuple[list[StoredFile], bytes]]:
        """Yield each readable state, with the files that it takes to read it."""
        none: tuple[list[StoredFile], bytes] = [], b""
        base = previous = none
        for file in self._files_of("state"):
            for bases, base_state in (none, base, previous):
                with contextlib.suppress(Damaged):
                    previous = [*bases, file], snapshots.decompress(self._folder, file, base_state)
                    base = base if bases else previous
                    yield previous
                    break


def _without_overlaps(newest_first: Iterator[Segment]) -> list[Segment]:
    """Return segments that do not overlap in position or time, in the log's order. Of two that do, the newer wins."""
    taken: list[Segment] = []
    for segment in newest_first:
        if all(_precedes(segment, other) or _precedes(other, segment) for other in taken):
            taken.append(segment)
    return sorted(taken, key=lambda segment: segment.first)


def _precedes(earlier: Segment, later: Segment) -> bool:
    return earlier.stop <= later.first and earlier.start_time <= later.end_time
