"""Runs one delivery queue for each pair of attached cluster and sink."""

import asyncio
from typing import TYPE_CHECKING

from pipeline.alerts.client import SinkClient
from pipeline.alerts.delivery_queue import DeliveryQueue
from pipeline.alerts.missing_sinks import MissingSinks
from pipeline.alerts.settings import AlertSettings

if TYPE_CHECKING:
    from pipeline.store.write.writer import ClusterWriter

DRAIN_SECONDS = 5.0


class Dispatcher:
    def __init__(self, settings: AlertSettings) -> None:
        self.clients = [SinkClient(sink) for sink in settings.sinks]
        self.queues: dict[str, dict[str, DeliveryQueue]] = {}  # by cluster, then by sink
        self._missing_sinks: dict[str, MissingSinks] = {}  # by cluster

    def attach(self, writer: "ClusterWriter") -> None:
        self._missing_sinks[writer.cluster] = MissingSinks(writer, [client.name for client in self.clients])
        self.queues[writer.cluster] = {client.name: DeliveryQueue(writer, client) for client in self.clients}

    def committed(self, cluster: str, has_changes: bool) -> None:
        if missing := self._missing_sinks.get(cluster):
            missing.drop_expired()
        for queue in self.queues.get(cluster, {}).values():
            queue.committed(has_changes)

    async def detach(self, cluster: str, drain_seconds: float = DRAIN_SECONDS) -> None:
        self._missing_sinks.pop(cluster, None)
        await asyncio.gather(*(queue.close(drain_seconds) for queue in self.queues.pop(cluster, {}).values()))

    async def close(self) -> None:
        # A cluster that is still attached was left in haste, and its writer may be closed: send nothing more.
        await asyncio.gather(*(self.detach(cluster, 0) for cluster in list(self.queues)))
        for client in self.clients:
            await client.close()
