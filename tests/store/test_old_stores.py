"""Every release reads the stores of earlier ones, and writes on in them."""

import errno
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import duckdb
import pytest

from pipeline.store.format import disk
from pipeline.store.format.folder import ClusterFolder
from pipeline.store.read.history import History, open_history
from pipeline.store.read.query import QuerySession, describe_schema
from pipeline.store.write import refold
from pipeline.store.write.writer import ClusterWriter
from tests.store.make_fixture import CASE, SAMPLES, STORED, STORY
from tests.support.command import schedaudit_json
from tests.support.history import contents, rows

RELEASES = sorted(sample.name for sample in SAMPLES.iterdir())
OUTDATED = [release for release in RELEASES if refold.is_outdated(History(SAMPLES / release).manifest("live"))]
needs_converting = pytest.mark.parametrize("store", OUTDATED, indirect=True)


@pytest.fixture(params=RELEASES)
def store(request, tmp_path):
    return shutil.copytree(SAMPLES / request.param, tmp_path / "store")


def test_it_can_be_read(store):
    history = open_history(store)
    assert [(f.pod, f.resolved_at is None) for f in history.findings("live")] == [
        ("default/web", False),
        ("default/db", True),
    ]
    assert history.processor_at("live").verdict("default/db") == "fits"
    assert history.processor_at("audited").config.grace_seconds == 25
    with QuerySession(store, cluster="live") as session:
        assert session.run("SELECT name FROM pods_at(now()) ORDER BY 1").rows == [("db",), ("old",)]
        assert session.run("SELECT cut IS NOT NULL FROM clusters").rows == [(True,)]
        for relation in describe_schema():
            if relation.columns:
                session.run(f"FROM {relation.usage.replace('(t)', '(now())')}")


def test_listing_findings_without_preparing_the_store_changes_nothing(store):
    before = contents(store)
    assert len(History(store).findings("live")) == 2
    assert contents(store) == before


def test_a_live_cluster_goes_on_with_its_open_finding_and_its_outbox(store):
    with ClusterWriter.open(store, "live") as writer:
        assert writer.position == {"next": writer.event_count}  # the story lists more kinds with each release
        (still_open,) = writer.open_findings()
        writer.append(STORY.events[STORED:])
        assert [(finding.id, bool(finding.resolved_at)) for finding in writer.commit()] == [(still_open.id, True)]
        assert [entry.seq for entry in writer.outbox.pending("pager")] == [1, 2, 3, 4]
    assert rows(store, "SELECT wait FROM pods WHERE cluster = 'live' AND name = 'db'") == [(61,)]


def test_more_files_can_be_audited_into_it(store):
    (before,) = open_history(store).findings("audited", severity="warning")
    found = schedaudit_json("audit", CASE / "scheduler.log.gz", "--store", store, "--cluster", "audited")
    (after,) = [finding for finding in found if finding["severity"] != "info"]
    assert (after["id"], after["detected_at"]) == (before.id, before.detected_at)
    assert len(after["evidence"]) > len(before.evidence)


def test_the_snapshot_at_its_cut_is_read_and_its_views_are_whole_after_any_command(store, caplog):
    open_history(store).findings()
    with duckdb.connect(store / "history.duckdb", read_only=True) as client:
        assert client.sql("SELECT cpu FROM pods WHERE cluster = 'live' AND name = 'db'").fetchall() == [(1,)]
    assert "rebuilt from the objects" not in caplog.text


PODS = "SELECT name, cpu FROM pods_at(now()) WHERE cluster = 'live' ORDER BY 1"


@needs_converting
def test_a_reader_converts_it_in_place_and_a_writer_goes_on(store):
    findings = open_history(store).findings()
    assert rows(store, PODS) == [("db", 1), ("old", 0)]
    history = open_history(store)
    assert [refold.is_outdated(history.manifest(cluster)) for cluster in history.clusters()] == [False, False]
    assert history.findings() == findings
    assert [path.name for path in store.iterdir() if path.is_dir()] == ["clusters"]
    test_a_live_cluster_goes_on_with_its_open_finding_and_its_outbox(store)


@needs_converting
def test_it_is_converted_elsewhere_while_its_earlier_writer_runs(store):
    with closing(ClusterFolder(store, "live")) as folder:
        before = contents(folder.path)
        assert rows(store, PODS) == [("db", 1), ("old", 0)]
        assert contents(folder.path) == before


@pytest.mark.parametrize("why", ["read-only", "another user's"])
@needs_converting
def test_it_is_converted_elsewhere_if_the_reader_must_not_write(store, monkeypatch, why):
    take_lock, user = disk.take_lock, os.geteuid()

    def on_a_read_only_volume(path, **options):
        if path.is_relative_to(store):
            raise OSError(errno.EROFS, "Read-only file system")
        return take_lock(path, **options)

    if why == "read-only":
        monkeypatch.setattr(disk, "take_lock", on_a_read_only_volume)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: user + 1)
    before = contents(store)
    assert rows(store, PODS) == [("db", 1), ("old", 0)]
    assert contents(store) == before


@needs_converting
def test_a_writer_waits_for_a_reader_that_converts(store, monkeypatch):
    converting, may_finish, convert = threading.Event(), threading.Event(), refold.refold

    def slowly(source, stored, target):
        if stored.cluster == "live":
            converting.set()
            may_finish.wait(30)
        return convert(source, stored, target)

    monkeypatch.setattr(refold, "refold", slowly)
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(rows, store, PODS)
        assert converting.wait(30)
        threading.Timer(0.3, may_finish.set).start()
        with ClusterWriter.open(store, "live") as writer:
            assert len(writer.open_findings()) == 1
        assert reading.result() == [("db", 1), ("old", 0)]
