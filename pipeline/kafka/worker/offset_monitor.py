"""Compares the worker's offsets with the broker's, to measure lag and to notice lost records or a new topic."""

import asyncio
import logging
import time

from pipeline.kafka.client.connection import BROKER_ERRORS, describe, raise_if_refused
from pipeline.kafka.client.offsets import OffsetRange, Offsets
from pipeline.kafka.client.topics import Topic
from pipeline.kafka.worker.member import GroupMember, Rejoin

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 2
_ANSWER_SECONDS = 10


class OffsetMonitor:
    def __init__(self, topic: Topic, offsets: Offsets, member: GroupMember, extents: dict[int, OffsetRange]) -> None:
        self.extents = extents
        self.failure = ""
        self.answered_at = time.monotonic()
        self._topic = topic
        self._offsets = offsets
        self._member = member
        self._owed: dict[int, int] = {}  # the offsets that had records behind them at the last look

    async def run(self) -> None:
        """Ends only by raising."""
        while True:
            await asyncio.sleep(_INTERVAL_SECONDS)
            handled = self._member.handled
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    await self._look()
            except BROKER_ERRORS as error:
                raise_if_refused(error)
                if self._member.handled != handled:  # records flow, so it is this worker that had no time to listen
                    self.answered_at = time.monotonic()
                    continue
                if not self.failure:
                    log.warning("Kafka does not answer, and the worker keeps trying: %s", describe(error))
                self.failure = describe(error)
            else:
                if self.failure:
                    log.info("Kafka answers again")
                self.failure, self.answered_at = "", time.monotonic()

    async def _look(self) -> None:
        # Read first: an offset from after the answer may rightly be past the end that it gives.
        before = {reader: reader.offset for reader in self._member.readers.values()}
        topic = await self._offsets.topic()
        if topic is None or topic.id != self._topic.id:
            raise Rejoin(f"the topic {self._topic.name} was deleted")
        if topic.partitions != self._topic.partitions:
            raise Rejoin(f"the topic {topic.name} now has {topic.partitions} partitions")
        self.extents = await self._offsets.extents(topic)
        stalled, self._owed = self._owed, {}
        for reader, offset in before.items():
            if self._member.readers.get(reader.partition) is not reader or self._member.failure:
                continue
            beginning, end = self.extents[reader.partition]
            if offset > end and await self._offsets.topic() == topic:
                self._member.fall_back(reader, end)
            elif reader.offset < end:
                self._owed[reader.partition] = reader.offset
                if reader.offset < beginning or stalled.get(reader.partition) == reader.offset:
                    await self._member.skip_missing(reader)
