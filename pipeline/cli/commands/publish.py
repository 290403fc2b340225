"""`schedaudit publish`."""

from typing import Annotated

from typer import Option

from pipeline.cli import options
from pipeline.cli.file_options import FileOptions, Files
from pipeline.cli.kafka_options import KafkaOptions
from pipeline.cli.redaction_options import RedactionOptions


def command(
    *,
    files: Files,
    cluster: options.Cluster = None,
    fold: options.FoldOptions,
    redaction: RedactionOptions,
    reading: FileOptions,
    alert: Annotated[bool, Option("--alert", help="Let the workers alert on these files' findings.")] = False,
    brokers: KafkaOptions,
) -> None:
    """Write the events of files to Kafka, for `process`.

    Reads whatever `audit` reads, and exits once the broker has acknowledged everything. Exits 2 if the workers
    would refuse the files.
    """
    import asyncio
    import sys

    from pipeline.kafka.watcher.publish import publish
    from pipeline.sources.files import read_files
    from pipeline.store.write.imports import with_flags
    from pipeline.values import cluster_name

    kafka = brokers.settings()
    config = fold.config()
    redaction.apply()
    opened = read_files(files, reading.read_options(config))
    name = cluster_name(cluster if cluster is not None else opened.cluster or options.DEFAULT_CLUSTER)
    count = asyncio.run(publish(kafka, name, with_flags(opened, config), alert))
    print(f"Published {count:,} events of cluster {name} to {kafka.events_topic}.", file=sys.stderr)
