"""Runs read-only SQL over a store, and loads the saved queries of sql/queries.

No setting makes DuckDB read-only: a file that may be read may be overwritten, and a SELECT can hold a COPY. So a query
runs in an instance of its own that can reach only the store's data files, with its settings locked, as the argument of
`query()`, which takes one plain SELECT and nothing else.
"""

import contextlib
import math
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Self

import duckdb
import msgspec

from pipeline.errors import UserError
from pipeline.store.format import catalog, engine
from pipeline.store.format.catalog import ClusterFiles, Definition, read_definitions
from pipeline.store.format.disk import Damaged, has_checksum, verify
from pipeline.store.format.engine import literal
from pipeline.store.format.finding_files import read_findings
from pipeline.store.format.manifest import cluster_folder
from pipeline.store.read.history import History, open_history
from streams.rows import Eviction, PreemptionRow
from streams.timestamps import format_time, from_datetime, parse_time

_MEMORY_LIMIT = "2GB"
_FETCH_ROWS = 2048
_WORD = re.compile(r"\w+")
_DECLARATION = re.compile(r"(\w+)(?: = (\S+))?\. (.+)")


@dataclass(frozen=True)
class QueryResult:
    """A query's columns and rows. Values are as JSON has them, with times in RFC 3339."""

    columns: list[str]
    rows: list[tuple[Any, ...]]
    truncated: bool = False


@dataclass(frozen=True)
class Relation:
    """A public view or macro, as the reference describes it."""

    name: str
    usage: str
    description: str
    columns: list[tuple[str, str, str]]  # name, type and meaning


def _verified_files(history: History, cluster: str) -> ClusterFiles:
    try:
        manifest = history.manifest(cluster)
        unchecked = [file for file in manifest.findings if not has_checksum(file.name)]
        read_findings(cluster_folder(history.store, cluster), unchecked)  # gzip has a checksum, which DuckDB ignores
        return ClusterFiles.of(history.store, manifest, history.current_log(manifest), verify)
    except Damaged as damage:
        return ClusterFiles.lost(cluster, damage)


def _unused_by(sql: str) -> set[str]:
    """Return the statements of the views and macros that the query does not name, even through others."""
    words, unused = set(_WORD.findall(sql)), set()
    for definition in reversed(catalog.definitions()):
        if definition.name in words:
            words.update(_WORD.findall(definition.sql))
        else:
            unused.add(definition.sql)
    return unused


class QuerySession:
    """A connection that sees the store as it was when it was opened. `variables` has each one's SQL type and value."""

    def __init__(
        self,
        store: Path,
        *,
        cluster: str | None = None,
        variables: Mapping[str, tuple[str, str | None]] | None = None,
        only_for: str | None = None,
    ) -> None:
        """Open the store. A session that is `only_for` one query opens sooner: it has just the views that it names."""
        history = open_history(store)
        names = history.clusters() if cluster is None else [history.choose_cluster(cluster)]
        clusters = [_verified_files(history, name) for name in names]
        self._damage = [
            found for cluster in clusters for found in (cluster.event_damage, cluster.finding_damage) if found
        ]
        if len(clusters) == 1 and self._damage:
            raise self._damage[0]
        paths = [path for cluster in clusters for path in (*cluster.events, *cluster.findings)]
        readable = sorted({spelling for path in paths for spelling in (str(path), engine.escape_glob(path))})
        self._timed_out = False
        self._connection = connection = engine.connect(memory_limit=_MEMORY_LIMIT)
        with self._user_errors("cannot read the store: "):
            connection.execute("SET TimeZone = 'UTC'")
            unused = _unused_by(only_for) if only_for else ()
            for statement in catalog.all_statements(catalog.source_statements(clusters)):
                if statement not in unused:
                    connection.execute(statement)
        for name, (type, value) in (variables or {}).items():
            with self._user_errors(f"the parameter {name}: "):
                connection.execute(f'SET VARIABLE "{name}" = CAST(? AS {type})', [value])
        connection.execute(f"SET allowed_paths = [{', '.join(map(engine.literal, readable))}]")
        connection.execute("SET enable_external_access = false; SET lock_configuration = true")

    def stream(self, sql: str) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
        """Run a query, and return its columns and an iterator over its rows.

        Raises UserError with DuckDB's message, also while rows are read.
        """
        ended, rest = split_statements(sql)
        if (count := len(ended) + bool(rest)) > 1:
            raise UserError(f"these are {count} statements, and only one can be run at a time")
        with self._user_errors():
            self._connection.execute("FROM query(?)", [sql])
        description = self._connection.description
        return [column[0] for column in description], self._rows([converter(column[1]) for column in description])

    def _rows(self, converters: list[Any]) -> Iterator[tuple[Any, ...]]:
        with self._user_errors():
            while rows := self._connection.fetchmany(_FETCH_ROWS):
                for row in rows:
                    yield tuple(
                        None if value is None else convert(value)
                        for convert, value in zip(converters, row, strict=True)
                    )

    def run(self, sql: str, *, max_rows: int | None = None, timeout: float | None = None) -> QueryResult:
        self._timed_out = False
        timer = threading.Timer(timeout or 0, self._time_out)
        if timeout is not None:
            timer.start()
        try:
            columns, stream = self.stream(sql)
            rows = list(islice(stream, None if max_rows is None else max_rows + 1))
        finally:
            timer.cancel()
        return QueryResult(columns, rows[:max_rows], max_rows is not None and len(rows) > max_rows)

    def _time_out(self) -> None:
        self._timed_out = True
        with contextlib.suppress(duckdb.Error):  # it may have just been closed
            self._connection.interrupt()

    @contextlib.contextmanager
    def _user_errors(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            if self._timed_out:
                raise UserError("the query took too long, and was stopped") from None
            for damage in self._damage:
                if str(damage) in str(error):
                    raise UserError(f"{damage}. Meanwhile --cluster reads any other cluster") from None
            message = engine.first_paragraph(error)
            if "Expected a single SELECT statement" in message:
                message = f"the history is read-only ({message})"
            raise UserError(prefix + message) from None
        except RuntimeError as error:
            if isinstance(error.__cause__, KeyboardInterrupt):
                self._connection.interrupt()
                raise KeyboardInterrupt from None
            raise
        except (OverflowError, ValueError) as error:
            raise UserError(f"a value cannot be shown, so cast it to VARCHAR: {error}") from None

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def run_query(
    store: Path,
    sql: str,
    *,
    max_rows: int | None = None,
    timeout: float | None = None,
    cluster: str | None = None,
    all_views: bool = False,
) -> QueryResult:
    """Run one query in a session of its own. Several threads may call it at once.

    A user's query needs `all_views`, since it may ask the catalog, or name a view in other letters.
    """
    with QuerySession(store, cluster=cluster, only_for=None if all_views else sql) as session:
        return session.run(sql, max_rows=max_rows, timeout=timeout)


def describe_schema() -> list[Relation]:
    """Return the public views and macros, with the types that DuckDB gives their columns. It needs no store."""
    relations = []
    with engine.connect() as connection:
        for statement in catalog.all_statements(catalog.source_statements([])):
            connection.execute(statement)
        for definition in (*catalog.read_definitions("views"), *catalog.read_definitions("macros")):
            usage, notes = definition.sql.split()[2], definition.notes
            typed = connection.execute(f"DESCRIBE FROM {usage.replace('(t)', '(now())')}").fetchall() if notes else []
            columns = [
                (name, type.replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ"), notes[name]) for name, type, *_ in typed
            ]
            relations.append(Relation(definition.name, usage, definition.description, columns))
    return relations


def split_statements(text: str) -> tuple[list[str], str]:
    """Return the statements that a semicolon ends, and the text after the last of them. Bare comments are left out."""
    data, start, found = text.encode(errors="replace"), 0, []
    for offset, kind in duckdb.tokenize(data.decode()):
        if kind == duckdb.token_type.operator and data[offset : offset + 1] == b";":
            found.append(data[start:offset].decode())
            start = offset + 1
    rest = data[start:].decode()
    return [statement for statement in found if _has_code(statement)], rest if _has_code(rest) else ""


def _has_code(text: str) -> bool:
    return any(kind != duckdb.token_type.comment for _, kind in duckdb.tokenize(text))


def converter(column_type: object) -> Callable[[Any], Any]:
    """Return the function that turns a column's values into what JSON can hold."""
    return _parsed if str(column_type) == "JSON" else _plain


def _parsed(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):  # DuckDB's JSON allows NaN
        return text


def _plain(value: Any) -> Any:
    match value:
        case str() | int() | None:
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case datetime():
            return format_time(from_datetime(value))
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case Decimal():
            return int(value) if value == value.to_integral_value() else float(value)
        case list() | tuple():
            return [_plain(item) for item in value]
        case dict():
            return {str(_plain(key)): _plain(item) for key, item in value.items()}
        case bytes():
            return value.decode(errors="backslashreplace")
    return str(value)


@dataclass(frozen=True)
class Parameter:
    """A parameter of a saved query, declared in its header as `--   name: TYPE = default. Meaning.`"""

    type: str
    default: str | None
    meaning: str


def saved_queries() -> dict[str, Definition]:
    return {query.name: query for query in read_definitions("queries")}


def parameters(query: Definition) -> dict[str, Parameter]:
    declared = {name: _DECLARATION.fullmatch(note) for name, note in query.notes.items()}
    return {name: Parameter(match[1], match[2], match[3]) for name, match in declared.items() if match}


def bind(query: Definition, given: Mapping[str, str]) -> dict[str, tuple[str, str | None]]:
    """Return the SQL type and the value of each of a saved query's parameters."""
    declared = parameters(query)
    for name in given:
        if name not in declared:
            raise UserError(f"{query.name} has no parameter {name!r}; it takes {', '.join(declared) or 'none'}")
    return {name: (parameter.type, given.get(name, parameter.default)) for name, parameter in declared.items()}


def preemptions_of(history: History, cluster: str, pod: str) -> list[PreemptionRow]:
    """Return the preemptions in which a pod of that name was the victim or the preemptor, oldest first."""
    return _preemptions(history, cluster, f"{literal(pod)} IN (victim, preemptor)")


def preemptions_on(history: History, cluster: str, node: str) -> list[PreemptionRow]:
    """Return the preemptions that made room on a node, oldest first."""
    return _preemptions(history, cluster, f"node = {literal(node)}")


def _preemptions(history: History, cluster: str, condition: str) -> list[PreemptionRow]:
    columns = ", ".join(field.name for field in msgspec.structs.fields(PreemptionRow))
    sql = f"SELECT {columns} FROM internal.preemptions WHERE {condition} ORDER BY ALL"
    rows = run_query(history.store, sql, cluster=cluster).rows
    return [PreemptionRow(parse_time(time), *rest) for time, *rest in rows]


def evictions_where(
    history: History, cluster: str, column: Literal["uid", "pod", "node"], value: str
) -> list[Eviction]:
    """Return the evictions of a pod or from a node, oldest first. Preemptions are not among them."""
    sql = f"SELECT * EXCLUDE (cluster) FROM internal.evictions WHERE {column} = {literal(value)} ORDER BY ALL"
    return [Eviction(*row) for row in run_query(history.store, sql, cluster=cluster).rows]
