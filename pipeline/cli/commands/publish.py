"""`schedaudit publish`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from pipeline.cli import file_options, options
from pipeline.cli.kafka_options import with_kafka_flags

if TYPE_CHECKING:
    from pipeline.kafka.client.settings import KafkaSettings


@with_kafka_flags
def command(
    kafka: "KafkaSettings",
    files: file_options.Files,
    cluster: options.Cluster = None,
    kubernetes_version: options.KubernetesVersion = None,
    grace: options.Grace = None,
    scheduler_names: options.SchedulerNames = None,
    scheduler_config: options.SchedulerConfigFile = None,
    at: file_options.At = None,
    log_year: file_options.LogYear = None,
    log_zone: file_options.LogZone = None,
    alert: Annotated[bool, Option("--alert", help="Let the workers alert on these files' findings.")] = False,
) -> None:
    """Write the events of files to Kafka, for `process`.

    Reads whatever `audit` reads, and exits once the broker has acknowledged everything.
    """
    import asyncio
    import sys

    from pipeline.kafka.watcher.publish import publish
    from pipeline.sources.files import read_files
    from pipeline.sources.fold_config import config_from_flags
    from pipeline.store.imports import with_flags
    from pipeline.values import cluster_name

    config = config_from_flags(kubernetes_version, grace, scheduler_names, scheduler_config)
    opened = read_files(files, file_options.read_options(at, log_year, log_zone))
    name = cluster_name(cluster if cluster is not None else opened.cluster or options.DEFAULT_CLUSTER)
    count = asyncio.run(publish(kafka, name, with_flags(opened, config), alert))
    print(f"Published {count:,} events of cluster {name} to {kafka.events_topic}.", file=sys.stderr)
