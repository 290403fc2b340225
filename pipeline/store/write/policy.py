"""Decides when a writer commits, writes a segment and takes a snapshot, in `run`, `audit` and `process` alike."""

import math
import time
from typing import Final

from pipeline.store.format.buffer import EventBuffer
from pipeline.store.format.manifest import Manifest
from pipeline.store.write.retention import Retention

COMMIT_SECONDS: Final = 3.0
FINDING_COMMIT_SECONDS: Final = 0.25  # a storm of findings shares commits
# Heartbeats wait this long in the manifest. A segment and new views for each commit would be most of an idle run's CPU.
TAIL_SECONDS = 30
SNAPSHOT_CHANGES = 10_000
INERT_WORK: Final = 0.1  # recovery refolds inert events too, at about this fraction of a change's cost

_LAST_SNAPSHOT_CHANGES = 2_000  # `why` asks about the end most often, and below this a refold is as quick
# A large state costs more to save, so it is saved less often: about when a refold would take as long as a restore.
_STATE_BYTES_PER_CHANGE = 1600
_DELAY_FACTOR_IN_LIST = 40  # the state in the middle of a list is seldom asked about, so its snapshot waits for the end
_EMPTY_SEGMENT_BYTES, _COMPRESSION = 6_000, 16


class CommitPolicy:
    def __init__(self, manifest: Manifest, retention: Retention | None, unsaved_work: float) -> None:
        self.unsaved_work = unsaved_work  # what a refold from the last snapshot would cost, in changes
        self.snapshot_work = SNAPSHOT_CHANGES  # at which the next snapshot is due
        self.snapshot_time = math.inf  # the first event from this time on follows a snapshot, where retention can cut
        self._retention = retention or Retention()
        self._snapshot_stop = 0
        self._sealed_at, self._committed_at = time.monotonic(), -math.inf
        last = manifest.snapshots[-1] if manifest.snapshots else None
        if last:
            self._after_snapshot(last.stop, last.raw_size)
        self.pass_time(last.time if last else manifest.start_time)

    def commit_due(self, has_news: bool) -> bool:
        """Return whether it is time to commit. That is sooner if someone waits to be told of a finding."""
        return time.monotonic() - self._committed_at >= (FINDING_COMMIT_SECONDS if has_news else COMMIT_SECONDS)

    def stays_in_manifest(self, buffer: EventBuffer) -> bool:
        """Return whether the buffer has only recent heartbeats, which are not worth a segment yet."""
        return buffer.only_heartbeats and buffer.has_tick and time.monotonic() - self._sealed_at < TAIL_SECONDS

    def has_much_unsaved(self, in_list: bool) -> bool:
        return self.unsaved_work >= self.snapshot_work * (_DELAY_FACTOR_IN_LIST if in_list else 1)

    def snapshot_due(self, draft: Manifest, buffer: EventBuffer, *, last: bool, in_list: bool) -> bool:
        """Return whether a snapshot should follow the buffer's segment. `last` says that no more events will come."""
        if self.has_much_unsaved(in_list) or (last and self.unsaved_work >= _LAST_SNAPSHOT_CHANGES):
            return True
        step = self._retention.size_step
        if step is None or not buffer.size:
            return False
        grown = sum(segment.size for segment in draft.segments if segment.first >= self._snapshot_stop)
        return grown + _EMPTY_SEGMENT_BYTES + buffer.size // _COMPRESSION >= step

    def pass_time(self, event_time: int) -> None:
        """Set `snapshot_time` to the next of retention's time steps."""
        if step := self._retention.time_step:
            self.snapshot_time = (event_time // step + 1) * step

    def note_commit(self) -> None:
        self._committed_at = time.monotonic()

    def note_segment(self) -> None:
        self._sealed_at = time.monotonic()

    def note_snapshot(self, stop: int, size: int) -> None:
        self.unsaved_work = 0
        self._after_snapshot(stop, size)

    def _after_snapshot(self, stop: int, size: int) -> None:
        self._snapshot_stop, self.snapshot_work = stop, max(SNAPSHOT_CHANGES, size // _STATE_BYTES_PER_CHANGE)
