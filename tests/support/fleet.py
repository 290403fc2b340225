"""A set of topics and a store of one test's own, and the commands that work on them."""

import asyncio
import contextlib
import json
import uuid

import zstandard
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic, RecordsToDelete

from pipeline.errors import UserError
from pipeline.kafka.client.settings import KafkaSettings
from pipeline.kafka.watcher.publish import publish
from pipeline.sources.files import read_files
from pipeline.store.read.history import History
from tests.support.broker import HOST, Unavailable, jars
from tests.support.command import RECORDINGS, free_port, missing, schedaudit
from tests.support.running import Running, http_get

# So that a killed worker's place in the group is free in 3 s, and not in 10.
QUICK_GROUPS = {"group.min.session.timeout.ms": 1000}


def need_broker():
    try:
        jars()
    except Unavailable as error:
        missing(str(error))


def recording(name):
    return read_files([str(RECORDINGS / name / "watch.jsonl.gz")])


def headers(record):
    return {name: value.decode() for name, value in record.headers}


def batch_of(record):
    """Reads a record of the events topic as the docs tell other consumers to."""
    return json.loads(zstandard.decompress(record.value))


class Service(Running):
    """With its health checks on a free port."""

    def __init__(self, *arguments, **options):
        self.port = free_port()
        super().__init__(*arguments, "--listen", f"127.0.0.1:{self.port}", **options)

    def status(self, path):
        return http_get(self.port, path)[0]

    def ready(self):
        self.until(lambda: self.status("/readyz") == 200, 90)
        return self

    @property
    def metrics(self):
        return http_get(self.port, "/metrics")[1]


class Fleet:
    def __init__(self, broker, folder, partitions=1):
        self.broker = broker
        self.partitions = partitions
        self.store = folder / "store"
        self.prefix = f"test-{uuid.uuid4().hex[:8]}"
        self.flags = ["--kafka", broker.address, "--topic-prefix", self.prefix, "--partitions", partitions]
        self.process = ["process", *self.flags, "--store", self.store, "--session-timeout", "3s"]
        self._services = contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._services.close()

    def publish(self, *arguments, **options):
        return schedaudit("publish", *self.flags, *arguments, **options)

    def send(self, cluster, events):
        """As `publish`, without the cost of a process."""
        port = self.broker.ports["PLAINTEXT"]
        settings = KafkaSettings(((HOST, port),), prefix=self.prefix, partitions=self.partitions)
        return asyncio.run(publish(settings, cluster, iter(events)))

    def catch_up(self, *arguments, **options):
        return schedaudit(*self.process, "--until-idle", *arguments, **options)

    def worker(self, *arguments):
        return self._services.enter_context(Service(*self.process, *arguments))

    def watcher(self, kubeconfig, *arguments, cluster="default"):
        command = ["watch", *self.flags, "--kubeconfig", kubeconfig, "--cluster", cluster, *arguments]
        return self._services.enter_context(Service(*command))

    def events(self, cluster="default"):
        return stored_events(self.store, cluster)

    def gaps(self, cluster="default"):
        """The reasons of the gaps of every kind."""
        events = stored_events(self.store, cluster, types=["GAP"])
        return [json.loads(bytes(event.object))["reason"] for event in events if event.kind == "*"]

    def findings(self, cluster=None):
        return stored_findings(self.store, cluster)

    def topic(self, suffix):
        return f"{self.prefix}.{suffix}"

    def produce(self, *records, partition=0, transactional=False):
        """Writes (key, value) pairs to the events topic."""

        async def run():
            identity = {"transactional_id": self.prefix} if transactional else {}
            async with (
                AIOKafkaProducer(bootstrap_servers=self.broker.address, **identity) as producer,
                producer.transaction() if transactional else contextlib.nullcontext(),
            ):
                for key, value in records:
                    await producer.send_and_wait(self.topic("events"), value, key, partition)

        asyncio.run(run())

    def records(self, suffix):
        """All that a topic holds now."""

        async def run():
            (topic,) = await self._admin_call(lambda admin: admin.describe_topics([self.topic(suffix)]))
            places = [TopicPartition(topic["topic"], each["partition"]) for each in topic["partitions"]]
            consumer = AIOKafkaConsumer(bootstrap_servers=self.broker.address, auto_offset_reset="earliest")
            await consumer.start()
            try:
                consumer.assign(places)
                found = []
                for place, end in (await consumer.end_offsets(places)).items():
                    while await consumer.position(place) < end:
                        found += (await consumer.getmany(place, timeout_ms=500)).get(place, [])
                return found
            finally:
                await asyncio.wait([asyncio.create_task(consumer.stop())])

        return asyncio.run(run())

    async def _admin_call(self, call):
        admin = AIOKafkaAdminClient(bootstrap_servers=self.broker.address)
        try:
            await admin.start()
            return await call(admin)
        finally:
            await admin.close()

    def admin(self, call):
        return asyncio.run(self._admin_call(call))

    def create_events_topic(self, partitions=1, **configs):
        configs = {name.replace("_", "."): value for name, value in configs.items()}
        topic = NewTopic(self.topic("events"), partitions, 1, topic_configs=configs)
        self.admin(lambda admin: admin.create_topics([topic]))

    def delete_events_topic(self):
        self.admin(lambda admin: admin.delete_topics([self.topic("events")]))

    def remove_records(self, before):
        """What retention does: it moves the partition's first offset."""
        self.admin(
            lambda admin: admin.delete_records({TopicPartition(self.topic("events"), 0): RecordsToDelete(before)})
        )


def stored_events(store, cluster="default", **filters):
    try:
        history = History(store)
    except UserError:
        return []
    return list(history.events(cluster, **filters)) if cluster in history.clusters() else []


def stored_findings(store, cluster=None):
    try:
        history = History(store)
    except UserError:
        return []
    return history.findings(cluster) if cluster in (None, *history.clusters()) else []
