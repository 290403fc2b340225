"""Folds a history again whose snapshots, `inert` marks and rows come from another projection.

A writer does that in place, once. A reader leaves the cluster's own files alone, so that the release that wrote them
can still go on with them, and reads a refolded copy.
"""

import functools
import hashlib
import logging
import shutil
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec.structs import replace

from pipeline.errors import UserError
from pipeline.store import segments
from pipeline.store.buffer import EventBuffer, LoggedEvent, read_tail
from pipeline.store.checksums import Damaged, OnDamage, verify
from pipeline.store.columns import PROJECTION
from pipeline.store.folder import ClusterFolder
from pipeline.store.manifest import Cut, Manifest, OutboxState, cluster_folder, read_manifest
from pipeline.wording import counted

if TYPE_CHECKING:
    from streams.processor import Processor

logger = logging.getLogger(__name__)

_COPIES = ".refolded"  # a store of its own, inside the store
_EVENTS_WORTH_A_WORD = 100_000
_copying = threading.Lock()


class Log(NamedTuple):
    """Where a cluster's events lie, and the manifest that names their files."""

    folder: Path
    manifest: Manifest


def is_outdated(manifest: Manifest) -> bool:
    cut_is_outdated = manifest.cut is not None and manifest.cut.projection != PROJECTION
    return cut_is_outdated or any(segment.projection != PROJECTION for segment in manifest.segments)


def refold(
    source: Path, stored: Manifest, target: ClusterFolder, on_damage: OnDamage | None = None
) -> tuple[Manifest, "Processor"]:
    """Writes every file anew with the same events at the same positions. Returns the draft, and the fold at its end."""
    from pipeline.store.log import ClusterLog  # it brings in the whole fold, which listing findings does without
    from pipeline.store.policy import SNAPSHOT_CHANGES
    from pipeline.store.snapshots import SnapshotWriter

    if (count := stored.stop - (stored.cut.stop if stored.cut else 0)) >= _EVENTS_WORTH_A_WORD:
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
    from streams.processor import Effect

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


def existing_log(store: Path, manifest: Manifest) -> Log:
    """The refolded copy if there is one, and else the cluster's own files, even where those are outdated."""
    own = Log(cluster_folder(store, manifest.cluster), manifest)
    return (is_outdated(manifest) and _read_copy(store / _COPIES, manifest)) or own


def current_log(store: Path, manifest: Manifest) -> Log:
    """The cluster's own files, or if those are outdated a refolded copy, which this makes where there is none."""
    source = cluster_folder(store, manifest.cluster)
    if not is_outdated(manifest):
        return Log(source, manifest)
    with _copying:
        try:
            return _copy(source, manifest, store / _COPIES)
        except Damaged:
            raise
        except (OSError, UserError):  # the store is read-only or full, or another reader is making the copy
            return _copy(source, manifest, Path(_scratch(store).name))


def remove_copy(store: Path, cluster: str) -> None:
    shutil.rmtree(cluster_folder(store / _COPIES, cluster), ignore_errors=True)


@functools.cache
def _scratch(store: Path) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="schedaudit-")


def _origin_of(manifest: Manifest) -> dict[str, str]:
    """The position of a copy: a digest of the log that it was made from."""
    log = msgspec.json.encode((manifest.segments, manifest.cut, manifest.tail))
    return {"copy_of": hashlib.sha256(log).hexdigest()}


def _read_copy(copies: Path, manifest: Manifest) -> Log | None:
    folder = cluster_folder(copies, manifest.cluster)
    try:
        copy = read_manifest(folder)
        if copy is None or copy.position != _origin_of(manifest) or is_outdated(copy):
            return None
        for file in copy.files():
            verify(folder / file.name, file.size)
    except (OSError, UserError):
        return None
    return Log(folder, copy)


def _copy(source: Path, manifest: Manifest, copies: Path) -> Log:
    if found := _read_copy(copies, manifest):
        return found
    try:
        target = ClusterFolder(copies, manifest.cluster)
    except Damaged:
        shutil.rmtree(copies)
        target = ClusterFolder(copies, manifest.cluster)
    try:
        draft, _ = refold(source, manifest, target)
        copy = replace(draft, position=_origin_of(manifest), findings=[], outbox=OutboxState())
        return Log(target.path, target.commit(copy))
    finally:
        target.close()
