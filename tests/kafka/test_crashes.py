"""Workers that die, join and leave, and a broker that restarts."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pipeline.store.write.imports import import_files
from streams.settings import Config
from tests.support.command import RECORDINGS, environment, schedaudit, schedaudit_json
from tests.support.fleet import Fleet, recording, stored_events
from tests.support.running import Running

pytestmark = pytest.mark.broker

BUSY = "busy-cluster-one-miss"
MISS = "miss-blocker-deleted"


def faulty_worker(fleet, fault, offset, *arguments):
    command = [sys.executable, Path(__file__).with_name("faulty_worker.py"), *fleet.process, *arguments]
    env = environment(FAULT=fault, FAULT_OFFSET=str(offset))
    return subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True, timeout=120)


def audited(store, cluster, name):
    imported = import_files(store, cluster, recording(name), Config())
    return stored_events(store, cluster), imported.findings


def test_a_worker_killed_three_times_stores_what_audit_does(fleet, tmp_path):
    file, reference = RECORDINGS / BUSY / "watch.jsonl.gz", tmp_path / "reference"
    expected = schedaudit_json("audit", file, "--store", reference)
    fleet.publish(file)
    last = len(fleet.records("events")) - 1

    counts = []
    for fault, offset in ("kill", 4), ("kill after one cluster's commit", 9), ("kill before delivery", last):
        assert faulty_worker(fleet, fault, offset).returncode == -signal.SIGKILL
        counts.append(len(fleet.events()))
    assert 0 < counts[0] < counts[1] < counts[2]
    fleet.catch_up()

    assert fleet.events() == stored_events(reference)
    assert [finding["kind"] for finding in expected if finding["severity"] != "info"] == ["requeue-miss"]
    assert schedaudit_json("findings", "--store", fleet.store) == expected
    assert {json.loads(record.value)["id"] for record in fleet.records("findings")} == {f["id"] for f in expected}


def test_clusters_in_one_partition_each_resume_at_their_own_commit(fleet, tmp_path):
    """The second cluster commits, while the first, whose records came earlier, has never committed."""
    for cluster in "first", "second":
        fleet.send(cluster, recording(MISS))
    assert faulty_worker(fleet, "kill after one cluster's commit", 1).returncode == -signal.SIGKILL
    assert (bool(fleet.events("first")), bool(fleet.events("second"))) == (False, True)
    fleet.catch_up()
    for cluster in "first", "second":
        assert (fleet.events(cluster), fleet.findings(cluster)) == audited(tmp_path / "reference", cluster, MISS)


def test_an_unexpected_error_acknowledges_nothing(fleet, tmp_path):
    fleet.send("default", recording(MISS))
    failed = faulty_worker(fleet, "error", 0, "--group", fleet.prefix)
    assert (failed.returncode, "RuntimeError: planted" in failed.stderr) == (1, True)
    assert fleet.events() == []
    assert fleet.admin(lambda admin: admin.list_consumer_group_offsets(fleet.prefix)) == {}

    fleet.catch_up("--group", fleet.prefix)
    assert (fleet.events(), fleet.findings()) == audited(tmp_path / "reference", "default", MISS)
    (committed,) = fleet.admin(lambda admin: admin.list_consumer_group_offsets(fleet.prefix)).values()
    assert committed.offset == 1


def clusters_of(worker):
    return set(re.findall(r'consumer_lag_records\{cluster="(\w+)"\}', worker.metrics))


def test_clusters_move_between_workers_that_join_leave_and_die(broker, tmp_path):
    clusters = {"alpha", "beta", "gamma", "delta", "epsilon"}
    events = list(recording(MISS))
    parts = (events[len(events) * tenth // 10 : len(events) * (tenth + 1) // 10] for tenth in range(10))

    with Fleet(broker, tmp_path, partitions=4) as fleet:

        def send_more():
            part = next(parts)
            for cluster in clusters:
                fleet.send(cluster, part)

        def shared(one, other):
            mine, theirs = clusters_of(one), clusters_of(other)
            return mine and theirs and mine == clusters - theirs

        send_more()
        first = fleet.worker().ready()
        first.until(lambda: clusters_of(first) == clusters)
        second = fleet.worker()
        send_more()
        second.until(lambda: shared(first, second))
        refused = schedaudit(*fleet.process, "--from-start", status=2)
        assert "stop the other workers" in refused.stderr

        send_more()
        assert first.stop() == 0
        send_more()
        second.until(lambda: clusters_of(second) == clusters)

        # A frozen worker loses its place in the group but not its locks, so the next must wait for it.
        second.process.send_signal(signal.SIGSTOP)
        third = fleet.worker()
        third.says("This worker has partitions 0, 1, 2, 3")
        send_more()
        third.says("Waiting for another worker")
        assert (clusters_of(third), third.status("/readyz")) == (set(), 503)
        second.stop(signal.SIGKILL)
        for _ in range(5):
            send_more()
        assert next(parts, None) is None

        expected = {cluster: audited(tmp_path / "reference", cluster, MISS) for cluster in clusters}
        third.until(lambda: all(len(fleet.events(c)) >= len(expected[c][0]) for c in clusters))
        assert third.stop() == 0
        assert {cluster: (fleet.events(cluster), fleet.findings(cluster)) for cluster in clusters} == expected
        assert fleet.records("dead-letters") == []


def test_a_hung_broker_does_not_keep_a_worker_from_committing_and_stopping(fleet, broker):
    fleet.send("default", recording(MISS))
    worker = fleet.worker()
    worker.until(lambda: fleet.records("findings") if fleet.findings() else None)
    broker.process.send_signal(signal.SIGSTOP)
    try:
        assert worker.stop() == 0
    finally:
        broker.process.send_signal(signal.SIGCONT)
    assert fleet.events() == list(recording(MISS))


def test_a_broker_restart_loses_nothing_and_commands_wait_for_it(fleet, broker, tmp_path):
    fleet.send("default", list(recording(BUSY))[:3000])
    worker = fleet.worker().ready()
    worker.until(fleet.events)

    broker.stop()
    try:
        worker.until(lambda: worker.status("/readyz") == 503)
        assert worker.status("/healthz") == 200
        publisher = Running("publish", *fleet.flags, "--kafka-wait", "2m", RECORDINGS / BUSY / "watch.jsonl.gz")
        publisher.says("Waiting up to 120 s for Kafka")
    finally:
        broker.start()
    with publisher:
        assert publisher.process.wait(120) == 0

    events, findings = audited(tmp_path / "reference", "default", BUSY)
    worker.until(lambda: len(fleet.events()) >= len(events), 120)
    worker.until(lambda: len(fleet.records("findings")) >= len(findings))
    assert worker.stop() == 0
    assert (fleet.events(), fleet.findings()) == (events, findings)
