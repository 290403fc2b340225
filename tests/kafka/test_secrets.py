"""Secrets are planted all over an incident, and looked for wherever its data goes."""

import gzip
import json
from itertools import cycle

import pytest

from tests.support.command import schedaudit, schedaudit_json
from tests.support.files import json_lines, obj, recorded_lines
from tests.support.fleet import batch_of, stored_events
from tests.support.receiver import Receiver
from tests.support.secrets import IN_MESSAGES, MARKER

ANNOTATIONS = {f"example.com/a{number}": text for number, text in enumerate([MARKER, *IN_MESSAGES])}
TEMPLATE = {"metadata": {"annotations": ANNOTATIONS}, "spec": {"containers": [{"name": "app", "args": [MARKER]}]}}


def conditions():
    return [{"type": f"Check{number}", "status": "True", "message": text} for number, text in enumerate(IN_MESSAGES)]


def planted_recording():
    """A requeue miss, beside a workload whose refusal is quoted in a finding."""
    lines, messages = recorded_lines("miss-blocker-deleted", "watch.jsonl"), cycle(IN_MESSAGES)
    for line in lines:
        value = line["object"]
        if line["type"] != "BOOKMARK":
            value["metadata"].setdefault("annotations", {}).update(ANNOTATIONS)
            if value["kind"] in ("Pod", "Node"):
                value.setdefault("status", {}).setdefault("conditions", []).extend(conditions())
            if value["kind"] == "Pod":
                waiting = {"reason": "ErrImagePull", "message": next(messages)}
                value["status"]["containerStatuses"] = [{"name": "other", "state": {"waiting": waiting}}]
    time = lines[-1]["time"]
    refusal = {
        "reason": "FailedCreate",
        "involvedObject": {"kind": "StatefulSet", "namespace": "default", "name": "db"},
        "firstTimestamp": "2020-01-01T00:00:00Z",
        "lastTimestamp": time,
    }
    added = [
        obj("StatefulSet", "db", spec={"replicas": 1, "template": TEMPLATE}, status={"conditions": conditions()}),
        obj("Workload", "job", spec={"podSets": [{"name": "main", "count": 1, "template": TEMPLATE}]})
        | {"apiVersion": "kueue.x-k8s.io/v1beta1", "status": {"conditions": conditions()}},
        *(obj("Event", f"e{n}", message=f"refused: {text}", **refusal) for n, text in enumerate(IN_MESSAGES)),
    ]
    return lines + [{"time": time, "type": "ADDED", "object": value} for value in added]


def planted_log(time):
    line = {"ts": 0, "msg": "Unable to schedule pod; no fit; waiting", "pod": {"namespace": "default", "name": "x"}}
    return "".join(f"{time} stderr F {json.dumps(line | {'err': text})}\n" for text in IN_MESSAGES)


@pytest.mark.broker
def test_no_secret_reaches_the_topic_the_store_the_webhook_the_export_or_the_page(fleet, tmp_path):
    lines = planted_recording()
    files = [tmp_path / "watch.jsonl", tmp_path / "scheduler.log"]
    files[0].write_text(json_lines(lines))
    files[1].write_text(planted_log(lines[-1]["time"]))
    store = tmp_path / "audited"

    fleet.publish(*files)
    with Receiver() as hook:
        found = schedaudit_json("audit", *files, "--store", store, "--alert", "--webhook", hook.url)
    miss = next(finding["id"] for finding in found if finding["kind"] == "requeue-miss")
    schedaudit("export", miss, "--file", tmp_path / "incident.gz", "--store", store)
    schedaudit("replay", miss, "--html", tmp_path / "page.html", "--store", store)

    places = {
        "topic": str([batch_of(record) for record in fleet.records("events")]),
        "store": str([bytes(event.object) for event in stored_events(store)]),
        "findings": str(found),
        "webhook": str(hook.taken),
        "export": gzip.decompress((tmp_path / "incident.gz").read_bytes()).decode(),
        "page": (tmp_path / "page.html").read_text(),
        "why": schedaudit("why", "StatefulSet/default/db", "--store", store).stdout,
    }
    assert [place for place, text in places.items() if MARKER in text or "default" not in text] == []
    for place in ("topic", "store", "export"):
        assert "example.com/a0" in places[place]
        assert "password:***" in places[place]
    assert "refused: " in places["why"]
    assert sum(event.type == "LOG" for event in stored_events(store)) == len(IN_MESSAGES)
