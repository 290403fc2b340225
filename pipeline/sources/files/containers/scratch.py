"""Holds input on disk before it is redacted, and sorts more items than fit in memory.

The temporary file is encrypted with a key that only this process's memory holds, so neither a full disk's remains nor a
snapshot of the disk can show a secret.
"""

import heapq
import io
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from operator import attrgetter
from typing import IO, Any, Generic, Protocol, TypeVar

import msgspec
import zstandard

_AES_BLOCK = 16
MEMORY_BYTES = 32 << 20
_BLOCK_ITEMS = 128
_BY_TIME = attrgetter("time")


class ScratchFile:
    """An encrypted temporary file, made at the first write. It is append-only, so no key stream is used twice."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._key = os.urandom(32)
        self._file: IO[bytes] | None = None
        self.size = 0

    def append(self, chunks: Iterable[bytes]) -> "Extent":
        if self._file is None:
            self._file = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        start = self.size
        for chunk in chunks:
            self._file.write(self._with_key_stream(chunk, self.size))
            self.size += len(chunk)
        self._file.flush()
        return Extent(self, start, self.size - start)

    def read(self, offset: int, size: int) -> bytes:
        assert self._file
        return self._with_key_stream(os.pread(self._file.fileno(), size, offset), offset)

    def _with_key_stream(self, data: bytes, offset: int) -> bytes:
        """Encrypt or decrypt the bytes at this offset. In counter mode the two are the same."""
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes  # most imports need no such file

        block, skipped = divmod(offset, _AES_BLOCK)
        cipher = Cipher(algorithms.AES(self._key), modes.CTR(block.to_bytes(_AES_BLOCK))).encryptor()
        cipher.update(bytes(skipped))
        return cipher.update(data)


@dataclass(frozen=True)
class Extent:
    """The bytes of one `append`."""

    file: ScratchFile
    offset: int
    size: int

    def read(self) -> bytes:
        return self.file.read(self.offset, self.size)

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_ExtentReader(self))


class _ExtentReader(io.RawIOBase):
    def __init__(self, extent: Extent) -> None:
        self._extent = extent
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._extent.size}[whence]
        self._position = max(0, origin + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = max(0, min(len(buffer), self._extent.size - self._position))
        buffer[:size] = self._extent.file.read(self._extent.offset + self._position, size)
        self._position += size
        return size


class Timed(Protocol):
    time: int


T = TypeVar("T", bound=Timed)


class SortBuffer(Generic[T]):
    """Items sorted by time, in bounded memory: what does not fit goes to a scratch file.

    Items of equal time keep their order. An item's raw parts share a block's memory, so copy those that are kept.
    """

    def __init__(self, decoder: msgspec.json.Decoder[list[T]], cleanup: ExitStack) -> None:
        self._decoder = decoder
        self._scratch = ScratchFile(cleanup)
        self._held: list[T] = []
        self.held_bytes = 0
        self._runs: list[list[Extent]] = []  # each is sorted, and is a list of blocks
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, item: T, size: int) -> None:
        self._held.append(item)
        self._count += 1
        self.held_bytes += size + 300
        if self.held_bytes > MEMORY_BYTES:
            self.spill()

    def spill(self) -> None:
        compress = zstandard.ZstdCompressor(level=1).compress
        self._held.sort(key=_BY_TIME)
        blocks = []
        for start in range(0, len(self._held), _BLOCK_ITEMS):
            block = compress(msgspec.json.encode(self._held[start : start + _BLOCK_ITEMS]))
            blocks.append(self._scratch.append([block]))
        self._runs.append(blocks)
        self._held, self.held_bytes = [], 0

    def __iter__(self) -> Iterator[T]:
        self._held.sort(key=_BY_TIME)
        if not self._runs:
            return iter(self._held)
        return heapq.merge(*map(self._read, self._runs), self._held, key=_BY_TIME)

    def _read(self, blocks: list[Extent]) -> Iterator[T]:
        for block in blocks:
            yield from self._decoder.decode(zstandard.decompress(block.read()))
