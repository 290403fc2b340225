from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.cli import options
from pipeline.cli.options import DEFAULT_STORE
from pipeline.output.formats import Format


def command(
    *,
    query: Annotated[
        str | None,
        Argument(metavar="[QUERY]", help="SQL, a saved query's name, a .sql file, or - for standard input."),
    ] = None,
    file: Annotated[Path | None, Option("--file", "-f", metavar="FILE", help="Run the queries in this file.")] = None,
    params: Annotated[
        list[str] | None,
        Option("--param", "-p", metavar="NAME=VALUE", help="A saved query's parameter, or getvariable('NAME')."),
    ] = None,
    list_saved: Annotated[bool, Option("--list", help="List the saved queries.")] = False,
    schema: Annotated[bool, Option("--schema", help="Describe the views and macros, or the one named.")] = False,
    store: options.Store = DEFAULT_STORE,
    cluster: options.Cluster = None,
    namespace: options.Namespace = None,
    window: options.TimeWindow,
    output: options.Output = Format.TABLE,
) -> None:
    """Query the history with read-only SQL. With no query, open a prompt."""
    import sys

    from pipeline.cli import sql_reference
    from pipeline.cli.sql_shell import Shell, read_script
    from pipeline.errors import UserError

    if list_saved:
        sql_reference.print_saved_queries(output)
    elif schema:
        sql_reference.print_schema(query, output)
    elif query is not None and file is not None:
        raise UserError("give a query or --file, not both")
    else:
        shell = Shell(store, cluster, namespace, *window.bounds(), params or [], output)
        if query is None and file is None and sys.stdin.isatty():
            shell.prompt()
        else:
            shell.run(read_script(query, file))
