"""What the fold derives is stored with its events, and derived again when the projection changes."""

import msgspec
import pytest
from msgspec.structs import replace

from pipeline.store.format.disk import encode_checked
from pipeline.store.format.manifest import MANIFEST, read_manifest
from pipeline.store.read.history import open_history
from pipeline.store.write import policy, refold
from pipeline.store.write.retention import Retention
from pipeline.store.write.writer import ClusterWriter
from streams import projection
from streams.findings import finding_id
from streams.processor import Effect, Processor
from streams.projections import open_findings
from streams.registry import READERS
from streams.rows import PodRow
from streams.timestamps import SECOND
from tests.store.fingerprint import fingerprint, released
from tests.support.history import Story, at, commit_all, node, pod, rows, stamp

MISS = Story(node("n1"), pod("old", "n1", cpu="0")).miss("web")
DURING_THE_MISS = [event for event in MISS.events if event.time <= at(55)]


def test_a_released_projection_never_changes():
    pinned = released()
    if projection.VERSION in pinned:
        assert fingerprint() == pinned[projection.VERSION], "raise VERSION in streams/projection.py"
    assert max(pinned) <= projection.VERSION


def test_the_fingerprint_tells_a_changed_reader(monkeypatch):
    before, read_node = fingerprint(), READERS["Node"]
    assert fingerprint() == before
    monkeypatch.setitem(READERS, "Node", lambda *arguments: replace(read_node(*arguments), unschedulable=True))
    assert fingerprint() != before


def outdate(store):
    """Stamps the files as those of another release."""
    folder = store / "clusters/default"
    manifest = read_manifest(folder)
    manifest.segments = [replace(segment, projection="0") for segment in manifest.segments]
    manifest.snapshots = [replace(snapshot, projection="0") for snapshot in manifest.snapshots]
    manifest.cut = manifest.cut and replace(manifest.cut, projection="0")
    (folder / MANIFEST).write_bytes(encode_checked(manifest))


def test_sql_counts_a_resized_pod_as_the_fold_does(tmp_path):
    shrinking = pod("shrinking", "n1", cpu="1")
    shrinking["status"]["containerStatuses"] = [{"name": "app", "resources": {"requests": {"cpu": "3"}}}]
    store = Story(node("n1"), shrinking).write(tmp_path)
    assert rows(store, "SELECT cpu, requests FROM pods_at(now()) UNION SELECT cpu, requests FROM pods") == [
        (3, {"cpu": 3})
    ]


@pytest.mark.parametrize("retention", [None, Retention(age=20 * SECOND)], ids=["whole", "cut"])
def test_another_projections_state_marks_and_columns_are_not_believed(tmp_path, monkeypatch, retention):
    story = Story(node("n1"), pod("web", "n1", cpu="2")).at(1).modify(node("n1", unschedulable=True)).tick_until(40)
    read_node, read_pod = READERS["Node"], READERS["Pod"]
    with monkeypatch.context() as earlier:  # it sees no cordon, so that update is inert, and it misreads requests
        earlier.setattr(policy, "SNAPSHOT_CHANGES", 30)
        earlier.setitem(READERS, "Node", lambda *arguments: replace(read_node(*arguments), unschedulable=False))
        earlier.setitem(READERS, "Pod", lambda key, uid, _: read_pod(key, uid, msgspec.json.encode(pod("web", "n1"))))
        story.write(tmp_path, retention=retention)
    assert rows(tmp_path, "SELECT cpu FROM pods") == [(1,)]
    outdate(tmp_path)
    assert open_history(tmp_path).processor_at("default").cluster.nodes["n1"].unschedulable
    assert rows(tmp_path, "SELECT cpu FROM pods") == [(2,)]
    assert not refold.is_outdated(open_history(tmp_path).manifest("default"))
    with ClusterWriter.open(tmp_path, "default") as writer:
        assert writer.position == {"next": len(story.events)}
    kept = list(open_history(tmp_path).events("default"))
    assert kept == story.events[-len(kept) if retention else 0 :]


@pytest.mark.parametrize("retention", [None, Retention(age=SECOND)], ids=["whole", "opened before the cut"])
def test_an_open_finding_keeps_its_id_and_pages_once(tmp_path, monkeypatch, retention):
    with ClusterWriter.open(tmp_path, "default", retention=retention) as writer:
        writer.outbox.subscribe("pager")
        writer.append(DURING_THE_MISS)
        (opened,) = writer.commit({"next": len(DURING_THE_MISS)})
    outdate(tmp_path)
    monkeypatch.setattr(open_findings, "finding_id", lambda *parts: finding_id(*parts)[::-1])
    assert commit_all(tmp_path, MISS.events[: len(DURING_THE_MISS) + 1]) == []
    (resolved,) = commit_all(tmp_path, MISS.events)
    assert (resolved.id, resolved.resolved_at) == (opened.id, stamp(61))
    with ClusterWriter.open(tmp_path, "default") as writer:
        assert [entry.finding for entry in writer.outbox.pending("pager")] == [opened, resolved]


def test_a_finding_that_the_new_release_raises_later_is_resolved_and_comes_back_quietly(tmp_path, monkeypatch):
    (opened,) = commit_all(tmp_path, DURING_THE_MISS)
    outdate(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(open_findings.OpenFindings, "raise_finding", lambda *_, **__: None)
        with ClusterWriter.open(tmp_path, "default") as writer:
            writer.outbox.subscribe("pager")
            ended = writer.commit()
    assert ended == [replace(opened, resolved_at=stamp(55))]
    with ClusterWriter.open(tmp_path, "default") as writer:
        writer.processor.context.findings.changes.append(opened)
        writer.append([])
        assert writer.commit() == [opened]
        assert [entry.finding for entry in writer.outbox.pending("pager")] == ended


def test_a_fault_that_the_new_release_holds_open_for_longer_does_not_page_again(tmp_path, monkeypatch):
    commit_all(tmp_path, MISS.events)
    outdate(tmp_path)
    monkeypatch.setattr(open_findings, "finding_id", lambda *parts: finding_id(*parts)[::-1])
    monkeypatch.setattr(open_findings.OpenFindings, "resolve", lambda *_, **__: None)
    with ClusterWriter.open(tmp_path, "default") as writer:
        writer.outbox.subscribe("pager")
        assert [finding.resolved_at for finding in writer.commit()] == [None]
        assert writer.outbox.pending("pager") == []


def test_a_fault_that_only_the_new_release_sees_is_reported_once(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(open_findings.OpenFindings, "raise_finding", lambda *_, **__: None)
        assert commit_all(tmp_path, DURING_THE_MISS) == []
    outdate(tmp_path)
    assert [finding.resolved_at for finding in commit_all(tmp_path, MISS.events, step=3)] == [None, stamp(61)]


class Sighting(PodRow, frozen=True):
    """A detector's row. It borrows the pods' table, since the columns are fixed on import."""

    @property
    def uid(self):
        return self.owner


def test_a_detectors_rows_are_no_events_and_outlast_a_cut_with_their_object(tmp_path, monkeypatch):
    apply, blank = Processor.apply, dict.fromkeys(PodRow.__struct_fields__)

    def deriving(processor, event):
        effect = apply(processor, event)
        if event.type == "TICK" and event.time == at(1) and effect is not Effect.REPEAT:
            processor.context.rows += [Sighting(**blank | {"owner": uid}) for uid in ("uid-old", "uid-web")]
        return effect

    monkeypatch.setattr(Processor, "apply", deriving)
    story = Story(node("n1"), pod("old", "n1", cpu="0")).miss("web").tick_until(100)
    query = "SELECT owner, time FROM internal.pod_rows WHERE owner IS NOT NULL ORDER BY 1"
    whole = story.write(tmp_path / "whole")
    assert rows(whole, query) == [("uid-old", stamp(1)), ("uid-web", stamp(1))]
    assert list(open_history(whole).events("default")) == story.events
    assert rows(whole, "SELECT count(*) FROM events") == [(len(story.events),)]
    assert rows(story.write(tmp_path / "cut", retention=Retention(age=20 * SECOND)), query) == [("uid-old", stamp(1))]
