"""Appends to a cluster's history: folds events, buffers them, and hands them to the committer."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self

from pipeline.errors import UserError
from pipeline.store.format import segments
from pipeline.store.format.buffer import EventBuffer
from pipeline.store.format.folder import ClusterFolder, StoreLocked, remove_overdue_files
from pipeline.store.format.manifest import Manifest, Origin
from pipeline.store.format.outbox import FindingChange, Outbox
from pipeline.store.write.committer import Committer, LogChunk, writing
from pipeline.store.write.policy import INERT_WORK, CommitPolicy
from pipeline.store.write.publisher import publisher_of
from pipeline.store.write.recovery import WriterState, has_paged, recover
from pipeline.store.write.refold import conversion_lock
from pipeline.store.write.retention import Retention
from pipeline.store.write.summary import summarize
from streams.events import OBJECT_TYPES, Event
from streams.findings import Finding
from streams.model import Effect, Processor

__all__ = ["ClusterWriter", "StoreLocked"]

_MAX_UNWRITTEN = 2  # buffers that may wait for the disk, which bounds the memory
_ORIGIN_CONFLICT = {
    "live": "is a live cluster's, and files cannot be added to its history",
    "files": "holds audited files, and a live cluster cannot be added to its history",
}


class ClusterWriter:
    """The one writer of a cluster's history.

    One thread at a time may call it. Only `outbox`, `open_findings` and `size_bytes` serve other threads too.
    """

    def __init__(self, folder: ClusterFolder, origin: Origin, retention: Retention | None, from_start: bool) -> None:
        self.cluster = folder.path.name
        self.folder = folder.path  # others may keep folders of their own in it
        self.quiet = False  # while set, finding changes are stored, and reach only the consumers that ask for them
        self._folder = folder
        stored = folder.committed
        if stored and stored.origin != origin:
            raise UserError(
                f"the name {self.cluster!r} {_ORIGIN_CONFLICT[stored.origin]}; choose another with --cluster"
            )
        if stored and not from_start:
            with writing(folder):
                start = recover(folder, stored)
        else:
            start = WriterState(Manifest(cluster=self.cluster, origin=origin), Processor(self.cluster))
        draft = start.draft
        self.outbox = Outbox(folder)
        self.processor = start.processor
        self.position: dict[str, Any] = dict(draft.position)
        self.new_changes = start.changes  # to findings, since the last commit began
        self._open = start.open_findings
        self._cluster_uid = draft.cluster_uid
        self._withdrawn = draft.withdrawn
        self._buffer = EventBuffer.of_tail(draft.tail, draft.stop)
        self._policy = CommitPolicy(draft, retention, start.unsaved_work)
        self._committer = Committer(folder, draft, self.outbox, retention)
        self._writes: deque[Future[None]] = deque()
        self._commit: tuple[Future[None], list[FindingChange]] | None = None
        self._closed = False

    @classmethod
    def open(
        cls,
        store: Path,
        cluster: str,
        *,
        origin: Origin = "live",
        retention: Retention | None = None,
        from_start: bool = False,
    ) -> Self:
        """Lock the cluster and resume at its last commit. With `from_start`, the first commit replaces the history."""
        remove_overdue_files(store)  # on a full disk, this is what makes room for the first commit
        with conversion_lock(store, cluster):
            folder = ClusterFolder(store, cluster)
            try:
                writer = cls(folder, origin, retention, from_start)
                if folder.committed and not from_start:
                    publisher_of(folder.store).changed(urgent=False)  # the last writer may have died unpublished
            except BaseException:
                folder.close()
                raise
        return writer

    @property
    def committed(self) -> Manifest | None:
        return self._folder.committed

    @property
    def event_count(self) -> int:
        return self._buffer.stop

    @property
    def has_new_findings(self) -> bool:
        """Whether some change to a finding is not committed yet."""
        return bool(self.new_changes or (self._commit and self._commit[1]))

    @property
    def commit_due(self) -> bool:
        has_news = any(not change.quiet for change in self.new_changes)
        return self._commit is None and self._policy.commit_due(has_news)

    @property
    def is_behind(self) -> bool:
        """Whether the next `append` might have to wait for the disk."""
        return sum(not write.done() for write in self._writes) >= _MAX_UNWRITTEN

    def open_findings(self) -> list[Finding]:
        """Return the findings that were open at the last commit."""
        return list(self._open.values())

    def size_bytes(self) -> int:
        return self.committed.size() if self.committed else 0

    def pin(self, cluster_uid: str | None) -> None:
        """Tie this history to a cluster's uid. Raises UserError if it belongs to another cluster."""
        known = self._cluster_uid
        if cluster_uid and known and cluster_uid != known:
            raise UserError(
                f"the name {self.cluster!r} belongs to another cluster: kube-system's uid is {cluster_uid} here and "
                f"{known} in its history; choose another name with --cluster, or another --store"
            )
        self._cluster_uid = known or cluster_uid or None

    def append(self, events: Iterable[Event]) -> None:
        """Fold and buffer the events. A full buffer is written in the background, and shows with the next commit."""
        apply, rows, policy = self.processor.apply, self.processor.rows, self._policy
        repeat, inert = Effect.REPEAT, Effect.INERT
        for event in events:
            if event.name == "kube-system" and event.kind == "Namespace" and event.type in OBJECT_TYPES:
                self.pin(event.uid)
            if event.time >= policy.snapshot_time:
                policy.pass_time(event.time)
                self._write(self._seal(snapshot=True))
            effect = apply(event)
            if effect is repeat:
                continue
            self._buffer.add(event, effect is inert, rows(event))
            policy.unsaved_work += INERT_WORK if effect is inert else 1
            if self._buffer.size >= segments.SEGMENT_BYTES or (
                policy.unsaved_work >= policy.snapshot_work and policy.has_much_unsaved(self.processor.is_listing_pods)
            ):
                self._write(self._seal())
        for finding in self.processor.take_findings():
            self.new_changes.append(FindingChange(finding, self.quiet or has_paged(finding, self._withdrawn)))

    def _seal(self, *, snapshot: bool = False, last: bool = False) -> LogChunk:
        """Start a new buffer, and return the old one as a chunk, with a snapshot if one is due."""
        policy, buffer, state = self._policy, self._buffer, None
        is_due = policy.snapshot_due(self._committer.draft, buffer, last=last, in_list=self.processor.is_listing_pods)
        if policy.unsaved_work and (snapshot or is_due):
            state = self.processor.snapshot()
            policy.note_snapshot(buffer.stop, len(state))
        policy.note_segment()
        self._buffer = EventBuffer(buffer.stop)
        return LogChunk(buffer, state)

    def _write(self, chunk: LogChunk) -> None:
        self._writes.append(self._committer.write(chunk))
        while self._writes and (self._writes[0].done() or len(self._writes) > _MAX_UNWRITTEN):
            self._writes.popleft().result()

    def begin_commit(self, *, last: bool = False, **fields: Any) -> Future[None]:
        """Start to commit, in the background, all that was appended so far, with these fields of the manifest.

        Appending may go on meanwhile. `finish_commit` must come before the next commit.
        """
        if not last and self.committed and self._policy.stays_in_manifest(self._buffer):
            chunk = LogChunk(self._buffer.copy(), is_tail=True)
        else:
            chunk = self._seal(last=last)
        changes, self.new_changes = self.new_changes, []
        summary = summarize(self.processor, self._open_after(changes).values())
        done = self._committer.commit(chunk, changes, fields | {"cluster_uid": self._cluster_uid, "summary": summary})
        self._commit = done, changes
        self._writes.clear()  # the commit makes up for any that failed
        self._policy.note_commit()
        return done

    def finish_commit(self) -> list[Finding]:
        """Wait for the commit, and return the findings that it opened or resolved.

        If it raises, the store is as the last commit left it, and the commit can be tried again.
        """
        assert self._commit, "no commit has begun"
        (done, changes), self._commit = self._commit, None
        if error := done.exception():
            self.new_changes[:0] = changes
            raise error
        self.position = dict(self.committed.position) if self.committed else {}
        self._open = self._open_after(changes)
        return [change.finding for change in changes]

    def _open_after(self, changes: Iterable[FindingChange]) -> dict[str, Finding]:
        latest = self._open | {change.finding.id: change.finding for change in changes}
        return {id: finding for id, finding in latest.items() if finding.resolved_at is None}

    def commit(self, position: dict[str, Any] | None = None) -> list[Finding]:
        """Commit and wait, and return the findings that changed. `position` is the caller's place in its own log."""
        fields: dict[str, Any] = {} if position is None else {"position": dict(position)}
        self.begin_commit(**fields)
        return self.finish_commit()

    def close(self) -> None:
        """Drop what was not committed, apart from acknowledgements, and release the lock."""
        if not self._closed:
            self._closed = True
            self._committer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
