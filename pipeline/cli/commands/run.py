"""`schedaudit run`."""

import typer

from pipeline.cli import options, watch_options
from pipeline.cli.alert_options import AlertOptions
from pipeline.cli.redaction_options import RedactionOptions
from pipeline.output.formats import Format


def command(
    *,
    store: options.Store = options.DEFAULT_STORE,
    cluster: options.Cluster = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    namespace: options.Namespace = None,
    output: options.Output = Format.TABLE,
    fail_on: options.FailOn = None,
    fold: options.FoldOptions,
    redaction: RedactionOptions,
    retention: options.RetentionFlag = None,
    relist_every: watch_options.RelistEvery = watch_options.DEFAULT_RELIST,
    status_every: watch_options.StatusEvery = watch_options.DEFAULT_STATUS,
    listen: options.Listen = None,
    sinks: AlertOptions,
) -> None:
    """Watch a cluster, detect, store and alert, in one process.

    Prints a line for each finding that opens or resolves. Stop it with Ctrl-C or SIGTERM.
    """
    from pipeline.stopping import Stop

    stop = Stop()

    from pipeline.runtime.live import Printer, RunSettings, run
    from pipeline.sources.cluster.paced_loop import run_paced
    from pipeline.store.write.retention import parse_retention
    from pipeline.values import cluster_name

    settings = RunSettings(
        store=store,
        cluster=cluster_name(options.DEFAULT_CLUSTER if cluster is None else cluster),
        kubeconfig=kubeconfig,
        context=context,
        config=fold.config(),
        retention=parse_retention(retention),
        listen=listen,
        alerts=sinks.settings(),
        relist_seconds=watch_options.relist_seconds(relist_every),
        status_seconds=watch_options.interval_seconds(status_every, "--status-every"),
    )
    printer = Printer(output, namespace, fail_on)
    redaction.apply()
    run_paced(run(settings, printer, stop))
    if printer.failed:
        raise typer.Exit(1)
