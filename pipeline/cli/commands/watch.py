"""`schedaudit watch`."""

from typing import Annotated

from typer import Option

from pipeline.cli import options, watch_options
from pipeline.cli.kafka_options import KafkaOptions, buffer_bytes
from pipeline.cli.redaction_options import RedactionOptions


def command(
    *,
    cluster: Annotated[
        str | None, Option("--cluster", metavar="NAME", help="Required: a name that no other cluster of the fleet has.")
    ] = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    fold: options.FoldOptions,
    redaction: RedactionOptions,
    # More often than for `run`: a worker cannot ask for a list, and after losing records it is blind until the next.
    relist_every: watch_options.RelistEvery = "1h",
    buffer: Annotated[
        str, Option("--buffer", metavar="SIZE", help="How much to hold, compressed, while the broker is away.")
    ] = "64MB",
    listen: options.Listen = None,
    brokers: KafkaOptions,
) -> None:
    """Stream a cluster's events to Kafka, for `process`.

    Stop it with Ctrl-C or SIGTERM.
    """
    from pipeline.stopping import Stop

    stop = Stop()

    from pipeline.errors import UserError
    from pipeline.kafka.watcher.watch import WatcherOptions, watch
    from pipeline.sources.cluster.paced_loop import run_paced
    from pipeline.values import cluster_name

    kafka = brokers.settings()
    if not cluster:
        raise UserError(
            "a watcher needs --cluster NAME or SCHEDAUDIT_CLUSTER: workers refuse a second cluster of the same name"
        )
    watcher = WatcherOptions(
        cluster=cluster_name(cluster),
        kubeconfig=kubeconfig,
        context=context,
        config=fold.config(),
        relist_seconds=watch_options.relist_seconds(relist_every),
        buffer_bytes=buffer_bytes(buffer),
        listen=listen,
    )
    redaction.apply()
    run_paced(watch(kafka, watcher, stop))
