"""`store repair`: keeps all that can be read, and records what cannot as a gap.

It deletes nothing. A file that leaves the history is kept in a folder `set-aside` beside it. The repair of a cluster is
one commit, so one that is interrupted can be run again.
"""

import contextlib
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pipeline.store.format import disk, segments
from pipeline.store.format.buffer import EventBuffer
from pipeline.store.format.columns import PROJECTION
from pipeline.store.format.disk import Damaged
from pipeline.store.format.finding_files import read_findings, write_findings
from pipeline.store.format.folder import SET_ASIDE, ClusterFolder, keep_copy, mark_store, verify_complete
from pipeline.store.format.log import ClusterLog, EventFilter
from pipeline.store.format.manifest import (
    MANIFEST,
    MARKER,
    UNCOMMITTED,
    Manifest,
    Segment,
    cluster_folder,
    file_number,
    is_store,
    read_manifest,
)
from pipeline.store.format.outbox import guess_entries, write_entries
from pipeline.store.repair import check
from pipeline.store.repair.salvage import Salvage
from pipeline.store.write.committer import writing
from pipeline.store.write.publisher import DATABASE, publisher_of, verify_database
from streams.events import EVERY_KIND, Gap
from streams.findings import Finding
from streams.rows import GapRow
from streams.timestamps import format_time
from streams.wording import counted


def repair_store(store: Path, cluster: str | None = None) -> Iterator[tuple[Path, str]]:
    """Repair the store, and yield each damaged file with what was done about it.

    Raises StoreLocked for a damaged cluster that has a writer.
    """
    names = check.chosen_clusters(store, cluster)
    try:
        is_store(store)
    except Damaged:
        keep_copy(store / MARKER, store / SET_ASIDE)
        mark_store(store)
        yield store / MARKER, "written anew"
    for damage in check.damaged_json(check.checkpoint_files(store)):
        keep_copy(damage.path, store / SET_ASIDE)
        damage.path.unlink()
        yield damage.path, "set aside, so its partition is read again and what the store holds is skipped"
    for name in names:
        if check.check_cluster(cluster_folder(store, name)).damage:
            with contextlib.closing(_FolderInRepair(store, name)) as folder, writing(folder):
                done = _ClusterRepair(folder).run()
            yield from done
    try:
        verify_database(store)
    except Damaged:
        keep_copy(store / DATABASE, store / SET_ASIDE)
        yield store / DATABASE, "written anew"
    publisher_of(store).publish()


class _FolderInRepair(ClusterFolder):
    """A cluster's folder that opens whatever state its manifest is in, and sets aside what a writer would delete."""

    def _load(self) -> tuple[Manifest | None, int]:
        names, manifest = os.listdir(self.path), None
        self.manifest_is_sound = False
        with contextlib.suppress(Damaged):
            if manifest := read_manifest(self.path):
                verify_complete(self.path, manifest, names)
                self.manifest_is_sound = True
        return manifest, max(manifest.files_made if manifest else 0, *(file_number(name) or 0 for name in names))

    def commit(self, draft: Manifest) -> Manifest:
        kept = {file.name for file in draft.files()} | self._uncommitted
        left = [name for name in os.listdir(self.path) if file_number(name) is not None and name not in kept]
        for name in (*left, MANIFEST):
            self.set_aside(name)
        manifest = super().commit(draft)
        for path in (*(self.path / name for name in left), *self.path.glob(f"{UNCOMMITTED}*")):
            path.unlink(missing_ok=True)
        return manifest

    def _retired(self, kept: set[str]) -> dict[str, float]:
        return {}


class _ClusterRepair:
    def __init__(self, folder: _FolderInRepair) -> None:
        self._folder = folder
        self._salvage = Salvage(folder.path, folder.committed.files_made if folder.committed else 0)
        self._done: list[tuple[Path, str]] = []

    def _note(self, name: str, outcome: str) -> None:
        self._done.append((self._folder.path / name, outcome))

    def run(self) -> list[tuple[Path, str]]:
        folder = self._folder
        draft = folder.committed.copy() if folder.committed and folder.manifest_is_sound else self._rebuilt_manifest()
        damaged = {damage.path.name for damage in check.damaged_files(folder.path, draft)}
        draft.summary = None  # it may tell of what is lost
        self._repair_log(draft, damaged)
        self._drop_snapshots(draft, damaged)
        if any(file.name in damaged for file in draft.findings):
            self._repair_findings(draft, damaged)
        if (file := draft.outbox.entries) and file.name in damaged:
            entries = guess_entries(folder.path, draft)
            draft.outbox = replace(draft.outbox, entries=write_entries(folder, entries) if entries else None)
            self._note(file.name, f"{counted(len(entries), 'undelivered change')} taken from the findings")
        folder.commit(draft)
        for damage in check.damaged_json(check.alert_files(folder.path)):
            keep_copy(damage.path, folder.path / SET_ASIDE)
            disk.replace_durably(damage.path, b"null")  # no file at all would mean that nothing is firing
            self._done.append((damage.path, "set aside; the open findings are taken to be firing at that sink"))
        return self._done

    def _rebuilt_manifest(self) -> Manifest:
        draft, lost_end = self._salvage.manifest(self._folder.committed)
        self._note(MANIFEST, f"rebuilt from {counted(len(draft.files()), 'file')}")
        draft.stop += lost_end  # the gap's own position
        first, time = (draft.cut.stop, draft.cut.time) if draft.cut else (0, draft.start_time)
        whole = Segment(MANIFEST, 0, first, draft.stop, time, draft.end_time, 0)
        draft.segments = self._with_gaps(draft, whole, draft.segments)
        return draft

    def _repair_log(self, draft: Manifest, damaged: set[str]) -> None:
        for lost in [segment for segment in draft.segments if segment.name in damaged]:
            parts = self._salvage.segments_within(lost)
            if parts:
                saved = counted(sum(part.stop - part.first for part in parts), "event")
                self._note(lost.name, f"{saved} saved from the files that it had replaced")
            place = draft.segments.index(lost)
            draft.segments[place : place + 1] = self._with_gaps(draft, lost, parts)
        if (cut := draft.cut) and cut.carried.name in damaged:
            gap = _gap(cut.carried.name, cut.stop - 1, cut.time, cut.time)
            draft.cut = replace(cut, carried=segments.write_buffer(self._folder, "carried", gap), projection=PROJECTION)
            self._note(
                cut.carried.name, f"recorded as a gap: SQL lacks the objects from before {format_time(cut.time)}"
            )

    def _with_gaps(self, draft: Manifest, whole: Segment, parts: list[Segment]) -> list[Segment]:
        """Return `parts`, with a gap for each interval of `whole` that they leave out."""
        filled: list[Segment] = []
        position, time = whole.first, whole.start_time
        for part in (*parts, None):
            stop, until = (part.first, part.start_time) if part else (whole.stop, whole.end_time)
            if position < stop:
                gap = segments.write_segment(self._folder, _gap(whole.name, position, time, until))
                filled.append(replace(gap, stop=stop))
                draft.has_lost_events = True
                span = f"from {format_time(time)} to {format_time(until)}"
                self._note(whole.name, f"the events {span} are lost, and recorded as a gap")
            if part:
                filled.append(part)
                position, time = part.stop, part.end_time
        return filled

    def _drop_snapshots(self, draft: Manifest, damaged: set[str]) -> None:
        for snapshot in [*draft.snapshots]:
            if any(file.name in damaged for file in (*snapshot.bases, snapshot)):
                draft.snapshots.remove(snapshot)
                self._note(snapshot.name, "set aside; the state is worked out from the events")

    def _repair_findings(self, draft: Manifest, damaged: set[str]) -> None:
        """Replace the files of findings. Those that can be read stand, and the rest are folded from the events."""
        reported: dict[str, Finding] = {}
        for file in draft.findings:
            path = self._folder.path / file.name
            if file.name not in damaged:
                reported |= read_findings(self._folder.path, [file])
            elif path.is_file() and path.stat().st_size < file.size:
                reported |= {finding.id: finding for finding in _whole_lines(path)}
        folded = self._folded_findings(draft)
        ended = {id: found for id, found in folded.items() if found.resolved_at}
        findings = folded | reported | {id: ended[id] for id in ended.keys() & reported if not reported[id].resolved_at}
        lost = f"; those that ended before {format_time(draft.cut.time)} may be lost" if draft.cut else ""
        for file in draft.findings:
            if file.name in damaged:
                self._note(file.name, f"its findings are worked out again from the events{lost}")
        draft.findings = [write_findings(self._folder, findings.values())] if findings else []

    def _folded_findings(self, draft: Manifest) -> dict[str, Finding]:
        log = ClusterLog(self._folder.path, draft)
        processor = log.first_processor()
        at_start = processor.open_findings()
        for event in log.events(EventFilter()):
            processor.apply(event)
        return {finding.id: finding for finding in (*at_start, *processor.take_findings())}


def _gap(name: str, position: int, began: int, ended: int) -> EventBuffer:
    """Return the event that stands for a damaged file, with its row in `gaps`: no fold has seen it to write one."""
    event = segments.damage_gap(name, began)
    gap = msgspec.json.decode(event.object, type=Gap)
    buffer = EventBuffer(position)
    buffer.add(
        event, inert=False, rows=[GapRow(EVERY_KIND, gap.reason, began, ended, message=gap.message, lost=gap.lost)]
    )
    return buffer


def _whole_lines(path: Path) -> list[Finding]:
    """Return the findings that can still be read from a truncated file."""
    try:
        text = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16).decompress(path.read_bytes())
        return msgspec.json.Decoder(Finding).decode_lines(text.rpartition(b"\n")[0])
    except (zlib.error, msgspec.DecodeError):
        return []
