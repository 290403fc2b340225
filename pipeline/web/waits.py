"""The time that pods spent pending: as a chart that is stacked by cause, and by workload and pod."""

import math
from dataclasses import dataclass
from typing import Any

from pipeline.explaining.wait_profile import WaitProfile
from pipeline.replay.scope import require_window
from pipeline.store.read.history import History
from pipeline.web.namespaces import require_namespace
from streams.timestamps import SECOND, format_duration, format_time

_MAX_BARS = 40
_MAX_TICKS = 4
_SHOWN = 20
_DAY = 86_400
_ROUND_SECONDS = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 10_800, 21_600, 43_200, _DAY)

Row = dict[str, Any]  # of sql/waits/page.sql


@dataclass(frozen=True)
class WaitsFilter:
    """In lower case."""

    namespace: str | None
    cause: str | None
    detail: str | None
    workload: str | None


@dataclass(frozen=True)
class Block:
    """One cause's part of a bar. Heights are in pods, on average over the bar's time."""

    bar: int
    since: str
    until: str
    cause: str
    seconds: float
    base: float
    height: float


@dataclass(frozen=True)
class Waits:
    since: str
    until: str
    bars: int
    step: str
    blocks: list[Block]
    ticks: list[tuple[int, str]]  # a bar, and its time
    grid: list[float]  # from 0 to the chart's top
    causes: list[Row]
    details: list[Row]
    workloads: list[Row]
    pods: list[Row]
    parts: dict[str, dict[str, float]]  # seconds by cause, for each of those workloads and each pod's uid
    workload_count: int
    pod_count: int
    median: float | None


def read_waits(history: History, cluster: str, wanted: WaitsFilter, since: int | None, until: int | None) -> Waits:
    require_window(history, cluster, since, until)
    first, last = history.span(cluster)
    since = first if since is None else max(since, first)
    until = last if until is None else min(until, last)
    step = _round_step((until - since) / SECOND / _MAX_BARS) * SECOND
    start = since - since % step
    filters = {"cause": wanted.cause, "detail": wanted.detail, "workload": wanted.workload}
    values = {"start": start, "step": step, "shown": _SHOWN} | {name: text or "" for name, text in filters.items()}
    [row] = WaitProfile(history, cluster, wanted.namespace, since, until).query(
        "page", **{name: str(value) for name, value in values.items()}
    )
    bar_rows, causes, details, workloads, pods, part_rows = (each or [] for each in row[:6])
    if not causes:
        require_namespace(history, cluster, wanted.namespace)
    parts: dict[str, dict[str, float]] = {}
    for part in part_rows:
        parts.setdefault(part["name"], {})[part["cause"]] = part["seconds"]
    edges = [max(since, time) for time in range(start, until, step)] + [until]
    blocks, bars = _stacked(bar_rows, [cause["cause"] for cause in causes], edges), len(edges) - 1
    ticks = [(bar, format_time(edges[bar])) for bar in range(0, bars, math.ceil(bars / _MAX_TICKS) or 1)]
    grid = _grid(max((block.base + block.height for block in blocks), default=1))
    window = format_time(since), format_time(until)
    return Waits(
        *window, bars, format_duration(step), blocks, ticks, grid, causes, details, workloads, pods, parts, *row[6:]
    )


def _round_step(seconds: float) -> int:
    return next((step for step in _ROUND_SECONDS if step >= seconds), int(seconds // _DAY + 1) * _DAY)


def _stacked(rows: list[Row], order: list[str], edges: list[int]) -> list[Block]:
    blocks: list[Block] = []
    for row in sorted(rows, key=lambda row: (row["bar"], order.index(row["cause"]))):
        bar, seconds = row["bar"], row["seconds"]
        since, until = edges[bar : bar + 2]
        base = blocks[-1].base + blocks[-1].height if blocks and blocks[-1].bar == bar else 0
        height = seconds * SECOND / (until - since)
        blocks.append(Block(bar, format_time(since), format_time(until), row["cause"], seconds, base, height))
    return blocks


def _grid(top: float) -> list[float]:
    """At most five lines above zero, at a round distance."""
    power = 10.0 ** math.floor(math.log10(top / 5))
    step = next(factor * power for factor in (1, 2, 5, 10) if 5 * factor * power >= top)
    return [line * step for line in range(math.ceil(top / step) + 1)]
