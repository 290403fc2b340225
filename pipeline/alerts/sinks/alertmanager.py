"""Keeps one alert for each cause firing in Alertmanager, through its API v2."""

import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec

from pipeline.alerts.grouping import Alert, Message
from pipeline.alerts.settings import SinkSettings
from pipeline.alerts.sinks.base import Sink
from pipeline.alerts.wording import shorten, some_of
from streams.findings import Finding
from streams.timestamps import MINUTE, format_time, parse_time
from streams.wording import counted

LIFETIME = 5 * MINUTE  # several refreshes can fail, or the process restart, before an alert lapses
_ALERTS_A_REQUEST = 64
_LONGEST_TEXT = 2000


def render(alert: Alert, settings: SinkSettings, now: int, last_resolved: Sequence[Finding] = ()) -> dict[str, Any]:
    """What varies while an alert fires is an annotation: a changed label would be another alert."""
    findings = list(alert.open.values()) or last_resolved
    first, number = findings[0], len(alert.open) or alert.total
    labels = {"alertname": "Schedaudit" + alert.group.kind.title().replace("-", "")}
    labels |= msgspec.to_builtins(alert.group) | settings.labels
    annotations = {
        "summary": first.summary if number == 1 else f"{counted(number, 'finding')}, such as: {first.summary}",
        "description": first.advice,
        "count": str(number),
        "pods": some_of(finding.pod for finding in findings),
        "workloads": some_of(finding.workload for finding in findings if not finding.pod),
        "namespaces": some_of(finding.namespace for finding in findings),
        "nodes": some_of(finding.node for finding in findings),
        "finding": first.id,
    }
    # Alertmanager judges endsAt by its own clock, which the earlier of these two has most surely passed.
    ends = now + LIFETIME if alert.open else min(now, max(parse_time(each.resolved_at or "") for each in findings))
    link = settings.link(first)
    return {
        "labels": {name: shorten(value, _LONGEST_TEXT) for name, value in labels.items()},
        "annotations": {name: shorten(value, _LONGEST_TEXT) for name, value in annotations.items() if value},
        "startsAt": format_time(min(parse_time(alert.started_at), now, ends)),
        "endsAt": format_time(ends),
        **({"generatorURL": link} if link else {}),
    }


class AlertmanagerSink(Sink):
    refresh_seconds = 30.0

    async def send(self, message: Message) -> None:
        await self._post([render(message.alert, self.settings, time.time_ns() // 1000, message.findings)])

    async def refresh(self, alerts: Sequence[Alert]) -> None:
        for start in range(0, len(alerts), _ALERTS_A_REQUEST):
            now = time.time_ns() // 1000
            await self._post([render(alert, self.settings, now) for alert in alerts[start : start + _ALERTS_A_REQUEST]])

    async def check(self) -> str:
        await self.endpoint.request("GET", self._api("status"))
        return "it answers on API v2"

    async def _post(self, alerts: list[dict[str, Any]]) -> None:
        await self.endpoint.request("POST", self._api("alerts"), msgspec.json.encode(alerts))

    def _api(self, route: str) -> str:
        url = urlsplit(self.settings.url)
        prefix = url.path.rstrip("/").removesuffix("/api/v2/alerts").removesuffix("/api/v2")
        return url._replace(path=f"{prefix}/api/v2/{route}").geturl()
