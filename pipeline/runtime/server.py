"""Serves /healthz, /readyz and /metrics. It runs on the main event loop, so a stuck loop fails its probes."""

import logging
import os
import socket
from collections.abc import Callable, Iterable

from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from pipeline.errors import UserError
from pipeline.runtime.metrics import PrometheusMetric, Reading

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"

log = logging.getLogger(__name__)


class _Readings(Collector):
    def __init__(self, read: Callable[[], Iterable[Reading]]) -> None:
        self._read = read

    def collect(self) -> Iterable[CounterMetricFamily | GaugeMetricFamily]:
        families: dict[PrometheusMetric, CounterMetricFamily | GaugeMetricFamily] = {}
        for metric, labels, value in self._read():
            if metric not in families:
                family = CounterMetricFamily if metric.value.type == "counter" else GaugeMetricFamily
                families[metric] = family(metric.series, metric.value.help, labels=metric.value.labels)
            families[metric].add_metric(labels, float(value))
        return families.values()


async def start_server(
    host: str,
    port: int,
    is_healthy: Callable[[], bool],
    is_ready: Callable[[], bool],
    read: Callable[[], Iterable[Reading]],
) -> web.AppRunner:
    """Start the server, and return its runner, which the caller stops with `cleanup()`."""
    registry = CollectorRegistry()
    registry.register(_Readings(read))
    ProcessCollector(registry=registry)

    async def health(_: web.Request) -> web.Response:
        return _answer(is_healthy(), "the main loop has stalled")

    async def readiness(_: web.Request) -> web.Response:
        return _answer(is_ready(), "not ready")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": _TEXT_FORMAT})

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", metrics)])
    server_log = logging.getLogger(f"{__name__}.http")
    server_log.addFilter(_is_our_fault)
    runner = web.AppRunner(app, access_log=None, logger=server_log, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
    except (OSError, UnicodeError) as error:
        await runner.cleanup()
        if isinstance(error, socket.gaierror | UnicodeError):
            cause = "no such host"
        else:
            cause = os.strerror(error.errno) if error.errno else "this machine has no such address"
        raise UserError(f"--listen: cannot listen on {host}:{port}: {cause}") from None
    log.info("serving /healthz, /readyz and /metrics on %s:%d", host, runner.addresses[0][1])
    return runner


def _answer(is_fine: bool, otherwise: str) -> web.Response:
    return web.Response(text="ok\n") if is_fine else web.Response(status=503, text=f"{otherwise}\n")


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Return whether to log the record. A client that does not speak HTTP gets its 400, and no traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
