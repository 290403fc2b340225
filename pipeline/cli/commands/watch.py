"""`schedaudit watch`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from pipeline.cli import options, watch_options
from pipeline.cli.kafka_options import buffer_bytes, with_kafka_flags

if TYPE_CHECKING:
    from pipeline.kafka.client.settings import KafkaSettings


@with_kafka_flags
def command(
    kafka: "KafkaSettings",
    cluster: options.Cluster = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    kubernetes_version: options.KubernetesVersion = None,
    grace: options.Grace = None,
    scheduler_names: options.SchedulerNames = None,
    scheduler_config: options.SchedulerConfigFile = None,
    # More often than for `run`: a worker cannot ask for a list, and after losing records it is blind until the next.
    relist_every: watch_options.RelistEvery = "1h",
    buffer: Annotated[
        str, Option("--buffer", metavar="SIZE", help="How much to hold, compressed, while the broker is away.")
    ] = "64MB",
    listen: options.Listen = None,
) -> None:
    """Stream a cluster's events to Kafka, for `process`.

    Stop it with Ctrl-C or SIGTERM.
    """
    from pipeline.stopping import Stop

    stop = Stop()

    import asyncio

    from pipeline.kafka.watcher.watch import WatcherOptions, watch
    from pipeline.sources.fold_config import config_from_flags
    from pipeline.values import cluster_name

    watcher = WatcherOptions(
        cluster=cluster_name(options.DEFAULT_CLUSTER if cluster is None else cluster),
        kubeconfig=kubeconfig,
        context=context,
        config=config_from_flags(kubernetes_version, grace, scheduler_names, scheduler_config),
        relist_seconds=watch_options.relist_seconds(relist_every),
        buffer_bytes=buffer_bytes(buffer),
        listen=listen,
    )
    asyncio.run(watch(kafka, watcher, stop))
