"""Each kind of file missing, cut short or with one bit flipped, before and after a repair."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest

from pipeline.errors import UserError
from pipeline.store.format import folder
from pipeline.store.format.disk import Damaged, verify
from pipeline.store.read.history import open_history
from pipeline.store.read.query import run_query
from pipeline.store.repair.check import check_store
from pipeline.store.repair.repair import repair_store
from pipeline.store.write import committer
from pipeline.store.write.retention import Retention
from pipeline.store.write.writer import ClusterWriter
from streams.timestamps import SECOND
from tests.store.make_fixture import SAMPLES
from tests.support.command import RECORDINGS, schedaudit
from tests.support.history import Story, at, commit_all, contents, node, pod, rows

pytestmark = pytest.mark.slow

STORY = Story(node("n1"), pod("old", "n1", cpu="0")).miss("web").miss("db")
STORED = sum(event.time <= at(148) for event in STORY.events)  # the first miss is over, and the second is open
KINDS = ("manifest", "events", "carried", "state", "findings", "outbox")


def cut_short(path):
    rewrite(path, path.read_bytes()[: path.stat().st_size // 2])


def flip(path, bit=None):
    data = bytearray(path.read_bytes())
    bit = len(data) * 4 if bit is None else bit
    data[bit // 8] ^= 1 << bit % 8
    rewrite(path, data)


def rewrite(path, data):
    path.unlink()
    path.write_bytes(data)


HARMS = {"missing": Path.unlink, "cut": cut_short, "flipped": flip}
every_harm = pytest.mark.parametrize("harm", HARMS.values(), ids=HARMS)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A cluster with a file of every kind, and another beside it."""
    store = tmp_path_factory.mktemp("sound")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folder, "READER_GRACE_SECONDS", 0)
        with ClusterWriter.open(store, "default", retention=Retention(age=100 * SECOND)) as writer:
            writer.outbox.subscribe("pager")
            writer.append(STORY.events[:STORED])
            writer.commit({"next": STORED})
    return Story(node("other")).write(store, "other")


@pytest.fixture
def store(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "store")


def newest(store, kind):
    return max((store / "clusters/default").glob(f"{kind}*"))


def data(store):
    return {text for name, text in contents(store / "clusters").items() if text and not name.endswith("lock")}


def answers(store):
    history = open_history(store)
    pods = run_query(store, "SELECT name, node FROM pods_at(now()) ORDER BY 1", cluster="default").rows
    return history.findings("default"), history.processor_at("default").verdict("default/db"), pods


@pytest.fixture(scope="module")
def right(sound):
    return answers(sound)


@every_harm
@pytest.mark.parametrize("kind", KINDS)
def test_damage_is_named_and_repaired_and_recording_goes_on(store, right, kind, harm):
    path = newest(store, kind)
    harm(path)
    before = data(store)
    assert [damage.path for damage in check_store(store).damage] == [path]
    if kind in ("state", "outbox"):
        assert answers(store) == right
    else:
        with pytest.raises(UserError, match=f"{path.name}.*schedaudit store repair"):
            answers(store)
    assert path in dict(repair_store(store))
    assert before <= data(store)
    assert check_store(store).damage == []

    findings, verdict, pods = answers(store)
    assert findings == right[0]
    gaps = rows(store, "SELECT lost AND seconds >= 0 FROM gaps WHERE reason = 'damaged'")
    assert gaps == ([(True,)] if kind in ("events", "carried") else [])
    if not gaps:
        assert (verdict, pods) == right[1:]
    with ClusterWriter.open(store, "default") as writer:
        writer.outbox.subscribe("pager")
        assert writer.outbox.pending("pager")[-1].finding == findings[-1], "the open miss is still to be delivered"
        writer.append(STORY.events[STORED:])
        assert [(f.id, bool(f.resolved_at)) for f in writer.commit()] == [(findings[-1].id, True)]


@every_harm
@pytest.mark.parametrize("file", ["store.json", "history.duckdb"])
def test_the_stores_own_files_are_written_anew(store, file, harm):
    harm(store / file)
    assert [damage.path.name for damage in check_store(store).damage] == [file]
    assert [path.name for path, _ in repair_store(store)] == [file]
    assert check_store(store).damage == []


@pytest.mark.parametrize("kind", ["manifest", "events"])
def test_other_clusters_stay_readable(store, kind):
    newest(store, kind).unlink()
    assert run_query(store, "SELECT name FROM nodes_at(now())", cluster="other").rows == [("other",)]
    assert rows(store, "SELECT name FROM events WHERE cluster = 'other' AND kind = 'Node' AND uid != ''") == [
        ("other",)
    ]
    assert open_history(store).findings("other") == []
    for query in ("SELECT count(*) FROM events", "FROM pods", "FROM clusters", "FROM nodes_at(now())"):
        with pytest.raises(UserError, match=rf"{kind}.*store repair.*--cluster"):
            rows(store, query)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_writer_goes_on_beside_a_damaged_file_and_leaves_it(store, kind, caplog):
    if kind == "events":  # so that recovery needs it
        newest(store, "state").unlink()
    flip(path := newest(store, kind))
    changes = commit_all(store, STORY.events, retention=Retention(age=50 * SECOND))
    assert not any(finding.resolved_at is None for finding in changes if kind != "findings")
    assert open_history(store).manifest("default").stop == len(STORY.events)
    assert kind == "outbox" or path.exists()
    assert f"{path.name} is damaged" in caplog.text


def test_no_flipped_bit_goes_unnoticed(store):
    rng, segment = random.Random(1), open_history(store).manifest("default").segments[0]
    for path in (store / "clusters/default" / segment.name, newest(store, "manifest"), store / "store.json"):
        for bit in rng.sample(range(8 * path.stat().st_size), 100):
            flip(path, bit)
            with pytest.raises(Damaged, match=path.name):  # noqa: PT012
                verify(store / "clusters/default" / segment.name, segment.size)
                open_history(store).manifest("default")
            flip(path, bit)


@pytest.mark.parametrize("from_start", [False, True])
def test_without_its_manifest_a_writer_refuses_and_touches_nothing(store, from_start):
    newest(store, "manifest").unlink()
    before = contents(store)
    with pytest.raises(Damaged, match=r"manifest\.json.*missing"):
        ClusterWriter.open(store, "default", from_start=from_start)
    assert contents(store) == before


def test_a_manifest_from_an_older_backup_costs_no_newer_file(tmp_path):
    commit_all(tmp_path, STORY.events[:50])
    backup = newest(tmp_path, "manifest").read_bytes()
    changes = commit_all(tmp_path, STORY.events)
    rewrite(newest(tmp_path, "manifest"), backup)
    with pytest.raises(Damaged, match="leaves out"):
        ClusterWriter.open(tmp_path, "default")
    list(repair_store(tmp_path))
    assert list(open_history(tmp_path).events("default")) == STORY.events
    assert open_history(tmp_path).findings() == changes[1::2]


@pytest.mark.parametrize("kind", ["events", "manifest"])
def test_the_files_that_a_merge_replaced_are_used_and_not_doubled(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(committer, "FAN_IN", 2)
    story = Story(node("n1")).at(1).add(pod("a")).at(2).add(pod("b"))
    commit_all(tmp_path, story.events[:-1])
    commit_all(tmp_path, story.events)
    newest(tmp_path, kind).unlink()
    list(repair_store(tmp_path))
    found = list(open_history(tmp_path).events("default"))
    assert found[:-1] == story.events[:-1]
    # The last part was merged in the commit that wrote it, so it had no file of its own.
    assert found[-1].type == ("GAP" if kind == "events" else "ADDED")


def test_a_repair_that_is_killed_at_any_step_can_be_run_again(store, right, tmp_path, monkeypatch):
    newest(store, "manifest").unlink()
    flip(newest(store, "findings"))
    before, remains = data(store), []

    def leaving_remains(call):
        def step(*arguments):
            if "clusters" in str(arguments[0]):
                remains.append(shutil.copytree(store, tmp_path / f"killed-{len(remains)}"))
            return call(*arguments)

        return step

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, leaving_remains(getattr(os, name)))
        list(repair_store(store))
    assert len(remains) > 3
    for killed in remains:
        list(repair_store(killed))
        assert open_history(killed).findings("default") == right[0]
        assert before <= data(killed)


@pytest.mark.parametrize("file", ["manifest", "events"])
def test_a_store_of_format_1_is_checked_and_repaired(tmp_path, file):
    store = shutil.copytree(SAMPLES / "0.1.0", tmp_path / "store")
    assert check_store(store).damage == []
    found = open_history(store).findings()
    for cluster in ("live", "audited"):
        cut_short(max((store / "clusters" / cluster).glob(f"{file}*")))
    assert len(check_store(store).damage) == 2
    list(repair_store(store))
    assert open_history(store).findings() == found
    assert rows(store, "SELECT cluster, origin FROM clusters ORDER BY 1") == [("audited", "files"), ("live", "live")]
    assert open_history(store).manifest("audited").settings.grace_seconds == 25


def test_the_commands_and_auditing_the_lost_events_again(tmp_path):
    audit = ("audit", RECORDINGS / "miss-blocker-deleted/watch.jsonl.gz", "--store", tmp_path)
    schedaudit(*audit)
    count = rows(tmp_path, "SELECT count(*) FROM events")
    cut_short(path := newest(tmp_path, "events"))
    checked = schedaudit("store", "check", "--store", tmp_path, "-o", "json", status=1)
    assert [row["file"] for row in json.loads(checked.stdout)] == [str(path)]
    assert "recorded as a gap" in schedaudit("store", "repair", "--store", tmp_path).stdout
    schedaudit(*audit)
    assert rows(tmp_path, "SELECT count(*) FROM events") == count
