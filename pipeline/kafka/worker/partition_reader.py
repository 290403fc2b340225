"""A partition that this worker has locked: its clusters, and how far it has been read.

Nothing here awaits between changing a cluster and moving the offset, so a commit may come at any await.
"""

import asyncio
import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import msgspec

from pipeline.kafka.client.topics import Topic
from pipeline.kafka.wire.records import EventRecord, named_cluster
from pipeline.kafka.wire.validation import RecordValidator, gap_events, wrong_partition
from pipeline.kafka.worker.checkpoints import Checkpoint, Checkpoints, new_generation
from pipeline.kafka.worker.outputs import FindingsTopic, Incoming
from pipeline.runtime.services import Services
from pipeline.store.write.retention import Retention
from pipeline.store.write.writer import ClusterWriter
from streams.events import Gap
from streams.timestamps import MINUTE

log = logging.getLogger(__name__)

_FRESH = 60 * MINUTE
_MAX_OWED_GAPS = 100


class Position(msgspec.Struct, omit_defaults=True):
    generation: str = ""
    offset: int = 0  # of the next record
    validator: RecordValidator = msgspec.field(default_factory=RecordValidator, name="admission")  # as it is stored


class ClusterFeed:
    """Appends one cluster's valid records to its history, and keeps the cluster's offset with them."""

    def __init__(self, writer: ClusterWriter, generation: str, services: Services) -> None:
        self.writer = writer
        self._generation = generation
        self._services = services
        self._position = msgspec.convert(writer.position.get("kafka", {}), Position)
        self._changed = False

    def has(self, offset: int) -> bool:
        return self._position.generation == self._generation and offset < self._position.offset

    def take(self, offset: int, record: EventRecord) -> None:
        """Raises Refused, and the offset is then not passed."""
        processor = self.writer.processor
        events = self._position.validator.validate(record, processor.time, processor.cluster_uid)
        self.writer.append(events)
        self.advance(offset + 1)

    def record_gap(self, gap: Gap, next_offset: int, time: int = 0) -> None:
        """The gap is dated at the last event, so that no deadline passes between the two."""
        if not gap.lost:
            self._position.validator.unreadable += 1
        if time := time or self.writer.processor.time:
            self.writer.append(gap_events(time, gap, resume=not gap.lost))
        self.advance(next_offset)

    def advance(self, next_offset: int) -> None:
        self._position.generation, self._position.offset = self._generation, next_offset
        self._changed = True

    def commit(self) -> None:
        """With nothing new it still makes the outbox's acknowledgements durable."""
        position = {"kafka": msgspec.to_builtins(self._position)} if self._changed else None
        changes = self.writer.commit(position)
        self._changed = False
        self._services.committed(self.writer, changes)


@dataclass(frozen=True)
class WorkerContext:
    """What all of a worker's partitions share."""

    store: Path
    retention: Retention | None
    topic: Topic
    checkpoints: Checkpoints
    services: Services
    findings: FindingsTopic


class PartitionReader:
    def __init__(self, partition: int, lock: IO[str], context: WorkerContext) -> None:
        self.partition = partition
        self.feeds: dict[str, ClusterFeed] = {}
        self._lock = lock
        self._context = context
        self._checkpoint = self._load()
        self.offset = self._checkpoint.offset  # of the next record
        self._strays: dict[str, int] = {}

    def _load(self) -> Checkpoint:
        topic = self._context.topic
        checkpoint = self._context.checkpoints.read(topic, self.partition)
        if checkpoint and checkpoint.topic_id == topic.id:
            return checkpoint
        if checkpoint and checkpoint.clusters:
            log.warning("The topic %s was recreated: partition %d is read from its start", topic.name, self.partition)
        checkpoint = Checkpoint(topic.id, new_generation(), quiet_before=time.time_ns() // 1000 - _FRESH)
        self._context.checkpoints.write(topic, self.partition, checkpoint)
        return checkpoint

    @property
    def committed(self) -> int:
        return self._checkpoint.offset

    @property
    def unopened(self) -> list[str]:
        return [cluster for cluster in self._checkpoint.clusters if cluster not in self.feeds]

    def open(self, cluster: str) -> ClusterFeed:
        """Raises StoreLocked while another process writes the cluster."""
        if cluster in self.feeds:
            return self.feeds[cluster]
        context, checkpoint = self._context, self._checkpoint
        replace = cluster not in checkpoint.clusters and self.offset < checkpoint.rebuild_until
        writer = ClusterWriter.open(context.store, cluster, retention=context.retention, from_start=replace)
        feed = self.feeds[cluster] = ClusterFeed(writer, checkpoint.generation, context.services)
        writer.quiet = self._quiet_rebuild
        context.findings.attach(writer)
        context.services.attach(writer)
        log.info("Cluster %s is read from partition %d, offset %d", cluster, self.partition, self.offset)
        return feed

    @property
    def _quiet_rebuild(self) -> bool:
        return self.offset < self._checkpoint.rebuild_until and not self._checkpoint.alert_on_rebuild

    def _all_feeds(self) -> list[ClusterFeed]:
        for cluster in self.unopened:
            self.open(cluster)
        return list(self.feeds.values())

    def take(self, record: EventRecord) -> None:
        """Takes the record at `offset`. Raises Refused, and the offset then stays."""
        self._check_home(record.cluster)
        feed = self.open(record.cluster)
        owed = self._checkpoint.owed_gaps.pop(record.cluster, None)
        if not feed.has(self.offset):
            feed.writer.quiet = self._is_quiet(record)
            if owed:
                time = feed.writer.processor.time or record.events[0].time
                feed.record_gap(Gap("unreadable", owed), self.offset, time)
            feed.take(self.offset, record)
        self.offset += 1

    def _is_quiet(self, record: EventRecord) -> bool:
        if self._quiet_rebuild:
            return True
        if record.origin.command == "publish":
            return not record.origin.alert
        return record.events[-1].time < self._checkpoint.quiet_before

    def _check_home(self, cluster: str) -> None:
        if cluster in self.feeds or cluster in self._checkpoint.clusters:
            return
        home = self._strays.get(cluster)
        if home is None:
            home = self._context.checkpoints.homes(self._context.topic).get(cluster, self.partition)
        if home != self.partition:
            self._strays[cluster] = home
            raise wrong_partition(cluster, home)

    def pass_refused(self, cluster: str) -> None:
        if feed := self.feeds.get(cluster):
            feed.advance(self.offset + 1)
        self.offset += 1

    def pass_unreadable(self, record: Incoming, reason: str) -> None:
        """Where the key names no cluster, the record may have been any one's."""
        message = f"offset {record.offset} of partition {record.partition}: {reason}"
        cluster = named_cluster(record.key)
        if cluster is None:
            feeds = self._all_feeds()
        elif cluster in self.feeds or cluster in self._checkpoint.clusters:
            feeds = [self.open(cluster)]
        else:
            feeds = []
            if len(self._checkpoint.owed_gaps) < _MAX_OWED_GAPS:
                self._checkpoint.owed_gaps[cluster] = message
        for feed in feeds:
            if not feed.has(self.offset):
                feed.record_gap(Gap("unreadable", message), self.offset + 1)
        self.offset += 1

    def skip_to(self, offset: int, beginning: int) -> None:
        """No record lies between `self.offset` and `offset`. Those below `beginning` were removed unread."""
        if self.offset < beginning and (feeds := [feed for feed in self._all_feeds() if not feed.has(beginning - 1)]):
            message = f"Kafka removed offsets {self.offset} to {beginning - 1} of partition {self.partition} unread"
            log.warning("%s. Its clusters are blind until their next lists", message)
            for feed in feeds:
                feed.record_gap(Gap("retention", message, lost=True), beginning)
        self.offset = offset

    def fall_back_to(self, end: int) -> None:
        """The partition has lost its tail, as after an unclean election. Its offsets will be used again."""
        message = f"partition {self.partition} ends at offset {end}, and had been read to {self.offset}"
        log.warning("Kafka has lost records: %s", message)
        for feed in self._all_feeds():
            feed.record_gap(Gap("truncated", message, lost=True), end)
        self.offset = end
        self.commit()

    @property
    def commit_due(self) -> bool:
        """Its clusters commit together, since the partition's offset must be behind them all."""
        return not self.feeds or any(feed.writer.commit_due for feed in self.feeds.values())

    def commit(self) -> None:
        for feed in self.feeds.values():
            feed.commit()
        checkpoint = self._checkpoint
        clusters = sorted({*checkpoint.clusters, *self.feeds})
        if (self.offset, clusters) != (checkpoint.offset, checkpoint.clusters):
            checkpoint.offset, checkpoint.clusters = self.offset, clusters
            self._context.checkpoints.write(self._context.topic, self.partition, checkpoint)

    async def close(self) -> None:
        """Commits nothing."""
        feeds, self.feeds = list(self.feeds.values()), {}
        try:
            await asyncio.gather(*(self._close_feed(feed) for feed in feeds))
        finally:
            self._lock.close()

    async def _close_feed(self, feed: ClusterFeed) -> None:
        try:
            await self._context.services.detach(feed.writer)
        finally:
            self._context.findings.detach(feed.writer)
            feed.writer.close()
