"""Writes, merges and reads the Parquet files that hold the events. Every file is verified before it is read."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, Final

import msgspec

from pipeline.errors import UserError
from pipeline.store.format import engine
from pipeline.store.format.buffer import EventBuffer, LoggedEvent
from pipeline.store.format.columns import FROM_LINES, PROJECTION
from pipeline.store.format.disk import Damaged, has_checksum, verify
from pipeline.store.format.engine import file_list, literal, statement
from pipeline.store.format.folder import ClusterFolder
from pipeline.store.format.manifest import Segment, StoredFile
from streams.events import EVERY_KIND, GAP, Event, Gap, with_payload

# Of JSON, before compression. It bounds the memory and the time of every write, merge and read.
SEGMENT_BYTES: Final = 16 << 20
DAMAGED: Final = "damaged"  # the reason of the gap that stands for a damaged file's events


def _lines_of(folder: Path, files: Sequence[StoredFile]) -> str:
    return statement("read", files=file_list(folder / file.name for file in files))


@contextlib.contextmanager
def _reading(folder: Path, files: Sequence[StoredFile]) -> Iterator[str]:
    """Verify the files, and yield the SQL that reads their lines.

    Raises Damaged, also for a file with no checksum that DuckDB then fails on.
    """
    for file in files:
        verify(folder / file.name, file.size)
    try:
        yield _lines_of(folder, files)
    except UserError:
        for file in files:
            verify_readable(folder, file)
        raise


def verify_readable(folder: Path, file: StoredFile) -> None:
    """Raise Damaged unless the file is intact. One with no checksum is read whole, which shows most damage."""
    path = folder / file.name
    verify(path, file.size)
    if has_checksum(file.name):
        return
    try:
        ((count, first, stop, *_),) = fetch(statement("read_through", log=_lines_of(folder, [file])), "read it")
    except UserError as error:
        raise Damaged(path, error) from None
    if isinstance(file, Segment) and (count, first, stop) != (file.stop - file.first, file.first, file.stop):
        raise Damaged(path, "it does not hold the events that it did")


def fetch(query: str, task: str, **tables: object) -> list[tuple[Any, ...]]:
    """Run a statement, which may read the Arrow `tables` by name."""
    with engine.cursor(task) as cursor:
        for name, table in tables.items():
            cursor.register(name, table)
        return cursor.execute(query).fetchall()


def _write(folder: ClusterFolder, kind: str, lines: str, **tables: object) -> StoredFile:
    path = folder.new_path(kind, ".parquet")
    try:
        copy = statement("write", rows=lines, path=literal(path), projection=literal(PROJECTION))
        fetch(copy, f"write to the store {folder.store}", **tables)
    except UserError:
        path.unlink(missing_ok=True)
        raise
    return folder.finish(path)


def write_buffer(folder: ClusterFolder, kind: str, buffer: EventBuffer) -> StoredFile:
    lines = statement("buffer_rows", cluster=literal(folder.path.name), derived=FROM_LINES)
    return _write(folder, kind, lines, buffer=engine.text_table(envelope=buffer.envelopes, object=buffer.objects))


def write_segment(folder: ClusterFolder, buffer: EventBuffer) -> Segment:
    file = write_buffer(folder, "events", buffer)
    span = (buffer.first, buffer.stop, buffer.start_time, buffer.end_time)
    return Segment(file.name, file.size, *span, buffer.size, projection=PROJECTION)


def merge_segments(folder: ClusterFolder, run: Sequence[Segment]) -> Segment:
    with _reading(folder.path, run) as lines:
        file = _write(folder, "events", lines)
    return Segment(
        file.name,
        file.size,
        run[0].first,
        run[-1].stop,
        run[0].start_time,
        max(part.end_time for part in run),
        sum(part.raw_size for part in run),
        max(part.level for part in run) + 1,
        PROJECTION,
    )


def write_carried(folder: ClusterFolder, dropped: Sequence[StoredFile]) -> StoredFile:
    """Write the file of the lines that the views still need from the files that retention drops."""
    with _reading(folder.path, dropped) as lines:
        return _write(folder, "carried", statement("carried_rows", log=lines))


def runs_of(segments: Sequence[Segment], max_bytes: int | None = None) -> Iterator[list[Segment]]:
    """Yield runs of adjacent segments of one projection, by default of up to SEGMENT_BYTES each."""
    run: list[Segment] = []
    size, limit = 0, max_bytes or SEGMENT_BYTES
    for segment in segments:
        if run and (size + segment.raw_size > limit or segment.projection != run[0].projection):
            yield run
            run, size = [], 0
        run.append(segment)
        size += segment.raw_size
    if run:
        yield run


def damage_gap(name: str, time: int) -> Event:
    """Return the gap that stands for a damaged file's events. Every kind is blind until its next list."""
    return with_payload(time, GAP, Gap(DAMAGED, f"the store lost {name}", lost=True), EVERY_KIND)


def select(folder: Path, files: Sequence[StoredFile], query: str, **parts: str) -> list[tuple[Any, ...]]:
    """Run sql/store/QUERY.sql over the lines of these files."""
    with _reading(folder, files) as lines:
        return fetch(statement(query, log=lines, **parts), f"read the history in {folder}")


def read_events(folder: Path, files: Sequence[StoredFile], condition: str = "true") -> Iterator[Event]:
    """Return the events that meet an SQL condition, in the log's order. Raises Damaged at once, and not halfway."""
    found, raw = select(folder, files, "events", condition=condition), msgspec.Raw
    return (
        Event(time, type, kind, namespace, name, uid, version, raw(body), actor, epoch, seq)
        for _, _, time, type, kind, namespace, name, uid, version, body, actor, epoch, seq in found
    )


def read_logged(folder: Path, file: StoredFile) -> list[LoggedEvent]:
    """Return a file's events with their positions, which have holes where retention or a repair left some out."""
    verify_readable(folder, file)
    found = select(folder, [file], "events", condition="true")
    return [
        LoggedEvent(position, inert, Event(time, type, kind, namespace, name, uid, version, msgspec.Raw(body), *rest))
        for position, inert, time, type, kind, namespace, name, uid, version, body, *rest in found
    ]


def read_last(folder: Path, segment: Segment, condition: str) -> Iterator[Event]:
    """Return the segment's last event that meets an SQL condition, if there is one."""
    last = f"SELECT max(position) FROM ({_lines_of(folder, [segment])}) WHERE {condition}"
    return read_events(folder, [segment], f"position = ({last})")


def read_latest(
    folder: Path, files: Sequence[StoredFile], condition: str, objects: Collection[tuple[str, str, str]]
) -> Iterator[Event]:
    """Return the last event of each (kind, namespace, name) that meets an SQL condition."""
    keys = ", ".join(f"({', '.join(map(literal, key))})" for key in objects)
    positions = [found for (found,) in select(folder, files, "latest_positions", condition=condition, objects=keys)]
    if not positions:
        return iter(())
    # Objects are most of a file, so only the files that hold one of these are opened again.
    holders = [
        file for file in files if not isinstance(file, Segment) or any(file.first <= p < file.stop for p in positions)
    ]
    return read_events(folder, holders, f"{condition} AND position IN ({', '.join(map(str, positions))})")
