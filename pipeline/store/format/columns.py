"""Derives, from the fold's row types, the columns of a segment and the views over them."""

import zlib
from functools import cache
from typing import Annotated, Final, NamedTuple, get_args, get_origin, get_type_hints

from streams import projection
from streams.rows import ROW_TYPES, Row

ROW: Final = "ROW"  # the type of a segment's line that holds a row and no event
_TABLE_FIELD = 13  # of a buffer's line, counted from 1. The row's own fields follow it.
_SQL_TYPES = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN"}


class Column(NamedTuple):
    """One field of a row type, as a segment stores it."""

    table: str
    name: str
    type: str
    field: int

    @property
    def stored_name(self) -> str:
        return f"{self.table}_{self.name}"

    @property
    def is_nested(self) -> bool:
        """Whether it is a list or a struct. Those are stored as JSON, and parsed only by queries that select them."""
        return self.type.endswith(("]", ")"))

    @property
    def stored_type(self) -> str:
        return "VARCHAR" if self.is_nested else self.type

    def from_line(self) -> str:
        """Return the SQL expression that takes this column from a buffer's line."""
        text = f"field[{self.field}]"
        value = f"try_cast({text} AS {self.stored_type})"
        if self.type == "TIMESTAMPTZ":
            value = f"make_timestamptz({text}::BIGINT)"
        return f"CASE WHEN field[{_TABLE_FIELD}] = '{self.table}' THEN {value} END AS {self.stored_name}"

    def in_view(self) -> str:
        """Return the SQL expression that shows this column in its table's view."""
        value = f"{self.stored_name}::JSON::{self.type}" if self.is_nested else self.stored_name
        return f'{value} AS "{self.name}"'


def _sql_type(hint: object) -> str:
    if get_origin(hint) is Annotated:
        return str(get_args(hint)[1])
    return _SQL_TYPES[hint] if isinstance(hint, type) else _sql_type(get_args(hint)[0])  # the X of `X | None`


def _columns(row: type[Row]) -> list[Column]:
    hints = get_type_hints(row, include_extras=True)
    fields = enumerate(row.__struct_fields__, _TABLE_FIELD + 1)
    return [Column(row.table, name, _sql_type(hints[name]), field) for field, name in fields]


COLUMNS: Final = [column for row in ROW_TYPES for column in _columns(row)]
FROM_LINES: Final = ", ".join([f"field[{_TABLE_FIELD}] AS row_table", *(column.from_line() for column in COLUMNS)])
SEGMENT_COLUMNS: Final = {
    **dict.fromkeys(("cluster", "type", "kind", "namespace", "name", "uid", "resource_version"), "VARCHAR"),
    **dict.fromkeys(("actor", "epoch", "object", "row_table"), "VARCHAR"),
    "position": "BIGINT",
    "seq": "BIGINT",
    "time": "TIMESTAMPTZ",
    "inert": "BOOLEAN",
    "bounds_list": "BOOLEAN",
    **{column.stored_name: column.stored_type for column in COLUMNS},
}

# What segments and snapshots are stamped with. Files with other columns cannot be read together, so those count too.
PROJECTION: Final = f"{projection.VERSION}-{zlib.crc32(FROM_LINES.encode()):08x}"


@cache
def row_views() -> list[str]:
    """Return the statements that create a view for each row type."""
    return [
        f"CREATE VIEW internal.{row.table}_rows AS SELECT cluster, position, time, "
        f"{', '.join(column.in_view() for column in _columns(row))} FROM internal.lines WHERE row_table = '{row.table}'"
        for row in ROW_TYPES
    ]
