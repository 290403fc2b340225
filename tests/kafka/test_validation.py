import json

import msgspec
import pytest

from pipeline.kafka.wire.records import VERSION, EventRecord, Origin
from pipeline.kafka.wire.validation import RecordValidator, Refused
from streams.events import GAP, LISTED, TICK, Event
from streams.timestamps import SECOND


class Cluster:
    """Stores and reloads the admission at every record, as a worker that keeps crashing would."""

    def __init__(self, uid=None):
        self.validator, self.time, self.uid = RecordValidator(), 0, uid

    def take(self, command, origin, number, events, uid=None):
        batch = EventRecord(VERSION, "prod", Origin(command, origin, cluster_uid=uid), number, events)
        try:
            admitted = self.validator.validate(batch, self.time, self.uid)
        finally:
            self.validator = msgspec.json.decode(msgspec.json.encode(self.validator), type=RecordValidator)
        self.time = admitted[-1].time if admitted else self.time
        return [json.loads(bytes(e.object))["reason"] if e.type == GAP else e.type for e in admitted]

    def tick(self, watcher, number, second, uid=None):
        return self.take("watch", watcher, number, [Event(second * SECOND, TICK)], uid)

    def publish(self, run, number, file, seqs, second=100):
        return self.take("publish", run, number, [Event(second * SECOND, LISTED, epoch=file, seq=n) for n in seqs])


def test_a_record_that_was_sent_twice_counts_once():
    cluster = Cluster()
    assert [cluster.tick("a", number, 100 + number) for number in (0, 1, 1, 0, 2)] == [[TICK], [TICK], [], [], [TICK]]


def test_missing_records_blind_the_cluster():
    cluster = Cluster()
    cluster.tick("a", 0, 100)
    assert cluster.tick("a", 4, 104) == ["lost-records", TICK]


def test_the_gap_is_dated_at_the_last_event_so_that_no_deadline_passes_before_it():
    batch = EventRecord(VERSION, "prod", Origin("watch", "a"), 9, [Event(500, TICK)])
    assert [event.time for event in RecordValidator().validate(batch, 100, None)] == [100, 500]


def test_after_a_record_that_was_only_unreadable_the_stream_resumes():
    cluster = Cluster()
    cluster.tick("a", 0, 100)
    cluster.validator.unreadable = 1
    assert cluster.tick("a", 2, 102) == ["lost-records", "RESUMED", TICK]


def test_a_new_watcher_replaces_the_old_and_the_streams_never_mix(caplog):
    cluster = Cluster()
    cluster.tick("old", 0, 100)
    for number in range(60):
        assert cluster.tick("new", number, 101 + number) == [TICK]
        assert cluster.tick("old", number + 1, 201 + number) == []  # its clock is far ahead
    assert caplog.text.count("two watchers") == 1


def test_when_the_followed_watcher_dies_the_other_takes_over_behind_a_gap():
    cluster = Cluster()
    cluster.tick("old", 0, 100)
    cluster.tick("new", 0, 101)
    admitted = [cluster.tick("old", number, 101 + number) for number in range(1, 18)]
    assert admitted == [[]] * 15 + [["second-watcher", TICK], [TICK]]


def test_time_does_not_go_back_with_a_new_watchers_clock():
    cluster = Cluster()
    cluster.tick("a", 0, 100)
    assert cluster.tick("b", 0, 90) == [TICK]
    assert cluster.time == 100 * SECOND


def test_another_cluster_under_the_same_name_is_refused_and_displaces_no_one():
    cluster = Cluster(uid="first")
    cluster.tick("a", 0, 100, uid="first")
    for number in range(2):
        with pytest.raises(Refused, match=r"two clusters.*first and second"):
            cluster.tick("b", number, 101, uid="second")
    assert cluster.tick("a", 1, 102, uid="first") == [TICK]


def test_a_retried_publish_adds_only_what_the_first_did_not_send():
    cluster = Cluster()
    cluster.publish("first", 0, "file", [0, 1, 2])
    assert cluster.publish("retry", 0, "file", [0, 1]) == []
    assert cluster.publish("retry", 1, "file", [2, 3]) == [LISTED]


def test_older_files_are_refused_to_their_end():
    cluster = Cluster()
    cluster.publish("a", 0, "tuesday", [0], second=1000)
    for number, second in enumerate((500, 2000)):
        with pytest.raises(Refused, match="publish overlapping files in one command"):
            cluster.publish("b", number, "monday", [number], second)


def test_files_may_come_before_a_watcher_but_not_after():
    cluster = Cluster()
    cluster.publish("a", 0, "backfill", [0])
    assert cluster.tick("watcher", 0, 200) == [TICK]
    with pytest.raises(Refused, match="a watcher feeds this cluster"):
        cluster.publish("b", 0, "late", [0], second=300)


def test_what_is_remembered_is_bounded():
    cluster = Cluster()
    for run in range(400):
        cluster.publish(f"run-{run}", 0, f"file-{run}", [0])
    assert (len(cluster.validator.origins), len(cluster.validator.files)) == (32, 256)
