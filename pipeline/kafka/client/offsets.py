"""Asks the broker what a partition holds, outside the workers' group."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition

from pipeline.kafka.client.connection import stop_consumer
from pipeline.kafka.client.settings import KafkaSettings
from pipeline.kafka.client.topics import Topic, find_topic


class OffsetRange(NamedTuple):
    beginning: int
    end: int

    def newest(self, count: int) -> "OffsetRange":
        return OffsetRange(max(self.beginning, self.end - count), self.end)


class Offsets:
    def __init__(self, settings: KafkaSettings, consumer: Any) -> None:
        self._settings = settings
        self._consumer = consumer

    async def topic(self) -> Topic | None:
        return await find_topic(self._consumer._client, self._settings.events_topic)

    async def extents(self, topic: Topic) -> dict[int, OffsetRange]:
        partitions = [TopicPartition(topic.name, number) for number in range(topic.partitions)]
        beginnings = await self._consumer.beginning_offsets(partitions)
        ends = await self._consumer.end_offsets(partitions)
        return {each.partition: OffsetRange(beginnings[each], ends[each]) for each in partitions}

    async def values(
        self, topic: Topic, partition: int, extent: OffsetRange, key: bytes
    ) -> AsyncIterator[bytes | None]:
        """The values of the records in the extent that have this key."""
        place, position = TopicPartition(topic.name, partition), extent.beginning
        self._consumer.assign([place])
        self._consumer.seek(place, position)
        while position < extent.end:
            for record in (await self._consumer.getmany(timeout_ms=200)).get(place, ()):
                if record.key == key:
                    yield record.value
            position = await self._consumer.position(place)

    async def next_record(self, topic: Topic, partition: int, offset: int) -> tuple[int, OffsetRange]:
        """The offset of the first record from `offset` on, or the end. Transaction markers take offsets too."""
        extent = (await self.extents(topic))[partition]
        if max(offset, extent.beginning) >= extent.end:
            return max(offset, extent.end), extent
        place = TopicPartition(topic.name, partition)
        async with _consumer(self._settings) as consumer:
            consumer.assign([place])
            consumer.seek(place, max(offset, extent.beginning))
            while True:
                if records := await consumer.getmany(timeout_ms=200, max_records=1):
                    return records[place][0].offset, extent
                if (position := await consumer.position(place)) >= extent.end:
                    return position, extent


@contextlib.asynccontextmanager
async def _consumer(settings: KafkaSettings) -> AsyncIterator[Any]:
    consumer = AIOKafkaConsumer(enable_auto_commit=False, auto_offset_reset="none", **settings.client_options())
    try:
        await consumer.start()
        yield consumer
    finally:
        await stop_consumer(consumer)


@contextlib.asynccontextmanager
async def open_offsets(settings: KafkaSettings) -> AsyncIterator[Offsets]:
    async with _consumer(settings) as consumer:
        yield Offsets(settings, consumer)
