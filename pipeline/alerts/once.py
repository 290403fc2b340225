"""Sends an audit's findings, when asked to. There is no outbox: what is not delivered is an error."""

import asyncio
from collections.abc import Sequence

import msgspec

from pipeline.alerts.client import SinkClient
from pipeline.alerts.grouping import FiringAlerts, merge
from pipeline.alerts.settings import AlertSettings, SinkSettings
from pipeline.errors import UserError
from streams.findings import Finding

PATIENCE_SECONDS = 30.0  # for each message


def deliver_once(settings: AlertSettings, findings: Sequence[Finding]) -> None:
    """Blocks. Each finding fires, and then those that have ended resolve."""
    if not settings.sinks:
        raise UserError("--alert needs a sink: --alertmanager, --slack, --webhook, or one under [alerts.sinks]")
    changes = [msgspec.structs.replace(finding, resolved_at=None) for finding in findings]
    changes += [finding for finding in findings if finding.resolved_at]

    async def send_all() -> list[str | None]:
        return await asyncio.gather(*(_send(sink, changes) for sink in settings.sinks))

    if failures := [failure for failure in asyncio.run(send_all()) if failure]:
        raise UserError(f"not every alert was delivered: {'; '.join(failures)}")


async def _send(sink: SinkSettings, changes: list[Finding]) -> str | None:
    """Returns what went wrong."""
    client, firing, failure = SinkClient(sink), FiringAlerts(), None
    try:
        for run in merge(changes):
            for message in firing.messages(run, client.wants):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    is_delivered = await client.deliver(message)
                if is_delivered:
                    firing.record(message)
                else:
                    failure = f"{sink.name}: {client.error}"
    except TimeoutError:
        failure = f"{sink.name}: {client.error or 'no answer'}"
    finally:
        await client.close()
    return failure
