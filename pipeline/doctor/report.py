"""Runs the checks side by side, and prints them."""

import asyncio
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from pipeline.alerts.settings import AlertSettings
from pipeline.doctor.check import Check
from pipeline.doctor.cluster import check_cluster
from pipeline.doctor.delivery import check_alerts, check_kafka
from pipeline.doctor.pods import check_live_pods, check_stored_pods
from pipeline.doctor.store import check_store
from pipeline.output.formats import Format, print_rows
from pipeline.sources.cluster.credentials import has_default_credentials
from pipeline.terminal import printable
from streams.settings import Config

if TYPE_CHECKING:
    from pipeline.kafka.client.settings import KafkaSettings

_NAME_WIDTH = 30


async def examine(
    *,
    store: Path,
    cluster: str,
    kubeconfig: Path | None,
    context: str | None,
    config: Config,
    kafka: "KafkaSettings | None",
    alerts: AlertSettings,
    send_test: bool,
) -> list[Check]:
    async def look_at_cluster() -> tuple[list[Check], str | None]:
        if (kafka or send_test) and not (kubeconfig or context or has_default_credentials()):
            return [Check("credentials", "skipped", "there is no kubeconfig; `run` and `watch` need one")], None
        return await check_cluster(kubeconfig, context, config)

    (checks, cluster_uid), broker, sinks = await asyncio.gather(
        look_at_cluster(), check_kafka(kafka), check_alerts(alerts, cluster, send_test)
    )
    if checks[0].status == "ok":  # the credentials
        checks += await check_live_pods(kubeconfig, context, config)
    else:
        checks += check_stored_pods(store, cluster)
    return [*checks, broker, check_store(store, cluster, cluster_uid), *sinks]


def print_report(checks: list[Check], format: Format) -> None:
    if format is not Format.TABLE:
        print_rows(list(Check.__struct_fields__), [msgspec.structs.astuple(check) for check in checks], format)
        return
    for check in checks:
        print(printable(f"{check.status:8} {check.check:{_NAME_WIDTH}} {check.detail}"))
        for label, text in (("so", check.effect), ("fix", check.fix)):
            if text:
                print(printable(f"{'':8}   {label}: {text}"))
    print("\n" + ", ".join(f"{count} {status}" for status, count in Counter(c.status for c in checks).most_common()))
