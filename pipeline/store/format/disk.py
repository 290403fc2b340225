"""Checksums, writes that survive a crash, and locks that end with their process.

A data file has its CRC-32 in its name, so it can be verified even when the manifest is lost. A JSON file that is
replaced in place has it as its first field.
"""

import fcntl
import os
import re
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import msgspec

from pipeline.errors import UserError

_IN_NAME = re.compile(r"[a-z]+-\d+-([0-9a-f]{8})\..+")  # format 1 has six random digits there
_IN_JSON = re.compile(rb'\{"checksum":"([0-9a-f]{8})",')
_CHUNK_BYTES = 1 << 20


class Damaged(UserError):
    """A file of the store is missing, or is not as it was written."""

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"the store's file {path} is damaged ({cause}); restore it, or run `schedaudit store repair`")
        self.path, self.cause = path, str(cause)


OnDamage = Callable[[Damaged], None]  # for a reader that can go on without the file


def checksum_of(path: Path) -> str:
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            crc = zlib.crc32(chunk, crc)
    return f"{crc:08x}"


def has_checksum(name: str) -> bool:
    return _IN_NAME.fullmatch(name) is not None


def verify(path: Path, size: int, *, size_only: bool = False) -> None:
    """Raise Damaged unless the file has this size and the checksum in its name. Names of format 1 have none."""
    named = None if size_only else _IN_NAME.fullmatch(path.name)
    try:
        if (found := path.stat().st_size) != size:
            raise Damaged(path, f"it has {found} bytes, and had {size}")
        if named and checksum_of(path) != named[1]:
            raise Damaged(path, "its checksum does not match")
    except FileNotFoundError:
        raise Damaged(path, "it is missing") from None
    except PermissionError:
        raise
    except OSError as error:
        raise Damaged(path, error.strerror) from None


def encode_checked(document: msgspec.Struct) -> bytes:
    """Return the document as JSON, with the checksum of all that follows it as the first field."""
    fields = msgspec.json.encode(document)[1:]
    return b'{"checksum":"%08x",%s' % (zlib.crc32(fields), fields)


def verify_json(path: Path, data: bytes) -> bool:
    """Return whether the JSON has a checksum. Raises Damaged if that does not match."""
    head = _IN_JSON.match(data)
    if head and zlib.crc32(data[head.end() :]) != int(head[1], 16):
        raise Damaged(path, "its checksum does not match")
    return head is not None


def sync(path: Path) -> None:
    """Flush a file, or the names in a folder, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_durably(path: Path, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def replace_durably(path: Path, data: bytes) -> None:
    """Replace a file atomically, so that even a crash leaves the old bytes or the new.

    The caller holds a lock on it.
    """
    draft = path.with_name(f".{path.name}.draft")
    try:
        write_durably(draft, data)
        os.replace(draft, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    sync(path.parent)


def take_lock(path: Path, *, timeout: float = 0) -> int:
    """Lock a file, and return the descriptor that holds the lock until it is closed.

    Raises BlockingIOError after `timeout` seconds.
    """
    deadline = time.monotonic() + timeout  # the holder may be stopped, so no one waits for ever
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(descriptor).st_nlink:  # else the last holder removed the file, and the lock guards nothing
                return descriptor
        except BaseException as error:
            if not isinstance(error, BlockingIOError) or time.monotonic() >= deadline:
                os.close(descriptor)
                raise
        os.close(descriptor)
        time.sleep(0.01)
