"""`schedaudit doctor`."""

from typing import Annotated

import typer

from pipeline.cli import options
from pipeline.cli.alert_options import AlertOptions
from pipeline.cli.kafka_options import KafkaOptions
from pipeline.errors import UserError
from pipeline.output.formats import Format


def command(
    *,
    store: options.Store = options.DEFAULT_STORE,
    cluster: options.Cluster = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    output: options.Output = Format.TABLE,
    fold: options.FoldOptions,
    send_test: Annotated[bool, typer.Option("--send-test", help="Send a test alert to every sink.")] = False,
    sinks: AlertOptions,
    brokers: KafkaOptions,
) -> None:
    """Check access, versions, broker, store and sinks, and say what cannot be seen.

    Exits 1 if a check fails.
    """
    import asyncio

    from pipeline.doctor.report import examine, print_report
    from pipeline.values import cluster_name

    kafka = brokers.settings() if brokers.kafka else None
    alerts = sinks.settings()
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
            config=fold.config(),
            kafka=kafka,
            alerts=alerts,
            send_test=send_test,
        )
    )
    print_report(checks, output)
    if any(check.status == "failed" for check in checks):
        raise typer.Exit(1)
