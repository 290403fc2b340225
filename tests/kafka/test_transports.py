"""One contract, for events that reach the store in one process and for events that go through Kafka."""

import base64
import dataclasses
import json
import random
import re
import subprocess
import sys
from collections import Counter

import pytest
import zstandard

from pipeline.kafka.client.probe import check_broker
from pipeline.kafka.client.settings import KafkaSettings
from pipeline.kafka.wire.records import decode
from pipeline.store.write.imports import import_files
from streams.settings import Config
from tests.support import manifests
from tests.support.command import RECORDINGS, ROOT, schedaudit, schedaudit_json
from tests.support.fleet import Fleet, batch_of, headers, recording, stored_events, stored_findings

pytestmark = pytest.mark.slow

NAMES = sorted(path.name for path in RECORDINGS.iterdir() if (path / "expected.json").exists())
MISS = RECORDINGS / "miss-blocker-deleted"
MARKER = "planted-7f3a9c"
LARGE = base64.b64encode(random.Random(1).randbytes(9 << 17)).decode()  # 1.5 MiB that barely packs


def watch_file(path, *objects):
    lines = [{"time": "2026-03-01T12:00:00Z", "type": "ADDED", "object": obj} for obj in objects]
    for number, line in enumerate(lines):
        line["object"]["metadata"] |= {"uid": f"uid-{number}", "resourceVersion": str(number + 1)}
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Each is a cluster's name, and the arguments of a command that brings it events."""
    folder = tmp_path_factory.mktemp("inputs")
    secretive = manifests.pod("secretive")
    secretive["spec"]["containers"][0] |= {"env": [{"name": "KEY", "value": MARKER}], "args": [f"--token={MARKER}"]}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": MARKER}, "stringData": {"key": MARKER}}
    large = manifests.pod("large") | {"unknownField": LARGE}
    return [
        ("merged", [MISS / "audit.log.gz", MISS / "scheduler.log.gz"]),
        ("patient", [MISS / "watch.jsonl.gz", "--grace", "1h"]),
        ("twice", [MISS / "watch.jsonl.gz"]),
        ("twice", [MISS / "watch.jsonl.gz"]),
        ("secretive", [watch_file(folder / "secretive.jsonl", secretive, secret)]),
        ("large", [watch_file(folder / "large.jsonl", large)]),
    ]


@pytest.fixture(scope="module")
def direct(inputs, tmp_path_factory):
    store = tmp_path_factory.mktemp("direct") / "store"
    for name in NAMES:
        import_files(store, name, recording(name), Config())
    for cluster, arguments in inputs:
        schedaudit("audit", "--store", store, "--cluster", cluster, *arguments)
    return store


@pytest.fixture(scope="module")
def fed(inputs, broker, tmp_path_factory):
    with Fleet(broker, tmp_path_factory.mktemp("fleet"), partitions=3) as fleet:
        for name in NAMES:
            fleet.send(name, recording(name))
        for cluster, arguments in inputs:
            fleet.publish("--cluster", cluster, *arguments)
        fleet.catch_up()
        yield fleet


@pytest.fixture(scope="module", params=["direct", pytest.param("kafka", marks=pytest.mark.broker)])
def store(request):
    return request.getfixturevalue("direct") if request.param == "direct" else request.getfixturevalue("fed").store


def warnings(store, cluster):
    return [finding for finding in stored_findings(store, cluster) if finding.severity != "info"]


@pytest.mark.parametrize("name", NAMES)
def test_a_recording_gives_its_findings(store, name):
    expected = json.loads((RECORDINGS / name / "expected.json").read_text())["findings"]
    assert stored_events(store, name, limit=1)
    found = Counter((finding.kind, finding.pod) for finding in warnings(store, name))
    assert Counter((each["kind"], each.get("pod")) for each in expected if not each.get("optional")) <= found
    assert found <= Counter((each["kind"], each.get("pod")) for each in expected)


def test_several_files_are_merged(store):
    assert [finding.kind for finding in warnings(store, "merged")] == ["requeue-miss"]
    assert stored_events(store, "merged", types=["LOG"])


def test_the_grace_period_travels_with_the_events(store):
    assert stored_events(store, "patient", types=["CONFIG"])
    assert warnings(store, "patient") == []


def test_the_same_file_again_adds_nothing(store):
    assert stored_events(store, "twice") == stored_events(store, MISS.name)


def test_an_object_of_one_and_a_half_mebibytes_gets_through(store):
    (pod,) = stored_events(store, "large", name="large")
    assert json.loads(bytes(pod.object))["unknownField"] == LARGE


def test_secrets_do_not_reach_the_store(store):
    events = stored_events(store, "secretive")
    assert "secretive" in [event.name for event in events]
    assert not [event for event in events if MARKER in event.name or MARKER.encode() in bytes(event.object)]


def test_the_store_answers_commands(store):
    (row,) = schedaudit_json("sql", "--store", store, "SELECT count(*) AS n FROM findings")
    assert row["n"] == len(schedaudit_json("findings", "--store", store)) > 0


@pytest.mark.broker
def test_both_transports_store_the_same_events_and_findings(inputs, direct, fed):
    for cluster in (*NAMES, *dict(inputs)):
        assert fed.events(cluster) == stored_events(direct, cluster), cluster
        assert fed.findings(cluster) == stored_findings(direct, cluster), cluster


@pytest.mark.broker
def test_the_findings_topic_ends_with_each_findings_latest_state(fed):
    records = fed.records("findings")
    latest = {finding["id"]: finding for finding in (json.loads(record.value) for record in records)}
    assert latest == {finding["id"]: finding for finding in schedaudit_json("findings", "--store", fed.store)}
    assert all(record.key.decode() == json.loads(record.value)["cluster"] for record in records)
    assert [headers(record) for record in records] == [{"version": "1", "quiet": "true"}] * len(records)


@pytest.mark.broker
def test_no_topic_holds_a_secret_and_each_cluster_has_one_partition(inputs, fed):
    events = fed.records("events")
    texts = [json.dumps(batch_of(record)) for record in events] + [r.value.decode() for r in fed.records("findings")]
    assert any('"name": "secretive"' in text for text in texts)
    assert not any(MARKER in text for text in texts)
    assert fed.records("dead-letters") == []
    assert len({(record.key, record.partition) for record in events}) == len(NAMES) + len(dict(inputs))
    assert {record.partition for record in events} == {0, 1, 2}


@pytest.mark.broker
def test_the_docs_record_and_reader_work(fed):
    page = (ROOT / "docs" / "kafka.md").read_text()
    sample, reader = (re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1] for language in ("json", "python"))
    assert decode(b"prod-eu", zstandard.compress(json.dumps(json.loads(sample)).encode())).events[0].name == "guard"
    command = [sys.executable, "-c", reader, fed.broker.address, fed.topic("events")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.endswith(" DELETED Pod guard\n") for line in process.stdout)
        finally:
            process.kill()


@pytest.mark.broker
async def test_the_probe_describes_the_broker_and_creates_nothing(fed):
    settings = KafkaSettings((("127.0.0.1", fed.broker.ports["PLAINTEXT"]),), prefix=fed.prefix)
    assert (await check_broker(settings)).endswith(f"over PLAINTEXT; {fed.topic('events')} has 3 partitions")
    for _ in range(2):
        assert "will be created" in await check_broker(dataclasses.replace(settings, prefix="never-used"))
