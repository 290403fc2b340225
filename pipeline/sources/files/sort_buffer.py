"""Holds what must be seen whole before it is used, sorted by time, in bounded memory."""

import heapq
from collections.abc import Iterator
from contextlib import ExitStack
from operator import attrgetter
from typing import Generic, Protocol, TypeVar

import msgspec
import zstandard

from pipeline.sources.files.scratch import Extent, ScratchFile

MEMORY_BYTES = 32 << 20
_BLOCK_ITEMS = 128
_BY_TIME = attrgetter("time")


class Timed(Protocol):
    time: int


T = TypeVar("T", bound=Timed)


class SortBuffer(Generic[T]):
    """Items of equal time keep their order. An item's raw parts share a block's memory: copy those that are kept."""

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
