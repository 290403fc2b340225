"""The offset at which each partition resumes. The files are in the store, so they move together with its history.

A partition's offset is written after every cluster in it has committed, so it is never ahead of one. Each cluster
keeps its own offset in its manifest, and skips the records that it already has.
"""

import os
import uuid
from pathlib import Path
from typing import IO

import msgspec

from pipeline.errors import UserError
from pipeline.kafka.client.topics import Topic
from pipeline.store.format import disk
from pipeline.store.format.disk import Damaged, encode_checked, verify_json


def new_generation() -> str:
    return uuid.uuid4().hex


def _hold(path: Path, timeout: float = 0) -> IO[str]:
    return os.fdopen(disk.take_lock(path, timeout=timeout))


class Checkpoint(msgspec.Struct, omit_defaults=True):
    topic_id: str
    generation: str  # a cluster's offset counts only in the generation that it was committed in
    offset: int = 0
    clusters: list[str] = []
    rebuild_until: int = 0  # a cluster first met below this offset has its history replaced
    alert_on_rebuild: bool = False
    quiet_before: int = 0  # events older than this time are a backlog from before the store, and page no one
    owed_gaps: dict[str, str] = {}  # for clusters with no readable record yet, why one was unreadable


class Checkpoints:
    def __init__(self, store: Path) -> None:
        self.folder = store / "kafka"
        self.folder.mkdir(parents=True, exist_ok=True)

    def store_id(self) -> str:
        """An id for the consumer group's name, so that workers share partitions only if they share a store."""
        with _hold(self.folder / "id.lock", timeout=30):
            path = self.folder / "id"
            if not path.exists():
                disk.replace_durably(path, uuid.uuid4().hex[:12].encode())
            return path.read_text(errors="replace").strip()

    def _path(self, topic: Topic, partition: int, suffix: str = "json") -> Path:
        return self.folder / f"{topic.name}-{partition}.{suffix}"

    def lock(self, topic: Topic, partition: int) -> IO[str] | None:
        """None while another worker has the partition. Closing the file unlocks it."""
        try:
            return _hold(self._path(topic, partition, "lock"))
        except BlockingIOError:
            return None

    def read(self, topic: Topic, partition: int) -> Checkpoint | None:
        """The checkpoint may belong to an earlier topic of the same name."""
        path = self._path(topic, partition)
        try:
            verify_json(path, data := path.read_bytes())
            return msgspec.json.decode(data, type=Checkpoint)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Damaged(path, f"{error}; --from-start would replace it") from None

    def offset(self, topic: Topic, partition: int) -> int:
        checkpoint = self.read(topic, partition)
        return checkpoint.offset if checkpoint and checkpoint.topic_id == topic.id else 0

    def homes(self, topic: Topic) -> dict[str, int]:
        """The partition that each cluster is read from."""
        found = ((partition, self.read(topic, partition)) for partition in range(topic.partitions))
        return {
            cluster: partition
            for partition, checkpoint in found
            if checkpoint and checkpoint.topic_id == topic.id
            for cluster in checkpoint.clusters
        }

    def write(self, topic: Topic, partition: int, checkpoint: Checkpoint) -> None:
        """The caller must hold the partition's lock."""
        disk.replace_durably(self._path(topic, partition), encode_checked(checkpoint))

    def begin_rebuild(self, topic: Topic, ends: dict[int, int], alert: bool) -> None:
        """Resets every checkpoint. The next worker continues an interrupted rebuild, with the same `alert`."""
        locks = [self.lock(topic, partition) for partition in ends]
        try:
            if None in locks:
                raise UserError("--from-start needs the store to itself: stop the other workers first")
            for partition, end in ends.items():
                self.write(
                    topic, partition, Checkpoint(topic.id, new_generation(), rebuild_until=end, alert_on_rebuild=alert)
                )
        finally:
            for lock in filter(None, locks):
                lock.close()
