"""A real control plane, `watch`, a real broker and `process`."""

import itertools
import json
import random
import time

import pytest

from tests.support import manifests
from tests.support.control_plane import ControlPlane
from tests.support.fleet import batch_of, headers
from tests.support.receiver import Receiver

pytestmark = [pytest.mark.broker, pytest.mark.control_plane]

MARKER = "planted-52be01"


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        yield plane


def names(fleet):
    return {event.name for event in fleet.events()}


def test_the_live_miss_is_reported_within_25_seconds_and_no_secret_leaves_the_cluster(plane, fleet):
    miss = plane.prepare_miss()
    secretive = manifests.pod("secretive", nodeName="elsewhere")
    secretive["spec"]["containers"][0] |= {"env": [{"name": "KEY", "value": MARKER}], "args": [MARKER]}
    plane.create(secretive)
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": MARKER}, "stringData": {"key": MARKER}}
    plane.request("POST", "/api/v1/namespaces/default/secrets", secret)

    with Receiver() as receiver:
        watcher, worker = fleet.watcher(plane.kubeconfig), fleet.worker("--webhook", receiver.url)
        watcher.ready()
        worker.ready()
        worker.until(lambda: "secretive" in names(fleet))
        triggered = miss.trigger()
        (finding,) = worker.until(lambda: [f for f in fleet.findings() if f.severity != "info"])
        elapsed = time.monotonic() - triggered
        print(f"stored after {elapsed:.1f} s")
        assert 19.5 < elapsed < 25
        assert (finding.kind, finding.pod, finding.cause) == ("requeue-miss", miss.pod, miss.cause)
        (message,) = worker.until(lambda: receiver.taken)
        assert [each["id"] for each in message["findings"]] == [finding.id]
        assert 'consumer_lag_records{cluster="default"}' in worker.metrics
        assert (watcher.stop(), worker.stop()) == (0, 0)

    findings = fleet.records("findings")
    assert [headers(r)["quiet"] for r in findings if json.loads(r.value)["id"] == finding.id] == ["false"]
    assert MARKER not in json.dumps([batch_of(record) for record in fleet.records("events")])
    assert not [record for record in findings if MARKER.encode() in record.value]
    assert fleet.records("dead-letters") == []


def test_a_watcher_outlasts_the_broker_and_the_topic_and_a_second_watcher_is_noticed(plane, fleet, broker):
    roomy = fleet.watcher(plane.kubeconfig)
    cramped = fleet.watcher(plane.kubeconfig, "--buffer", "1kB", "--keep-annotation", "note", cluster="cramped")
    worker = fleet.worker()
    worker.until(lambda: "kube-system" in names(fleet) and fleet.events("cramped"))

    broker.stop()
    try:
        # Enough to fill a record, which the cramped watcher has no room for.
        for number in range(6):
            bulky = manifests.namespace(f"during-{number}")
            bulky["metadata"]["annotations"] = {"note": random.Random(number).randbytes(120_000).hex()}
            plane.create(bulky)
        cramped.says("The buffer is full")
        plane.create(manifests.namespace("unseen"))
        cramped.until(lambda: cramped.status("/readyz") == 503)
        assert cramped.status("/healthz") == 200
    finally:
        broker.start()

    def unseen(cluster):
        return [event.type for event in fleet.events(cluster) if event.name == "unseen"]

    worker.until(lambda: unseen("default") and unseen("cramped"), 120)
    assert (unseen("default"), fleet.gaps("default")) == (["ADDED"], ["starting"])
    assert (unseen("cramped"), fleet.gaps("cramped")) == (["LISTED"], ["starting", "overflow", "overflow"])
    assert cramped.stop() == 0

    fleet.delete_events_topic()
    roomy.says("was recreated")
    worker.until(lambda: "topic-recreated" in fleet.gaps(), 120)

    second = fleet.watcher(plane.kubeconfig).ready()
    worker.says("has two watchers")
    plane.create(manifests.namespace("seen-by-both"))
    worker.until(lambda: "seen-by-both" in names(fleet))
    assert (roomy.stop(), second.stop()) == (0, 0)
    fleet.catch_up()
    assert worker.stop() == 0
    epochs = [epoch for epoch, _ in itertools.groupby(event.epoch for event in fleet.events() if event.epoch)]
    assert len(epochs) == 2
    assert [event.name for event in fleet.events()].count("seen-by-both") == 1
