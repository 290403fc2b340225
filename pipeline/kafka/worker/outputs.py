"""What a worker writes to Kafka: findings, and the records that it could not use."""

import asyncio
import itertools
from typing import Final, NamedTuple

import msgspec

from pipeline.kafka.client.producer import Outgoing, Producer, TooLarge
from pipeline.store.write.writer import ClusterWriter
from streams.findings import Finding

FINDINGS_VERSION: Final = 1
FINDINGS_CONSUMER: Final = "kafka:findings"

_FINDINGS_AT_ONCE = 500
_KEPT_OF_TOO_LARGE = 1024


class Incoming(NamedTuple):
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


def finding_record(finding: Finding, quiet: bool) -> Outgoing:
    headers = [("version", b"%d" % FINDINGS_VERSION), ("quiet", b"true" if quiet else b"false")]
    return Outgoing(finding.cluster.encode(), msgspec.json.encode(finding), headers)


class FindingsTopic:
    """Sends the writers' outboxes. An entry is acknowledged after Kafka has it, so delivery is at least once."""

    def __init__(self, producer: Producer) -> None:
        self._producer = producer
        self._writers: dict[str, ClusterWriter] = {}

    def attach(self, writer: ClusterWriter) -> None:
        writer.outbox.subscribe(FINDINGS_CONSUMER, quiet_too=True)
        self._writers[writer.cluster] = writer

    def detach(self, writer: ClusterWriter) -> None:
        del self._writers[writer.cluster]

    @property
    def drained(self) -> bool:
        return not any(writer.outbox.pending(FINDINGS_CONSUMER) for writer in self._writers.values())

    async def deliver(self) -> None:
        """Runs until it is cancelled."""
        while True:
            for cluster in list(self._writers):
                await self._deliver_some(cluster)
            await asyncio.sleep(0.2 if self.drained else 0)

    async def _deliver_some(self, cluster: str) -> None:
        writer = self._writers.get(cluster)
        if writer and (entries := list(itertools.islice(writer.outbox.pending(FINDINGS_CONSUMER), _FINDINGS_AT_ONCE))):
            await self._producer.send([finding_record(entry.finding, entry.quiet) for entry in entries], cluster)
            if self._writers.get(cluster) is writer:
                writer.outbox.acknowledge(FINDINGS_CONSUMER, entries[-1].seq)


async def send_dead_letter(producer: Producer, record: Incoming, reason: str) -> None:
    source = f"{record.topic}/{record.partition}"
    headers = [
        ("reason", reason.encode(errors="replace")),
        ("topic", record.topic.encode()),
        ("partition", b"%d" % record.partition),
        ("offset", b"%d" % record.offset),
    ]
    value = record.value or b""  # aiokafka cannot send a record that has neither key nor value
    try:
        await producer.send([Outgoing(record.key, value, headers)], source)
    except TooLarge:
        key, value = record.key and record.key[:_KEPT_OF_TOO_LARGE], value[:_KEPT_OF_TOO_LARGE]
        await producer.send([Outgoing(key, value, [*headers, ("truncated", b"true")])], source)
