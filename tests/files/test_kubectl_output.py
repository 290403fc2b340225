import json

import pytest
import yaml

from streams.timestamps import SECOND
from tests.support.files import START, at, body, content, folded, obj, read, recorded_lines, story, warnings

NODE, POD = obj("Node", "n1", created=-50), obj("Pod", "web", created=-9)


def listing(*items, kind="List"):
    return json.dumps({"apiVersion": "v1", "items": items, "kind": kind}, indent=4)


def listed_kinds(events):
    return {event.kind for event in events if event.type == "LIST_END"}


def test_a_dump_is_dated_by_its_newest_timestamp_or_a_flag(save):
    deadline = {"deletionTimestamp": at(25), "deletionGracePeriodSeconds": 30, "annotations": {"expires": at(999)}}
    path = save(listing(NODE, obj("Pod", "going", metadata=deadline), POD))
    assert {event.time for event in read(path)} == {START - 5 * SECOND}
    assert {event.time for event in read(path, at=START)} == {START}


def test_an_absent_kind_is_blind_or_empty(save):
    kinds = listed_kinds(read(save(listing(NODE))))
    assert {"Node", "CSINode", "ReplicaSet", "Lease"} <= kinds
    assert not kinds & {"Pod", "Namespace", "PersistentVolume", "PersistentVolumeClaim", "StorageClass", "TASPolicy"}


@pytest.mark.parametrize(
    "empty", [listing(kind="PodList"), '{"kind":"PodList","items":null}', "items: []\nkind: PodList\n"]
)
def test_a_typed_list_is_a_dump_of_its_kind(save, empty):
    assert "Pod" in listed_kinds(read(save(listing(NODE)), save(empty)))


@pytest.mark.parametrize("sort_keys", [True, False])
@pytest.mark.parametrize("render", [json.dumps, yaml.safe_dump])
def test_the_apis_own_list_names_the_kind_once(save, render, sort_keys):
    text = render({"kind": "PodList", "items": [{"metadata": POD["metadata"]}]}, sort_keys=sort_keys)
    assert story(read(save(text)), "Pod") == ["-9 LIST_BEGIN Pod", "-9 LISTED web", "-9 LIST_END Pod"]


def test_files_of_different_objects_are_one_dump(save):
    other = obj("Pod", "db", namespace="shop")
    apart = read(save(listing(other, POD)), save(listing(NODE)))
    assert content(apart) == content(read(save(listing(NODE, other, POD))))


def test_files_of_the_same_objects_are_two_moments(save):
    events = read(save(listing(NODE, POD)), save(listing(NODE, obj("Pod", "later", created=600, spec={}))))
    assert story(events, "Pod")[3:] == ["-9 GAP Pod lost", "600 LIST_BEGIN Pod", "600 LISTED later", "600 LIST_END Pod"]
    assert list(folded(events).cluster.pods) == ["default/later"]


def test_a_folders_manifests_are_no_objects(save):
    save("kind: Pod\nmetadata:\n  name: planned\n", "folder/pod.yaml")
    assert [event.name for event in read(save(listing(POD), "folder/deep/dump").parents[1]) if event.name] == ["web"]


@pytest.mark.parametrize("render", [lambda value: json.dumps(value, indent=2), json.dumps, yaml.safe_dump])
def test_a_cut_dump_is_no_complete_list(save, caplog, render):
    text = render({"apiVersion": "v1", "items": [NODE, POD, obj("Pod", "cut")], "kind": "List"})
    events = read(save(text[: text.index("uid-cut")]))
    assert story(events, "Pod") == ["-9 PARTIAL Pod", "-9 LISTED web"]
    assert listed_kinds(events) == {"Node"}
    assert "cut off" in caplog.text


def test_a_dump_that_python_wrote_back_keeps_its_date(save):
    as_kubectl_wrote_it = yaml.safe_dump(POD).replace("'2026-03-01T11:59:51Z'", "2026-03-01T11:59:51Z")
    text = yaml.safe_dump(yaml.safe_load(as_kubectl_wrote_it))
    assert "2026-03-01 11:59:51+00:00" in text
    assert {event.time for event in read(save(text))} == {START - 9 * SECOND}


@pytest.mark.parametrize(
    "damaged",
    [listing(obj("pod", "lost")), '{\n "kind": "PodList",\n oops\n "items": [{"metadata": {"name": "lost"}}]\n}'],
    ids=["a misspelt kind", "a list's damaged head"],
)
def test_pods_that_cannot_be_read_leave_the_list_incomplete(save, caplog, damaged):
    events = read(save(f"{listing(NODE, POD, obj('Pod', 'db', namespace='shop'))}\n{damaged}\n"))
    assert "Pod" in folded(events).cluster.watches.lossy
    assert "1 bad line" in caplog.text


def test_yaml_keeps_text_as_text(save):
    text = """\
kind: Node
metadata:
  name: n1
  creationTimestamp: 2026-03-01T12:00:00Z
  labels: &labels {switch: on, hash: 78e5, zip: 0123, 7: "8"}
  more:
    <<: *labels
    note: |
      one

      two
spec: {unschedulable: true, weight: 1.5, count: 3, nothing: ~}
"""
    (node,) = (body(event) for event in read(save(text)) if event.name)
    labels = {"switch": "on", "hash": "78e5", "zip": "0123", "7": "8"}
    assert node["metadata"]["labels"] == labels
    assert node["metadata"]["more"] == labels | {"note": "one\n\ntwo\n"}
    assert node["spec"] == {"unschedulable": True, "weight": 1.5, "count": 3, "nothing": None}


def watch_output(lines):
    return "".join(json.dumps({"type": type, "object": value}, indent=4) + "\n" for type, value in lines)


def test_a_watch_dates_changes_by_their_timestamps(save):
    forced = {"deletionTimestamp": at(90), "deletionGracePeriodSeconds": 0}
    lines = [
        ("ADDED", POD),
        ("ADDED", obj("Pod", "a", created=10)),
        ("MODIFIED", obj("Pod", "a", 2, created=10, metadata={"labels": {"when": "unknown"}})),
        ("ADDED", obj("Pod", "b", created=60)),
        ("MODIFIED", obj("Pod", "a", 3, created=10, metadata=forced)),
        ("DELETED", obj("Pod", "a", 4, created=10, metadata=forced)),
    ]
    assert story(read(save(watch_output(lines))), "Pod") == [
        *("10 LIST_BEGIN Pod", "10 LISTED web", "10 LIST_END Pod", "10 ADDED a"),
        *("10 GAP Pod", "60 MODIFIED a", "60 ADDED b", "60 RESUMED Pod"),
        *("90 MODIFIED a", "90 DELETED a"),
    ]


@pytest.mark.parametrize("case", ["quiet-node-joins-not-ready", "quiet-room-for-one", "quiet-room-held-for-nominee"])
def test_watches_of_pods_and_nodes_give_no_false_alarm(save, case):
    lines = [line for line in recorded_lines(case, "watch.jsonl") if line["type"] != "BOOKMARK"]
    outputs = [
        save(watch_output((line["type"], line["object"]) for line in lines if line["object"]["kind"] == kind))
        for kind in ("Pod", "Node", "Lease")
    ]
    events = read(*outputs)
    assert not warnings(events)
    assert folded(events).cluster.pods.keys() == folded(read(save(lines))).cluster.pods.keys()
