from pathlib import Path
from typing import Annotated

from typer import Option

from pipeline.cli import options


def command(
    store: options.Store = options.DEFAULT_STORE,
    listen: Annotated[
        str, Option("--listen", metavar="HOST:PORT", help="Any address but loopback needs a token.")
    ] = "127.0.0.1:8642",
    token: Annotated[
        str | None, Option("--token", metavar="TEXT", help="Ask visitors for this. Best given as SCHEDAUDIT_TOKEN.")
    ] = None,
    token_file: Annotated[
        Path | None, Option("--token-file", metavar="FILE", help="Read the token from this file.")
    ] = None,
    external_url: Annotated[
        str | None, Option("--external-url", metavar="URL", help="The address at which people reach these pages.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option("--allow-host", metavar="NAME", help="Also answer to this host name. Repeatable.")
    ] = None,
    wait_for_store: Annotated[
        bool, Option("--wait-for-store", help="If there is no store yet, wait until `run` has made it.")
    ] = False,
) -> None:
    """Show the store in a browser, read-only."""
    import asyncio
    import sys
    import time

    from pipeline.errors import UserError
    from pipeline.store.format.manifest import is_store
    from pipeline.values import address
    from pipeline.web.access import Access, read_token
    from pipeline.web.server import serve

    if token is not None and token_file:
        raise UserError("give --token or --token-file, not both")
    host, port = address(listen, "--listen")
    access = Access.of(host, read_token(token_file) if token_file else token, external_url, allow_host or ())
    if wait_for_store and not is_store(store):
        print(f"Waiting for the store {store} to be made.", file=sys.stderr)
        while not is_store(store):
            time.sleep(1)
    asyncio.run(serve(store, host, port, access))
