from typing import Annotated

from typer import Argument, Exit, Option

from pipeline.cli import options
from pipeline.cli.options import DEFAULT_STORE, SeverityName
from pipeline.output.formats import Format


def command(
    *,
    id: Annotated[str | None, Argument(metavar="[ID]", help="A finding's id, or the start of one.")] = None,
    store: options.Store = DEFAULT_STORE,
    cluster: options.Cluster = None,
    namespace: options.Namespace = None,
    window: options.TimeWindow,
    kinds: Annotated[list[str] | None, Option("--kind", metavar="KIND", help="Only this kind. Repeatable.")] = None,
    severity: Annotated[SeverityName | None, Option("--severity", help="Only findings at least this severe.")] = None,
    open_only: Annotated[bool, Option("--open", help="Only findings that have not resolved.")] = False,
    output: options.Output = Format.TABLE,
    fail_on: options.FailOn = None,
) -> None:
    """List the stored findings, or show one with its evidence."""
    from pipeline.errors import UserError
    from pipeline.output.finding_text import print_overview
    from pipeline.output.formats import print_finding, print_findings, print_json
    from pipeline.store.read.history import open_history
    from streams.findings import KINDS, at_least

    start, end = window.bounds()
    for kind in kinds or ():
        if kind not in KINDS:
            raise UserError(f"--kind takes one of {', '.join(KINDS)}, not {kind!r}")
    history = open_history(store)
    if id is None:
        found = history.findings(
            cluster, namespace=namespace, since=start, until=end, kinds=kinds, severity=severity, open_only=open_only
        )
    else:
        found = [history.finding(id, cluster)]
    if id is None and output == Format.TABLE and not (kinds or severity):
        print_overview(found)
    elif id is None or output == Format.CSV:
        print_findings(found, output)
    elif output == Format.JSON:
        print_json(found[0])
    else:
        print_finding(found[0])
    if fail_on and any(at_least(finding.severity, fail_on) for finding in found):
        raise Exit(1)
