"""Adds files to a cluster's history for `audit`. The stored events and the new ones are folded from the start."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from pipeline.errors import UserError
from pipeline.sources.files import FileImport
from pipeline.sources.files.formats.detect import InputFormat
from pipeline.store.format.finding_files import read_findings
from pipeline.store.format.log import ClusterLog, EventFilter
from pipeline.store.format.manifest import Dating, Manifest, is_outdated
from pipeline.store.write.retention import Retention
from pipeline.store.write.writer import ClusterWriter
from streams.events import CONFIG, Event, with_payload
from streams.findings import Finding
from streams.settings import Config
from streams.verdicts import Coverage

FLAGS = "flags"  # the name of the CONFIG events that hold `audit`'s own flags
MERGE_EPOCH = "merge-"  # begins the epoch of the control events that join one file's events to another's
_BATCH_BYTES = 3 << 20
_ENVELOPE_BYTES = 500


@dataclass(frozen=True)
class ImportResult:
    findings: list[Finding]  # all of the cluster's, in their latest state
    coverage: Coverage
    events: int
    new_files: int


def import_files(
    store: Path, cluster: str, files: FileImport, flags: Config, retention: Retention | None = None
) -> ImportResult:
    """Fold the files into the cluster's history in one commit.

    If reading or writing fails, the store stays as it was.
    """
    with ClusterWriter.open(store, cluster, origin="files", retention=retention, from_start=True) as writer:
        stored = writer.committed or Manifest(cluster=cluster, origin="files")
        if stored.cut:
            raise UserError(
                f"retention has dropped the start of cluster {cluster!r}, so it cannot be audited again with more "
                "files; choose another name with --cluster"
            )
        writer.pin(stored.cluster_uid)
        settings = stored.settings.updated(flags)
        redated = redated_files(stored, files.date_flags)
        # Given all of its files, a history is best made anew: a wrong date may have hidden another file's events.
        rebuild = (
            bool(redated or stored.has_lost_events) and bool(stored.epochs) and {*stored.epochs} <= {*files.epochs}
        )
        kept = [] if rebuild else [epoch for epoch in stored.epochs if epoch not in redated]
        events: Iterable[Event] = files
        if stored.stop and not rebuild:
            events = files.after(_earlier_events(writer.folder, stored, redated), kept)
        for batch in _batches(with_flags(events, settings)):
            writer.append(batch)
        if not writer.event_count:
            raise UserError("the files hold nothing about scheduling, so there is nothing to audit")

        findings = {change.finding.id: change.finding for change in writer.new_changes}
        read = [epoch for epoch in files.epochs if epoch not in kept]
        is_changed = read or settings != stored.settings or findings != read_findings(writer.folder, stored.findings)
        if is_changed or retention or is_outdated(stored):
            datings = {epoch: dating for epoch, dating in stored.datings.items() if epoch in kept}
            datings |= {e: Dating(files.date_flags.get(e, ""), files.dump_epochs.get(e, e)) for e in read}
            lost = stored.has_lost_events and not rebuild
            writer.begin_commit(
                last=True, settings=settings, epochs=(*kept, *read), datings=datings, has_lost_events=lost
            )
            writer.finish_commit()
        return ImportResult(list(findings.values()), writer.processor.coverage(), writer.event_count, len(read))


def _batches(events: Iterable[Event]) -> Iterator[list[Event]]:
    """Yield the events in large batches.

    Reading and folding are a sixth quicker when each has the CPU's caches alone.
    """
    batch, size = [], 0
    for event in events:
        batch.append(event)
        size += len(event.object) + _ENVELOPE_BYTES
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _earlier_events(folder: Path, stored: Manifest, redated: set[str]) -> Iterator[Event]:
    events = ClusterLog(folder, stored).events(EventFilter())
    if redated:
        events = without_epochs(events, event_epochs(stored, redated))
    return (event for event in events if not (event.type == CONFIG and event.name == FLAGS))


def with_flags(events: Iterable[Event], settings: Config) -> Iterator[Event]:
    """Yield the events, with the flags' settings first and again after any settings that a file brings."""
    given = at_start = settings != Config()
    for event in events:
        if at_start:
            at_start = False
            yield with_payload(event.time, CONFIG, settings, name=FLAGS)
        if event.type != CONFIG:
            yield event
            continue
        # An export holds the flags of the audit that it came from. Here they are part of a file, and must be kept.
        yield msgspec.structs.replace(event, name="")
        if given:
            yield with_payload(event.time, CONFIG, settings, name=FLAGS)


def redated_files(stored: Manifest, date_flags: Mapping[str, str]) -> set[str]:
    """Return the epochs of the files that the history holds, and to which the flags now give other times."""
    earlier = {epoch: dating.flags for epoch, dating in stored.datings.items()}
    return {epoch for epoch, flags in date_flags.items() if epoch in stored.epochs and flags != earlier.get(epoch)}


def event_epochs(stored: Manifest, files: Collection[str]) -> set[str]:
    """Return the epochs of these files' events. Raises UserError where those cannot be told from another file's."""
    epochs = {stored.datings[file].event_epoch if file in stored.datings else file for file in files}
    is_unknown = any(file.startswith(InputFormat.DUMP) and file not in stored.datings for file in files)
    if is_unknown or any(dating.event_epoch in epochs for file, dating in stored.datings.items() if file not in files):
        raise UserError(
            f"a dump is in the history of cluster {stored.cluster!r} with another time, and cannot be taken out alone; "
            "give all of the history's files in one command, or choose another name with --cluster"
        )
    return epochs


def without_epochs(events: Iterable[Event], epochs: Collection[str]) -> Iterator[Event]:
    """Yield the events that are not of these epochs.

    Control events of the merge that would then come first or last are left out too, since they no longer join two
    files.
    """
    joins: list[Event] = []
    has_begun = False
    for event in events:
        if event.epoch.startswith(MERGE_EPOCH):
            joins += [event] if has_begun else []
        elif event.epoch not in epochs:
            yield from joins
            yield event
            joins, has_begun = [], True
