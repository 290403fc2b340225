"""`store check`: verifies every file of a store. It changes nothing, and writers may be running."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from pipeline.errors import UserError
from pipeline.store.format import segments, snapshots
from pipeline.store.format.disk import Damaged, has_checksum, verify_json
from pipeline.store.format.finding_files import read_findings
from pipeline.store.format.folder import verify_complete
from pipeline.store.format.manifest import (
    Manifest,
    cluster_folder,
    cluster_names,
    is_store,
    read_manifest,
    require_store,
)
from pipeline.store.format.outbox import read_entries
from pipeline.store.write.publisher import verify_database

_ATTEMPTS = 5  # at a cluster whose writer commits while it is being checked


class CheckResult(NamedTuple):
    damage: list[Damaged]
    files: int
    without_checksum: int


def chosen_clusters(store: Path, cluster: str | None) -> list[str]:
    """Return the named cluster, or all. Raises UserError where there is no store, or one of a newer format."""
    with contextlib.suppress(Damaged):
        require_store(store)
    names = cluster_names(store)
    if cluster is not None and cluster not in names:
        raise UserError(f"the store has no cluster {cluster!r}")
    return names if cluster is None else [cluster]


def check_store(store: Path, cluster: str | None = None) -> CheckResult:
    names = chosen_clusters(store, cluster)
    checks: list[Callable[[], object]] = [
        partial(is_store, store),
        partial(verify_database, store),
        *map(_json_check, checkpoint_files(store)),
    ]
    parts = [CheckResult(_failures(checks), len(checks), 0)]
    parts += [check_cluster(cluster_folder(store, name)) for name in names]
    damage = [damage for part in parts for damage in part.damage]
    return CheckResult(damage, sum(part.files for part in parts), sum(part.without_checksum for part in parts))


def check_cluster(folder: Path) -> CheckResult:
    damage: list[Damaged] = []
    names: list[str] = []
    for _ in range(_ATTEMPTS):
        try:
            manifest = read_manifest(folder)
        except Damaged as lost:
            return CheckResult([lost], 1, 0)
        if manifest is None:
            break
        names = [file.name for file in manifest.files()]
        damage = _failures([partial(verify_complete, folder, manifest, os.listdir(folder))])
        damage += damaged_files(folder, manifest)
        if not damage or read_manifest(folder) == manifest:
            break
    others = [*map(_json_check, alert_files(folder))]
    unchecked = sum(not has_checksum(name) for name in names)
    return CheckResult(damage + _failures(others), 1 + len(names) + len(others), unchecked)


def damaged_files(folder: Path, manifest: Manifest) -> list[Damaged]:
    """Return the damage in the data files that the manifest names."""
    return _failures(_data_checks(folder, manifest))


def _data_checks(folder: Path, manifest: Manifest) -> Iterator[Callable[[], object]]:
    for events in manifest.event_files():
        yield partial(segments.verify_readable, folder, events)
    for snapshot in manifest.snapshots:
        yield partial(snapshots.verify_snapshot, folder, snapshot)
    for findings in manifest.findings:
        yield partial(read_findings, folder, [findings])
    if manifest.outbox.entries:
        yield partial(read_entries, folder, manifest.outbox.entries)


def checkpoint_files(store: Path) -> list[Path]:
    return sorted(store.glob("kafka/*.json"))


def alert_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("alerts/*.json"))


def damaged_json(paths: list[Path]) -> list[Damaged]:
    return _failures(map(_json_check, paths))


def _json_check(path: Path) -> Callable[[], None]:
    def check() -> None:
        try:
            verify_json(path, data := path.read_bytes())
            msgspec.json.decode(data)
        except FileNotFoundError:
            pass  # its sink has just been removed
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Damaged(path, error) from None

    return check


def _failures(checks: Iterable[Callable[[], object]]) -> list[Damaged]:
    found: dict[Path, Damaged] = {}  # several snapshots may rest on one file
    for check in checks:
        try:
            check()
        except Damaged as damage:
            found.setdefault(damage.path, damage)
    return list(found.values())
