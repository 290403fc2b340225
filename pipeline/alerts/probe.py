"""Tries each sink once, for `doctor`."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from pipeline.alerts.errors import SinkError
from pipeline.alerts.grouping import FiringAlerts
from pipeline.alerts.settings import AlertSettings, SinkSettings
from pipeline.alerts.sinks import make_sink
from pipeline.alerts.sinks.base import Sink
from streams.findings import Finding, finding_id
from streams.timestamps import format_time


@dataclass(frozen=True)
class SinkCheck:
    name: str
    ok: bool
    detail: str
    fix: str = ""


async def check_sinks(settings: AlertSettings) -> list[SinkCheck]:
    """Raises no alert."""
    return await asyncio.gather(*(_try(sink, lambda sink: sink.check()) for sink in settings.sinks))


async def send_test(settings: AlertSettings, cluster: str = "default") -> list[SinkCheck]:
    """Sends one `firing` message of the kind `test` to every sink, whatever its routes and mutes."""
    now = format_time(time.time_ns() // 1000)
    finding = Finding(
        id=finding_id(cluster, "test", "", now),
        kind="test",
        severity="warning",
        cluster=cluster,
        since=now,
        detected_at=now,
        summary="This is a test alert from `schedaudit doctor --send-test`.",
        advice="Nothing: alerts reach you.",
    )
    (message,) = FiringAlerts().messages([finding], lambda _: True)

    async def send(sink: Sink) -> str:
        await sink.send(message)
        return "it took the test alert"

    return await asyncio.gather(*(_try(sink, send) for sink in settings.sinks))


async def _try(settings: SinkSettings, action: Callable[[Sink], Awaitable[str]]) -> SinkCheck:
    sink = make_sink(settings)
    try:
        return SinkCheck(settings.name, True, await action(sink))
    except SinkError as error:
        return SinkCheck(settings.name, False, str(error), _fix(error))
    finally:
        await sink.endpoint.close()


def _fix(error: SinkError) -> str:
    if error.status is None:
        return "Check the URL's scheme, host and port, the way there from here, and ca-file for a private authority."
    if error.status in (401, 403):
        return "Check the token in the URL or the headers, and the signing key."
    if error.permanent:
        return "Check that the URL is the receiver's final address, and has not been revoked."
    return "The receiver is busy or down. Alerts wait in the outbox until it is back."
