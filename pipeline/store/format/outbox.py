"""Holds the changes to findings that wait for delivery. They are committed with the findings, so a crash loses none."""

import logging
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Final, NamedTuple

import msgspec
from msgspec.structs import replace

from pipeline.store.format.disk import Damaged, verify
from pipeline.store.format.finding_files import read_findings
from pipeline.store.format.folder import ClusterFolder
from pipeline.store.format.manifest import Manifest, OutboxState, StoredFile
from streams.findings import Finding

logger = logging.getLogger(__name__)

CAPACITY: Final = 10_000


class FindingChange(NamedTuple):
    """A finding that has just opened or resolved."""

    finding: Finding
    quiet: bool


class OutboxEntry(msgspec.Struct, frozen=True):
    seq: int
    finding: Finding
    quiet: bool = False  # made by a rebuild or from files, so it should page no one


def read_entries(folder: Path, file: StoredFile) -> list[OutboxEntry]:
    path = folder / file.name
    verify(path, file.size)
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[OutboxEntry])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Damaged(path, error) from None


def guess_entries(folder: Path, manifest: Manifest) -> list[OutboxEntry]:
    """Rebuild a damaged outbox's entries from the last changes to the findings.

    Which entries were quiet is lost, so only findings that are still open may page.
    """
    changes: list[FindingChange] = []
    for finding in read_findings(folder, manifest.findings, lambda _: None).values():
        ended = [FindingChange(finding, False)] if finding.resolved_at else []
        changes += [FindingChange(replace(finding, resolved_at=None), quiet=bool(ended)), *ended]
    changes.sort(key=lambda change: change.finding.resolved_at or change.finding.detected_at)
    state = manifest.outbox
    delivered = min(state.cursors.values(), default=state.next_seq)
    numbered = enumerate(changes, state.next_seq - len(changes))
    return [OutboxEntry(seq, *change) for seq, change in numbered if seq > delivered][-CAPACITY:]


def write_entries(folder: ClusterFolder, entries: list[OutboxEntry]) -> StoredFile:
    return folder.write("outbox", ".json", msgspec.json.encode(entries))


class Outbox:
    """The undelivered changes, with a cursor for each consumer. Consumers may call it from any thread."""

    def __init__(self, folder: ClusterFolder) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._state = folder.committed.outbox if folder.committed else OutboxState()
        self._cursors = dict(self._state.cursors)
        self._quiet_too = self._state.quiet_too
        self._entries: list[OutboxEntry] = []
        if folder.committed and self._state.entries:
            try:
                self._entries = read_entries(folder.path, self._state.entries)
            except Damaged as damage:
                logger.warning("%s. What it held is taken from the findings", damage)
                self._entries = guess_entries(folder.path, folder.committed)

    @property
    def dropped(self) -> int:
        """The number of entries that a full outbox has ever dropped before every consumer had them."""
        return self._state.dropped

    @property
    def changed(self) -> bool:
        with self._lock:
            return (self._cursors, self._quiet_too) != (self._state.cursors, self._state.quiet_too)

    def subscribe(self, consumer: str, *, quiet_too: bool = False) -> None:
        """Add a consumer, which starts after the last entry. One that is already known keeps its cursor."""
        with self._lock:
            lost_cursors = self._entries and not self._state.cursors  # with the manifest, so anyone may be owed these
            self._cursors.setdefault(consumer, (self._entries[0].seq if lost_cursors else self._state.next_seq) - 1)
            self._quiet_too = self._quiet_too | {consumer} if quiet_too else self._quiet_too - {consumer}

    def unsubscribe(self, consumer: str) -> None:
        with self._lock:
            self._cursors.pop(consumer, None)
            self._quiet_too -= {consumer}

    def consumers(self) -> list[str]:
        with self._lock:
            return list(self._cursors)

    def pending(self, consumer: str) -> list[OutboxEntry]:
        with self._lock:
            cursor = self._cursors.get(consumer, self._state.next_seq)
            quiet_too = consumer in self._quiet_too
            return [entry for entry in self._entries if entry.seq > cursor and (quiet_too or not entry.quiet)]

    def acknowledge(self, consumer: str, seq: int) -> None:
        """Move the consumer's cursor past every entry up to `seq`. That is durable at the next commit or close."""
        with self._lock:
            if consumer in self._cursors:
                self._cursors[consumer] = max(self._cursors[consumer], seq)

    def prepare(self, changes: Sequence[FindingChange]) -> tuple[OutboxState, list[OutboxEntry]]:
        """Write the outbox's file for the next commit, and return its new state and entries for `settle`."""
        with self._lock:
            cursors, quiet_too = dict(self._cursors), self._quiet_too
        next_seq = self._state.next_seq + len(changes)
        added = [OutboxEntry(seq, *change) for seq, change in enumerate(changes, self._state.next_seq)]
        delivered = min(cursors.values(), default=next_seq)
        quiet_delivered = min((cursors[consumer] for consumer in quiet_too), default=next_seq)
        waiting = [e for e in (*self._entries, *added) if e.seq > (quiet_delivered if e.quiet else delivered)]
        entries = waiting[-CAPACITY:]
        file = self._state.entries if entries else None
        if entries and added:
            file = write_entries(self._folder, entries)
        dropped = self._state.dropped + len(waiting) - len(entries)
        return OutboxState(file, next_seq, cursors, quiet_too, dropped), entries

    def settle(self, state: OutboxState, entries: list[OutboxEntry]) -> None:
        """Show consumers the entries that `prepare` returned, once they are committed."""
        with self._lock:
            self._state, self._entries = state, entries
