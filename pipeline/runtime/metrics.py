"""Defines the Prometheus metrics, and reads their values when they are scraped, so that an idle process does no work.

Run as a module, it prints the docs' table. The rules and the dashboard are tested against the same list.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from pipeline.alerts.client import OUTCOMES
from pipeline.alerts.dispatcher import Dispatcher
from streams.events import EVERY_KIND, METRIC
from streams.findings import KINDS, SEVERITIES, Finding
from streams.objects import WATCHED_KINDS
from streams.timestamps import SECOND, parse_time
from streams.verdicts import UNWATCHED, Doubt, Verdict

if TYPE_CHECKING:
    from pipeline.store.write.writer import ClusterWriter
    from streams.model import Processor

Reading = tuple["PrometheusMetric", tuple[str, ...], float]
_MAX_NAMESPACES = 500
_OTHER_NAMESPACES = "(other)"


class MetricDefinition(NamedTuple):
    type: Literal["counter", "gauge"]
    labels: tuple[str, ...]
    help: str


def _counter(labels: str, help: str) -> MetricDefinition:
    return MetricDefinition("counter", tuple(labels.split()), help)


def _gauge(labels: str, help: str) -> MetricDefinition:
    return MetricDefinition("gauge", tuple(labels.split()), help)


class PrometheusMetric(Enum):
    """Every metric. No label names a pod, node or policy, and namespaces are capped, so the series stay few."""

    FINDINGS_TOTAL = _counter("cluster kind severity", "Findings opened, muted ones too.")
    OPEN_FINDINGS = _gauge("cluster kind severity", "Findings that are not resolved.")
    MISS_LOST_SECONDS_TOTAL = _counter("cluster", "Seconds that pods waited while they fitted, in requeue misses.")
    PENDING_SECONDS_TOTAL = _counter("cluster namespace cause", "Seconds that pods waited for a node, by cause.")
    PENDING_PODS = _gauge("cluster verdict", "Unbound pods by verdict; waiting means gated, assumed or not yet tried.")
    UNKNOWN_PODS = _gauge("cluster reason", "Unbound pods that cannot be judged, by reason.")
    WATCH_HEALTHY = _gauge("cluster kind", "1 while this kind can be seen, 0 while it is blind.")
    WATCH_EVENT_AGE_SECONDS = _gauge("cluster kind", "Time since this kind's latest event. A quiet kind ages too.")
    SCHEDULER_LEASE_VISIBLE = _gauge("cluster", "1 if the scheduler's Lease was seen, so an outage can be noticed.")
    FOLD_AGE_SECONDS = _gauge("cluster", "Time since the latest event that was processed. Only for live clusters.")
    FOLD_ERRORS_TOTAL = _counter("cluster", "Exceptions in detectors, and objects that could not be read.")
    CONSUMER_LAG_RECORDS = _gauge("cluster", "Kafka records that the worker has yet to process.")
    OUTBOX_PENDING = _gauge("cluster sink", "Changes of findings that wait for this sink.")
    OUTBOX_DROPPED_TOTAL = _counter("cluster", "Changes of findings that a full outbox dropped undelivered.")
    ALERT_REQUESTS_TOTAL = _counter("sink outcome", "Attempts to send a message: delivered, retried or refused.")
    SINK_UP = _gauge("sink", "0 if the latest request to this sink failed, else 1.")
    STORE_SIZE_BYTES = _gauge("cluster", "The size of this cluster's history on disk.")
    READY = _gauge("", "1 while /readyz says ready.")

    @property
    def series(self) -> str:
        return f"schedaudit_{self.name.lower()}"


def markdown_table() -> str:
    rows = ["| Metric | Type | Labels | Meaning |", "| --- | --- | --- | --- |"]
    for metric in PrometheusMetric:
        labels = ", ".join(f"`{label}`" for label in metric.value.labels)
        rows.append(f"| `{metric.series}` | {metric.value.type} | {labels} | {metric.value.help} |")
    return "\n".join(rows)


class LostTime:
    """Sums misses' durations as they pass. It never falls, which Prometheus would take for a restart."""

    def __init__(self, already_open: Iterable[Finding], now: int) -> None:
        self._total = 0
        self._counted_until = {finding.id: now for finding in already_open if finding.kind == "requeue-miss"}

    def note(self, change: Finding, counts: bool) -> None:
        if change.kind != "requeue-miss":
            return
        counted_until = self._counted_until.pop(change.id, None) or parse_time(change.since)
        if change.resolved_at is None:
            self._counted_until[change.id] = counted_until
        elif counts:
            self._total += max(0, parse_time(change.resolved_at) - counted_until)

    def seconds(self, now: int, counts: bool) -> float:
        for id, counted_until in self._counted_until.items():
            if now > counted_until:
                self._total += now - counted_until if counts else 0
                self._counted_until[id] = now
        return self._total / SECOND


class PendingTime:
    """Sums the seconds that pods wait, from the time at which it is made."""

    def __init__(self, processor: "Processor") -> None:
        self.seconds: dict[str, dict[str, float]] = {}  # by namespace and cause
        self._processor = processor
        self.advance(counts=False)

    def advance(self, counts: bool) -> None:
        for (namespace, cause), seconds in self._processor.take_pending_seconds().items():
            if counts:
                is_named = namespace in self.seconds or len(self.seconds) < _MAX_NAMESPACES
                causes = self.seconds.setdefault(namespace if is_named else _OTHER_NAMESPACES, {})
                causes[cause] = causes.get(cause, 0) + seconds


class ClusterMeter:
    def __init__(self, writer: "ClusterWriter") -> None:
        self._writer = writer
        self._opened: Counter[tuple[str, str]] = Counter()
        self._open_ids = {finding.id for finding in writer.open_findings()}
        self._lost = LostTime(writer.open_findings(), writer.processor.time)
        self._pending = PendingTime(writer.processor)

    def committed(self, changes: Iterable[Finding]) -> None:
        is_news = not self._writer.quiet  # a rebuild must not page through a rule on these counters either
        if not is_news:
            self._pending.advance(counts=False)
        for finding in changes:
            self._lost.note(finding, is_news)
            if finding.resolved_at:
                self._open_ids.discard(finding.id)
            elif finding.id not in self._open_ids:  # else its summary was renewed
                self._open_ids.add(finding.id)
                self._opened[finding.kind, finding.severity] += is_news

    def read(self) -> Iterator[Reading]:
        writer, cluster = self._writer, self._writer.cluster
        still_open = Counter((finding.kind, finding.severity) for finding in writer.open_findings())
        # Zeros too: increase() cannot see the first step of a series that starts at 1.
        for kind in KINDS:
            for severity in SEVERITIES:
                yield PrometheusMetric.FINDINGS_TOTAL, (cluster, kind, severity), self._opened[kind, severity]
                yield PrometheusMetric.OPEN_FINDINGS, (cluster, kind, severity), still_open[kind, severity]
        yield (
            PrometheusMetric.MISS_LOST_SECONDS_TOTAL,
            (cluster,),
            self._lost.seconds(writer.processor.time, not writer.quiet),
        )
        self._pending.advance(not writer.quiet)
        for namespace, causes in self._pending.seconds.items():
            for cause, seconds in causes.items():
                yield PrometheusMetric.PENDING_SECONDS_TOTAL, (cluster, namespace, cause), seconds
        yield PrometheusMetric.OUTBOX_DROPPED_TOTAL, (cluster,), writer.outbox.dropped
        yield PrometheusMetric.STORE_SIZE_BYTES, (cluster,), writer.size_bytes()
        yield from self._read_coverage()

    def _read_coverage(self) -> Iterator[Reading]:
        processor, cluster = self._writer.processor, self._writer.cluster
        coverage = processor.coverage()
        for verdict in (*get_args(Verdict), "waiting"):
            yield PrometheusMetric.PENDING_PODS, (cluster, verdict), coverage.pending.get(verdict, 0)
        for doubt in get_args(Doubt):
            yield PrometheusMetric.UNKNOWN_PODS, (cluster, doubt), coverage.unknown.get(doubt, 0)
        yield from read_watches(cluster, coverage.blind | dict.fromkeys(coverage.unwatched, UNWATCHED))
        for kind in WATCHED_KINDS:
            if kind in coverage.last_seen:
                yield PrometheusMetric.WATCH_EVENT_AGE_SECONDS, (cluster, kind), _age(coverage.last_seen[kind])
        yield PrometheusMetric.SCHEDULER_LEASE_VISIBLE, (cluster,), coverage.lease_seen
        yield PrometheusMetric.FOLD_ERRORS_TOTAL, (cluster,), coverage.errors
        if processor.last_tick:  # published files are old by nature, and not behind
            yield PrometheusMetric.FOLD_AGE_SECONDS, (cluster,), _age(processor.time)


def read_watches(cluster: str, blind: Mapping[str, str]) -> Iterator[Reading]:
    blind_kinds = {name.partition("/")[0] for name in blind}  # users name the node metrics, so those count as one
    for kind in (*WATCHED_KINDS, METRIC):
        if blind.get(kind) != UNWATCHED:
            yield (
                PrometheusMetric.WATCH_HEALTHY,
                (cluster, kind),
                kind not in blind_kinds and EVERY_KIND not in blind_kinds,
            )


def read_delivery(dispatcher: Dispatcher) -> Iterator[Reading]:
    for client in dispatcher.clients:
        yield PrometheusMetric.SINK_UP, (client.name,), client.error is None
        for outcome in OUTCOMES:
            yield PrometheusMetric.ALERT_REQUESTS_TOTAL, (client.name, outcome), client.outcomes[outcome]
    for cluster, queues in dispatcher.queues.items():
        for sink, queue in queues.items():
            yield PrometheusMetric.OUTBOX_PENDING, (cluster, sink), queue.backlog()


def _age(event_time: int) -> float:
    return max(0.0, time.time() - event_time / SECOND)


if __name__ == "__main__":
    print(markdown_table())
