"""The Faust application: an agent that folds the events topic into the store, and a timer that commits.

Faust keeps the consumer group, fetches the records and schedules both. It has no Tables here: the store commits each
cluster's state together with its offset, and a changelog topic would be a second truth beside it.
"""
# mypy: allow-untyped-decorators

from pathlib import Path
from typing import Any

import faust
from faust.types import TP, StreamT

from pipeline.kafka.client.settings import KafkaSettings
from pipeline.kafka.worker.faust_patches import App
from pipeline.kafka.worker.member import GroupMember
from pipeline.kafka.worker.outputs import Incoming


def create_app(member: GroupMember, kafka: KafkaSettings, group: str, session_seconds: float, datadir: Path) -> App:
    """Return the application that feeds `member`. Its errors end in `member.failure`, and never reach Faust."""
    paused: set[TP] = set()

    def start_offsets(assignment: set[TP]) -> dict[TP, int]:
        # A partition that another worker still has locked is paused, so that it holds up no other.
        paused.clear()
        paused.update(tp for tp in assignment if tp.partition in member.awaited)
        app.consumer.pause_partitions(paused)
        offsets = member.resume_offsets(tp.partition for tp in assignment)
        return {tp: offsets[tp.partition] for tp in assignment}

    app = App(group, start_offsets=start_offsets, datadir=datadir, **_faust_settings(kafka, session_seconds))

    # Faust would acknowledge and skip a record that it cannot decode, or whose agent fails. So records stay raw, and
    # nothing is acknowledged.
    events = app.topic(kafka.events_topic, key_type=bytes, value_type=bytes, acks=False, allow_empty=True)

    @app.agent(events)
    async def fold(stream: StreamT[bytes]) -> None:
        async for event in stream.events():
            message = event.message
            record = Incoming(message.topic, message.partition, message.offset, message.key, message.value)
            with member.stop_on_error():
                await member.handle(record)

    @app.timer(0.2)
    async def commit() -> None:
        with member.stop_on_error():
            member.commit_if_due()

    @app.timer(0.2)
    async def take_over_partitions() -> None:
        with member.stop_on_error():
            member.take_over()
        unlocked = {tp for tp in paused if tp.partition not in member.awaited}
        if unlocked and not app.rebalancing:
            paused.difference_update(unlocked)
            app.consumer.resume_partitions(unlocked & app.consumer.assignment())

    @app.timer(5.0)
    async def report_offsets() -> None:  # only lag monitors read them
        await app.report_offsets(member.committed_offsets())

    @app.on_partitions_revoked.connect  # type: ignore[arg-type]
    async def on_revoked(_app: App, _revoked: set[TP], **_: Any) -> None:
        with member.stop_on_error():
            member.revoked()

    @app.on_partitions_assigned.connect  # type: ignore[arg-type]
    async def on_assigned(_app: App, assigned: set[TP], **_: Any) -> None:
        with member.stop_on_error():
            await member.assigned({tp.partition for tp in assigned})

    return app


def _faust_settings(kafka: KafkaSettings, session_seconds: float) -> dict[str, Any]:
    credentials = None
    if login := kafka.login:
        credentials = faust.SASLCredentials(
            username=login.user, password=login.password, mechanism=login.mechanism, ssl_context=kafka.tls
        )
    return {
        "broker": [f"kafka://{address}" for address in kafka.addresses],
        "broker_client_id": "schedaudit",
        "broker_credentials": credentials,
        "ssl_context": kafka.tls,
        "broker_session_timeout": session_seconds,
        "broker_heartbeat_interval": min(1.0, session_seconds / 4),
        "broker_request_timeout": max(90.0, session_seconds),
        # These two bound what waits in memory, however far behind the worker is.
        "broker_max_poll_records": 32,
        "stream_buffer_maxsize": 32,
        "consumer_auto_offset_reset": "earliest",
        "consumer_metadata_max_age_ms": 30_000,
        "key_serializer": "raw",
        "value_serializer": "raw",
        "stream_recovery_delay": 0,
        "stream_wait_empty": False,
        "table_standby_replicas": 0,
        "topic_allow_declare": False,
        "topic_disable_leader": True,
        "web_enabled": False,
    }
