"""Tells `publish` which records a worker would refuse, before they are sent.

No worker need be running, so none can be asked. But validation depends only on a cluster's earlier records, so the same
rules give the same answer here, as far as the topic still holds those records.
"""

import asyncio
import contextlib
import logging

from aiokafka.errors import TopicAuthorizationFailedError

from pipeline.errors import UserError
from pipeline.kafka.client.connection import BROKER_ERRORS, describe
from pipeline.kafka.client.offsets import Offsets, open_offsets
from pipeline.kafka.client.settings import KafkaSettings
from pipeline.kafka.client.topics import Topic
from pipeline.kafka.wire.records import EventRecord, Unreadable, decode, pinned_uid
from pipeline.kafka.wire.validation import OriginState, RecordValidator, Refused, wrong_partition

log = logging.getLogger(__name__)

# A partition can hold many gigabytes of other clusters' records, so only the newest are read.
_OWN_PARTITION_RECORDS = 100_000
_OTHER_PARTITION_RECORDS = 1_000
_READ_SECONDS = 120


class Preflight:
    def __init__(self, cluster: str) -> None:
        self._key = cluster.encode()
        self._validator = RecordValidator()
        self._time = 0
        self._uid: str | None = None

    @property
    def is_watched(self) -> bool:
        return bool(self._validator.watcher)

    def add_earlier(self, value: bytes | None) -> None:
        """Takes a record that is in the topic already."""
        with contextlib.suppress(Unreadable, Refused):
            record = decode(self._key, value)
            # Records before the first that is read here were not lost to the worker.
            self._validator.origins.setdefault(record.origin.id, OriginState(next_number=record.number))
            self._validate(record)

    def check(self, value: bytes) -> None:
        """Takes the next record to be sent. Raises UserError if a worker would make it a dead letter."""
        try:
            self._validate(decode(self._key, value))
        except (Unreadable, Refused) as reason:
            raise _refusal(reason) from None

    def _validate(self, record: EventRecord) -> None:
        if events := self._validator.validate(record, self._time, self._uid):
            self._time, self._uid = events[-1].time, self._uid or pinned_uid(events)


def _refusal(reason: Exception) -> UserError:
    return UserError(f"the workers would refuse these files, as {reason}")


async def read_preflight(settings: KafkaSettings, topic: Topic, cluster: str) -> Preflight:
    """A topic that cannot be read counts as empty, with a warning: publishing needs only the right to write."""
    try:
        async with asyncio.timeout(_READ_SECONDS), open_offsets(settings) as offsets:
            return await _read(offsets, topic, cluster)
    except BROKER_ERRORS as error:
        cause = "that needs Read on it" if isinstance(error, TopicAuthorizationFailedError) else describe(error)
        log.warning("Cannot check in %s that the workers will take these files: %s", topic.name, cause)
        return Preflight(cluster)


async def _read(offsets: Offsets, topic: Topic, cluster: str) -> Preflight:
    preflight, key, own = Preflight(cluster), cluster.encode(), topic.partition_of(cluster)
    extents = await offsets.extents(topic)
    whole = extents.pop(own)
    newest, is_new = whole.newest(_OWN_PARTITION_RECORDS), True
    async for value in offsets.values(topic, own, newest, key):
        is_new = False
        preflight.add_earlier(value)
        if preflight.is_watched:  # no later record changes the answer
            break
    if is_new and newest != whole:
        log.warning("The files are checked only against the partition's newest %d records", _OWN_PARTITION_RECORDS)
    elif is_new:  # adding partitions moves a cluster
        for partition, extent in extents.items():
            async for _ in offsets.values(topic, partition, extent.newest(_OTHER_PARTITION_RECORDS), key):
                raise _refusal(wrong_partition(cluster, partition))
    return preflight
