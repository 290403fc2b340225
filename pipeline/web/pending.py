"""The unbound pods at the end of a cluster's history, a page at a time. Those with an open finding come first."""

from dataclasses import dataclass

from pipeline.output.finding_text import describe_coverage
from pipeline.replay.wording import headline
from pipeline.store.history import History
from streams.findings import Finding
from streams.processor import Processor
from streams.timestamps import format_time
from streams.verdicts import Verdict

PODS_PER_PAGE = 50
_NODE_VERDICTS_PER_PAGE = 100_000  # past this, a row has its verdict without the reasons


@dataclass(frozen=True)
class PendingPod:
    pod: str
    verdict: Verdict | None
    why: str
    scheduler_message: str | None
    findings: list[Finding]


@dataclass(frozen=True)
class Pending:
    at: str
    total: int
    pods: list[PendingPod]
    coverage: str


def read_pending(history: History, cluster: str, namespace: str | None, text: str, page: int) -> Pending:
    processor = history.processor_at(cluster)
    prefix = f"{namespace}/" if namespace else ""
    findings: dict[str | None, list[Finding]] = {}
    for finding in history.findings(cluster, open_only=True):
        findings.setdefault(finding.pod, []).append(finding)
    keys = [key for key in processor.unbound_pods() if key.startswith(prefix) and text in key]
    keys.sort(key=lambda key: key not in findings)
    shown = keys[(page - 1) * PODS_PER_PAGE :][:PODS_PER_PAGE]
    explained = _NODE_VERDICTS_PER_PAGE // max(1, len(processor.state.nodes))
    pods = [_row(processor, key, findings.get(key, []), explain=index < explained) for index, key in enumerate(shown)]
    return Pending(format_time(processor.time), len(keys), pods, describe_coverage(processor.coverage()))


def _row(processor: Processor, key: str, findings: list[Finding], *, explain: bool) -> PendingPod:
    explanation = processor.explain(key, sorted(processor.state.nodes)) if explain else None
    why = ". ".join((headline(explanation), *explanation.notes)) if explanation else ""
    return PendingPod(key, processor.verdict(key), why, processor.state.pods[key].rejection, findings)
