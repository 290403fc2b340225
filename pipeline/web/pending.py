"""The pending pods at one time, by workload and with diagnoses. Those with a warning come first, then the oldest."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from pipeline.explaining.stored_inquiry import StoredInquiry
from pipeline.output.finding_text import describe_coverage
from pipeline.store.read.history import History
from streams.findings import Finding
from streams.model import Processor, pod_signature, workload_of
from streams.objects import Pod
from streams.settings import Config
from streams.timestamps import SECOND, format_time, time_or
from streams.verdicts import UNKNOWN, Remedy

WORKLOADS_PER_PAGE = 25
_MAX_DIAGNOSES = 200
_NODE_VERDICTS_PER_PAGE = 50_000  # so a large cluster has fewer diagnoses on a page


@dataclass(frozen=True)
class PendingFilter:
    """In lower case."""

    namespace: str | None
    workload: str | None
    text: str

    def admits(self, workload: str, pod: str = "") -> bool:
        is_named = self.workload in (None, workload.lower()) and self.text in f"{workload} {pod}".lower()
        return is_named and self.namespace in (None, workload.split("/")[1])


@dataclass(frozen=True)
class DiagnosedPods:
    """Pods of one workload of which the same is to be said. The words are about the first."""

    pods: list[str]
    label: str  # the verdict, or what overrides it
    tone: str  # the label's class on the page
    diagnosis: str
    doubt: str = ""
    remedies: tuple[Remedy, ...] = ()
    scheduler_message: str | None = None
    group: Hashable = None  # equal where the same is to be said


@dataclass
class PendingWorkload:
    name: str  # Pod/namespace/name for a pod that no controller made
    pods: list[Pod] = field(default_factory=list)  # oldest first
    findings: list[Finding] = field(default_factory=list)
    refusal: str | None = None
    longest: float = 0  # seconds
    diagnosed: list[DiagnosedPods] = field(default_factory=list)
    undiagnosed: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Pending:
    at: str
    pod_count: int
    workload_count: int
    workloads: list[PendingWorkload]
    coverage: str


def read_pending(history: History, cluster: str, at: int | None, wanted: PendingFilter, page: int) -> Pending:
    inquiry = StoredInquiry(history, cluster, at, Config())
    processor = history.processor_at(cluster, at)  # with its detectors, which know what could not be judged
    workloads = _workloads(processor, inquiry.moment, wanted, inquiry.open_findings)
    shown = workloads[(page - 1) * WORKLOADS_PER_PAGE :][:WORKLOADS_PER_PAGE]
    coverage = describe_coverage(processor.coverage())
    _Diagnoses(processor, inquiry.open_findings).add_to(shown)
    return Pending(
        format_time(inquiry.moment), sum(len(each.pods) for each in workloads), len(workloads), shown, coverage
    )


def _workloads(processor: Processor, now: int, wanted: PendingFilter, findings: list[Finding]) -> list[PendingWorkload]:
    state, workloads = processor.cluster, processor.workloads()
    found: dict[str, PendingWorkload] = {}
    for pod in sorted(state.pending.values(), key=lambda pod: (pod.created, pod.key)):
        name = workload_of(state, pod) or f"Pod/{pod.key}"
        if wanted.admits(name, pod.key):
            found.setdefault(name, PendingWorkload(name, longest=_age(pod, now))).pods.append(pod)
    for name, since in workloads.refused_since().items():
        if wanted.admits(name) and (text := workloads.refusal_of(name)):
            found.setdefault(name, PendingWorkload(name, longest=(now - since) / SECOND)).refusal = text
    for finding in findings:
        is_about_pending = finding.pod is None or finding.pod in state.pending
        if is_about_pending and (workload := found.get(finding.workload or f"Pod/{finding.pod}")):
            workload.findings.append(finding)
    return sorted(found.values(), key=lambda each: (not _warnings(each.findings), -each.longest, each.name))


def _age(pod: Pod, now: int) -> float:
    return max(0, now - time_or(pod.created, now)) / SECOND


def _warnings(findings: Iterable[Finding]) -> dict[str | None, Finding]:
    return {finding.pod: finding for finding in findings if finding.severity != "info"}


class _Diagnoses:
    def __init__(self, processor: Processor, findings: list[Finding]) -> None:
        self._state = processor.cluster
        self._doubts = processor.unjudged_pods()
        self._warnings = _warnings(findings)
        self._with_findings = {finding.pod for finding in findings}
        self._diagnoser = processor.diagnoser(findings)

    def add_to(self, workloads: list[PendingWorkload]) -> None:
        """Each workload's first sort of pod is diagnosed before any workload's second."""
        sorts = [(rank, each, pods) for each in workloads for rank, pods in enumerate(self._sorts(each.pods))]
        allowed = min(_MAX_DIAGNOSES, _NODE_VERDICTS_PER_PAGE // max(1, len(self._state.nodes)))
        for number, (_, workload, pods) in enumerate(sorted(sorts, key=lambda sort: sort[0])):
            if number >= allowed:
                workload.undiagnosed += pods
                continue
            new = self._diagnose(pods)
            if same := next((old for old in workload.diagnosed if old.group == new.group), None):
                same.pods.extend(pods)
            else:
                workload.diagnosed.append(new)

    def _sorts(self, pods: list[Pod]) -> list[list[str]]:
        """The pods that are sure to share a diagnosis."""
        sorts: dict[Hashable, list[str]] = {}
        for pod in sorted(pods, key=lambda pod: pod.key not in self._warnings):
            is_special = pod.key in self._with_findings or pod.key in self._state.assumed_pods
            alike = pod_signature(pod), pod.terminating, pod.rejection is None, self._doubts.get(pod.key)
            sorts.setdefault(pod.key if is_special else alike, []).append(pod.key)
        return list(sorts.values())

    def _diagnose(self, pods: list[str]) -> DiagnosedPods:
        pod, explanation = self._state.pending[pods[0]], self._diagnoser.explain_pod(pods[0])
        diagnosis, doubt = self._diagnoser.diagnose(explanation), self._doubts.get(pod.key)
        label = tone = str(UNKNOWN if doubt else explanation.verdict)
        if warning := self._warnings.get(pod.key):
            label, tone = warning.kind, warning.severity
        elif not doubt and (pod.spec.gates or pod.terminating):
            label, tone = "gated" if pod.spec.gates else "terminating", ""
        untold = doubt.message if doubt and explanation.verdict != UNKNOWN else ""
        group = (label, untold, diagnosis.group)
        return DiagnosedPods(pods, label, tone, diagnosis.text, untold, diagnosis.remedies[1:], pod.rejection, group)
