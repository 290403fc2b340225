"""A file that the history holds is read again when a flag dates it otherwise."""

import json
from datetime import UTC, timedelta, timezone

import pytest

from pipeline.errors import UserError
from pipeline.sources.files import read_files
from pipeline.sources.files.times import ReadOptions
from pipeline.store.read.history import History
from pipeline.store.write.imports import import_files
from streams.settings import Config
from streams.timestamps import MINUTE
from tests.support.command import RECORDINGS
from tests.support.history import at, node, pod

WATCH, LOG = (RECORDINGS / "miss-blocker-deleted" / name for name in ("watch.jsonl.gz", "scheduler.log.gz"))


def audit(store, *paths, **options):
    return import_files(store, "default", read_files(list(map(str, paths)), ReadOptions(**options)), Config())


def log_of(store):
    return [(event.time, event.type, event.kind, event.name) for event in History(store).events("default")]


def dump(path, *items):
    path.write_text(
        json.dumps({"kind": "List", "apiVersion": "v1", "items": [i | {"apiVersion": "v1"} for i in items]})
    )
    return path


@pytest.mark.parametrize("again", [(LOG,), (WATCH, LOG)], ids=["alone", "with the other files"])
def test_a_new_zone_replaces_the_logs_earlier_reading(tmp_path, again):
    audit(tmp_path / "right", WATCH, LOG, log_zone=UTC)
    audit(tmp_path / "store", WATCH, LOG, log_zone=timezone(timedelta(hours=-2)))
    assert log_of(tmp_path / "store") != log_of(tmp_path / "right")
    assert audit(tmp_path / "store", *again, log_zone=UTC).new_files == len(again)
    assert sorted(log_of(tmp_path / "store")) == sorted(log_of(tmp_path / "right"))
    assert audit(tmp_path / "store", LOG, log_zone=UTC).new_files == audit(tmp_path / "store", LOG).new_files == 0


def test_a_new_time_moves_one_dump_and_leaves_the_other(tmp_path):
    store, first, second = tmp_path / "store", dump(tmp_path / "a", node("n1")), dump(tmp_path / "b", node("n2"))
    audit(store, first, at=at(0))
    audit(store, second, at=at(60))
    audit(store, second, at=at(0) + 60 * MINUTE)
    listed = [(time, name) for time, type, _, name in log_of(store) if type == "LISTED"]
    assert listed == [(at(0), "n1"), (at(0) + 60 * MINUTE, "n2")]


def test_one_file_of_a_dump_cannot_be_moved_alone(tmp_path):
    store, nodes, pods = tmp_path / "store", dump(tmp_path / "a", node("n1")), dump(tmp_path / "b", pod("web"))
    audit(store, nodes, pods)
    with pytest.raises(UserError, match="give all of the history's files"):
        audit(store, nodes, at=at(60))
    audit(store, nodes, pods, at=at(60))
    assert History(store).span("default") == (at(60), at(60))
