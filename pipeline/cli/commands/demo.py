from pathlib import Path
from typing import Annotated

from typer import Argument

_PENDING, _AUTOSCALER, _MISS, _POLICY = "pending-pod", "autoscaler", "requeue-miss", "stale-policy"


def command(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where the store and the page go.")] = Path("demo"),
) -> None:
    """Audit the bundled recordings of a pending pod, an autoscaler's limit, a requeue miss and a stale policy."""
    import shlex

    from pipeline.bundled import bundled
    from pipeline.cli.replay_output import write_page
    from pipeline.explaining.stored_inquiry import StoredInquiry
    from pipeline.output.tables import print_paragraph
    from pipeline.replay.build import build_timeline
    from pipeline.replay.scope import choose_scope
    from pipeline.sources.files import read_files
    from pipeline.store.read.history import open_history
    from pipeline.store.write.imports import import_files
    from streams.settings import Config

    store, page = folder / "store", folder / "replay.html"
    findings = {
        name: import_files(store, name, read_files([str(bundled("examples") / name)]), Config(), None).findings
        for name in (_PENDING, _AUTOSCALER, _MISS, _POLICY)
    }
    history = open_history(store)

    for title, cluster, pod in (
        ("A pod that is stuck", _PENDING, "default/web-6"),
        ("A pod that Karpenter cannot help", _AUTOSCALER, "shop/checkout-6d4f-c"),
    ):
        print_paragraph(title, "bold")
        print_paragraph(StoredInquiry(history, cluster, None, Config()).one_pod(pod).diagnosis, margin="  ")
    miss, stale = (
        max((each for each in findings[kind] if each.kind == kind), key=lambda each: each.detected_at)
        for kind in (_MISS, _POLICY)
    )
    for title, finding in (("A pod that the scheduler forgot", miss), ("A deleted policy that still acts", stale)):
        print_paragraph(f"{title} ({finding.severity}: {finding.kind})", "bold")
        print_paragraph(finding.summary, margin="  ")

    print(flush=True)
    write_page(build_timeline(history, choose_scope(history, None, miss.id, None, None, None, None)), page)
    print("Open it in a browser to step through the miss. Then try:")
    for arguments in (
        ["why", "default/web-6", "--cluster", _PENDING],
        ["why", "deploy/checkout", "-n", "shop", "--cluster", _AUTOSCALER],
        ["findings", miss.id[:8]],
        ["serve"],
    ):
        print(" ", shlex.join([_program(), *arguments, "--store", str(store)]))
    print(f"On your own cluster, read-only: {_program()} why")


def _program() -> str:
    """As the user can type it: a checkout's environment is not on the PATH."""
    import shutil
    import sys

    return "schedaudit" if shutil.which("schedaudit") or sys.argv[0].endswith(".py") else sys.argv[0]
