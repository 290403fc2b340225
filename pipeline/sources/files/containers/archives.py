"""Reads tar and zip archives as folders.

Members are copied into the scratch file and never to a path, so no name or link in an archive can reach the disk.
"""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import IO, Any, Final

from pipeline.errors import UserError
from pipeline.sources.files.containers.content import FREE_EXPANSION_BYTES, MAX_EXPANSION, Input, chunks_of
from pipeline.sources.files.containers.scratch import ScratchFile

MAX_MEMBERS: Final = 100_000
MAX_UNPACKED_BYTES: Final = 8 << 30
MAX_NESTING: Final = 3

_TAR_MAGIC = slice(257, 262)
_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_MAX_HEADER_BYTES = 4 << 20  # tarfile holds a member's extended headers in memory
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, ValueError, RecursionError)

Member = tuple[str, IO[bytes] | None]  # a folder or a link has no content


def unpacked(inputs: Iterable[Input], scratch: ScratchFile) -> Iterator[Input]:
    """Yield the inputs, with each archive replaced by the files in it."""
    for source in inputs:
        yield from _Unpacker(source, scratch).files(source, depth=0)


class _Unpacker:
    """Unpacks one input and the archives inside it, which share the limits."""

    def __init__(self, outermost: Input, scratch: ScratchFile) -> None:
        self._name = outermost.name
        self._scratch = scratch
        self._byte_limit = min(MAX_UNPACKED_BYTES, FREE_EXPANSION_BYTES + MAX_EXPANSION * outermost.size)
        self._bytes = 0
        self._members = 0

    def files(self, source: Input, depth: int) -> Iterator[Input]:
        head = source.first_bytes(_TAR_MAGIC.stop)
        if head[_TAR_MAGIC] == b"ustar":
            members = _tar_members(source)
        elif head.startswith(_ZIP_MAGICS):
            members = _zip_members(source)
        else:
            yield source
            return
        if depth == MAX_NESTING:
            raise UserError(f"{self._name} holds archives that are nested more than {MAX_NESTING} deep")
        try:
            copies = list(self._copies(source, members))
        except _DAMAGED as error:
            # What a dump lacks looks like free resources, so a part of an archive is not read as if it were whole.
            raise UserError(
                f"the archive {source.name} is damaged or cut off ({error}); unpack what is left and give the folder"
            ) from None
        for copy in sorted(copies, key=lambda copy: copy.name):
            yield from self.files(copy, depth + 1)

    def _copies(self, source: Input, members: Iterator[Member]) -> Iterator[Input]:
        for name, content in members:
            self._members += 1
            if self._members > MAX_MEMBERS:
                raise UserError(f"{self._name} has more than {MAX_MEMBERS:,} members; unpack it and give the folder")
            if content and not _is_hidden(name):
                copy = self._scratch.append(self._counted(content))
                yield Input(f"{source.name}/{name.removeprefix('./')}", in_folder=True, copy=copy)

    def _counted(self, content: IO[bytes]) -> Iterator[bytes]:
        for chunk in chunks_of(content):
            self._bytes += len(chunk)
            if self._bytes > self._byte_limit:
                raise UserError(
                    f"{self._name} unpacks to more than {self._byte_limit >> 20:,} MiB, the limit for an archive of "
                    "its size; unpack it and give the folder"
                )
            yield chunk


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") and part != ".." for part in PurePosixPath(name).parts)


def _tar_members(source: Input) -> Iterator[Member]:
    stream = _TarStream(source.decompressed())
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            stream.limit = archive.offset + _MAX_HEADER_BYTES
            yield member.name, archive.extractfile(member) if member.isfile() else None
        end = archive.offset
    # tarfile takes a damaged or missing header for the archive's end. The real end is a run of zeros.
    while stream.read(1 << 16):
        pass
    if stream.data_end > end or stream.position < end + tarfile.BLOCKSIZE or source.cut_off:
        raise tarfile.ReadError("it does not end as a tar archive does")


class _TarStream(io.RawIOBase):
    """A file that reads from chunks, and notes where its last byte other than zero was."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._unread = memoryview(b"")
        self.position = 0
        self.data_end = 0
        self.limit = _MAX_HEADER_BYTES

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self.position > self.limit:
            raise tarfile.ReadError("a header is too large")
        if not self._unread:
            chunk = next(self._chunks, b"")
            if data := len(chunk.rstrip(b"\0")):
                self.data_end = self.position + data
            self._unread = memoryview(chunk)
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        self.position += size
        return size


def _zip_members(source: Input) -> Iterator[Member]:
    with source.open() as file, zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            try:
                content = None if member.is_dir() else archive.open(member)
            except RuntimeError:
                raise UserError(
                    f"{source.name} has a password or an unusual compression; unpack it and give the folder"
                ) from None
            yield member.filename, content
