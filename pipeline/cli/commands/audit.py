from typing import Annotated

from typer import Exit, Option

from pipeline.cli import options
from pipeline.cli.alert_options import AlertOptions
from pipeline.cli.file_options import FileOptions, Files
from pipeline.cli.options import DEFAULT_CLUSTER, DEFAULT_STORE
from pipeline.cli.redaction_options import RedactionOptions
from pipeline.output.formats import Format


def command(
    *,
    files: Files,
    store: options.Store = DEFAULT_STORE,
    cluster: options.Cluster = None,
    namespace: options.Namespace = None,
    window: options.TimeWindow,
    output: options.Output = Format.TABLE,
    fail_on: options.FailOn = None,
    fold: options.FoldOptions,
    redaction: RedactionOptions,
    reading: FileOptions,
    retention: options.RetentionFlag = None,
    alert: Annotated[bool, Option("--alert", help="Send the printed findings to the alert sinks.")] = False,
    sinks: AlertOptions,
) -> None:
    """Audit recordings, audit logs, scheduler logs or dumps, and keep their history."""
    import sys

    from pipeline.errors import UserError
    from pipeline.output.finding_text import describe_coverage, print_report
    from pipeline.output.formats import print_findings
    from pipeline.sources.files import read_files
    from pipeline.store.read.history import select_findings
    from pipeline.store.write.imports import import_files
    from pipeline.store.write.retention import parse_retention
    from streams.findings import at_least
    from streams.wording import counted

    start, end = window.bounds()
    limits = parse_retention(retention)
    flags = fold.config()
    alerts = None
    if alert:
        alerts = sinks.settings()
        if not alerts.sinks:
            raise UserError("--alert needs a sink: --alertmanager, --slack, --webhook, or one under [alerts.sinks]")

    redaction.apply()
    opened = read_files(files, reading.read_options(flags))
    name = cluster if cluster is not None else opened.cluster or DEFAULT_CLUSTER
    imported = import_files(store, name, opened, flags, limits)

    found = select_findings(imported.findings, namespace, start, end)
    if output == Format.TABLE:
        print_report(found)
    else:
        print_findings(found, output)
    sys.stdout.flush()
    known = "" if imported.new_files else ", and these files were in it already"
    print(f"The history of cluster {name} has {counted(imported.events, 'event')}{known}.", file=sys.stderr)
    print(f"Coverage at its end: {describe_coverage(imported.coverage)}.", file=sys.stderr)
    if alerts:
        from pipeline.alerts.once import deliver_once

        deliver_once(alerts, found)
    if fail_on and any(at_least(finding.severity, fail_on) for finding in found):
        raise Exit(1)
