from typing import Annotated

from typer import Context, Exit, Option

from pipeline.cli import alert_options, file_options, options
from pipeline.cli.options import DEFAULT_CLUSTER, DEFAULT_STORE
from pipeline.cli.store_options import RetentionFlag
from pipeline.output.formats import Format


def command(
    ctx: Context,
    files: file_options.Files,
    store: options.Store = DEFAULT_STORE,
    cluster: options.Cluster = None,
    namespace: options.Namespace = None,
    since: options.Since = None,
    until: options.Until = None,
    output: options.Output = Format.TABLE,
    fail_on: options.FailOn = None,
    kubernetes_version: options.KubernetesVersion = None,
    grace: options.Grace = None,
    scheduler_names: options.SchedulerNames = None,
    scheduler_config: options.SchedulerConfigFile = None,
    at: file_options.At = None,
    log_year: file_options.LogYear = None,
    log_zone: file_options.LogZone = None,
    retention: RetentionFlag = None,
    alert: Annotated[bool, Option("--alert", help="Send the printed findings to the alert sinks.")] = False,
    alertmanager: alert_options.Alertmanager = None,
    slack: alert_options.Slack = None,
    webhook: alert_options.Webhook = None,
    webhook_header: alert_options.WebhookHeader = None,
    webhook_secret: alert_options.WebhookSecret = None,
    alert_severity: alert_options.AlertSeverity = None,
    external_url: alert_options.ExternalUrl = None,
) -> None:
    """Audit recordings, audit logs, scheduler logs or dumps, and keep their history."""
    import sys

    from pipeline.cli.store_options import window
    from pipeline.errors import UserError
    from pipeline.output.finding_text import describe_coverage, print_report
    from pipeline.output.formats import print_findings
    from pipeline.sources.files import read_files
    from pipeline.sources.fold_config import config_from_flags
    from pipeline.store.history import select_findings
    from pipeline.store.imports import import_files
    from pipeline.store.retention import parse_retention
    from pipeline.wording import counted
    from streams.findings import at_least

    start, end = window(since, until)
    limits = parse_retention(retention)
    flags = config_from_flags(kubernetes_version, grace, scheduler_names, scheduler_config)
    alerts = None
    if alert:
        alerts = alert_options.alert_settings(
            alertmanager, slack, webhook, webhook_header, webhook_secret, alert_severity, external_url, ctx.obj
        )
        if not alerts.sinks:
            raise UserError("--alert needs a sink: --alertmanager, --slack, --webhook, or one under [alerts.sinks]")

    opened = read_files(files, file_options.read_options(at, log_year, log_zone))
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
