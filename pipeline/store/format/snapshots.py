"""Writes and reads snapshots of the processor's state. They only save time: the events give the same state again.

Most of a large state is the same as in an earlier snapshot, its base, so it is compressed with that as its dictionary.
A snapshot of release 0.1 may rest on a chain of up to five bases.
"""

from collections.abc import Iterator
from pathlib import Path

import zstandard

from pipeline.store.format.columns import PROJECTION
from pipeline.store.format.disk import Damaged, has_checksum, verify
from pipeline.store.format.folder import ClusterFolder
from pipeline.store.format.manifest import Snapshot, StoredFile

_SMALLEST_BASE = 1 << 20
_WINDOW_LOG = 27  # the most that zstd reads unasked
# At its quick levels zstd uses only 16 MB of a dictionary. So a larger state has a frame for each piece, whose
# dictionary is the same range of the state before, with a margin for what has moved.
_PIECE = 8 << 20
_MARGIN = 2 << 20


class SnapshotWriter:
    """Writes a cluster's snapshots, and keeps the state that is the base of the next."""

    def __init__(self, folder: ClusterFolder) -> None:
        self._folder = folder
        self._base: tuple[Snapshot, bytes] | None = None

    def write(self, state: bytes, stop: int, time: int) -> Snapshot:
        base, base_state = self._base or (None, b"")
        file = self._folder.write("state", ".zst", compress(state, base_state))
        bases = (StoredFile(base.name, base.size),) if base else ()
        snapshot = Snapshot(file.name, file.size, stop, time, len(state), bases, PROJECTION)
        if base is None and _SMALLEST_BASE <= len(state) < 1 << _WINDOW_LOG:
            self._base = snapshot, state
        elif base and file.size > base.size // 2:  # they have grown too far apart
            self._base = None
        return snapshot


def compress(state: bytes, base_state: bytes) -> bytes:
    if len(state) < _PIECE or not base_state:
        return _frame(state, base_state)
    starts = range(0, len(state), _PIECE)
    return b"".join(_frame(state[start : start + _PIECE], _base_range(base_state, start)) for start in starts)


def _frame(data: bytes, dictionary: bytes | memoryview) -> bytes:
    # The hash table must be large enough to remember the whole dictionary.
    tuning = {"window_log": _WINDOW_LOG, "hash_log": max(len(dictionary).bit_length() - 3, 14)} if dictionary else {}
    parameters = zstandard.ZstdCompressionParameters.from_level(1, write_checksum=True, **tuning)
    return zstandard.ZstdCompressor(dict_data=_dictionary(dictionary), compression_params=parameters).compress(data)


def _base_range(base_state: bytes, start: int) -> memoryview:
    return memoryview(base_state)[max(start - _MARGIN, 0) : start + _PIECE + _MARGIN]


def read_state(folder: Path, snapshot: Snapshot) -> bytes:
    """Return the snapshot's decompressed state. Raises Damaged."""
    state = b""
    for file in (*snapshot.bases, snapshot):
        state = decompress(folder, file, state)
    return state


def verify_snapshot(folder: Path, snapshot: Snapshot) -> None:
    """Raise Damaged unless the snapshot and its bases are intact."""
    for file in (snapshot, *snapshot.bases):
        verify(folder / file.name, file.size)
    if not has_checksum(snapshot.name):
        read_state(folder, snapshot)  # zstd has one of its own


def decompress(folder: Path, file: StoredFile, base_state: bytes) -> bytes:
    path = folder / file.name
    verify(path, file.size)
    try:
        data = path.read_bytes()
        if zstandard.frame_content_size(data) == _PIECE:
            return b"".join(_pieces(data, base_state))
        return zstandard.ZstdDecompressor(dict_data=_dictionary(base_state)).decompress(data)
    except (zstandard.ZstdError, MemoryError) as error:  # a damaged header can claim any size
        raise Damaged(path, error) from None


def _pieces(data: bytes, base_state: bytes) -> Iterator[bytes]:
    start = 0
    while data:
        reader = zstandard.ZstdDecompressor(dict_data=_dictionary(_base_range(base_state, start))).decompressobj()
        yield reader.decompress(data)
        if not reader.eof:
            raise zstandard.ZstdError("a frame is cut off")
        data, start = reader.unused_data, start + _PIECE


def _dictionary(state: bytes | memoryview) -> zstandard.ZstdCompressionDict | None:
    return zstandard.ZstdCompressionDict(state, dict_type=zstandard.DICT_TYPE_RAWCONTENT) if state else None
