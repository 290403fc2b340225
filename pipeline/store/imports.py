"""Audits files into a cluster's history: the union of what it holds and what they add is folded from the start."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from pipeline.errors import UserError
from pipeline.sources.files import FileImport
from pipeline.store.finding_files import read_findings
from pipeline.store.log import ClusterLog, EventFilter
from pipeline.store.manifest import Manifest
from pipeline.store.refold import is_outdated, remove_copy
from pipeline.store.retention import Retention
from pipeline.store.writer import ClusterWriter
from streams.events import CONFIG, Event, with_payload
from streams.findings import Finding
from streams.settings import Config
from streams.verdicts import Coverage

FLAGS = "flags"  # the name of the CONFIG events that hold `audit`'s own flags


@dataclass(frozen=True)
class Imported:
    findings: list[Finding]  # all of the cluster's, in their latest state
    coverage: Coverage
    events: int
    new_files: int


def import_files(
    store: Path, cluster: str, files: FileImport, flags: Config, retention: Retention | None = None
) -> Imported:
    """All or nothing: there is one commit, so if reading the files or writing raises, the store stays as it was."""
    with ClusterWriter.open(store, cluster, origin="files", retention=retention, from_start=True) as writer:
        stored = writer.committed or Manifest(cluster=cluster, origin="files")
        if stored.cut:
            raise UserError(
                f"retention has dropped the start of cluster {cluster!r}, so it cannot be folded again with more "
                "files; choose another name with --cluster"
            )
        writer.pin(stored.cluster_uid)
        settings = stored.settings.updated(flags)
        epochs = tuple(dict.fromkeys((*stored.epochs, *files.epochs)))
        earlier = ClusterLog(writer.folder, stored).events(EventFilter())
        without_flags = (event for event in earlier if not (event.type == CONFIG and event.name == FLAGS))
        writer.append(with_flags(files.after(without_flags, stored.epochs) if stored.stop else files, settings))
        if not writer.event_count:
            raise UserError("the files hold nothing about scheduling, so there is nothing to audit")

        findings = {change.finding.id: change.finding for change in writer.new_changes}
        before = (stored.epochs, stored.settings, read_findings(writer.folder, stored.findings))
        if retention or is_outdated(stored) or before != (epochs, settings, findings):
            writer.begin_commit(last=True, settings=settings, epochs=epochs)
            writer.finish_commit()
            remove_copy(store, cluster)
        new_files = len(epochs) - len(stored.epochs)
        return Imported(list(findings.values()), writer.processor.coverage(), writer.event_count, new_files)


def with_flags(events: Iterable[Event], settings: Config) -> Iterator[Event]:
    """The flags come first, and again after any settings that a file brings, such as an exported incident's."""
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
