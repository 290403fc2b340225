"""One real miss of Kueue, through each command that covers it."""

import gzip
import json

import pytest

from pipeline.sources.files import read_files
from streams.events import OBJECT_TYPES
from tests.support.command import RECORDINGS, schedaudit_json
from tests.support.kueue_manifests import pod_set, workload

TRAIN = "Workload/default/train"


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    schedaudit_json("audit", RECORDINGS / "kueue-flavor-taint-removed/watch.jsonl.gz", "--store", store)
    return lambda *arguments: schedaudit_json(*arguments, "--store", store)


def test_why_tells_the_obstacle_and_then_the_miss(ask):
    (before,) = ask("why", "workload/train", "--at", "2026-12-25T12:31:18Z")
    assert (before["verdict"], before["workload"]) == ("no-fit", TRAIN)
    assert "flavor spot has the untolerated taint spot=true:NoSchedule" in before["diagnosis"]
    (after,) = ask("why", TRAIN)
    assert "lost the taint spot=true:NoSchedule, but Kueue has not tried it again" in after["diagnosis"]
    assert (before["outlook"], after["outlook"]) == ("stuck", "stuck")


def test_the_wait_is_put_down_to_admission(ask):
    (row,) = ask("waits")
    assert (row["cause"], list(row["workloads"]), round(row["seconds"])) == ("admission", [TRAIN], 68)
    assert TRAIN in row["saving"]


def test_a_policy_has_a_row_for_each_generation(ask):
    rows = ask("sql", "SELECT kind, policy, generation, valid_to IS NULL AS holds FROM policy_versions ORDER BY ALL")
    assert [tuple(row.values()) for row in rows] == [
        ("ClusterQueue", "research", 1, True),
        ("LocalQueue", "default/jobs", 1, True),
        ("ResourceFlavor", "spot", 1, False),
        ("ResourceFlavor", "spot", 2, True),
    ]


def test_the_replay_has_the_refusal_the_cause_and_the_finding(ask):
    texts = [entry["text"] for entry in ask("replay", TRAIN)["entries"]]
    for words in ("was refused by Kueue: couldn't assign", "spot lost the taint", "admission-miss"):
        assert any(words in text for text in texts)


def test_an_audit_log_shows_kueues_lease(tmp_path):
    names = {"name": "c1f6bfd2.kueue.x-k8s.io", "namespace": "batch"}
    metadata = names | {"uid": "1", "resourceVersion": "2"}
    renewal = {
        "kind": "Event",
        "auditID": "1",
        "stage": "ResponseComplete",
        "stageTimestamp": "2026-03-01T12:00:00.000000Z",
        "verb": "update",
        "requestURI": "/apis/coordination.k8s.io/v1/namespaces/batch/leases",
        "objectRef": {"apiGroup": "coordination.k8s.io", "resource": "leases", **names},
        "responseObject": {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata},
    }
    (tmp_path / "audit.log").write_text(json.dumps(renewal) + "\n")
    assert [event.kind for event in read_files([tmp_path / "audit.log"]) if event.type in OBJECT_TYPES] == [
        "KueueLease"
    ]


def test_templates_are_redacted_and_kueues_lease_is_told_from_others(tmp_path):
    job = workload("train", "main", pod_set({"cpu": "1"}))
    job["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    leases = [
        {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name, "namespace": "batch"}}
        for name in ("c1f6bfd2.kueue.x-k8s.io", "other")
    ]
    namesake = workload("gang", "") | {"apiVersion": "scheduling.k8s.io/v1alpha1"}
    dump = tmp_path / "dump.json.gz"
    dump.write_bytes(gzip.compress(json.dumps({"kind": "List", "items": [job, *leases, namesake]}).encode()))
    kept = [event for event in read_files([dump]) if event.type in OBJECT_TYPES]
    assert [event.kind for event in kept] == ["Workload", "KueueLease"]
    assert b"hunter2" not in bytes(kept[0].object)
