"""An idempotent producer that retries for as long as the broker is away."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer, errors

from pipeline.errors import UserError
from pipeline.kafka.client.connection import BROKER_ERRORS, check_connection, describe, raise_if_refused
from pipeline.kafka.client.settings import KafkaSettings
from pipeline.kafka.client.topics import Topic, ensure_topic, find_topic
from pipeline.kafka.wire.records import MAX_RECORD_BYTES

log = logging.getLogger(__name__)

# An idempotent aiokafka producer retries for ever, also where only a new connection or a new topic can help.
_SEND_SECONDS = 20
_SLOWEST_BYTES_PER_SECOND = 50_000


class Outgoing(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()


class TooLarge(UserError):
    pass


class Producer:
    """Writes to one topic, for one task at a time. After a reconnection a record may be written twice."""

    def __init__(self, settings: KafkaSettings, topic: Topic) -> None:
        self.topic = topic  # replaced when the topic turns out to have been recreated
        self.failure = ""  # why the last attempt failed, until one succeeds
        self._settings = settings
        self._producer: Any = None

    async def send(self, records: Sequence[Outgoing], partition_key: str) -> None:
        """Returns once every in-sync replica has them. Raises only UserError, for what retrying cannot mend."""
        seconds = _SEND_SECONDS + sum(len(record.value or b"") for record in records) / _SLOWEST_BYTES_PER_SECOND
        while True:
            try:
                async with asyncio.timeout(seconds):
                    await self._attempt(records, partition_key)
            except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError):
                size = max(len(record.value or b"") for record in records)
                raise TooLarge(
                    f"a record of {size} B is too large for {self.topic.name}: raise the topic's max.message.bytes"
                ) from None
            except BROKER_ERRORS as error:
                raise_if_refused(error)
                if not self.failure:
                    log.warning("Cannot write to %s, and keep trying: %s", self.topic.name, describe(error))
                self.failure = describe(error)
                await self.close()
                await asyncio.sleep(0.5)
            else:
                if self.failure:
                    log.info("Writing to %s again", self.topic.name)
                self.failure = ""
                return

    async def _attempt(self, records: Sequence[Outgoing], partition_key: str) -> None:
        if self._producer is None:
            await self._connect()
        partition = self.topic.partition_of(partition_key)
        if partition not in await self._producer.partitions_for(self.topic.name):
            raise errors.UnknownTopicOrPartitionError(self.topic.name)
        receipts = [
            await self._producer.send(self.topic.name, value, key, partition, headers=list(headers))
            for key, value, headers in records
        ]
        await asyncio.gather(*receipts)

    async def _connect(self) -> None:
        await check_connection(self._settings)
        topic = await ensure_topic(self._settings, self.topic.name)
        # Partitions added to the same topic do not move a running origin, as that would break its order.
        if topic.id != self.topic.id:
            self.topic = topic
        self._producer = AIOKafkaProducer(
            enable_idempotence=True, max_request_size=MAX_RECORD_BYTES, **self._settings.client_options()
        )
        await self._producer.start()

    async def check_topic(self) -> None:
        """Closes the connection if the topic was deleted or recreated, so that the next send reconnects."""
        if self._producer is not None:
            with contextlib.suppress(*BROKER_ERRORS):
                async with asyncio.timeout(2):
                    topic = await find_topic(self._producer.client, self.topic.name)
                if topic is None or topic.id != self.topic.id:
                    await self.close()

    async def close(self) -> None:
        """Abandons what is not acknowledged."""
        producer, self._producer = self._producer, None
        if producer is not None:
            with contextlib.suppress(*BROKER_ERRORS):
                async with asyncio.timeout(1):
                    await producer.stop()
                    return
            # stop() flushes first, which has no end while the broker is away.
            if producer._sender.sender_task:
                producer._sender.sender_task.cancel()
            await producer.client.close()
