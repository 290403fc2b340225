"""Runs the query of the SQL page."""

import hmac
import json
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.errors import UserError
from pipeline.output.formats import json_text
from pipeline.store.format import engine
from pipeline.store.read.query import run_query
from streams.wording import truncated

MAX_ROWS = 1_000
MAX_SECONDS = 30
_LONGEST_CELL = 4_000
_KEY = secrets.token_bytes(32)


@dataclass(frozen=True)
class Position:
    line: int
    column: int
    text: str  # of that line


@dataclass(frozen=True)
class QueryAnswer:
    columns: list[str] = field(default_factory=list)
    rows: list[list[str | None]] = field(default_factory=list)
    truncated: bool = False
    error: str = ""
    position: Position | None = None  # of a syntax error


def signature(query: str) -> str:
    """Shows that this process has run the query from its form."""
    return hmac.new(_KEY, query.encode(errors="replace"), "sha256").hexdigest()[:32]


def is_signed(query: str, given: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), signature(query).encode())


def answer(store: Path, cluster: str | None, query: str) -> QueryAnswer:
    try:
        result = run_query(store, query, max_rows=MAX_ROWS, timeout=MAX_SECONDS, cluster=cluster, all_views=True)
    except UserError as refusal:
        error = str(refusal).replace("--cluster reads", "the Cluster box chooses")
        return QueryAnswer(error=error, position=_syntax_error_in(query))
    return QueryAnswer(result.columns, [list(map(_cell, row)) for row in result.rows], result.truncated)


def _cell(value: object) -> str | None:
    text = value if value is None or isinstance(value, str) else json_text(value, indent=0)
    return text and truncated(text, _LONGEST_CELL)


def _syntax_error_in(query: str) -> Position | None:
    """The guard runs a query as a string, which loses the position. So the parser is asked by itself."""
    with engine.cursor("parse the query") as cursor:
        [(parsed,)] = cursor.execute("SELECT json_serialize_sql(?::VARCHAR)", [query]).fetchall()
    offset = json.loads(parsed).get("position") if parsed.startswith('{"error":true') else None
    if offset is None:
        return None
    before = query.encode()[: int(offset)].decode(errors="ignore").split("\n")  # the offset is in bytes
    return Position(len(before), len(before[-1]) + 1, query.split("\n")[len(before) - 1].rstrip("\r"))
