"""A cluster's folder, as its one writer sees it: the lock, new files, and the rename that commits them.

Before its first new file, a writer leaves a marker with the number of the last file so far. That marker is what shows
the next writer which files were never committed, and it removes no others.
"""

import contextlib
import os
import shutil
import socket
import time
from pathlib import Path

from msgspec.structs import replace

from pipeline.errors import UserError
from pipeline.store.format import disk
from pipeline.store.format.disk import Damaged, checksum_of, encode_checked, verify
from pipeline.store.format.manifest import (
    FORMAT,
    MANIFEST,
    MARKER,
    UNCOMMITTED,
    Manifest,
    StoredFile,
    Versioned,
    cluster_folder,
    cluster_names,
    file_number,
    read_manifest,
    store_format,
    unexplained_files,
)
from pipeline.values import cluster_name

READER_GRACE_SECONDS = 300  # how long a replaced file stays, for readers that opened the store before
PUBLISH_LOCK = ".publish.lock"
SET_ASIDE = "set-aside"
_LOCK = "lock"


class StoreLocked(UserError):
    """Another writer holds the cluster."""


class ClusterFolder:
    """A cluster's folder, locked for one writer until `close`. Raises StoreLocked if another writer holds it."""

    def __init__(self, store: Path, cluster: str) -> None:
        self.store = store.resolve()
        self.path = cluster_folder(self.store, cluster_name(cluster))
        if self.store.exists() and not self.store.is_dir():
            raise UserError(f"the store {store} is not a folder")
        self._marked = store_format(self.store) == FORMAT
        self._new_folders = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        self._new_lock = not (self.path / _LOCK).exists()
        try:
            self._lock = disk.take_lock(self.path / _LOCK)
        except BlockingIOError:
            holder = (self.path / _LOCK).read_text(errors="replace")[:100] or "unknown"
            raise StoreLocked(f"another writer ({holder}) holds the lock of cluster {cluster!r} in {store}") from None
        self._uncommitted: set[str] = set()
        try:
            self.committed, self._files_made = self._load()
            self._sign_lock()
        except BaseException:
            with contextlib.suppress(OSError):
                if self._new_lock:
                    (self.path / _LOCK).unlink()
            os.close(self._lock)
            raise

    def _load(self) -> tuple[Manifest | None, int]:
        """Return the manifest and the number of the last file. Raises Damaged before it changes anything."""
        manifest = self._remove_uncommitted()
        return manifest, manifest.files_made if manifest else 0

    def _remove_uncommitted(self) -> Manifest | None:
        manifest = read_manifest(self.path)  # not from memory: a commit may have failed after its rename
        names = os.listdir(self.path)
        if manifest:
            verify_complete(self.path, manifest, names)
        known = manifest.names() if manifest else set()
        for name in names:
            if name not in known and file_number(name) is not None:
                if manifest and manifest.format == 1 and not any(other.startswith(UNCOMMITTED) for other in names):
                    self.set_aside(name)  # its writer left no marker, so nothing shows that it is uncommitted
                (self.path / name).unlink(missing_ok=True)
        self._remove_markers()
        return manifest

    def _remove_markers(self) -> None:
        for marker in self.path.glob(f"{UNCOMMITTED}*"):
            marker.unlink(missing_ok=True)

    def _sign_lock(self) -> None:
        if self.committed and self.committed.origin == "live":
            with contextlib.suppress(OSError):  # only for the message that a second writer prints
                os.ftruncate(self._lock, 0)
                os.pwrite(self._lock, f"process {os.getpid()} on {socket.gethostname()}".encode(), 0)

    def set_aside(self, name: str) -> None:
        keep_copy(self.path / name, self.path / SET_ASIDE)

    def new_path(self, kind: str, suffix: str) -> Path:
        """Return the path at which to write a new file, which `finish` then renames. Names sort by age."""
        if not self._uncommitted:
            (self.path / f"{UNCOMMITTED}{self._files_made}").touch()
        self._files_made += 1
        name = f"{kind}-{self._files_made:010d}-draft{suffix}"
        self._uncommitted.add(name)
        return self.path / name

    def finish(self, draft: Path) -> StoredFile:
        """Make a file that was written at a `new_path` durable and read-only, and put its checksum in its name."""
        disk.sync(draft)
        status = draft.stat()
        with contextlib.suppress(OSError):  # some network volumes have no modes
            draft.chmod(status.st_mode & 0o444)
        name = draft.name.replace("draft", checksum_of(draft))
        self._uncommitted.add(name)
        os.replace(draft, self.path / name)
        return StoredFile(name, status.st_size)

    def write(self, kind: str, suffix: str, data: bytes) -> StoredFile:
        path = self.new_path(kind, suffix)
        try:
            path.write_bytes(data)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        return self.finish(path)

    def commit(self, draft: Manifest) -> Manifest:
        """Replace the manifest with the draft, and return it as it was stored. Files that it drops are retired."""
        kept = {file.name for file in draft.files()}
        unwanted = self._uncommitted - kept
        manifest = replace(draft.copy(), format=FORMAT, files_made=self._files_made, retired=self._retired(kept))
        if not self._marked:
            mark_store(self.store)
            self._marked = True
        if self._uncommitted:
            disk.sync(self.path)
        disk.replace_durably(self.path / MANIFEST, encode_checked(manifest))
        first, had_marker = self.committed is None, bool(self._uncommitted)
        self.committed, self._uncommitted = manifest, set()
        if had_marker:
            self._remove_markers()
        if first:
            disk.sync(self.path.parent)
            self._sign_lock()
        for name in unwanted:
            (self.path / name).unlink(missing_ok=True)
        _remove(_overdue_files(self.path, manifest))
        return manifest

    def _retired(self, kept: set[str]) -> dict[str, float]:
        """Return the files that are no longer part of the history, each with the time at which it may be deleted."""
        if self.committed is None:
            return {}
        now = time.time()
        # A name stays listed until its file is gone, so that a kill just after the commit leaves no litter.
        retired = {
            name: deadline
            for name, deadline in self.committed.retired.items()
            if name not in kept and (deadline > now or (self.path / name).exists())
        }
        for file in self.committed.files():
            if file.name not in kept:
                unread = file is self.committed.outbox.entries
                retired[file.name] = now if unread else now + READER_GRACE_SECONDS
        return retired

    def close(self) -> None:
        """Delete the uncommitted files, and release the lock."""
        try:
            with contextlib.suppress(OSError, Damaged):
                os.ftruncate(self._lock, 0)
                if self._uncommitted:
                    self._remove_uncommitted()
                if not (self.path / MANIFEST).exists():
                    (self.path / _LOCK).unlink()
                    for folder in self._new_folders:
                        folder.rmdir()
        finally:
            os.close(self._lock)


def verify_complete(folder: Path, manifest: Manifest, names: list[str]) -> None:
    """Raise Damaged if the manifest leaves out committed files, as one from an older backup does."""
    if unexplained := unexplained_files(manifest, names):
        raise Damaged(folder / MANIFEST, f"it leaves out {unexplained[0]}, which may have been committed")


def mark_store(store: Path) -> None:
    """Write store.json, which says that the folder is a store, and of which format."""
    lock = disk.take_lock(store / PUBLISH_LOCK, timeout=30)
    try:
        disk.replace_durably(store / MARKER, encode_checked(Versioned(FORMAT)))
    finally:
        os.close(lock)


def keep_copy(path: Path, folder: Path) -> None:
    """Copy the file into `folder`, beside any earlier one of its name. Nothing ever deletes it there."""
    if not path.is_file():
        return
    folder.mkdir(exist_ok=True)
    target, copies = folder / path.name, 0
    while target.exists():
        copies += 1
        target = folder / f"{path.name}.{copies}"
    try:
        os.link(path, target)
    except OSError:  # some file systems have no links
        shutil.copyfile(path, target)
        disk.sync(target)
    disk.sync(folder)


def is_own_store(store: Path) -> bool:
    """Return whether this user made the store. Its owner could not read a file that another, such as root, adds."""
    return (store / MARKER).stat().st_uid == os.geteuid()


def remove_overdue_files(store: Path) -> None:
    """Delete the replaced files that no reader needs any more. It takes neither a lock nor free space."""
    for cluster in cluster_names(store):
        folder = cluster_folder(store, cluster)
        with contextlib.suppress(OSError, UserError):  # whoever opens that cluster is told
            if (manifest := read_manifest(folder)) and (overdue := _overdue_files(folder, manifest)):
                for file in manifest.files():  # while one of these is lost, a repair may need the replaced ones
                    verify(folder / file.name, file.size, size_only=True)
                _remove(overdue)


def _overdue_files(folder: Path, manifest: Manifest) -> list[Path]:
    now = time.time()
    due = (name for name, deadline in manifest.retired.items() if deadline <= now and file_number(name) is not None)
    return [folder / name for name in due if (folder / name).exists()]


def _remove(files: list[Path]) -> None:
    for file in files:
        with contextlib.suppress(OSError):
            file.unlink()
