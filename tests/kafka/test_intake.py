import asyncio
import random

import msgspec

from pipeline.kafka.watcher.buffer import RecordBuffer, new_origin
from pipeline.kafka.watcher.watch import Intake
from pipeline.kafka.wire.records import TARGET_BYTES, decode
from streams.events import GAP, MODIFIED, Event

LIMIT = 2_000_000


def batches(count):
    noise = random.Random(1)
    for seq in range(count):
        yield [Event(seq, MODIFIED, "Pod", object=msgspec.Raw(f'"{noise.randbytes(50_000).hex()}"'), seq=seq)]


async def drain(buffer):
    events = []
    while not buffer.empty:
        events += decode(b"prod", await buffer.oldest()).events
        buffer.acknowledge()
        await asyncio.sleep(0)
    return events


async def test_past_the_bound_events_are_dropped_behind_a_gap_and_listed_again_when_there_is_room():
    buffer, relists = RecordBuffer("prod", new_origin("watch", None)), []
    intake = Intake(buffer, LIMIT, lambda reason, _: relists.append(reason), patience_seconds=0.01)
    for events in batches(300):
        await intake.accept(events)
        assert buffer.size < LIMIT + TARGET_BYTES
    assert relists == []

    *kept, gap = await drain(buffer)
    assert [event.seq for event in kept] == list(range(len(kept)))
    assert (gap.type, gap.kind, gap.time) == (GAP, "*", len(kept))
    await intake.accept(next(batches(1)))
    assert (relists, buffer.empty, intake.dropping) == (["overflow"], True, False)


async def test_a_list_larger_than_the_bound_waits_for_a_slow_broker():
    buffer, relists = RecordBuffer("prod", new_origin("watch", None)), []
    intake = Intake(buffer, LIMIT, lambda reason, _: relists.append(reason))

    async def watch():
        for events in batches(300):
            await intake.accept(events)

    watching, sent = asyncio.create_task(watch()), []
    while not watching.done():
        await asyncio.sleep(0.01)
        sent += await drain(buffer)
    sent += await drain(buffer)
    assert ([event.seq for event in sent], relists) == (list(range(300)), [])
