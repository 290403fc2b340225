"""Converts a history that another release stored, by folding its events again.

Snapshots, `inert` flags and SQL rows all depend on the projection's version. The first command that needs them converts
the cluster in place. A reader that cannot write there converts into a temporary folder.
"""

import contextlib
import functools
import logging
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pipeline.errors import UserError
from pipeline.store.format import disk, segments
from pipeline.store.format.buffer import EventBuffer, LoggedEvent, read_tail
from pipeline.store.format.columns import PROJECTION
from pipeline.store.format.disk import Damaged, OnDamage
from pipeline.store.format.folder import ClusterFolder, is_own_store
from pipeline.store.format.manifest import (
    Cut,
    LogFiles,
    Manifest,
    OutboxState,
    cluster_folder,
    is_outdated,
    read_manifest,
)
from pipeline.values import cluster_name
from streams.wording import counted

if TYPE_CHECKING:
    from streams.model import Processor

logger = logging.getLogger(__name__)

_CONVERSION_LOCK = ".converting"
_CONVERSION_SECONDS = 3600
_EVENTS_WORTH_A_MESSAGE = 100_000


_temporary_logs: dict[
    Path, tuple[Manifest, LogFiles]
] = {}  # by the cluster's folder, with the manifest that was converted
_temporary_logs_lock = threading.Lock()


def refold(
    source: Path, stored: Manifest, target: ClusterFolder, on_damage: OnDamage | None = None
) -> tuple[Manifest, "Processor"]:
    """Write every file again, with the same events at the same positions. Returns the draft and the final processor."""
    from pipeline.store.format.log import ClusterLog  # it brings in the whole fold, which listing findings does without
    from pipeline.store.format.snapshots import SnapshotWriter
    from pipeline.store.write.policy import SNAPSHOT_CHANGES

    if (count := stored.stop - (stored.cut.stop if stored.cut else 0)) >= _EVENTS_WORTH_A_MESSAGE:
        events = counted(count, "event")
        logger.info("another release stored cluster %s, so its %s are converted, once", stored.cluster, events)
    draft, snapshots = replace(stored.copy(), segments=[], snapshots=[], tail=""), SnapshotWriter(target)
    processor = ClusterLog(source, stored, on_damage).first_processor()

    def take_snapshot(stop: int, time: int) -> None:
        processor.take_findings()  # the stored ones stand
        draft.snapshots.append(snapshots.write(processor.snapshot(), stop, time))

    if stored.cut:
        draft.cut = _refold_cut(source, stored.cut, processor, target, on_damage)
        take_snapshot(stored.cut.stop, stored.cut.time)
    snapshot_times = {snapshot.stop: snapshot.time for snapshot in stored.snapshots}
    for segment in stored.segments:
        try:
            buffer = _folded(processor, segments.read_logged(source, segment))
        except Damaged as damage:
            if on_damage is None:
                raise
            on_damage(damage)
            processor.apply(segments.damage_gap(segment.name, segment.start_time))
            draft.segments.append(segment)
        else:
            buffer.first, buffer.stop, buffer.end_time = segment.first, segment.stop, segment.end_time
            draft.segments.append(replace(segments.write_segment(target, buffer), level=segment.level))
        unsaved = segment.stop - (draft.snapshots[-1].stop if draft.snapshots else 0)
        if segment.stop in snapshot_times or unsaved >= 10 * SNAPSHOT_CHANGES:
            take_snapshot(segment.stop, snapshot_times.get(segment.stop, segment.end_time))
    if stored.tail:
        draft.segments.append(segments.write_segment(target, _folded(processor, read_tail(stored.tail))))
    if not draft.snapshots or draft.snapshots[-1].stop < stored.stop:
        take_snapshot(stored.stop, stored.end_time)
    return draft, processor


def _folded(processor: "Processor", logged: Iterable[LoggedEvent]) -> EventBuffer:
    from streams.model import Effect

    buffer = EventBuffer(0)
    for position, _, event in logged:
        buffer.skip_to(position)
        effect = processor.apply(event)
        buffer.add(event, effect is not Effect.CHANGED, processor.rows(event))
    return buffer


def _refold_cut(
    source: Path, cut: Cut, processor: "Processor", target: ClusterFolder, on_damage: OnDamage | None
) -> Cut:
    if cut.projection == PROJECTION and source == target.path:
        return cut
    try:
        carried = segments.read_logged(source, cut.carried)
    except Damaged:
        if on_damage is None:
            raise
        return cut
    buffer = EventBuffer(0)
    for position, inert, event in carried:
        buffer.skip_to(position)
        buffer.add(event, inert, processor.describe(event))
    return Cut(cut.stop, cut.time, segments.write_buffer(target, "carried", buffer), PROJECTION)


@contextlib.contextmanager
def conversion_lock(store: Path, cluster: str) -> Iterator[None]:
    """Wait for a conversion that is under way, and hold off others. For a converted cluster it does nothing.

    The writer's lock is not waited for. Without this one, `run` would exit while `serve` converts its cluster.
    """
    folder = cluster_folder(store, cluster_name(cluster))
    manifest, path = read_manifest(folder), folder / _CONVERSION_LOCK
    if not (manifest and (is_outdated(manifest) or path.exists())):
        yield
        return
    lock = disk.take_lock(path, timeout=_CONVERSION_SECONDS)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        os.close(lock)


def current_log(store: Path, manifest: Manifest) -> LogFiles:
    """Return the cluster's files in this release's projection, and convert them first if they are outdated."""
    source = cluster_folder(store, manifest.cluster)
    if not is_outdated(manifest):
        return LogFiles(source, manifest)
    has_failed_in_place = source in _temporary_logs
    if is_own_store(store) and not has_failed_in_place:
        try:
            return _convert_in_place(store, manifest.cluster)
        except Damaged:
            raise
        except (OSError, UserError) as error:  # the store is read-only or full, or the earlier release still writes it
            logger.debug("cluster %s is converted into a temporary folder: %s", manifest.cluster, error)
    with _temporary_logs_lock:
        if source not in _temporary_logs or _temporary_logs[source][0] != manifest:
            _temporary_logs[source] = manifest, _convert_into(Path(_temporary_store(store).name), source, manifest)
        return _temporary_logs[source][1]


def _convert_in_place(store: Path, cluster: str) -> LogFiles:
    with conversion_lock(store, cluster), contextlib.closing(ClusterFolder(store, cluster)) as folder:
        manifest = folder.committed
        if manifest is None:
            raise UserError(f"the cluster {cluster!r} was removed from the store")
        if is_outdated(manifest):  # else another command has converted it meanwhile
            manifest = folder.commit(refold(folder.path, manifest, folder)[0])
        return LogFiles(folder.path, manifest)


def _convert_into(store: Path, source: Path, manifest: Manifest) -> LogFiles:
    with contextlib.closing(ClusterFolder(store, manifest.cluster)) as folder:
        draft, _ = refold(source, manifest, folder)
        return LogFiles(folder.path, folder.commit(replace(draft, findings=[], outbox=OutboxState())))


@functools.cache
def _temporary_store(store: Path) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="schedaudit-")
