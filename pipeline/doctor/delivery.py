"""Checks the broker and the alert sinks."""

from typing import TYPE_CHECKING

from pipeline.alerts.probe import check_sinks, send_test
from pipeline.alerts.settings import AlertSettings
from pipeline.doctor.check import Check
from pipeline.errors import UserError

if TYPE_CHECKING:
    from pipeline.kafka.client.settings import KafkaSettings


async def check_kafka(settings: "KafkaSettings | None") -> Check:
    if settings is None:
        return Check("broker", "skipped", "no --kafka was given; `run` needs none")
    from pipeline.kafka.client.probe import check_broker

    try:
        return Check("broker", "ok", await check_broker(settings))
    except UserError as error:
        effect = "`watch`, `publish` and `process` cannot start"
        fix = "Check --kafka, the broker's advertised listeners, and the TLS and SASL flags."
        return Check("broker", "failed", str(error), effect, fix)


async def check_alerts(settings: AlertSettings, cluster: str, test: bool) -> list[Check]:
    if not settings.sinks:
        return [Check("sinks", "skipped", "none is configured, so findings are stored and page no one")]
    return [
        Check(f"sink/{sink.name}", "ok", sink.detail)
        if sink.ok
        else Check(f"sink/{sink.name}", "failed", sink.detail, "alerts do not reach it", sink.fix)
        for sink in await (send_test(settings, cluster) if test else check_sinks(settings))
    ]
