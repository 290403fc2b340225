"""Compaction and retention, and what a kill or a full disk leaves of them."""

import os
import shutil
import signal
import subprocess
import sys
import time

import msgspec
import pytest

from pipeline.errors import UserError
from pipeline.store.format import folder, snapshots
from pipeline.store.format.manifest import read_manifest
from pipeline.store.read.history import open_history
from pipeline.store.read.query import QuerySession
from pipeline.store.write import committer
from pipeline.store.write.retention import Retention, parse_retention
from pipeline.store.write.writer import ClusterWriter
from streams.timestamps import SECOND
from tests.support.command import environment
from tests.support.history import NO_ROOM, Story, at, commit_all, node, pod, policy, rows, stamp

pytestmark = pytest.mark.slow


def long_story(misses=4):
    keeper = pod("keeper", "n2", since=4)
    story = Story(node("n1"), node("n2", unschedulable=True), node("lost", unschedulable=True), policy("cool", 1))
    story.tick_until(1).add(pod("keeper")).add(pod("gone", "lost")).modify(pod("keeper", rejected=NO_ROOM, since=1))
    story.tick_until(4).modify(keeper).gap("CSINode", "forbidden").mark("RESUMED", "CSINode")
    story.listing("Pod", "Node", showing=[keeper, node("n1"), node("n2", unschedulable=True)])
    for number in range(misses):
        story.miss(f"web-{number}")
    return story


def stored_files(store):
    return {path.name for path in (store / "clusters" / "default").iterdir()} - {"lock", "manifest.json"}


def test_small_segments_are_merged_and_the_old_ones_go_late(tmp_path, monkeypatch):
    story = Story(node("n1"))
    for number in range(40):
        story.at(number).add(pod(f"p{number}", "n1", cpu="1m"))
    commit_all(tmp_path, story.events[:-39])
    with QuerySession(tmp_path) as early:
        story.write(tmp_path, step=1)
        assert early.run("SELECT count(*) FROM pods").rows == [(1,)]
    manifest = open_history(tmp_path).manifest("default")
    assert len(manifest.segments) == 40 // committer.FAN_IN
    assert list(open_history(tmp_path).events("default")) == story.events
    assert len(stored_files(tmp_path)) > len(manifest.files())
    later = max(manifest.retired.values())
    monkeypatch.setattr(folder.time, "time", lambda: later)
    open_history(tmp_path)
    assert stored_files(tmp_path) == {file.name for file in manifest.files()}


@pytest.mark.parametrize("retention", [Retention(age=100 * SECOND), Retention(size=45_000)], ids=["age", "size"])
def test_retention_keeps_the_findings_and_the_state(tmp_path, retention, monkeypatch, caplog):
    monkeypatch.setattr(snapshots, "_SMALLEST_BASE", 0)
    story = long_story()
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    assert commit_all(cut, story.events, step=25, retention=retention) == commit_all(whole, story.events)
    history = open_history(cut)
    start, end = history.span("default")
    assert at(10) < start < end
    if retention.age:
        assert retention.age <= end - start < 1.5 * retention.age
    else:
        assert history.manifest("default").size() <= retention.size
    kept = list(history.events("default"))
    assert kept == story.events[-len(kept) :]
    assert history.findings() == open_history(whole).findings()
    assert sorted(history.first_processor("default").cluster.nodes) == ["n1", "n2"]
    assert history.processor_at("default").explain("default/keeper") == open_history(whole).processor_at(
        "default"
    ).explain("default/keeper")
    assert [event.name for event in history.latest("default", [("Node", "", "n2")], end)] == ["n2"]
    with pytest.raises(UserError, match="retention has dropped"):
        history.processor_at("default", start - 1)

    moment = stamp((start - at(0)) / SECOND)
    same = [
        f"FROM {macro}({time}) ORDER BY name" for macro in ("nodes_at", "pods_at") for time in ("now()", f"'{moment}'")
    ]
    same += ["FROM policies_at(now())", "FROM pods WHERE name = 'keeper'"]
    with QuerySession(cut) as after, QuerySession(whole) as before:
        for query in same:
            assert after.run(query).rows == before.run(query).rows != []
        assert after.run("SELECT count(*) FROM events").rows == [(len(kept),)]
        assert after.run(f"FROM nodes_at('{stamp(2)}')").rows == []
    assert caplog.text == "", "the snapshot at the cut was read"


def test_a_cut_log_is_read_even_where_its_snapshots_cannot_be(tmp_path):
    long_story().write(tmp_path, step=40, retention=Retention(age=100 * SECOND))
    for path in tmp_path.glob("clusters/default/state-*"):
        path.unlink()
    processor = open_history(tmp_path).processor_at("default")
    assert (sorted(processor.cluster.nodes), sorted(processor.cluster.pods)) == (["n1", "n2"], ["default/keeper"])
    assert processor.coverage().blind.keys() == {"Metric/temperature"}


def test_a_kill_at_any_step_of_a_commit_loses_and_repeats_nothing(tmp_path, monkeypatch):
    """A copy of the store before each call that changes it is what a kill there would leave."""
    story, store = long_story(misses=2), tmp_path / "store"
    options = {"retention": Retention(age=60 * SECOND)}
    monkeypatch.setattr(committer, "FAN_IN", 2)
    monkeypatch.setattr(folder, "READER_GRACE_SECONDS", 0)
    wanted = commit_all(tmp_path / "straight", story.events)
    resolving = next(number for number, event in enumerate(story.events) if event.time > at(126) - 2 * SECOND)
    told = commit_all(store, story.events[: resolving - 10], step=30, **options)
    remains = []

    def leaving_remains(call):
        def step(*arguments, **keywords):
            remains.append(shutil.copytree(store, tmp_path / f"killed-{len(remains)}"))
            return call(*arguments, **keywords)

        return step

    before = open_history(store).manifest("default")
    with ClusterWriter.open(store, "default", **options) as writer, monkeypatch.context() as patch:
        writer.append(story.events[resolving - 10 :][:5])
        told += writer.commit({"next": resolving - 5})
        writer.append(story.events[resolving - 5 :])
        for name in ("fsync", "replace", "unlink"):
            patch.setattr(os, name, leaving_remains(getattr(os, name)))
        last = writer.commit({"next": len(story.events)})
        patch.undo()
    assert last
    assert open_history(store).manifest("default").cut != before.cut
    assert len(remains) > 10
    outcomes = set()
    for killed in remains:
        committed = open_history(killed).manifest("default").position == {"next": len(story.events)}
        outcomes.add(committed)
        assert told + (last if committed else []) + commit_all(killed, story.events, **options) == wanted
        history = open_history(killed)
        kept = list(history.events("default"))
        assert kept == story.events[-len(kept) :]
        assert history.findings() == wanted[1::2]
        assert stored_files(killed) - {".manifest.json.draft"} == {f.name for f in history.manifest("default").files()}
    assert outcomes == {False, True}


WRITER = """
import resource, sys
from pathlib import Path
import msgspec
from pipeline.errors import UserError
from pipeline.store.write.retention import Retention
from pipeline.store.write.writer import ClusterWriter
from streams.events import Event

log = msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=list[Event])
unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
limits = iter(map(int, sys.argv[3:]))
with ClusterWriter.open(Path(sys.argv[2]), "default", retention=Retention(age=100_000_000)) as writer:
    writer.outbox.subscribe("pager")
    for start in range(writer.position.get("next", 0), len(log), 12):
        writer.append(log[start : start + 12])
        resource.setrlimit(resource.RLIMIT_FSIZE, (next(limits, unlimited[0]), unlimited[1]))
        try:
            writer.commit({"next": start + 12})
        except UserError as error:
            print(error)
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
            writer.commit({"next": start + 12})
        print("committed", flush=True)
"""


def start_writer(tmp_path, story, *limits):
    (tmp_path / "log.json").write_bytes(msgspec.json.encode(story.events))
    command = [sys.executable, "-c", WRITER, tmp_path / "log.json", tmp_path / "store", *map(str, limits)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment())


def assert_told_once(tmp_path, story):
    wanted = commit_all(tmp_path / "straight", story.events)
    with ClusterWriter.open(tmp_path / "store", "default") as writer:
        assert [entry.finding for entry in writer.outbox.pending("pager")] == wanted
    assert rows(tmp_path / "store", "SELECT id FROM findings ORDER BY since") == [(f.id,) for f in wanted[::2]]


def test_a_writer_that_is_killed_again_and_again_tells_each_finding_once(tmp_path):
    story = long_story()
    for commits in (2, 7, 5):
        with start_writer(tmp_path, story) as process:
            for _ in range(commits):
                assert process.stdout.readline() == "committed\n"
            process.kill()
        assert process.returncode == -signal.SIGKILL
    with start_writer(tmp_path, story) as process:
        process.communicate()
    assert_told_once(tmp_path, story)


def test_a_commit_that_finds_no_room_says_so_and_can_be_tried_again(tmp_path):
    story = long_story(misses=2)
    with start_writer(tmp_path, story, *[0, 300, 3000, 9000] * 5) as process:
        said = set(process.communicate()[0].splitlines()) - {"committed"}
    assert process.returncode == 0
    assert said == {f"cannot write to the store {tmp_path / 'store'}: File too large"}
    assert_told_once(tmp_path, story)


def test_a_writer_deletes_every_clusters_overdue_files_before_it_writes(tmp_path, monkeypatch):
    commit_all(tmp_path, long_story().events, step=12)
    cluster = tmp_path / "clusters/default"
    replaced = [cluster / name for name in read_manifest(cluster).retired if (cluster / name).exists()]
    assert replaced
    ClusterWriter.open(tmp_path, "other").close()
    assert all(file.exists() for file in replaced)

    later = time.time() + folder.READER_GRACE_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    with ClusterWriter.open(tmp_path, "other"):
        assert not any(file.exists() for file in replaced)


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        (None, None),
        (["30d"], Retention(age=30 * 86400 * SECOND)),
        (["90m", "1.5GB"], Retention(5400 * SECOND, 1_500_000_000)),
        (["2Gi,1h30m"], Retention(5400 * SECOND, 2 << 30)),
        (["500kB"], Retention(size=500_000)),
    ],
)
def test_retention_is_an_age_a_size_or_both(values, wanted):
    assert parse_retention(values) == wanted


@pytest.mark.parametrize("values", [["30"], ["10M"], ["0d"], ["-1d"], ["1d", "2d"], ["soon"], [""]])
def test_an_unclear_retention_is_refused(values):
    with pytest.raises(UserError, match="--retention"):
        parse_retention(values)
