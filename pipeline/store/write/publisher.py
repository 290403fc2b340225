"""Publishes history.duckdb, the views over every cluster's committed files.

A second process cannot open a DuckDB file that is being written, so each version is built aside and renamed into place.
It is derived from the manifests alone: whoever finds it missing, stale, damaged or moved builds it again.
"""

import contextlib
import functools
import hashlib
import logging
import os
import threading
import time
from pathlib import Path
from typing import ClassVar, Final

from pipeline.errors import UserError
from pipeline.store.format import catalog, disk, engine
from pipeline.store.format.catalog import ClusterFiles
from pipeline.store.format.disk import Damaged, checksum_of, verify
from pipeline.store.format.folder import PUBLISH_LOCK
from pipeline.store.format.manifest import LogFiles, cluster_folder, cluster_names, read_manifest

logger = logging.getLogger(__name__)

DATABASE: Final = "history.duckdb"
_STAMP = ".published"  # a digest of what the database holds, and its checksum
_LOCK_TIMEOUT_SECONDS = 3
_IDLE_PER_BUILD_SECOND = 20  # a worker with many clusters spends at most about a twentieth of its time here


class Publisher:
    """Keeps one store's history.duckdb up to date."""

    _first_build: ClassVar[bytes | None] = None  # binding every view is most of a build, so the others start from this

    def __init__(self, store: Path) -> None:
        self._store = store
        self._behind = False
        self._not_before = 0.0
        self._known: dict[str, tuple[tuple[int, int] | None, ClusterFiles]] = {}
        self._publishing = threading.Lock()

    def changed(self, *, urgent: bool) -> None:
        """Note that a commit has changed the files, and publish if that is due."""
        self._behind = True
        self.catch_up(urgent=urgent)

    def catch_up(self, *, urgent: bool = False) -> None:
        """Publish if the database is behind and the last build is long enough ago. A failure is only logged."""
        started = time.monotonic()
        if not self._behind or (started < self._not_before and not urgent):
            return
        self._behind = False
        try:
            self.publish()
        except (OSError, UserError) as error:
            logger.warning("%s is out of date: %s", self._store / DATABASE, error)
            self._behind = True
        self._not_before = started + min(3, (time.monotonic() - started) * _IDLE_PER_BUILD_SECOND)

    def publish(self) -> None:
        with self._publishing:
            self._publish()

    def _publish(self) -> None:
        if self._is_current(self._sources()):
            return
        lock = disk.take_lock(self._store / PUBLISH_LOCK, timeout=_LOCK_TIMEOUT_SECONDS)
        try:
            sources = self._sources()  # again, so that the last to publish has the newest
            if not self._is_current(sources):
                (self._store / _STAMP).unlink(missing_ok=True)
                self._build(sources)
                (self._store / _STAMP).write_text(self._stamp(sources))
        finally:
            os.close(lock)

    def _clusters(self) -> list[ClusterFiles]:
        """Return the files of every cluster. Only folders that have changed since the last call are read again."""
        known, found = self._known, {}
        for name in cluster_names(self._store):
            status = cluster_folder(self._store, name).stat()
            version = (status.st_ino, status.st_mtime_ns)
            # Two commits within one tick of the file system's clock can look alike.
            settled = time.time() - status.st_mtime > 2
            if name in known and known[name][0] == version:
                found[name] = known[name]
            elif files := self._files(name):
                found[name] = (version if settled else None, files)
        self._known = found
        return [files for _, files in found.values()]

    def _files(self, cluster: str) -> ClusterFiles | None:
        """Return a cluster's files, with their sizes verified.

        A missing file would fail the views of every cluster. Checksums would take too long for each commit.
        """
        try:
            manifest = read_manifest(cluster_folder(self._store, cluster))
        except Damaged as damage:
            return ClusterFiles.lost(cluster, damage)
        if manifest is None:
            return None
        log = LogFiles(cluster_folder(self._store, cluster), manifest)
        return ClusterFiles.of(self._store, manifest, log, functools.partial(verify, size_only=True))

    def _sources(self) -> list[str]:
        return catalog.source_statements(self._clusters())

    def _is_current(self, sources: list[str]) -> bool:
        try:
            return (self._store / _STAMP).read_text(errors="replace") == self._stamp(sources)
        except FileNotFoundError:
            return False

    def _stamp(self, sources: list[str]) -> str:
        text = "\0".join(catalog.all_statements(sources)).encode(errors="surrogateescape")
        return f"{hashlib.sha256(text).hexdigest()} {checksum_of(self._store / DATABASE)}"

    def _build(self, sources: list[str]) -> None:
        draft = self._store / ".history.draft"
        leftovers = (draft, draft.with_name(draft.name + ".wal"))
        for path in leftovers:
            path.unlink(missing_ok=True)
        statements = sources
        if self._first_build:
            draft.write_bytes(self._first_build)
        else:
            statements = catalog.all_statements(sources)
        name = f"draft_{os.urandom(4).hex()}"
        try:
            with engine.cursor(f"write {DATABASE}") as cursor:
                cursor.execute(engine.statement("attach", path=engine.literal(draft), name=name))
                try:
                    cursor.execute(";".join(("BEGIN", *statements, "COMMIT", f"CHECKPOINT {name}")))
                finally:
                    with engine.cursor(f"write {DATABASE}") as other:
                        cursor.close()
                        other.execute(f"DETACH DATABASE IF EXISTS {name}")
            disk.sync(draft)
            Publisher._first_build = self._first_build or draft.read_bytes()
            os.replace(draft, self._store / DATABASE)
        finally:
            for path in leftovers:
                path.unlink(missing_ok=True)


def is_published_here(store: Path) -> bool:
    """Return whether there is a database whose views name this store's files. They do not once it has been moved."""
    try:
        return os.fsencode(f"'{store}/") in (store / DATABASE).read_bytes()
    except OSError:
        return False


def verify_database(store: Path) -> None:
    """Raise Damaged unless history.duckdb is as it was published."""
    path = store / DATABASE
    with contextlib.suppress(FileNotFoundError):  # the stamp is gone while a new one is published
        stamp = (store / _STAMP).read_text(errors="replace")
        published, found = stamp.partition(" ")[2], checksum_of(path) if path.exists() else None
        if published and published != found and stamp == (store / _STAMP).read_text(errors="replace"):
            raise Damaged(path, "its checksum does not match" if found else "it is missing")


@functools.cache
def publisher_of(store: Path) -> Publisher:
    """Return the publisher that a process's writers share, so that a worker publishes once for several commits."""
    return Publisher(store)
