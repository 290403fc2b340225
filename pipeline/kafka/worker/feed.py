"""Appends one cluster's valid records to its history, and keeps the cluster's offset with them."""

import msgspec

from pipeline.kafka.wire.records import EventRecord
from pipeline.kafka.wire.validation import RecordValidator, gap_events
from pipeline.runtime.services import Services
from pipeline.store.write.writer import ClusterWriter
from streams.events import Gap


class Position(msgspec.Struct, omit_defaults=True):
    generation: str = ""
    offset: int = 0  # of the next record
    validator: RecordValidator = msgspec.field(default_factory=RecordValidator, name="admission")  # as it is stored


class ClusterFeed:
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
