"""`schedaudit doctor`."""

from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli import alert_options, options
from pipeline.cli.kafka_options import with_kafka_flags
from pipeline.errors import UserError
from pipeline.output.formats import Format

if TYPE_CHECKING:
    from pipeline.kafka.client.settings import KafkaSettings


@with_kafka_flags
def command(
    ctx: typer.Context,
    store: options.Store = options.DEFAULT_STORE,
    cluster: options.Cluster = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    output: options.Output = Format.TABLE,
    kubernetes_version: options.KubernetesVersion = None,
    scheduler_config: options.SchedulerConfigFile = None,
    send_test: Annotated[bool, typer.Option("--send-test", help="Send a test alert to every sink.")] = False,
    alertmanager: alert_options.Alertmanager = None,
    slack: alert_options.Slack = None,
    webhook: alert_options.Webhook = None,
    webhook_header: alert_options.WebhookHeader = None,
    webhook_secret: alert_options.WebhookSecret = None,
    alert_severity: alert_options.AlertSeverity = None,
    external_url: alert_options.ExternalUrl = None,
    kafka: "KafkaSettings | None" = None,
) -> None:
    """Check access, versions, broker, store and sinks, and say what cannot be seen.

    Exits 1 if a check fails.
    """
    import asyncio

    from pipeline.doctor.report import examine, print_report
    from pipeline.sources.fold_config import config_from_flags
    from pipeline.values import cluster_name

    alerts = alert_options.alert_settings(
        alertmanager, slack, webhook, webhook_header, webhook_secret, alert_severity, external_url, ctx.obj
    )
    if send_test and not alerts.sinks:
        raise UserError(
            "--send-test needs a sink: --alertmanager, --slack, --webhook, or one in the configuration file"
        )
    checks = asyncio.run(
        examine(
            store=store,
            cluster=cluster_name(options.DEFAULT_CLUSTER if cluster is None else cluster),
            kubeconfig=kubeconfig,
            context=context,
            config=config_from_flags(kubernetes_version, None, None, scheduler_config),
            kafka=kafka,
            alerts=alerts,
            send_test=send_test,
        )
    )
    print_report(checks, output)
    if any(check.status == "failed" for check in checks):
        raise typer.Exit(1)
