"""`schedaudit run`."""

import typer

from pipeline.cli import alert_options, options, watch_options
from pipeline.cli.store_options import RetentionFlag
from pipeline.output.formats import Format


def command(
    ctx: typer.Context,
    store: options.Store = options.DEFAULT_STORE,
    cluster: options.Cluster = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = None,
    output: options.Output = Format.TABLE,
    fail_on: options.FailOn = None,
    kubernetes_version: options.KubernetesVersion = None,
    grace: options.Grace = None,
    scheduler_names: options.SchedulerNames = None,
    scheduler_config: options.SchedulerConfigFile = None,
    retention: RetentionFlag = None,
    relist_every: watch_options.RelistEvery = watch_options.DEFAULT_RELIST,
    status_every: watch_options.StatusEvery = watch_options.DEFAULT_STATUS,
    listen: options.Listen = None,
    alertmanager: alert_options.Alertmanager = None,
    slack: alert_options.Slack = None,
    webhook: alert_options.Webhook = None,
    webhook_header: alert_options.WebhookHeader = None,
    webhook_secret: alert_options.WebhookSecret = None,
    alert_severity: alert_options.AlertSeverity = None,
    external_url: alert_options.ExternalUrl = None,
) -> None:
    """Watch a cluster, detect, store and alert, in one process.

    Prints a line for each finding that opens or resolves. Stop it with Ctrl-C or SIGTERM.
    """
    from pipeline.stopping import Stop

    stop = Stop()

    import asyncio

    from pipeline.live.loop import RunSettings, run
    from pipeline.live.printer import Printer
    from pipeline.sources.fold_config import config_from_flags
    from pipeline.store.retention import parse_retention
    from pipeline.values import cluster_name

    settings = RunSettings(
        store=store,
        cluster=cluster_name(options.DEFAULT_CLUSTER if cluster is None else cluster),
        kubeconfig=kubeconfig,
        context=context,
        config=config_from_flags(kubernetes_version, grace, scheduler_names, scheduler_config),
        retention=parse_retention(retention),
        listen=listen,
        alerts=alert_options.alert_settings(
            alertmanager, slack, webhook, webhook_header, webhook_secret, alert_severity, external_url, ctx.obj
        ),
        relist_seconds=watch_options.relist_seconds(relist_every),
        status_seconds=watch_options.interval_seconds(status_every, "--status-every"),
    )
    printer = Printer(output, namespace, fail_on)
    asyncio.run(run(settings, printer, stop))
    if printer.failed:
        raise typer.Exit(1)
