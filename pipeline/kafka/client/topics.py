"""Creates topics, and asks the broker about them."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from aiokafka import AIOKafkaClient, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.partitioner import murmur2

from pipeline.errors import UserError
from pipeline.kafka.client.metadata import TopicMetadataRequest
from pipeline.kafka.client.settings import KafkaSettings
from pipeline.kafka.wire.records import MAX_RECORD_BYTES
from streams.wording import counted

log = logging.getLogger(__name__)

_LARGEST_OBJECT_BYTES = 2 << 20
_DEFAULT_REPLICAS = 3


@dataclass(frozen=True)
class Topic:
    name: str
    id: str
    partitions: int
    replicas: int = field(default=1, compare=False)

    def partition_of(self, cluster: str) -> int:
        """As Kafka's Java client places a key."""
        return int(murmur2(cluster.encode()) & 0x7FFFFFFF) % self.partitions


@contextlib.asynccontextmanager
async def connected(settings: KafkaSettings) -> AsyncIterator[Any]:
    client = AIOKafkaClient(**settings.client_options())
    try:
        await client.bootstrap()
        yield client
    finally:
        await client.close()


async def find_topic(client: Any, name: str) -> Topic | None:
    node = client.get_random_node()
    if node is None:
        raise errors.NodeNotReadyError("no broker is known yet")
    try:
        response = await client.send(node, TopicMetadataRequest(name))
    except NotImplementedError:
        raise UserError("the broker is too old: Kafka 2.8 or newer is needed, for its topic ids") from None
    (topic,) = response.to_object()["topics"]
    error = errors.for_code(topic["error_code"])
    if error is errors.UnknownTopicOrPartitionError:
        return None
    if error is not errors.NoError:
        raise error(name)
    halves = (topic[half].to_bytes(8, signed=True).hex() for half in ("id_high", "id_low"))
    replicas = min((len(partition["replicas"]) for partition in topic["partitions"]), default=1)
    return Topic(name, "".join(halves), len(topic["partitions"]), replicas)


async def ensure_topic(settings: KafkaSettings, name: str) -> Topic:
    async with connected(settings) as client:
        topic = await find_topic(client, name)
        if topic is None:
            await _create(settings, name)
        while topic is None:  # a broker learns of a new topic a moment after the controller
            await asyncio.sleep(0.05)
            topic = await find_topic(client, name)
    return topic


@contextlib.asynccontextmanager
async def _admin(settings: KafkaSettings) -> AsyncIterator[Any]:
    admin = AIOKafkaAdminClient(**settings.client_options())
    try:
        await admin.start()
        yield admin
    finally:
        await admin.close()


def _majority(replicas: int) -> int:
    return replicas // 2 + 1


async def _create(settings: KafkaSettings, name: str) -> None:
    async with _admin(settings) as admin:
        for replicas in await _replica_counts(settings, admin):
            response = await admin.create_topics([_new_topic(settings, name, replicas)])
            ((_, code, *message),) = response.topic_errors
            error = errors.for_code(code)
            if error is not errors.InvalidReplicationFactorError:
                break
    if error is errors.NoError:
        size = f"{counted(settings.partitions, 'partition')} and {counted(replicas, 'replica')}"
        log.info("Created the topic %s with %s", name, size)
    elif error.retriable:
        raise error(name)
    elif error is not errors.TopicAlreadyExistsError:
        cause = (message and message[0]) or error.message
        if error is errors.InvalidReplicationFactorError:
            cause += " Start any broker that is down, or give a lower --replication."
        raise UserError(f"the topic {name} is missing and cannot be created: {cause}")


async def _replica_counts(settings: KafkaSettings, admin: Any) -> Sequence[int]:
    """Return the replication factors to ask for, best first.

    Metadata lists no broker that is down, so only the controller's refusal shows that there are fewer than three. Under
    ZooKeeper it counts only live brokers too, and other topics' replicas are the one sign of the rest.
    """
    if settings.replication:
        return [settings.replication]
    partitions = (partition for topic in await admin.describe_topics() for partition in topic["partitions"])
    brokers = {broker for partition in partitions for broker in partition["replicas"]}
    fewest = min(_DEFAULT_REPLICAS, max(1, len(brokers)))
    return range(_DEFAULT_REPLICAS, fewest - 1, -1)


def _new_topic(settings: KafkaSettings, name: str, replicas: int) -> NewTopic:
    configs = {
        "cleanup.policy": "delete",
        "retention.ms": str(min(round(settings.retention_seconds * 1000), 1 << 62)),
        "max.message.bytes": str(MAX_RECORD_BYTES),
        # With Kafka's default of 1, an acknowledged record can have a single copy.
        "min.insync.replicas": str(_majority(replicas)),
    }
    return NewTopic(name, settings.partitions, replicas, topic_configs=configs)


async def check_events_topic(settings: KafkaSettings, topic: Topic) -> None:
    """A topic that someone else made may have settings that lose events. Without the right to read them, it passes."""
    name = topic.name
    async with _admin(settings) as admin:
        (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
    configs = {entry[0]: entry[1] for resource in response.resources for entry in resource[-1]}
    if "compact" in configs.get("cleanup.policy", ""):
        raise UserError(f"the topic {name} is compacted, which keeps one record a cluster: set cleanup.policy=delete")
    if int(configs.get("max.message.bytes", MAX_RECORD_BYTES)) < _LARGEST_OBJECT_BYTES:
        log.warning("The topic %s may refuse the largest objects: set max.message.bytes=%d", name, MAX_RECORD_BYTES)
    if topic.replicas > 1 and configs.get("min.insync.replicas") == "1":
        log.warning(
            "The topic %s can lose acknowledged records with one broker: set min.insync.replicas=%d",
            name,
            _majority(topic.replicas),
        )


async def ensure_events_topic(settings: KafkaSettings) -> Topic:
    topic = await ensure_topic(settings, settings.events_topic)
    await check_events_topic(settings, topic)
    return topic
