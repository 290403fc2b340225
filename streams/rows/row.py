"""The base of the rows that the fold derives for SQL."""

from typing import Annotated, ClassVar

from msgspec import Struct

Time = Annotated[int, "TIMESTAMPTZ"]  # microseconds


class Row(Struct, frozen=True, gc=False):
    """One row of the view `internal.TABLE_rows`, stored with the event whose fold made it.

    A field is a column: str, int, float or bool, perhaps with None, or Annotated with its SQL type. Where retention
    cuts the log, a row with a field `uid` stays if that object is still there, and any other stays if its event does.
    """

    table: ClassVar[str]
