"""The store's layout, and the manifest that says which files make up a cluster's history.

A field may be added with a default. Any other change needs a new FORMAT, and code that reads the old one.
"""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, Final, Literal, NamedTuple

import msgspec

from pipeline.errors import UserError
from pipeline.store.format.columns import PROJECTION
from pipeline.store.format.disk import Damaged, verify_json
from pipeline.values import CLUSTER_NAME
from streams.findings import Finding
from streams.settings import Config

FORMAT: Final = 2
MARKER: Final = "store.json"
CLUSTERS: Final = "clusters"
MANIFEST: Final = "manifest.json"
UNCOMMITTED: Final = ".uncommitted-after-"  # and a number: a writer was making the files that follow that one
_DATA_FILE = re.compile(r"[a-z]+-(\d{10,})-(?:[0-9a-f]{6,8}|draft)\..+")

Origin = Literal["live", "files"]


class StoredFile(msgspec.Struct, frozen=True):
    name: str
    size: int


class Segment(StoredFile, frozen=True):
    """A Parquet file of the events at the positions from `first` up to, and not including, `stop`."""

    first: int
    stop: int
    start_time: int
    end_time: int
    raw_size: int
    level: int = 0  # how many rounds of compaction made it
    projection: str = "1"  # that its `inert` flags and rows come from


class Snapshot(StoredFile, frozen=True):
    """A file of the processor's state after the events before position `stop`, the last of which came at `time`."""

    stop: int
    time: int
    raw_size: int
    bases: tuple[StoredFile, ...] = ()  # each file is compressed with the state in the one before as its dictionary
    projection: str = "1"


class Cut(msgspec.Struct, frozen=True):
    """The point before which retention has dropped the events. The first snapshot is the state there."""

    stop: int
    time: int
    carried: StoredFile  # rows from before the cut that the views need: the objects that were still there
    projection: str = "1"


class OutboxState(msgspec.Struct, frozen=True):
    entries: StoredFile | None = None
    next_seq: int = 1
    cursors: dict[str, int] = {}  # consumer to the last seq that it acknowledged
    quiet_too: frozenset[str] = frozenset()  # the consumers that also take quiet entries
    dropped: int = 0


class Dating(msgspec.Struct, frozen=True):
    """The flags with which `audit` gave a file's events their times."""

    flags: str
    event_epoch: str  # the files of one dump share it


class FindingCounts(msgspec.Struct, frozen=True):
    """How many findings are open, and how many workloads they show to be stuck."""

    by_severity: dict[str, int] = {}
    stuck_workloads: int = 0

    @classmethod
    def of(cls, open_findings: Iterable[Finding]) -> "FindingCounts":
        found = list(open_findings)
        stuck = {each.workload for each in found if each.kind == "stalled-workload"}
        return cls(dict(Counter(sorted(each.severity for each in found))), len(stuck))


class Summary(msgspec.Struct, frozen=True):
    """A cluster at its newest event, for readers that cannot afford to load its state."""

    findings: FindingCounts = FindingCounts()
    pending_pods: int = 0
    pending_since: int | None = None  # when the oldest of them was created
    queued_workloads: int = 0  # that wait in Kueue
    blind: dict[str, str] = {}  # why each kind cannot be seen in full


class Manifest(msgspec.Struct, kw_only=True):
    """One commit of a cluster's history: its files, and what a writer needs in order to resume."""

    format: int = FORMAT
    cluster: str
    origin: Origin
    cluster_uid: str | None = None
    stop: int = 0  # the position of the next event
    start_time: int = 0
    end_time: int = 0
    position: dict[str, Any] = {}  # in the caller's own log
    settings: Config = Config()  # the flags that `audit` was given
    epochs: tuple[str, ...] = ()  # the digests of the files that `audit` has read
    datings: dict[str, Dating] = {}  # by the same digests
    has_lost_events: bool = False  # a repair has left a gap, which auditing all the files again would fill
    segments: list[Segment] = []
    tail: str = ""  # an idle cluster's latest heartbeats, as an EventBuffer's text
    snapshots: list[Snapshot] = []
    findings: list[StoredFile] = []  # oldest first; a later file's version of a finding wins
    # Faults whose end was reported, and when, though after an upgrade the fold may go on to raise them.
    withdrawn: dict[str, str] = {}
    outbox: OutboxState = OutboxState()
    cut: Cut | None = None
    summary: Summary | None = None  # an earlier release wrote none, and a repair drops it
    files_made: int = 0
    retired: dict[str, float] = {}  # replaced files, and the Unix time after which no reader should need them

    def event_files(self, segments: Iterable[Segment] | None = None) -> list[StoredFile]:
        """Return the file that retention has carried over its cut, and then these segments, or all."""
        return [*([self.cut.carried] if self.cut else []), *(self.segments if segments is None else segments)]

    def files(self) -> list[StoredFile]:
        states = {file.name: file for snapshot in self.snapshots for file in (*snapshot.bases, snapshot)}
        outbox = [self.outbox.entries] if self.outbox.entries else []
        return [*self.event_files(), *states.values(), *self.findings, *outbox]

    def names(self) -> set[str]:
        """Return the name of every data file that may be in the folder, retired ones too."""
        return {*self.retired, *(file.name for file in self.files())}

    def size(self) -> int:
        return sum(file.size for file in self.files())

    def copy(self) -> "Manifest":
        return msgspec.structs.replace(
            self, segments=[*self.segments], snapshots=[*self.snapshots], findings=[*self.findings]
        )


class Versioned(msgspec.Struct):
    format: int


class LogFiles(NamedTuple):
    """The folder that holds a cluster's events, and the manifest that names their files."""

    folder: Path
    manifest: Manifest


def is_outdated(manifest: Manifest) -> bool:
    """Return whether any of the cluster's events were stored under another version of the projection."""
    cut_is_outdated = manifest.cut is not None and manifest.cut.projection != PROJECTION
    return cut_is_outdated or any(segment.projection != PROJECTION for segment in manifest.segments)


def cluster_folder(store: Path, cluster: str) -> Path:
    return store / CLUSTERS / cluster


def file_number(name: str) -> int | None:
    """Return the sequence number in a data file's name, or None for any other name."""
    match = _DATA_FILE.fullmatch(name)
    return int(match[1]) if match else None


def committed_files(names: Collection[str], files_made: int) -> list[str]:
    """Return the data files among `names` that no marker shows to be uncommitted, oldest first."""
    numbers = (name.removeprefix(UNCOMMITTED) for name in names if name.startswith(UNCOMMITTED))
    # A marker from before the manifest's last file is spent: its files were committed.
    last = min((int(text) for text in numbers if text.isdecimal() and int(text) >= files_made), default=None)
    numbered = sorted((number, name) for name in names if (number := file_number(name)) is not None)
    return [name for number, name in numbered if last is None or number <= last]


def unexplained_files(manifest: Manifest, names: Collection[str]) -> list[str]:
    """Return the data files that the manifest neither names nor has dropped, and that may have been committed."""
    known = manifest.names()
    unknown = [name for name in committed_files(names, manifest.files_made) if name not in known]
    if manifest.format == 1:  # it has no checksum and no markers, so it is believed if its files are all there
        return unknown if any(file.name not in names for file in manifest.files()) else []
    return [name for name in unknown if (file_number(name) or 0) > manifest.files_made]


def _read_versioned(path: Path) -> tuple[int, bytes] | None:
    try:
        data = path.read_bytes()
        is_checked = verify_json(path, data)
        version = msgspec.json.decode(data, type=Versioned).format
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Damaged(path, error) from None
    if version > FORMAT:
        raise UserError(
            f"a newer schedaudit wrote {path}: its store format is version {version}, and this one reads up to {FORMAT}"
        )
    if version != 1 and not is_checked:
        raise Damaged(path, "it has no checksum")
    return version, data


def store_format(store: Path) -> int | None:
    """Return the store's format, or None if store.json is missing. Raises UserError for a newer format."""
    found = _read_versioned(store / MARKER)
    return found[0] if found else None


def is_store(store: Path) -> bool:
    """Return whether the folder is a store. Raises UserError for a newer format, and Damaged if store.json is lost."""
    if store_format(store):
        return True
    if cluster_names(store) and not store_format(store):  # a writer may just have made both
        raise Damaged(store / MARKER, "it is missing")
    return False


def require_store(store: Path) -> None:
    if not is_store(store):
        raise UserError(f"there is no store at {store}; `run` and `audit` make one, and --store names another")


def _has_history(folder: Path) -> bool:
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return MANIFEST in names or bool(committed_files(names, 0))


def read_manifest(folder: Path) -> Manifest | None:
    """Return a cluster's manifest, or None if nothing has been committed. Raises Damaged."""
    path = folder / MANIFEST
    found = _read_versioned(path)
    if found is None:
        if not _has_history(folder):
            return None
        if (found := _read_versioned(path)) is None:  # the first commit may have come in between
            raise Damaged(path, "it is missing")
    try:
        manifest = msgspec.json.decode(found[1], type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Damaged(path, error) from None
    # A store may come from someone else, and its retired files get deleted.
    for name in (manifest.cluster, *manifest.names()):
        if "/" in name or "\0" in name or name in ("", ".", ".."):
            raise Damaged(path, f"{name!r} is not a plain name")
    if manifest.cluster != folder.name:
        raise UserError(f"the folder {folder} holds the cluster {manifest.cluster!r}, and must have that name")
    return manifest


def cluster_names(store: Path, only: str | None = None) -> list[str]:
    """Return the names of the store's clusters, also of those whose manifest is lost. `only` looks for one of them."""
    try:
        names = sorted(os.listdir(store / CLUSTERS)) if only is None else [only] if CLUSTER_NAME.fullmatch(only) else []
    except (FileNotFoundError, NotADirectoryError):
        return []
    folders = (store / CLUSTERS / name for name in names)
    return [folder.name for folder in folders if (folder / MANIFEST).exists() or _has_history(folder)]


def read_manifests(store: Path) -> list[Manifest]:
    found = (read_manifest(cluster_folder(store, name)) for name in cluster_names(store))
    return [manifest for manifest in found if manifest]
