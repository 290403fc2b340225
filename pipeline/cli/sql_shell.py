"""Runs what the `sql` command was given, or what is typed at its prompt."""

import contextlib
import logging
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from pipeline.cli import sql_reference
from pipeline.errors import UserError
from pipeline.output.formats import Format, print_rows
from pipeline.store.format.catalog import read_definitions
from pipeline.store.read.history import open_history
from pipeline.store.read.query import QuerySession, bind, saved_queries, split_statements
from pipeline.terminal import printable
from pipeline.values import decode_text
from streams.timestamps import format_time

logger = logging.getLogger(__name__)

_LARGEST_SCRIPT = 16 << 20
_HELP = """End a query with a semicolon. Each sees the history as it is then.
  .schema [VIEW]           describe the views
  .list                    list the saved queries
  NAME [PARAM=VALUE ...]   run a saved query
  .quit                    leave, as Ctrl-D does"""


def read_script(query: str | None, file: Path | None) -> str:
    if query is not None and query != "-":
        if not (query.lower().endswith(".sql") and (" " not in query or Path(query).is_file())):
            return query
        file = Path(query)
    if file is None or str(file) == "-":
        data, source = sys.stdin.buffer.read(_LARGEST_SCRIPT + 1), "standard input"
    else:
        with open(file, "rb") as opened:
            data, source = opened.read(_LARGEST_SCRIPT + 1), str(file)
    if len(data) > _LARGEST_SCRIPT:
        raise UserError(f"{source} is over {_LARGEST_SCRIPT >> 20} MiB, which is too long for a query")
    try:
        text = decode_text(data)
    except UnicodeDecodeError as error:
        raise UserError(f"{source} is not UTF-8 or UTF-16 text: {error.reason} at byte {error.start}") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def _parse_params(params: Sequence[str]) -> dict[str, str]:
    for param in params:
        if not re.match(r"[A-Za-z_]\w*=", param, re.ASCII):
            raise UserError(f"a parameter is NAME=VALUE, not {param!r}")
    return {name: value for name, _, value in (param.partition("=") for param in params)}


class Shell:
    def __init__(
        self,
        store: Path,
        cluster: str | None,
        namespace: str | None,
        since: int | None,
        until: int | None,
        params: Sequence[str],
        output: Format,
    ) -> None:
        self._store, self._cluster, self._output = store, cluster, output
        self._params = _parse_params(params)
        flags = {"namespace": namespace, "since": since, "until": until}
        self._given_flags = [name for name, value in flags.items() if value is not None]
        self._flags: dict[str, tuple[str, str | None]] = {
            "namespace": ("VARCHAR", namespace),
            "since": ("TIMESTAMPTZ", "-infinity" if since is None else format_time(since)),
            "until": ("TIMESTAMPTZ", "infinity" if until is None else format_time(until)),
        }

    def run(self, text: str, params: Sequence[str] = ()) -> None:
        given = self._params | _parse_params(params)
        if "\0" in text:  # DuckDB would take it for the end, and run only what comes before
            raise UserError("the query holds a NUL character; if it is a UTF-16 file, save it with a byte-order mark")
        word = text.strip()
        if word in (view.name for view in read_definitions("views")):
            word = text = f"FROM {word}"
        saved = saved_queries().get(word.replace("_", "-"))
        if saved:
            statements, variables = [saved.sql], bind(saved, given)
        elif re.fullmatch(r"\w[\w-]*", word):
            raise UserError(f"{word!r} is neither a query nor a saved one; those are {', '.join(saved_queries())}")
        else:
            ended, rest = split_statements(text)
            statements = [*ended, rest] if rest else ended
            variables = {name: ("VARCHAR", value) for name, value in given.items()}
            if not statements:
                raise UserError("the query is empty")
            for flag in self._given_flags:
                if not re.search(rf"getvariable\(\s*'{flag}'", text, re.IGNORECASE):
                    logger.warning(
                        "--%s does nothing here: a query of your own reads it as getvariable('%s')", flag, flag
                    )
        variables, only_for = self._flags | variables, saved.sql if saved else None
        with QuerySession(self._store, cluster=self._cluster, variables=variables, only_for=only_for) as session:
            for number, statement in enumerate(statements):
                if number and self._output != Format.JSON:
                    print()
                print_rows(*session.stream(statement), self._output)

    def prompt(self) -> None:
        history = open_history(self._store)
        if self._cluster is not None:
            history.choose_cluster(self._cluster)
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  (importing it gives input() editing and history)
        print(_HELP, file=sys.stderr)
        pending = ""
        while True:
            try:
                line = input("        ... " if pending else "schedaudit> ")
                if not pending and line.strip().rstrip(";") in (".quit", ".exit", "quit", "exit", "\\q"):
                    return
                pending = self._take_line(pending, line)
            except EOFError:
                print()
                return
            except KeyboardInterrupt:
                pending = ""
                print()
            except UserError as error:
                pending = ""
                print(printable(str(error)), file=sys.stderr)

    def _take_line(self, pending: str, line: str) -> str:
        """Returns the start of a statement that has not ended yet."""
        first, *others = line.strip().rstrip(";").split() or [""]
        if pending or not (first.startswith(".") or first in saved_queries()):
            statements, rest = split_statements(f"{pending}{line}\n")
            for statement in statements:
                self.run(statement)
            return rest
        if first == ".schema":
            sql_reference.print_schema(others[0] if others else None, self._output)
        elif first == ".list":
            sql_reference.print_saved_queries(self._output)
        elif first.startswith("."):
            print(_HELP, file=sys.stderr)
        else:
            self.run(first, others)
        return ""
