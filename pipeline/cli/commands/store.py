"""`schedaudit store`."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Exit

from pipeline.cli import options
from pipeline.output.formats import Format


class Action(StrEnum):
    CHECK = "check"
    REPAIR = "repair"


def command(
    *,
    action: Annotated[Action, Argument(metavar="check|repair", help="What to do.")],
    store: options.Store = options.DEFAULT_STORE,
    cluster: options.Cluster = None,
    output: options.Output = Format.TABLE,
) -> None:
    """Check a store's files for damage, or repair them.

    `check` names each damaged file, and exits 1 if there is any. `repair` saves all that can be saved, records the
    rest as a gap, and deletes nothing.
    """
    import sys
    from collections.abc import Iterable
    from pathlib import Path

    from pipeline.output.formats import print_rows
    from pipeline.store.repair.check import check_store
    from pipeline.store.repair.repair import repair_store
    from pipeline.terminal import printable
    from streams.wording import counted

    def show(column: str, lines: Iterable[tuple[Path, str]]) -> int:
        shown = []
        for path, text in lines:
            shown.append((str(path), text))
            if output == Format.TABLE:  # plain lines, since a table would wrap the paths
                print(printable(f"{path}: {text}"), flush=True)
        if output != Format.TABLE:
            print_rows(("file", column), shown, output)
        return len(shown)

    store = store.resolve()
    if action == Action.REPAIR:
        repaired = show("outcome", repair_store(store, cluster))
        print("Repaired. Damaged files are kept in set-aside/." if repaired else "Nothing is damaged.", file=sys.stderr)
        return
    checked = check_store(store, cluster)
    damaged = show("problem", ((damage.path, damage.cause) for damage in checked.damage))
    verdict = f"{damaged} damaged; run `schedaudit store repair`" if damaged else "none damaged"
    print(f"Checked {counted(checked.files, 'file')}: {verdict}.", file=sys.stderr)
    if checked.without_checksum:
        older = counted(checked.without_checksum, "file")
        print(f"An earlier release wrote {older} without a checksum, so a changed bit may not show.", file=sys.stderr)
    if damaged:
        raise Exit(1)
