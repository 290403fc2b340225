"""Loads the views and macros of sql/, and builds the statements that point them at a store's files."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from pipeline.bundled import bundled
from pipeline.store.format.columns import SEGMENT_COLUMNS, row_views
from pipeline.store.format.disk import Damaged
from pipeline.store.format.engine import file_list, literal, statement
from pipeline.store.format.manifest import LogFiles, Manifest, cluster_folder, is_outdated
from streams.objects import ENGINES, WATCHED_KINDS

_COMMENT = re.compile(r"^\s*--.*\n", re.MULTILINE)
_USE = re.compile(r"internal\.\w+|\w+(?=\()")  # the public views use none of each other
_COLUMN_NOTE = re.compile(r"-- {3}(\w+): +(.+)")


@dataclass(frozen=True)
class Definition:
    """One file of sql/: a view, a macro or a saved query.

    The file's first comment describes it, and has a line `--   column: meaning` for each column.
    """

    name: str
    folder: str
    text: str

    @property
    def sql(self) -> str:
        return _COMMENT.sub("", self.text)

    @property
    def description(self) -> str:
        return " ".join(line[3:] for line in self._header() if not _COLUMN_NOTE.fullmatch(line))

    @property
    def notes(self) -> dict[str, str]:
        return {note[1]: note[2] for line in self._header() if (note := _COLUMN_NOTE.fullmatch(line))}

    def _header(self) -> list[str]:
        header = re.match(r"(--.*\n)*", self.text)
        return header[0].splitlines() if header else []


def read_definitions(folder: str) -> list[Definition]:
    paths = sorted((bundled("sql") / folder).glob("*.sql"))
    return [Definition(path.stem, folder, path.read_text(encoding="utf-8")) for path in paths]


def _policy_definitions() -> dict[str, Definition]:
    """Return the definitions that combine the policies of all engines. `policy_history` also has Kueue's."""

    def of_all(rows: str, *admission_kinds: str) -> str:
        return " UNION ALL ".join(
            f"SELECT *, {literal(kind)} AS policy_kind, {kind in admission_kinds} AS is_admission_policy "
            f"FROM {rows.format(literal(kind))}"
            for kind in (*(engine.kind for engine in ENGINES), *admission_kinds)
        )

    admission = (name for name, kind in WATCHED_KINDS.items() if kind.is_admission_policy)
    versions = of_all("internal.versions({})", *admission)
    texts = {
        "policy_states": f"CREATE MACRO internal.policy_states(t) AS TABLE {of_all('internal.state_at({}, t)')}",
        "policy_history": f"CREATE VIEW internal.policy_history AS {versions}",
    }
    return {f"internal.{name}": Definition(name, "internal", text) for name, text in texts.items()}


@functools.cache
def definitions() -> list[Definition]:
    """Return every view and macro, each after those that it uses."""
    by_name = _policy_definitions() | {
        f"internal.{found.name}" if folder == "internal" else found.name: found
        for folder in ("internal", "views", "macros")
        for found in read_definitions(folder)
    }
    uses = {name: sorted({*_USE.findall(found.sql)} & by_name.keys() - {name}) for name, found in by_name.items()}
    return [by_name[name] for name in TopologicalSorter(uses).static_order()]


class ClusterFiles(NamedTuple):
    """The files of one cluster that the views read, and any damage that was found in them."""

    manifest: Manifest
    events: dict[Path, int]  # each with its size
    findings: dict[Path, int]
    is_outdated: bool = False
    event_damage: Damaged | None = None
    finding_damage: Damaged | None = None

    @classmethod
    def of(cls, store: Path, manifest: Manifest, log: LogFiles, verify: Callable[[Path, int], None]) -> "ClusterFiles":
        events = {log.folder / file.name: file.size for file in log.manifest.event_files()}
        findings = {cluster_folder(store, manifest.cluster) / file.name: file.size for file in manifest.findings}
        damage = (_first_damage(events, verify), _first_damage(findings, verify))
        return cls(manifest, events, findings, is_outdated(log.manifest), *damage)

    @classmethod
    def lost(cls, cluster: str, damage: Damaged) -> "ClusterFiles":
        """Return the entry of a cluster that cannot be read at all."""
        return cls(Manifest(cluster=cluster, origin="live"), {}, {}, False, damage, damage)


def _first_damage(files: Mapping[Path, int], verify: Callable[[Path, int], None]) -> Damaged | None:
    try:
        for path, size in files.items():
            verify(path, size)
    except Damaged as damage:
        return damage
    return None


def source_statements(clusters: Sequence[ClusterFiles]) -> list[str]:
    """Return the statements that create the views over the files. All other views read from these.

    A damaged cluster's rows raise its error, so a query fails unless DuckDB can tell that it asks only about others.
    """
    sound = [cluster for cluster in clusters if not cluster.event_damage]
    current = [path for cluster in sound if not cluster.is_outdated for path in cluster.events]
    lines = [statement("read", files=file_list(current)) if current else _line_of_nulls()]
    # Until it is refolded, such a cluster has those derived columns that have kept their names.
    lines += [statement("read_outdated", files=file_list(cluster.events)) for cluster in sound if cluster.is_outdated]
    lines += [
        _failing_line(cluster.manifest.cluster, cluster.event_damage) for cluster in clusters if cluster.event_damage
    ]

    files = [path for cluster in clusters if not cluster.finding_damage for path in cluster.findings]
    findings = [statement("read_findings", files=file_list(files)) if files else statement("no_findings")]
    findings += [
        statement("failing_findings", message=literal(str(cluster.finding_damage)))
        for cluster in clusters
        if cluster.finding_damage
    ]

    manifests = ", ".join(
        f"({literal(m.cluster)}, {literal(m.origin)}, {literal(m.cluster_uid or '')}, "
        f"{m.cut.stop if m.cut else 0}, {m.cut.time if m.cut else 'NULL'})"
        for m in (cluster.manifest for cluster in clusters)
    )
    sources = {
        "lines": " UNION ALL BY NAME ".join(f"({part})" for part in lines),
        "finding_changes": " UNION ALL ".join(f"({part})" for part in findings),
        "manifests": statement("manifests", rows=manifests or "(NULL, NULL, NULL, NULL, NULL)"),
    }
    return [f"CREATE OR REPLACE VIEW internal.{name} AS {rows}" for name, rows in sources.items()]


def _line_of_nulls() -> str:
    return f"SELECT {', '.join(f'NULL::{type} AS {name}' for name, type in SEGMENT_COLUMNS.items())} WHERE false"


def _failing_line(cluster: str, damage: Damaged) -> str:
    """Return a SELECT of one row whose every column but `cluster` raises the damage's error."""
    failing = (f"error(message)::{type} AS {name}" for name, type in SEGMENT_COLUMNS.items() if name != "cluster")
    message = f"(VALUES ({literal(str(damage))})) AS damage (message)"
    return f"SELECT {literal(cluster)} AS cluster, {', '.join(failing)} FROM {message}"


def all_statements(sources: Sequence[str]) -> list[str]:
    return ["CREATE SCHEMA internal", *sources, *row_views(), *(definition.sql for definition in definitions())]
