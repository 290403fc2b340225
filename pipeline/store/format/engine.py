"""Opens connections to DuckDB, and builds the text of its statements."""

import contextlib
import functools
import os
import re
import threading
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

from msgspec import Raw

from pipeline.bundled import bundled
from pipeline.errors import UserError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,  # else memory grows with every segment read
    "temp_directory": "",
}
_NESTED_ERRNO = re.compile(r'"errno":"(\d+)"')  # DuckDB quotes a failed background write as JSON
_first_use = threading.Lock()


def connect(**settings: Any) -> "DuckDBPyConnection":
    """Return a connection to a new in-memory instance."""
    import duckdb  # slow to import, and `findings` does without it

    connection = duckdb.connect(config={**_SETTINGS, **settings})
    connection.execute("SET enable_progress_bar = false")
    return connection


@functools.cache
def _instance() -> "DuckDBPyConnection":
    # One thread: more cost more CPU, and the fold is what a writer waits for.
    return connect(threads=1)


@contextlib.contextmanager
def cursor(task: str) -> Iterator["DuckDBPyConnection"]:
    """Yield a cursor for the store's own statements, in any thread. DuckDB's errors become "cannot TASK: why"."""
    import duckdb

    with _first_use:
        opened = _instance().cursor()
    try:
        yield opened
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except duckdb.Error as error:
        errno = _NESTED_ERRNO.search(str(error)) if isinstance(error, duckdb.IOException) else None
        cause = os.strerror(int(errno[1])) if errno else first_paragraph(error)
        raise UserError(f"cannot {task}: {cause}") from error
    except RuntimeError as error:
        if isinstance(error.__cause__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    finally:
        opened.close()


def first_paragraph(error: Exception) -> str:
    """Return DuckDB's message without the copy of the statement that follows it."""
    return " ".join(str(error).split("\n\nLINE ")[0].split())


def text_table(**columns: Sequence[bytes | Raw]) -> object:
    """Return columns of text as an Arrow table, which DuckDB reads in place."""
    import nanoarrow  # only writers need it

    def array_of(texts: Sequence[bytes | Raw]) -> object:
        data = b"".join(texts)
        if not data.isascii():  # DuckDB trusts Arrow to hold valid UTF-8
            texts = [str(text, errors="replace").encode() for text in texts]
            data = b"".join(texts)
        offsets = array("q", accumulate(map(len, texts), initial=0))
        return nanoarrow.c_array_from_buffers(nanoarrow.large_string(), len(texts), [None, offsets, data])

    schema = nanoarrow.struct(dict.fromkeys(columns, nanoarrow.large_string()))
    length, arrays = max(map(len, columns.values())), list(map(array_of, columns.values()))
    return nanoarrow.ArrayStream(nanoarrow.c_array_from_buffers(schema, length, [None], children=arrays))


@functools.cache
def _template(name: str) -> Template:
    return Template((bundled("sql") / "store" / f"{name}.sql").read_text(encoding="utf-8"))


def statement(name: str, /, **parts: object) -> str:
    """Return the file sql/store/NAME.sql, with each ${part} filled in as SQL."""
    return _template(name).safe_substitute(parts)


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def escape_glob(path: str | Path) -> str:
    """Return the path with its wildcards escaped, since DuckDB takes a path that it reads as a pattern."""
    return re.sub(r"([*?\[])", r"[\1]", str(path))


def file_list(paths: Iterable[str | Path]) -> str:
    return f"[{', '.join(literal(escape_glob(path)) for path in paths)}]"
