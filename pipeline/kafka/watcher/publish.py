"""`publish`: the events of files into the events topic."""

import itertools
import time
from collections.abc import Callable, Iterator

from pipeline.errors import UserError
from pipeline.kafka.client.connection import retry_until_available
from pipeline.kafka.client.producer import Producer
from pipeline.kafka.client.settings import KafkaSettings
from pipeline.kafka.client.tasks import background
from pipeline.kafka.client.topics import ensure_events_topic
from pipeline.kafka.watcher.buffer import RecordBuffer, new_origin, send_buffer
from pipeline.kafka.watcher.preflight import read_preflight
from pipeline.kafka.wire.records import pinned_uid
from streams.events import Event

_LOOKAHEAD_EVENTS = 20_000
_STEP_EVENTS = 200
_AHEAD_BYTES = 1 << 20
_LEAST_PATIENCE_SECONDS = 5


async def publish(settings: KafkaSettings, cluster: str, events: Iterator[Event], alert: bool = False) -> int:
    """Returns the number of events, once the broker has acknowledged them all."""
    # With the cluster's uid on the first record, a worker can refuse another cluster's file before it folds any of it.
    first = list(itertools.islice(events, _LOOKAHEAD_EVENTS))
    if not first:
        raise UserError("the files hold nothing about scheduling, so there is nothing to publish")
    topic = await retry_until_available(settings, lambda: ensure_events_topic(settings))
    preflight = await read_preflight(settings, topic, cluster)
    buffer = RecordBuffer(cluster, new_origin("publish", pinned_uid(first), alert), preflight.check)
    producer = Producer(settings, topic)
    events = itertools.chain(first, events)
    count = 0

    async def wait_until(done: Callable[[], bool]) -> None:
        last_progress = time.monotonic()
        while not done():
            if await buffer.progress(0.2):
                last_progress = time.monotonic()
            check_sender()
            if time.monotonic() - last_progress > max(settings.wait_seconds, _LEAST_PATIENCE_SECONDS):
                raise UserError(
                    f"Kafka has stopped acknowledging records: {producer.failure or 'no answer'}; "
                    "publishing the same files again is safe"
                )

    async with background(send_buffer(buffer, producer)) as check_sender:
        while step := list(itertools.islice(events, _STEP_EVENTS)):
            buffer.add(step)
            count += len(step)
            # Reading blocks the loop, and stdin may for long, so nothing is left in flight meanwhile.
            if buffer.size > _AHEAD_BYTES:
                await wait_until(lambda: buffer.empty)
        await wait_until(lambda: buffer.empty)
    if producer.topic.id != topic.id:
        raise UserError(f"the topic {topic.name} was recreated meanwhile: publish the same files again")
    return count
