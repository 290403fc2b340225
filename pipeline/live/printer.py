"""Prints each finding as it opens and resolves: after its commit, and once, whenever the process is killed.

The outbox keeps what was committed and not yet printed. Its cursor is durable only at the next commit, so a small
file notes each line as it goes out.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from pipeline.output.formats import Format, csv_line, json_text
from pipeline.store.history import select_findings
from pipeline.store.manifest import cluster_folder
from pipeline.store.outbox import OutboxEntry
from pipeline.store.writer import ClusterWriter
from pipeline.terminal import printable
from streams.findings import Finding, at_least

_CONSUMER = "stdout"


class Printer:
    def __init__(self, format: Format, namespace: str | None, fail_on: str | None) -> None:
        self._format, self._namespace, self._fail_on = format, namespace, fail_on
        self.failed = False  # a finding at or above `fail_on` was printed or is open

    def attach(self, writer: ClusterWriter, store: Path) -> None:
        self._outbox = writer.outbox
        self._note = cluster_folder(store, writer.cluster) / "printed"
        self._outbox.subscribe(_CONSUMER)
        with suppress(OSError):
            noted = self._note.read_bytes()
            for entry in self._outbox.pending(_CONSUMER):
                if _mark(entry) == noted:
                    self._outbox.acknowledge(_CONSUMER, entry.seq)
        for finding in writer.open_findings():
            self._shows(finding)
        if self._format is Format.CSV:
            print(csv_line(Finding.__struct_fields__), end="", flush=True)

    def detach(self) -> None:
        """After a clean stop nothing is owed, and another command may write the cluster next."""
        self._outbox.unsubscribe(_CONSUMER)

    def print_committed(self) -> None:
        for entry in self._outbox.pending(_CONSUMER):
            line = self._line(entry.finding) if self._shows(entry.finding) else ""
            with suppress(OSError), open(os.open(self._note, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as note:
                note.write(_mark(entry))
            try:
                sys.stdout.write(line)
                sys.stdout.flush()
            except OSError:
                self._note.unlink(missing_ok=True)
                raise
            self._outbox.acknowledge(_CONSUMER, entry.seq)

    def _line(self, finding: Finding) -> str:
        if self._format is Format.JSON:
            return json_text(finding, indent=0) + "\n"
        if self._format is Format.CSV:
            return csv_line(msgspec.to_builtins(finding).values())
        moment = (finding.resolved_at or finding.detected_at)[:19] + "Z"
        state = "resolved" if finding.resolved_at else finding.severity.upper()
        return printable(f"{moment}  {finding.id[:8]}  {state:8}  {finding.kind}  {finding.summary}") + "\n"

    def _shows(self, finding: Finding) -> bool:
        shown = bool(select_findings([finding], self._namespace, None, None))
        self.failed |= shown and self._fail_on is not None and at_least(finding.severity, self._fail_on)
        return shown


def _mark(entry: OutboxEntry) -> bytes:
    """Of one length, so that each overwrites the last."""
    return f"{entry.seq:020d} {entry.finding.id:64}\n".encode()
