"""`schedaudit process`."""

from typing import Annotated

from typer import Option

from pipeline.cli import options
from pipeline.cli.alert_options import AlertOptions
from pipeline.cli.kafka_options import KafkaOptions


def command(
    *,
    store: options.Store = options.DEFAULT_STORE,
    until_idle: Annotated[
        bool, Option("--until-idle", help="Exit once the store has all that the topic held at the start.")
    ] = False,
    from_start: Annotated[
        bool, Option("--from-start", help="Replace each cluster's history by what the topic holds.")
    ] = False,
    alert_on_rebuild: Annotated[
        bool, Option("--alert-on-rebuild", help="With --from-start, alert on old findings again.")
    ] = False,
    group: Annotated[
        str | None, Option("--group", metavar="NAME", help="The consumer group. By default one for each store.")
    ] = None,
    session_timeout: Annotated[
        str, Option("--session-timeout", metavar="DURATION", help="When a silent worker's clusters move to another.")
    ] = "10s",
    retention: options.RetentionFlag = None,
    listen: options.Listen = None,
    sinks: AlertOptions,
    brokers: KafkaOptions,
) -> None:
    """Detect, store and alert on the events in Kafka, as a Faust worker.

    Workers that share a store share its clusters. Stop one with Ctrl-C or SIGTERM.
    """
    from pipeline.stopping import Stop

    stop = Stop()

    import asyncio

    from pipeline.errors import UserError
    from pipeline.store.write.retention import parse_retention
    from pipeline.values import duration_seconds

    kafka = brokers.settings()
    if alert_on_rebuild and not from_start:
        raise UserError("--alert-on-rebuild needs --from-start")
    session_seconds = duration_seconds(session_timeout, "--session-timeout")
    if not 1 <= session_seconds <= 1800:
        raise UserError("--session-timeout must be between 1s and 30m")

    from pipeline.kafka.worker.process import WorkerOptions, process

    worker = WorkerOptions(
        store=store,
        retention=parse_retention(retention),
        group=group,
        session_seconds=session_seconds,
        until_idle=until_idle,
        from_start=from_start,
        alert_on_rebuild=alert_on_rebuild,
        listen=listen,
        alerts=sinks.settings(),
    )
    asyncio.run(process(kafka, worker, stop))
