"""Records that cannot be used, and topics that lose them."""

import asyncio
import itertools
import json
import re

import pytest
from aiokafka.admin import NewPartitions
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from msgspec.structs import replace

from pipeline.errors import UserError
from pipeline.kafka.client.settings import KafkaSettings
from pipeline.kafka.client.topics import Topic, check_events_topic
from pipeline.kafka.wire.records import VERSION, EventRecord, Origin, encode
from streams.events import DELETED
from streams.timestamps import MINUTE
from tests.support.broker import HOST
from tests.support.command import RECORDINGS, eventually
from tests.support.fleet import headers, recording

pytestmark = pytest.mark.broker

MISS = "miss-blocker-deleted"


def watched(cluster, origin="watcher"):
    """The recording as a watcher's records. The blocker goes in the second, and the pod is bound in the fourth."""
    events = list(recording(MISS))
    deletion = next(index for index, event in enumerate(events) if event.type == DELETED)
    binding = max(index for index, event in enumerate(events) if event.name == "web" and event.kind == "Pod")
    cuts = [0, deletion - 1, deletion + 2, binding, binding + 1, len(events)]
    batches = [events[start:stop] for start, stop in itertools.pairwise(cuts)]
    return [
        (cluster.encode(), encode(EventRecord(VERSION, cluster, Origin("watch", origin), number, batch)))
        for number, batch in enumerate(batches)
    ]


def alarms(fleet, cluster):
    return [finding.kind for finding in fleet.findings(cluster) if finding.severity != "info"]


def test_a_poison_record_is_a_dead_letter_and_a_gap_and_the_rest_is_read(fleet):
    fleet.create_events_topic()
    noisy, hurt, early = watched("noisy"), watched("hurt"), watched("early")
    hurt[1] = (b"hurt", hurt[1][1][:-5])
    fleet.produce((b"early", b"\x00junk"), noisy[0], (b"noisy", b"{}"), *noisy[1:], *hurt, *early)
    # A transaction's marker takes an offset that no record has, both before a record and at the very end.
    fleet.produce((None, b""), transactional=True)
    fleet.produce(*watched("after"), transactional=True)
    done = fleet.catch_up()

    letters = fleet.records("dead-letters")
    assert [(letter.key, letter.value) for letter in letters] == [
        (b"early", b"\x00junk"),
        (b"noisy", b"{}"),
        hurt[1],
        (None, b""),
    ]
    assert [headers(letter)["offset"] for letter in letters] == ["0", "2", "8", "17"]
    assert all("not one zstd frame" in headers(letter)["reason"] for letter in letters)
    assert done.stderr.count("goes to") == 4

    # The record with no key may have been any cluster's.
    assert fleet.gaps("noisy") == fleet.gaps("early") == ["unreadable", "unreadable"]
    assert fleet.gaps("hurt") == ["unreadable", "lost-records", "unreadable"]
    assert fleet.gaps("after") == []
    assert [alarms(fleet, name) for name in ("noisy", "early", "after", "hurt")] == [["requeue-miss"]] * 3 + [[]]


def test_records_that_retention_removed_are_a_gap_and_no_alarm(fleet):
    """The pod fits and waits when the records end. What is removed might have been its binding."""
    fleet.create_events_topic()
    records = watched("default")
    fleet.produce(*records[:2], *watched("silent")[:2])
    fleet.catch_up()
    fleet.produce(records[2], records[3], records[4])
    fleet.remove_records(before=6)

    assert "removed offsets 4 to 5" in fleet.catch_up().stderr
    assert fleet.gaps("default") == ["retention", "lost-records"]
    assert fleet.gaps("silent") == ["retention"]
    assert fleet.events()[-1] == list(recording(MISS))[-1]
    assert alarms(fleet, "default") == []


def test_a_partition_that_has_lost_its_tail_is_a_gap_and_its_offsets_are_read_anew(fleet):
    """One broker cannot hold an unclean election, so the store is put ahead of the partition."""
    fleet.create_events_topic()
    records = watched("default")
    fleet.produce(*records[:2])
    fleet.catch_up()
    path = fleet.store / "kafka" / f"{fleet.topic('events')}-0.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"offset": 50}))

    worker = fleet.worker()
    worker.says("ends at offset 2, and had been read to 50")
    fleet.produce(*records[2:])
    worker.until(lambda: fleet.events()[-1] == list(recording(MISS))[-1])
    assert worker.stop() == 0
    assert (fleet.gaps(), alarms(fleet, "default")) == (["truncated"], [])


def test_a_recreated_topic_is_read_from_its_start_even_if_it_is_longer_than_the_old(fleet):
    fleet.create_events_topic()
    records = watched("default")
    fleet.produce(*records[:2])
    fleet.catch_up()

    fleet.delete_events_topic()
    fleet.create_events_topic()
    fleet.produce(*records[2:])
    worker = fleet.worker()
    worker.says("was recreated")
    worker.until(lambda: alarms(fleet, "default"))
    worker.until(lambda: fleet.events() == list(recording(MISS)))

    fleet.delete_events_topic()
    worker.says("Joining the group again")
    fleet.send("later", recording(MISS))
    worker.until(lambda: alarms(fleet, "later"))
    assert worker.stop() == 0


def test_records_that_belong_to_no_history_are_refused_with_the_cause(fleet):
    fleet.send("default", recording(MISS))
    fleet.catch_up()
    before = fleet.events()

    other = EventRecord(VERSION, "default", Origin("publish", "other"), 0, list(recording("miss-zone-removed")))
    fleet.produce((b"default", encode(other)))
    fleet.admin(lambda admin: admin.create_partitions({fleet.topic("events"): NewPartitions(2)}))
    eventually(
        lambda: len(fleet.admin(lambda admin: admin.describe_topics([fleet.topic("events")]))[0]["partitions"]) == 2
    )
    fleet.produce(watched("default")[0], partition=1)
    done = fleet.catch_up()

    reasons = sorted(headers(letter)["reason"] for letter in fleet.records("dead-letters"))
    assert [reason[:25] for reason in reasons] == ["cluster default is read f", "two clusters use this nam"]
    assert all(reason in done.stderr for reason in reasons)
    assert fleet.events() == before


def test_publish_refuses_what_a_worker_would_and_sends_none_of_it(fleet):
    fleet.create_events_topic()
    fleet.produce(*watched("live"))
    fleet.send("files", recording(MISS))
    fleet.send("files", recording(MISS))  # a repeat is passed over, not refused
    sent = len(fleet.records("events"))

    overlapping = [replace(event, epoch="another-file") for event in recording(MISS)]
    for cluster, events, cause in [
        ("live", recording(MISS), "a watcher feeds this cluster"),
        ("files", recording("miss-zone-removed"), "two clusters use this name"),
        ("files", overlapping, "the history has reached"),
        ("new", [replace(overlapping[0], time=-1)], "out of range"),
    ]:
        with pytest.raises(UserError, match=cause):
            fleet.send(cluster, events)
    refused = fleet.publish(RECORDINGS / MISS / "watch.jsonl.gz", "--cluster", "live", status=2)
    assert "the workers would refuse these files" in refused.stderr
    assert len(fleet.records("events")) == sent

    assert fleet.send("files", [replace(event, time=event.time + 60 * MINUTE) for event in overlapping])
    fleet.catch_up()
    assert fleet.records("dead-letters") == []


def test_publish_refuses_a_cluster_that_new_partitions_have_moved(fleet):
    fleet.create_events_topic(partitions=2)
    elsewhere = 1 - Topic("", "", 2).partition_of("default")
    fleet.produce(*watched("default"), partition=elsewhere)
    with pytest.raises(UserError, match=f"is read from partition {elsewhere}"):
        fleet.send("default", recording(MISS))


def test_a_created_topic_has_its_own_min_insync_replicas(fleet):
    fleet.send("default", recording(MISS))
    topic = ConfigResource(ConfigResourceType.TOPIC, fleet.topic("events"), {"min.insync.replicas": None})
    (response,) = fleet.admin(lambda admin: admin.describe_configs([topic]))
    (entry,) = response.to_object()["resources"][0]["config_entries"]
    set_on_the_topic = 1
    assert (entry["config_value"], entry["config_source"]) == ("1", set_on_the_topic)


@pytest.mark.parametrize(
    ("replicas", "in_sync", "advice"), [(1, "1", []), (3, "2", []), (3, "1", ["2"]), (5, "1", ["3"])]
)
def test_a_replicated_topic_that_acknowledges_one_copy_is_warned_of(fleet, caplog, replicas, in_sync, advice):
    fleet.create_events_topic(min_insync_replicas=in_sync, max_message_bytes="8388608")
    fleet.records("events")  # waits until the broker knows the topic
    settings = KafkaSettings(((HOST, fleet.broker.ports["PLAINTEXT"]),))
    asyncio.run(check_events_topic(settings, Topic(fleet.topic("events"), "", 1, replicas)))
    assert re.findall(r"set min.insync.replicas=(\d)", caplog.text) == advice


def test_a_compacted_topic_is_refused(fleet):
    fleet.create_events_topic(cleanup_policy="compact")
    assert "is compacted" in fleet.publish(RECORDINGS / MISS / "watch.jsonl.gz", status=2).stderr
    assert fleet.records("events") == []


def test_a_record_that_the_topic_will_not_take_fails_the_publish(fleet):
    fleet.create_events_topic(max_message_bytes="1000")
    done = fleet.publish(RECORDINGS / MISS / "watch.jsonl.gz", status=2)
    assert "raise the topic's max.message.bytes" in done.stderr.splitlines()[-1]
