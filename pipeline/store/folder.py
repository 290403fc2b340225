"""A cluster's folder, as its one writer sees it: the lock, new files, and the rename that commits them."""

import contextlib
import os
import re
import socket
import time
from pathlib import Path

import msgspec

from pipeline.errors import UserError
from pipeline.store import disk
from pipeline.store.manifest import (
    FORMAT,
    MANIFEST,
    MARKER,
    Manifest,
    StoredFile,
    Versioned,
    cluster_folder,
    is_store,
    read_manifest,
)
from pipeline.values import cluster_name

READER_GRACE_SECONDS = 300  # how long a replaced file stays, for readers that opened the store before
PUBLISH_LOCK = ".publish.lock"
_LOCK = "lock"
_OUR_FILE = re.compile(r"[a-z]+-\d{10,}-[0-9a-f]{6}\..+")


class StoreLocked(UserError):
    """Another writer holds the cluster."""


class ClusterFolder:
    def __init__(self, store: Path, cluster: str) -> None:
        self.store = store.resolve()
        self.path = cluster_folder(self.store, cluster_name(cluster))
        if self.store.exists() and not self.store.is_dir():
            raise UserError(f"the store {store} is not a folder")
        self._marked = is_store(self.store)
        self._new_folders = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock = disk.take_lock(self.path / _LOCK)
        except BlockingIOError:
            holder = (self.path / _LOCK).read_text(errors="replace")[:100] or "unknown"
            raise StoreLocked(f"another writer ({holder}) holds the lock of cluster {cluster!r} in {store}") from None
        try:
            self.committed = read_manifest(self.path)
            self._files_made = self.committed.files_made if self.committed else 0
            self._uncommitted: set[str] = set()
            if self.committed:
                self._remove_strays()
                self._sign_lock()
        except BaseException:
            os.close(self._lock)
            raise

    def _sign_lock(self) -> None:
        if self.committed and self.committed.origin == "live":
            with contextlib.suppress(OSError):  # only for the message that a second writer prints
                os.ftruncate(self._lock, 0)
                os.pwrite(self._lock, f"process {os.getpid()} on {socket.gethostname()}".encode(), 0)

    def new_path(self, kind: str, suffix: str) -> Path:
        """Names sort by age, and never come back: a reader may have cached what an old one held."""
        self._files_made += 1
        name = f"{kind}-{self._files_made:010d}-{os.urandom(3).hex()}{suffix}"
        self._uncommitted.add(name)
        return self.path / name

    def finish(self, path: Path) -> StoredFile:
        """Makes a file that was written at a `new_path` durable and read-only."""
        disk.sync(path)
        status = path.stat()
        with contextlib.suppress(OSError):  # some network volumes have no modes
            path.chmod(status.st_mode & 0o444)
        return StoredFile(path.name, status.st_size)

    def write(self, kind: str, suffix: str, data: bytes) -> StoredFile:
        path = self.new_path(kind, suffix)
        try:
            path.write_bytes(data)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        return self.finish(path)

    def commit(self, draft: Manifest) -> None:
        manifest, now = draft.copy(), time.time()
        kept = {file.name for file in manifest.files()}
        unwanted = self._uncommitted - kept
        manifest.retired = {}
        if self.committed:
            for name, deadline in self.committed.retired.items():
                # A name stays listed until its file is gone, so that a kill just after the commit leaves no litter.
                if deadline > now or (self.path / name).exists():
                    manifest.retired[name] = deadline
            for file in self.committed.files():
                if file.name not in kept:
                    unread = file is self.committed.outbox.entries
                    manifest.retired[file.name] = now if unread else now + READER_GRACE_SECONDS
        manifest.files_made = self._files_made
        if not self._marked:
            self._mark_store()
        if self._uncommitted:
            disk.sync(self.path)
        disk.replace_durably(self.path / MANIFEST, msgspec.json.encode(manifest))
        first, self.committed, self._uncommitted = self.committed is None, manifest, set()
        if first:
            disk.sync(self.path.parent)
            self._sign_lock()
        for name in unwanted:
            (self.path / name).unlink(missing_ok=True)
        remove_retired(self.path, manifest)

    def _mark_store(self) -> None:
        lock = disk.take_lock(self.store / PUBLISH_LOCK, patience=30)
        try:
            disk.replace_durably(self.store / MARKER, msgspec.json.encode(Versioned(FORMAT)))
        finally:
            os.close(lock)
        self._marked = True

    def _remove_strays(self) -> None:
        """Removes what a writer made and did not commit."""
        manifest = read_manifest(self.path)  # not from memory: a commit may have failed after its rename
        known = {*manifest.retired, *(file.name for file in manifest.files())} if manifest else set()
        for name in os.listdir(self.path):
            if name not in known and _OUR_FILE.fullmatch(name):
                (self.path / name).unlink(missing_ok=True)

    def close(self) -> None:
        try:
            with contextlib.suppress(OSError):
                self._remove_strays()
                os.ftruncate(self._lock, 0)
                if not (self.path / MANIFEST).exists():
                    (self.path / _LOCK).unlink()
                    for folder in self._new_folders:
                        folder.rmdir()
        finally:
            os.close(self._lock)


def remove_retired(folder: Path, manifest: Manifest) -> None:
    """Safe without the lock, since no later manifest names a retired file."""
    now = time.time()
    for name, deadline in manifest.retired.items():
        if deadline <= now and _OUR_FILE.fullmatch(name):
            with contextlib.suppress(OSError):
                (folder / name).unlink()
