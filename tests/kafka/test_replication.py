"""Topics on three real brokers, whose own defaults are one partition and one replica."""

import contextlib
import signal
from types import SimpleNamespace

import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from pipeline.kafka.client import topics
from pipeline.kafka.client.settings import KafkaSettings
from tests.support.broker import Broker
from tests.support.command import eventually
from tests.support.fleet import QUICK_GROUPS, Fleet, need_broker, recording

AS_ASKED = {"partitions": 4, "replicas": {3}, "min.insync.replicas": "2"}
ALL_TOPICS = ("events", "findings", "dead-letters")


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    need_broker()
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(Broker(tmp_path_factory.mktemp("broker"), settings=QUICK_GROUPS))
        others = [Broker(tmp_path_factory.mktemp("broker"), settings=QUICK_GROUPS, joins=first) for _ in range(2)]
        yield [first, *map(stack.enter_context, others)]


def wait_for_brokers(fleet, count):
    eventually(lambda: len(fleet.admin(lambda admin: admin.describe_cluster())["brokers"]) == count)


def layout(fleet, suffix):
    """Return how a topic is made, or None. It asks for all topics, since asking for one would create it."""
    name = fleet.topic(suffix)
    topic = {topic["topic"]: topic for topic in fleet.admin(lambda admin: admin.describe_topics())}.get(name)
    if topic is None:
        return None
    (response,) = fleet.admin(lambda admin: admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)]))
    configs = {entry[0]: entry[1] for resource in response.resources for entry in resource[-1]}
    return {
        "partitions": len(topic["partitions"]),
        "replicas": {len(partition["replicas"]) for partition in topic["partitions"]},
        "min.insync.replicas": configs.get("min.insync.replicas"),
    }


@pytest.mark.broker
def test_a_broker_that_is_down_does_not_lower_the_replicas(brokers, tmp_path):
    with Fleet(brokers[0], tmp_path, partitions=4) as fleet:
        wait_for_brokers(fleet, 3)
        brokers[2].stop(signal.SIGTERM)
        try:
            wait_for_brokers(fleet, 2)
            fleet.send("default", recording("miss-blocker-deleted"))
            fleet.catch_up()
            assert [layout(fleet, suffix) for suffix in ALL_TOPICS] == [AS_ASKED] * 3
            assert fleet.records("findings")
        finally:
            brokers[2].start()


@pytest.mark.broker
def test_topics_that_are_deleted_under_a_worker_come_back_as_asked(brokers, tmp_path):
    with Fleet(brokers[0], tmp_path, partitions=4) as fleet:
        wait_for_brokers(fleet, 3)
        worker = fleet.worker().ready()
        fleet.send("before", recording("miss-blocker-deleted"))
        worker.until(lambda: fleet.records("findings"))

        fleet.admin(lambda admin: admin.delete_topics([fleet.topic(suffix) for suffix in ALL_TOPICS]))
        worker.says("Joining the group again")
        worker.until(lambda: all(layout(fleet, suffix) for suffix in ALL_TOPICS))
        fleet.send("after", recording("miss-blocker-deleted"))
        worker.until(lambda: fleet.findings("after"))
        assert [layout(fleet, suffix) for suffix in ALL_TOPICS] == [AS_ASKED] * 3
        assert worker.stop() == 0


@pytest.mark.parametrize(
    ("asked", "replicas_of_others", "tried"),
    [(None, [], [3, 2, 1]), (None, [[1], [2]], [3, 2]), (None, [[1, 2], [3, 4]], [3]), (2, [[1]], [2])],
)
async def test_no_fewer_replicas_are_tried_than_other_topics_show_brokers(asked, replicas_of_others, tried):
    async def describe_topics():
        return [{"partitions": [{"replicas": replicas}]} for replicas in replicas_of_others]

    admin = SimpleNamespace(describe_topics=describe_topics)
    assert list(await topics._replica_counts(KafkaSettings((), replication=asked), admin)) == tried
