"""What every long-running command has beside its main loop: alert delivery, health checks and metrics.

    async with Services(listen, alerts) as services:
        services.attach(writer)
        ...
        services.committed(writer, writer.commit())
        services.beat()
        ...
        await services.detach(writer)

Delivery and scrapes read the writers from the event loop's thread, so nothing here may be called from another.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Self

from pipeline.alerts.dispatcher import Dispatcher
from pipeline.alerts.settings import AlertSettings
from pipeline.runtime.metrics import ClusterMeter, PrometheusMetric, Reading, read_delivery, read_watches
from pipeline.values import address
from streams.findings import Finding

if TYPE_CHECKING:
    from pipeline.store.write.writer import ClusterWriter

STALL_SECONDS = 120.0


class Services:
    def __init__(self, listen: str | None, alerts: AlertSettings | None = None) -> None:
        """Set up the services. Nothing listens unless `listen` is given."""
        self._address = address(listen, "--listen") if listen else None
        self._dispatcher = Dispatcher(alerts or AlertSettings())
        self._meters: dict[str, ClusterMeter] = {}
        self._lags: dict[str, int] = {}
        self._watches: dict[str, Mapping[str, str]] = {}
        self._ready = False
        self._beaten_at = time.monotonic()
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        if self._address:
            from pipeline.runtime.server import start_server

            server = await start_server(*self._address, self._is_healthy, self._is_ready, self._read)
            self._stack.push_async_callback(server.cleanup)
        self._stack.push_async_callback(self._dispatcher.close)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._ready = False
        self._meters.clear()
        await self._stack.aclose()

    def attach(self, writer: "ClusterWriter") -> None:
        """Start to deliver a cluster's alerts and report its metrics.

        Call it before the writer's first append, and after setting `quiet`.
        """
        self._meters[writer.cluster] = ClusterMeter(writer)
        self._dispatcher.attach(writer)

    async def detach(self, writer: "ClusterWriter") -> None:
        """Stop serving a cluster, before its writer is closed. Healthy sinks get a few seconds to take what waits."""
        self._meters.pop(writer.cluster, None)
        self._lags.pop(writer.cluster, None)
        await self._dispatcher.detach(writer.cluster)

    def committed(self, writer: "ClusterWriter", changes: Sequence[Finding]) -> None:
        if meter := self._meters.get(writer.cluster):
            meter.committed(changes)
        self._dispatcher.committed(writer.cluster, bool(changes))

    def set_ready(self, ready: bool) -> None:
        self._ready = ready

    def beat(self) -> None:
        self._beaten_at = time.monotonic()

    def set_lag(self, cluster: str, records: int) -> None:
        self._lags[cluster] = records

    def set_watches(self, cluster: str, blind: Mapping[str, str]) -> None:
        """Report the blind kinds of a command with no writer. An attached cluster's come from its fold."""
        self._watches[cluster] = blind

    def _is_healthy(self) -> bool:
        return time.monotonic() - self._beaten_at < STALL_SECONDS

    def _is_ready(self) -> bool:
        return self._ready and self._is_healthy()

    def _read(self) -> Iterator[Reading]:
        yield PrometheusMetric.READY, (), self._is_ready()
        for meter in self._meters.values():
            yield from meter.read()
        for cluster, blind in self._watches.items():
            if cluster not in self._meters:
                yield from read_watches(cluster, blind)
        for cluster, records in self._lags.items():
            yield PrometheusMetric.CONSUMER_LAG_RECORDS, (cluster,), records
        yield from read_delivery(self._dispatcher)
