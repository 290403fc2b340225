"""Finds the input files, and reads each as UTF-8, whatever its compression and encoding."""

import bz2
import gzip
import hashlib
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import IO, Final

import zstandard

from pipeline.errors import UserError
from pipeline.sources.files.containers.scratch import Extent, ScratchFile
from pipeline.values import text_decoder

MAX_EXPANSION: Final = 500  # real logs expand 10 to 50 times
FREE_EXPANSION_BYTES: Final = 64 << 20

_CHUNK = 1 << 18
_ZSTD_MAGIC = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
_BZIP2_MAGIC = re.compile(rb"BZh[1-9](?:1A|\x17r)")


@dataclass
class Input:
    """A file, a pipe or a member of an archive, which can be read any number of times."""

    name: str
    in_folder: bool = False  # not named by the user, so it may be anything
    copy: Extent | None = None  # of a pipe or an archive's member, which cannot be read twice
    twins: int = 0  # other inputs with the same bytes, which are not read
    cut_off: bool = False  # its compression ended early

    @cached_property
    def size(self) -> int:
        return self.copy.size if self.copy else os.path.getsize(self.name)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        with self.open() as file:
            for chunk in chunks_of(file):
                digest.update(chunk)
        return digest.hexdigest()

    def chunks(self, advance: Callable[[int], None] | None = None) -> Iterator[bytes]:
        """Return the text as chunks of UTF-8, from its start at each call. `advance` is told of the bytes read."""
        return _as_utf8(_without_leading_nuls(self.decompressed(advance)))

    def open(self) -> IO[bytes]:
        return self.copy.open() if self.copy else open(self.name, "rb")

    def first_bytes(self, count: int) -> bytes:
        head = b""
        for chunk in self.decompressed():
            head += chunk
            if len(head) >= count:
                break
        return head

    def decompressed(self, advance: Callable[[int], None] | None = None) -> Iterator[bytes]:
        with self.open() as file:
            yield from self._decompressed(file, advance)

    def _decompressed(self, file: IO[bytes], advance: Callable[[int], None] | None) -> Iterator[bytes]:
        read = _decompressor(file)
        produced = consumed = 0
        try:
            while chunk := read(_CHUNK):
                produced += len(chunk)
                before, consumed = consumed, file.tell()
                if produced > FREE_EXPANSION_BYTES + MAX_EXPANSION * consumed:
                    raise UserError(f"{self.name} expands more than {MAX_EXPANSION} times, which no log does")
                if advance:
                    advance(consumed - before)
                yield chunk
        except EOFError:
            self.cut_off = True
        except (OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
            if isinstance(error, OSError) and error.errno:  # gzip and bz2 report damage as an OSError with no number
                raise
            raise UserError(f"{self.name} is damaged and cannot be decompressed: {error}") from None


def _decompressor(file: IO[bytes]) -> Callable[[int], bytes]:
    magic = file.read(6)
    file.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=file).read1
    if magic == b"\xfd7zXZ\0":
        return lzma.LZMAFile(file).read1
    if _BZIP2_MAGIC.match(magic):
        return bz2.BZ2File(file).read1
    if _ZSTD_MAGIC.match(magic):
        return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True, closefd=False).read
    return file.read


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_CHUNK), b"")


def find_inputs(paths: Sequence[str], scratch: ScratchFile) -> list[Input]:
    inputs = []
    for path in dict.fromkeys(paths):
        if path == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise UserError("- stands for standard input, and nothing is piped to it")
            inputs.append(Input("standard input", copy=scratch.append(chunks_of(sys.stdin.buffer))))
        elif os.path.isdir(path):
            inputs += (Input(name, in_folder=True) for name in _files_in(path))
        elif os.path.isfile(path):
            inputs.append(Input(path))
        elif os.path.exists(path):
            with open(path, "rb") as pipe:
                inputs.append(Input(path, copy=scratch.append(chunks_of(pipe))))
        else:
            raise UserError(f"{path}: no such file or folder")
    return inputs


def _files_in(folder: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (os.path.join(parent, name) for name in sorted(files) if not name.startswith("."))
        yield from filter(os.path.isfile, paths)


def _without_leading_nuls(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Drop the zeros with which logrotate's copytruncate leaves a log starting. UTF-32 starts with up to three."""
    head = next(chunks, b"")
    if head.startswith(bytes(4)):
        head = next(filter(None, (chunk.lstrip(b"\0") for chunk in chain([head], chunks))), b"")
    if head:
        yield head
    yield from chunks


def _as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    chunks = iter(chunks)
    head = b""
    while len(head) < 4096 and (chunk := next(chunks, b"")):
        head += chunk
    decoder = text_decoder(head, "replace")
    only_returns = b"\r" in head[:-2] and b"\n" not in head
    for chunk in chain([head], chunks):
        # Files that were joined have a byte-order mark at each joint.
        if chunk := decoder.decode(chunk).replace("\ufeff", "").encode():
            yield chunk.replace(b"\r", b"\n") if only_returns else chunk
