"""Every metric. The docs' table is made from this list, and the rules and the dashboard are tested against it."""

from enum import Enum
from typing import Literal, NamedTuple


class MetricDefinition(NamedTuple):
    type: Literal["counter", "gauge"]
    labels: tuple[str, ...]
    help: str


def _counter(labels: str, help: str) -> MetricDefinition:
    return MetricDefinition("counter", tuple(labels.split()), help)


def _gauge(labels: str, help: str) -> MetricDefinition:
    return MetricDefinition("gauge", tuple(labels.split()), help)


class PrometheusMetric(Enum):
    """No label names a pod, node or policy, and namespaces are capped, so the series do not grow with a cluster."""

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


if __name__ == "__main__":
    print(markdown_table())
