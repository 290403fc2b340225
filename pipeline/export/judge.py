"""Folds exported events, and compares their findings with the original."""

from collections.abc import Iterable

from streams.events import Event
from streams.findings import Finding
from streams.model import Processor


def findings_of(cluster: str, events: Iterable[Event]) -> list[Finding]:
    """Each in its latest state, as `audit` would print them."""
    processor = Processor(cluster)
    for event in events:
        processor.apply(event)
    return list({finding.id: finding for finding in processor.take_findings()}.values())


def substance(finding: Finding) -> tuple[str | None, ...]:
    """What two findings must share to be the same. Their words may count nodes and pods that an export leaves out."""
    about = (finding.pod, finding.node, finding.policy, finding.reason, finding.cause)
    return (finding.kind, finding.severity, *about, finding.since, finding.detected_at, finding.resolved_at)
