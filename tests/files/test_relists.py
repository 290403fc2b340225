"""A list that is shortened to its changes must tell all that the whole one does."""

import io

import pytest
from msgspec.structs import replace

from benchmarks.workload.scenarios import UPSETS_SECONDS, Workload, record
from pipeline.export.incident import extract
from pipeline.sources import relists
from pipeline.sources.files import read_files
from pipeline.store.format.segments import damage_gap
from pipeline.store.read.history import History
from pipeline.store.write.imports import import_files
from streams.events import DELETED, GAP, LISTED, NO_OBJECT, OBJECT_TYPES, has_changes_only
from streams.settings import Config
from tests.support.builders import pod
from tests.support.files import at, folded, obj, read, stored
from tests.support.history import rows

WHOLE, SHORT = 10**9, 1
QUERIES = (
    "FROM pods",
    "SELECT * EXCLUDE seen_at FROM pods_at(now())",
    "FROM node_versions",
    "FROM waits",
    "FROM attempts",
    "FROM gaps",
)


def listed_pod(second, name, version=1, uid=None, spec=None):
    built = pod(name).spec(**spec or {"nodeName": "n1"}).set("metadata.uid", uid or f"uid-{name}")
    return {"time": at(second), "type": "ADDED", "object": stored(built, version)}


def expiry(second):
    return {"time": at(second), "type": "ERROR", "kind": "Pod", "object": {"kind": "Status", "code": 410}}


NODE = {"time": at(0), "type": "ADDED", "object": obj("Node", "n1")}
BEFORE = [NODE, *(listed_pod(0, name) for name in ("same", "edited", "gone", "replaced")), expiry(30)]
AFTER = [
    listed_pod(40, "same"),
    listed_pod(40, "edited", 2),
    listed_pod(40, "replaced", 3, uid="another"),
    listed_pod(40, "new", 4),
]


@pytest.fixture
def shortened(monkeypatch):
    monkeypatch.setattr(relists, "MANY_OBJECTS", SHORT)


def audited(store, path, many):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(relists, "MANY_OBJECTS", many)
        import_files(store, "default", read_files([path]), Config())
    return History(store)


def test_only_the_changes_are_passed_on(save, shortened):
    events = read(save(BEFORE + AFTER))
    begin, end = (position for position, event in enumerate(events) if has_changes_only(event))
    assert [(event.type, event.name) for event in events[begin + 1 : end]] == [
        (LISTED, "edited"),
        (LISTED, "replaced"),
        (LISTED, "new"),
        (DELETED, "gone"),
    ]
    context = folded(events).context
    assert sorted(context.cluster.pods) == [f"default/{name}" for name in ("edited", "new", "replaced", "same")]
    watches = context.watches
    assert (watches.why_blind("Pod"), watches.lossy, watches.listing) == (None, set(), {})


def test_a_loss_that_the_source_does_not_know_of_is_not_mended(save, shortened):
    events = read(save(BEFORE + AFTER))
    gap = next(position for position, event in enumerate(events) if event.type == GAP)
    events.insert(gap, damage_gap("a segment", events[gap].time))
    assert "Pod" in folded(events).cluster.watches.lossy


def test_nor_is_an_object_that_could_not_be_read(save, shortened):
    broken = {"containers": 7}
    events = read(save([listed_pod(0, "broken", spec=broken), *BEFORE, *AFTER, listed_pod(40, "broken", spec=broken)]))
    assert any(map(has_changes_only, events))
    assert "Pod" in folded(events).cluster.watches.lossy


def test_a_list_that_breaks_off_deletes_nothing(save, shortened):
    events = read(save([*BEFORE, listed_pod(40, "same"), expiry(41)]))
    assert len(folded(events).cluster.pods) == 4


def test_a_list_is_made_whole_again_for_a_merge(save, monkeypatch):
    path = save(BEFORE + AFTER)
    whole = read(path)
    monkeypatch.setattr(relists, "MANY_OBJECTS", SHORT)
    restored = list(relists.with_whole_lists(read(path)))
    assert [event.seq for event in restored] == sorted({event.seq for event in restored})
    assert all(event.object is not NO_OBJECT for event in restored if event.type in OBJECT_TYPES)
    assert sorted(repr(replace(e, seq=0, object=bytes(e.object))) for e in restored) == sorted(
        repr(replace(e, seq=0, object=bytes(e.object))) for e in whole
    )


def test_sql_tells_the_same_of_pods_that_went_unseen(save, tmp_path):
    path = save(BEFORE + AFTER)
    for many in (WHOLE, SHORT):
        audited(tmp_path / str(many), path, many)
    for query in ("FROM pods ORDER BY uid", "SELECT pod, uid FROM pods_at(now()) ORDER BY pod"):
        assert rows(tmp_path / str(SHORT), query) == rows(tmp_path / str(WHOLE), query)
    deleted = rows(tmp_path / str(SHORT), "SELECT name, node FROM pods WHERE deleted IS NOT NULL ORDER BY name")
    assert deleted == [("gone", "n1"), ("replaced", "n1")]


@pytest.mark.slow
def test_a_busy_cluster_has_the_same_findings_views_and_exports(save, tmp_path):
    truth = record(Workload(50, UPSETS_SECONDS, "upsets"), output := io.BytesIO())
    path = save(output.getvalue())
    whole, short = (audited(tmp_path / str(many), path, many) for many in (WHOLE, SHORT))
    assert short.manifest("default").stop < whole.manifest("default").stop - truth.pods // 2
    assert short.findings() == whole.findings()
    for query in QUERIES:
        assert sorted(map(repr, rows(short.store, query))) == sorted(map(repr, rows(whole.store, query))), query
    (unseen,) = (miss for miss in truth.misses if miss.group == "gap")
    (finding,) = short.findings(pod=unseen.pod, kinds=["requeue-miss"], severity="warning")
    incident = extract(short, finding)
    assert incident.finding.id == finding.id
    assert not any(map(has_changes_only, incident.events))
