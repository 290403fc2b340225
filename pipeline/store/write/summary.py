"""Sums up a cluster for its manifest. Every commit does so, which is why no pod is judged here."""

from collections.abc import Iterable

from pipeline.store.format.manifest import FindingCounts, Summary
from streams.findings import Finding
from streams.model import Processor, blind_kinds
from streams.objects import KUEUE_WORKLOAD
from streams.timestamps import time_or


def summarize(processor: Processor, open_findings: Iterable[Finding]) -> Summary:
    cluster = processor.cluster
    unwatched = cluster.watches.unwatched
    oldest = min((pod.created for pod in cluster.pending.values() if pod.created), default="")
    return Summary(
        findings=FindingCounts.of(open_findings),
        pending_pods=len(cluster.pending),
        pending_since=time_or(oldest, 0) or None,
        queued_workloads=sum(workload.is_waiting for workload in cluster.table(KUEUE_WORKLOAD).values()),
        blind={kind: why for kind, why in blind_kinds(processor.context).items() if kind not in unwatched},
    )
