"""Runs one delivery queue for each pair of attached cluster and sink."""

import asyncio
import logging
from typing import TYPE_CHECKING

from pipeline.alerts.client import SinkClient
from pipeline.alerts.delivery_queue import CONSUMER_PREFIX, DeliveryQueue
from pipeline.alerts.firing_file import FiringFile
from pipeline.alerts.settings import AlertSettings

if TYPE_CHECKING:
    from pipeline.store.writer import ClusterWriter

DRAIN_SECONDS = 5.0

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, settings: AlertSettings) -> None:
        self.clients = [SinkClient(sink) for sink in settings.sinks]
        self.queues: dict[str, dict[str, DeliveryQueue]] = {}  # by cluster, then by sink

    def attach(self, writer: "ClusterWriter") -> None:
        self._forget_removed_sinks(writer)
        self.queues[writer.cluster] = {client.name: DeliveryQueue(writer, client) for client in self.clients}

    def committed(self, cluster: str, has_changes: bool) -> None:
        for queue in self.queues.get(cluster, {}).values():
            queue.committed(has_changes)

    async def detach(self, cluster: str, drain_seconds: float = DRAIN_SECONDS) -> None:
        await asyncio.gather(*(queue.close(drain_seconds) for queue in self.queues.pop(cluster, {}).values()))

    async def close(self) -> None:
        # A cluster that is still attached was left in haste, and its writer may be closed: send nothing more.
        await asyncio.gather(*(self.detach(cluster, 0) for cluster in list(self.queues)))
        for client in self.clients:
            await client.close()

    def _forget_removed_sinks(self, writer: "ClusterWriter") -> None:
        """Otherwise the outbox would fill for them, and page about old findings if they came back."""
        kept = {CONSUMER_PREFIX + client.name for client in self.clients}
        for consumer in list(writer.outbox.consumers()):
            if consumer.startswith(CONSUMER_PREFIX) and consumer not in kept:
                name, owed = consumer.removeprefix(CONSUMER_PREFIX), len(writer.outbox.pending(consumer))
                if owed:
                    log.warning("alerts: %s is no longer configured; changes that it was not sent: %d", name, owed)
                writer.outbox.unsubscribe(consumer)
                FiringFile(writer.folder, name).remove()
