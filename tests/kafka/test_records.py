import json

import msgspec
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.kafka.watcher.buffer import RecordBuffer, new_origin
from pipeline.kafka.wire.records import MAX_PLAIN_BYTES, TARGET_BYTES, Unreadable, decode
from streams.events import ADDED, Event

# Topics outlive releases, so this record must stay readable.
VERSION_1 = {
    "version": 1,
    "cluster": "prod",
    "origin": {"command": "watch", "id": "5f2c", "host": "watcher-0", "cluster_uid": "u-1"},
    "number": 7,
    "events": [
        {"time": 5, "type": "ADDED", "kind": "Node", "name": "n1", "object": {"a": "é"}, "epoch": "e", "seq": 9}
    ],
}


def packed(**changes):
    return zstandard.compress(json.dumps(VERSION_1 | changes).encode())


def test_a_record_of_version_1_is_read():
    batch = decode(b"prod", packed())
    assert json.loads(msgspec.json.encode(batch)) == VERSION_1


def test_fields_that_a_later_release_adds_are_passed_over():
    batch = decode(b"prod", packed(added=1, events=[{"time": 5, "type": "TICK", "added": 1}]))
    assert batch.events == [Event(5, "TICK")]


def test_a_streamed_frame_with_no_stated_size_is_read():
    compressor = zstandard.ZstdCompressor(write_content_size=False)
    assert decode(b"prod", compressor.compress(json.dumps(VERSION_1).encode())).number == 7


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        pytest.param(b"prod", None, "not one zstd frame", id="tombstone"),
        pytest.param(b"prod", b"\xff\x00junk", "not one zstd frame", id="junk"),
        pytest.param(b"prod", packed()[:-9], "not one zstd frame", id="cut"),
        pytest.param(b"prod", packed() + packed(), "not one zstd frame", id="two frames"),
        pytest.param(b"prod", zstandard.compress(b" " * (MAX_PLAIN_BYTES + 1)), "more than 32 MiB", id="huge"),
        pytest.param(b"prod", zstandard.compress(b"[]"), "not a batch", id="wrong shape"),
        pytest.param(b"prod", zstandard.compress(b'{"x":' + b"[" * 100_000), "not a batch", id="deep"),
        pytest.param(b"prod", zstandard.compress(b'{"x":"\xff"}'), "not a batch", id="not UTF-8"),
        pytest.param(b"prod", zstandard.compress(json.dumps(VERSION_1, indent=1).encode()), "one line", id="indented"),
        pytest.param(b"prod", packed(events=[]), "not a batch", id="no events"),
        pytest.param(b"prod", packed(events=[{"time": 1 << 62, "type": "TICK"}]), "out of range", id="time"),
        pytest.param(b"prod", packed(version=2), "version is 2", id="newer"),
        pytest.param(b"prod", packed(version=2, events="changed"), "version is 2", id="newer and reshaped"),
        pytest.param(b"other", packed(), "the key", id="another key"),
        pytest.param(None, packed(), "the key", id="no key"),
        pytest.param(b"../up", packed(cluster="../up"), "the key", id="no cluster's name"),
    ],
)
def test_what_cannot_be_read_gives_its_reason(key, value, reason):
    with pytest.raises(Unreadable, match=reason):
        decode(key, value)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data())
def test_a_damaged_record_is_read_or_unreadable_and_nothing_else(data):
    text = bytearray(json.dumps(VERSION_1).encode())
    start = data.draw(st.integers(0, len(text)))
    text[start : start + data.draw(st.integers(0, 5))] = data.draw(st.binary(max_size=5))
    try:
        batch = decode(b"prod", zstandard.compress(bytes(text)))
    except Unreadable:
        return
    assert batch.cluster == "prod"


async def test_a_spool_packs_events_in_order_into_numbered_records_of_bounded_size():
    events = [Event(n, ADDED, "Pod", object=msgspec.Raw(b'"%s"' % (b"x" * 5000)), seq=n) for n in range(1000)]
    buffer = RecordBuffer("prod", new_origin("publish", None))
    buffer.add(events)
    values = []
    while not buffer.empty:
        values.append(await buffer.oldest())
        buffer.acknowledge()
    batches = [decode(b"prod", value) for value in values]
    assert [event for batch in batches for event in batch.events] == events
    assert [batch.number for batch in batches] == list(range(6))
    assert max(len(zstandard.decompress(value)) for value in values) <= TARGET_BYTES
    assert buffer.size == 0
