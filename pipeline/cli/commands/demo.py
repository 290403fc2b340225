from pathlib import Path
from typing import Annotated

from typer import Argument

_PENDING = "pending-pod"
_PENDING_POD = "default/web-6"


def command(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where the store and the page go.")] = Path("demo"),
) -> None:
    """Audit the bundled recordings of a pending pod, a requeue miss and a stale policy."""
    import shlex

    from pipeline.bundled import bundled
    from pipeline.cli.replay_output import write_page
    from pipeline.cli.why_text import print_answer
    from pipeline.explaining.stored_inquiry import StoredInquiry
    from pipeline.output.formats import print_finding
    from pipeline.replay.build import build_timeline
    from pipeline.replay.scope import choose_scope
    from pipeline.sources.files import read_files
    from pipeline.store.read.history import open_history
    from pipeline.store.write.imports import import_files
    from streams.settings import Config

    store, page = folder / "store", folder / "replay.html"
    import_files(store, _PENDING, read_files([str(bundled("examples") / _PENDING)]), Config(), None)
    print_answer([StoredInquiry(open_history(store), _PENDING, None, Config()).one_pod(_PENDING_POD)], None)
    print()
    shown = []
    for kind in ("requeue-miss", "stale-policy"):
        imported = import_files(store, kind, read_files([str(bundled("examples") / kind)]), Config(), None)
        shown.append(max((each for each in imported.findings if each.kind == kind), key=lambda each: each.detected_at))
        print_finding(shown[-1])
        print()
    miss = shown[0]
    history = open_history(store)
    write_page(build_timeline(history, choose_scope(history, None, miss.id, None, None, None, None)), page)
    print(f"Open {page} in a browser to scrub through the miss. Then try:\n")
    for arguments in (
        ["why", "--all", "--cluster", _PENDING],
        ["what-if", "--undo", "Node/gen-c0", "--cluster", _PENDING],
        ["findings"],
        ["replay", miss.id[:8]],
        ["sql", "SELECT cluster, kind, pod, cause FROM findings"],
        ["serve"],
    ):
        print(" ", shlex.join([_program(), *arguments, "--store", str(store)]))
    print(f"\nOn your own cluster, read-only: {_program()} why, and to watch it, {_program()} run")


def _program() -> str:
    """As the user can type it: a checkout's environment is not on the PATH."""
    import shutil
    import sys

    return "schedaudit" if shutil.which("schedaudit") or sys.argv[0].endswith(".py") else sys.argv[0]
