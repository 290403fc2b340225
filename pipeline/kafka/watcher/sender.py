"""Moves a buffer's records to the events topic, in order, one at a time."""

import asyncio
import time

from pipeline.kafka.client.producer import Outgoing, Producer
from pipeline.kafka.watcher.buffer import RecordBuffer

_CHECK_TOPIC_SECONDS = 5


async def send_buffer(buffer: RecordBuffer, producer: Producer, linger_seconds: float = 0) -> None:
    """Runs until it is cancelled."""
    checked = time.monotonic()
    try:
        while True:
            value = await buffer.oldest()
            if time.monotonic() - checked > _CHECK_TOPIC_SECONDS:
                await producer.check_topic()
                checked = time.monotonic()
            await producer.send([Outgoing(buffer.cluster.encode(), value)], buffer.cluster)
            buffer.acknowledge()
            if not buffer.backlog:
                await asyncio.sleep(linger_seconds)
    finally:
        await producer.close()
