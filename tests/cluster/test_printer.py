"""A kill between a commit and its lines, or just after them, loses and repeats nothing."""

import json

from pipeline.output.formats import Format
from pipeline.runtime.live import Printer
from pipeline.sources.files import read_files
from pipeline.store.write.writer import ClusterWriter
from tests.support.command import RECORDINGS


def start(store, format=Format.JSON, namespace=None):
    writer, printer = ClusterWriter.open(store, "default"), Printer(format, namespace, "warning")
    printer.attach(writer, store)
    return writer, printer


def commit_a_miss(writer):
    writer.append(read_files([str(RECORDINGS / "miss-blocker-deleted" / "watch.jsonl.gz")]))
    changes = writer.commit()
    assert changes
    return changes


def kill(writer):
    """Lets go of the lock and saves nothing, where `close` would save the acknowledgements."""
    writer._folder.close()


def test_what_was_committed_is_printed_once(tmp_path, capsys):
    writer, _ = start(tmp_path)
    changes = commit_a_miss(writer)
    kill(writer)
    printed = []
    for _ in range(2):
        writer, printer = start(tmp_path)
        printer.print_committed()
        kill(writer)
        printed += map(json.loads, capsys.readouterr().out.splitlines())
    assert [(line["id"], line["resolved_at"]) for line in printed] == [(c.id, c.resolved_at) for c in changes]


def test_a_table_line_and_the_namespace_filter(tmp_path, capsys):
    for namespace in ("default", "elsewhere"):
        writer, printer = start(tmp_path / namespace, Format.TABLE, namespace)
        with writer:
            miss = next(change for change in commit_a_miss(writer) if change.kind == "requeue-miss")
            printer.print_committed()
        shown = f"{miss.id[:8]}  WARNING   requeue-miss  {miss.summary}" in capsys.readouterr().out
        assert shown == printer.failed == (namespace == "default")
