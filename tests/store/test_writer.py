import json
import os
import random
import threading

import msgspec
import pytest

from pipeline.errors import UserError
from pipeline.store.format import outbox, segments, snapshots
from pipeline.store.format.disk import Damaged
from pipeline.store.format.manifest import FORMAT, StoredFile
from pipeline.store.read.history import History, open_history
from pipeline.store.write import policy
from pipeline.store.write.writer import ClusterWriter, StoreLocked
from streams import events
from streams.events import Event
from streams.processor import Processor
from tests.support import builders
from tests.support.history import NO_ROOM, Story, at, commit_all, contents, node, pod, rows
from tests.support.scenario import Scenario


@pytest.fixture
def story():
    return Story(node("n1")).miss("web").miss("db")


def test_events_come_back_as_they_went_in(tmp_path, story):
    story.write(tmp_path, step=20)
    assert list(History(tmp_path).events("default")) == story.events


def test_odd_text_and_a_large_object_come_back(tmp_path):
    odd = "a\"b'c\\d\x1f\n\r\t\x00é😀,[]"
    story = Story(node("n1")).add(pod("big", metadata={"novel": {"odd": odd, "big": "x" * 6_000_000}}))
    story.emit(Event(at(1), events.LOG, name=odd, actor=odd, object=msgspec.Raw(b'{"topic": "attempt"}')))
    story.write(tmp_path)
    assert list(History(tmp_path).events("default")) == story.events


@pytest.mark.parametrize(
    ("body", "text"),
    [(b'{\r\n"topic": "attempt",\n"text": "a"\n}', "a"), (b'{"topic": "attempt", "text": "\xff"}', "\ufffd")],
)
def test_an_object_that_is_not_one_line_of_utf8_does_not_stop_the_commit(tmp_path, body, text):
    Story().emit(Event(at(1), events.LOG, object=msgspec.Raw(body))).add(node("n1")).write(tmp_path)
    assert rows(tmp_path, "SELECT object ->> 'text' FROM events WHERE type = 'LOG'") == [(text,)]
    assert rows(tmp_path, "SELECT name FROM nodes_at(now())") == [("n1",)]


def test_a_repeat_is_not_stored(tmp_path, story):
    commit_all(tmp_path, story.events + story.events[-5:])
    assert list(History(tmp_path).events("default")) == story.events


def test_filters_hold_for_segments_and_for_the_idle_tail(tmp_path, story):
    busy = len(story.events)
    story.tick_until(story.now + 3)
    with ClusterWriter.open(tmp_path, "default") as opened:
        for part in (story.events[:busy], story.events[busy:]):
            opened.append(part)
            opened.commit()
        history = History(tmp_path)
        assert history.manifest("default").tail
        assert history.span("default") == (at(0), at(story.now))
        window = {"since": at(story.now - 4), "until": at(story.now - 1)}
        assert [e.time for e in history.events("default", types=["TICK"], **window)] == [
            at(story.now - back) for back in (4, 3, 2, 1)
        ]
        web = [event for event in story.events if event.name == "web"]
        assert list(history.events("default", kinds=["Pod"], namespace="default", name="web")) == web
        assert list(history.events("default", uid="uid-web", limit=2)) == web[:2]
        assert list(history.events("default", kinds=[])) == []
        assert history.latest("default", [("Pod", "default", "web"), ("Node", "", "no")], at(10)) == [web[1]]


def test_heartbeats_make_no_segment_until_they_are_old_or_the_writer_closes(tmp_path, monkeypatch):
    story = Story(node("n1"))
    listed = len(story.events)
    ticks = story.tick_until(6).events[listed:]
    with ClusterWriter.open(tmp_path, "default") as opened:
        for part in (story.events[:listed], ticks[:2], ticks[2:4]):
            opened.append(part)
            opened.commit()
        assert len(History(tmp_path).manifest("default").segments) == 1
        with monkeypatch.context() as patch:
            patch.setattr(policy, "TAIL_SECONDS", 0)
            opened.commit()
        assert rows(tmp_path, "SELECT count(*) FROM events WHERE type = 'TICK'") == [(4,)]
        opened.append(ticks[4:])
        opened.commit()
    assert rows(tmp_path, "SELECT count(*) FROM events WHERE type = 'TICK'") == [(6,)]


@pytest.mark.parametrize("snapshot_every", [25, 10_000])
def test_restarting_at_every_commit_gives_the_same_findings_once(tmp_path, story, monkeypatch, snapshot_every):
    monkeypatch.setattr(policy, "SNAPSHOT_CHANGES", snapshot_every)
    straight = commit_all(tmp_path / "straight", story.events)
    assert [(f.pod, f.resolved_at is None) for f in straight] == [
        ("default/web", True),
        ("default/web", False),
        ("default/db", True),
        ("default/db", False),
    ]
    restarted = []
    for stop in range(13, len(story.events) + 13, 13):
        restarted += commit_all(tmp_path / "restarted", story.events[:stop])
    assert restarted == straight
    assert History(tmp_path / "restarted").findings() == straight[1::2]


def test_what_was_not_committed_is_dropped(tmp_path, story, monkeypatch):
    commit_all(tmp_path, story.events[:40])
    before = contents(tmp_path)
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 2000)
    with ClusterWriter.open(tmp_path, "default") as opened:
        opened.append(story.events[40:])
        assert opened.has_new_findings
        assert len(contents(tmp_path)) > len(before), "a full buffer goes to disk"
        assert History(tmp_path).findings() == []
    assert contents(tmp_path) == before


def test_the_state_at_a_moment_is_that_of_a_plain_fold(tmp_path, story, monkeypatch):
    monkeypatch.setattr(policy, "SNAPSHOT_CHANGES", 5)
    monkeypatch.setattr(snapshots, "_SMALLEST_BASE", 0)
    history = History(story.write(tmp_path, step=50))
    last = max(history.manifest("default").snapshots, key=lambda snapshot: len(snapshot.bases))
    assert last.bases
    assert Processor.restore(snapshots.read_state(tmp_path / "clusters/default", last)).time == last.time
    for seconds in range(0, story.now + 7, 7):
        plain = Processor("default")
        for event in story.events:
            if event.time <= at(seconds):
                plain.apply(event)
        stored = history.processor_at("default", at(seconds))
        assert stored.time == plain.time
        assert stored.open_findings() == plain.open_findings()
        assert stored.explain("default/web") == plain.explain("default/web")
        quick = history.processor_at("default", at(seconds), detect=False)
        assert quick.explain("default/web") == plain.explain("default/web")


def test_a_large_snapshot_costs_little_more_than_what_has_changed(tmp_path):
    before = random.Random(1).randbytes(20 << 20)
    after = before[: 1 << 20] + before[2 << 20 :] + b"new"
    (tmp_path / "state").write_bytes(data := snapshots.compress(after, before))
    assert len(data) < len(after) / 20
    assert snapshots.decompress(tmp_path, StoredFile("state", len(data)), before) == after
    with pytest.raises(Damaged):
        snapshots.decompress(tmp_path, StoredFile("state", len(data)), b"")


def test_a_snapshot_waits_for_the_end_of_a_list_of_pods(tmp_path, monkeypatch):
    monkeypatch.setattr(policy, "SNAPSHOT_CHANGES", 5)
    play = Scenario(*(builders.pod(f"p{number}") for number in range(20)))
    commit_all(tmp_path, play.list("Pod").events)
    history = History(tmp_path)
    folder, stored = tmp_path / "clusters/default", history.manifest("default").snapshots
    assert not any(Processor.restore(snapshots.read_state(folder, each)).is_listing_pods for each in stored)
    assert stored[-1].stop == len(play.events)


def test_a_damaged_snapshot_only_costs_time(tmp_path, story, monkeypatch):
    monkeypatch.setattr(policy, "SNAPSHOT_CHANGES", 5)
    changes = commit_all(tmp_path, story.events[:100])
    damaged = list(tmp_path.glob("clusters/default/state-*"))
    assert damaged
    for path in damaged:
        path.unlink()
        path.write_bytes(b"not a snapshot")
    changes += commit_all(tmp_path, story.events)
    assert changes == commit_all(tmp_path / "other", story.events)


def test_a_cluster_has_one_writer(tmp_path, story):
    story.write(tmp_path)
    with ClusterWriter.open(tmp_path, "default"):
        with pytest.raises(StoreLocked, match=r"another writer \(process \d+ on .*'default'"):
            ClusterWriter.open(tmp_path, "default")
        ClusterWriter.open(tmp_path, "other").close()
    ClusterWriter.open(tmp_path, "default").close()


def test_writers_of_several_clusters_share_a_store(tmp_path, story):
    names = ["a", "b", "c"]
    threads = [threading.Thread(target=story.write, args=(tmp_path, name, 40)) for name in names]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert rows(tmp_path, "SELECT cluster, events FROM clusters ORDER BY 1") == [(n, len(story.events)) for n in names]


def test_a_name_is_pinned_to_its_cluster(tmp_path, story):
    story.write(tmp_path)
    with ClusterWriter.open(tmp_path, "default") as opened:
        with pytest.raises(UserError, match="belongs to another cluster"):
            opened.pin("another")
        with pytest.raises(UserError, match="belongs to another cluster"):
            opened.append(Story(cluster_uid="another").events)


@pytest.mark.parametrize("name", ["../out", "a/b", "", ".hidden"])
def test_a_name_that_is_no_plain_folder_is_refused(tmp_path, name):
    with pytest.raises(UserError, match="a cluster's name"):
        ClusterWriter.open(tmp_path / "store", name)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("file", ["store.json", "clusters/default/manifest.json"])
def test_a_newer_format_is_refused_and_left_alone(tmp_path, story, file):
    path = story.write(tmp_path) / file
    path.write_text(json.dumps({"format": FORMAT + 1, "segments": "of another kind"}))
    before = contents(tmp_path)
    for use in (open_history, lambda store: ClusterWriter.open(store, "default")):
        with pytest.raises(UserError, match=f"a newer schedaudit wrote .* version {FORMAT + 1}"):
            use(tmp_path)
    assert contents(tmp_path) == before


def test_a_manifest_cannot_name_a_file_elsewhere(tmp_path, story):
    path = story.write(tmp_path) / "clusters/default/manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 1, "retired": {"../../store.json": 0}}))
    with pytest.raises(UserError, match="is not a plain name"):
        History(tmp_path).manifest("default")
    assert (tmp_path / "store.json").exists()


def test_a_rebuild_replaces_the_history_at_its_first_commit(tmp_path, story):
    story.write(tmp_path)
    shorter = Story(node("n2")).add(pod("lone", rejected=NO_ROOM, cpu="9"))
    with ClusterWriter.open(tmp_path, "default", from_start=True) as opened:
        assert opened.position == {}
        opened.append(shorter.events)
        assert len(History(tmp_path).findings()) == 2
        opened.commit()
    assert History(tmp_path).findings() == []
    assert list(History(tmp_path).events("default")) == shorter.events


def test_a_position_alone_is_committed(tmp_path):
    with ClusterWriter.open(tmp_path, "default") as opened:
        opened.commit({"offset": 7})
    with ClusterWriter.open(tmp_path, "default") as opened:
        assert opened.position == {"offset": 7}
    assert rows(tmp_path, "SELECT cluster, events FROM clusters") == [("default", 0)]


def test_the_outbox_keeps_each_consumers_place_over_a_restart(tmp_path, story):
    with ClusterWriter.open(tmp_path, "default") as opened:
        opened.outbox.subscribe("quick")
        opened.outbox.subscribe("slow")
        opened.append(story.events)
        assert opened.outbox.pending("quick") == []
        changes = opened.commit()
        entries = opened.outbox.pending("quick")
        assert [entry.finding for entry in entries] == changes
        opened.outbox.acknowledge("quick", entries[2].seq)
    with ClusterWriter.open(tmp_path, "default") as opened:
        for consumer in ("quick", "slow", "new"):
            opened.outbox.subscribe(consumer)
        assert [opened.outbox.pending(consumer) for consumer in ("quick", "slow", "new")] == [entries[3:], entries, []]
        opened.outbox.unsubscribe("slow")
        opened.outbox.acknowledge("quick", entries[3].seq)
        opened.commit()
    assert list(tmp_path.glob("clusters/default/outbox-*")) == []


def test_quiet_findings_reach_only_those_who_ask(tmp_path, story):
    with ClusterWriter.open(tmp_path, "default") as opened:
        opened.outbox.subscribe("pager")
        opened.outbox.subscribe("topic", quiet_too=True)
        opened.quiet = True
        opened.append(story.events)
        assert len(opened.commit()) == 4
        assert opened.outbox.pending("pager") == []
        assert [entry.quiet for entry in opened.outbox.pending("topic")] == [True] * 4


def test_a_full_outbox_drops_the_oldest_and_counts_them(tmp_path, story, monkeypatch):
    monkeypatch.setattr(outbox, "CAPACITY", 3)
    with ClusterWriter.open(tmp_path, "default") as opened:
        opened.outbox.subscribe("down")
        opened.append(story.events)
        changes = opened.commit()
        assert [entry.finding for entry in opened.outbox.pending("down")] == changes[1:]
        assert opened.outbox.dropped == 1


def test_many_commits_of_findings_leave_few_files_and_the_latest_states(tmp_path):
    story = Story(node("n1"))
    for number in range(10):
        story.miss(f"web-{number}")
    changes = commit_all(tmp_path, story.events, step=9)
    assert len(changes) == 20
    assert len(History(tmp_path).manifest("default").findings) <= 8
    assert History(tmp_path).findings() == changes[1::2]
    assert rows(tmp_path, "SELECT count(*), count(resolved_at) FROM findings") == [(10, 10)]


def test_events_are_folded_while_a_commit_waits_for_the_disk(tmp_path, story, monkeypatch):
    disk_is_back, sync = threading.Event(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda descriptor: disk_is_back.wait(30) and sync(descriptor))
    with ClusterWriter.open(tmp_path, "default") as opened:
        opened.append(story.events[:50])
        written = opened.begin_commit()
        opened.append(story.events[50:])
        assert (opened.processor.time, written.done(), opened.commit_due) == (at(story.now), False, False)
        disk_is_back.set()
        opened.finish_commit()
        assert list(History(tmp_path).events("default")) == story.events[:50]
        assert len(opened.commit()) == 4
