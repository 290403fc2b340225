"""Reads and writes the files of findings: gzipped JSON lines, which both DuckDB and plain Python read quickly."""

import gzip
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from pipeline.store.format.disk import Damaged, OnDamage, verify
from pipeline.store.format.folder import ClusterFolder
from pipeline.store.format.manifest import StoredFile
from streams.findings import Finding

_FAN_IN = 8


def read_findings(folder: Path, files: Iterable[StoredFile], on_damage: OnDamage | None = None) -> dict[str, Finding]:
    """Return each finding in its latest state, by id."""
    latest: dict[str, Finding] = {}
    for file in files:
        try:
            latest.update((finding.id, finding) for finding in _read(folder / file.name, file.size))
        except Damaged as damage:
            if on_damage is None:
                raise
            on_damage(damage)
    return latest


def _read(path: Path, size: int) -> list[Finding]:
    verify(path, size)
    try:
        return msgspec.json.Decoder(Finding).decode_lines(gzip.decompress(path.read_bytes()))
    except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError) as error:
        raise Damaged(path, error) from None


def write_findings(folder: ClusterFolder, findings: Iterable[Finding]) -> StoredFile:
    lines = msgspec.json.Encoder().encode_lines(list(findings))
    return folder.write("findings", ".jsonl.gz", gzip.compress(lines, compresslevel=3, mtime=0))


def with_changes(folder: ClusterFolder, files: Sequence[StoredFile], changes: Iterable[Finding]) -> list[StoredFile]:
    """Write a file of changed findings, and return the new list of files.

    Once there are many files, the newer and smaller ones are merged into the new file.
    """
    kept = len(files)
    if kept >= _FAN_IN:
        kept -= 1
        while kept and files[kept - 1].size <= 2 * sum(file.size for file in files[kept:]):
            kept -= 1
    try:
        merged = read_findings(folder.path, files[kept:])
    except Damaged as damage:  # it stays for a repair, and only what follows it is merged
        kept = 1 + [file.name for file in files].index(damage.path.name)
        return [*files[:kept], *with_changes(folder, files[kept:], changes)]
    return [*files[:kept], write_findings(folder, (merged | {finding.id: finding for finding in changes}).values())]
