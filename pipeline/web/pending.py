"""What waits at one time, by workload and with diagnoses: warnings first, then what is stuck, then the rest."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from pipeline.explaining.stored_inquiry import StoredInquiry
from pipeline.output.finding_text import describe_coverage
from pipeline.replay.scope import OUTAGES
from pipeline.store.read.history import History
from pipeline.web.namespaces import require_namespace
from streams.events import LONGEST_SILENCE
from streams.findings import AUTOSCALER_DOWN, STUCK_SCALE_UP, Finding
from streams.model import Forecast, holds_up, pod_signature, workload_of
from streams.objects import KUEUE_WORKLOAD, Pod
from streams.settings import Config
from streams.timestamps import SECOND, format_time, time_or
from streams.verdicts import FITS, NO_FIT, RESOLVING, STUCK, UNKNOWN, Outlook, Remedy

WORKLOADS_PER_PAGE = 25
_MAX_DIAGNOSES = 200
_VERDICTS_PER_PAGE = 50_000  # on a node or a Workload, so a large cluster has fewer diagnoses on a page
_OUTLOOKS: tuple[Outlook, ...] = (STUCK, UNKNOWN, RESOLVING)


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
class Diagnosed:
    """What is said of a workload, or of those of its pods that share it. The words are about the first pod."""

    pods: list[str]
    label: str  # the verdict, or what overrides it
    tone: str  # the label's class on the page
    outlook: Outlook
    diagnosis: str
    doubt: str = ""
    remedies: tuple[Remedy, ...] = ()
    last_word: str | None = None  # the scheduler's, or Kueue's
    group: Hashable = None  # equal where the same is to be said


@dataclass
class PendingWorkload:
    name: str  # Pod/namespace/name for a pod that no controller made
    longest: float  # seconds, or zero if that is not known
    pods: list[Pod] = field(default_factory=list)  # the pending ones, oldest first
    lacks_pods: str = ""  # why, in a word, if some are missing that no pending pod stands for
    findings: list[Finding] = field(default_factory=list)
    diagnosed: list[Diagnosed] = field(default_factory=list)  # worst first
    undiagnosed: list[list[str]] = field(default_factory=list)  # pods that are alike; none stands for the workload

    @property
    def outlook(self) -> Outlook:
        """The worst of its pods' outlooks."""
        worst = self.diagnosed[0].outlook if self.diagnosed else UNKNOWN
        return UNKNOWN if worst == RESOLVING and self.undiagnosed else worst


@dataclass(frozen=True)
class Pending:
    at: str
    last_seen: str | None  # if nothing was recorded from then until `at`
    are_pods_seen: bool
    pod_count: int
    queued_count: int  # Workloads that wait in Kueue
    podless_count: int  # other workloads that lack pods, and have no pending one
    workload_count: int
    workloads: list[PendingWorkload]
    outages: list[Finding]
    coverage: str


class _FullInquiry(StoredInquiry):
    runs_detectors = True  # they know what could not be judged


def read_pending(history: History, cluster: str, at: int | None, wanted: PendingFilter, page: int) -> Pending:
    inquiry = _FullInquiry(history, cluster, at, Config())
    processor, watches = inquiry.processor, inquiry.processor.cluster.watches
    workloads, diagnoses = _workloads(inquiry, wanted), _Diagnoses(inquiry)
    if not workloads:
        require_namespace(history, cluster, wanted.namespace)
    coverage = describe_coverage(processor.coverage())
    diagnoses.add_to(sorted(workloads, key=_rank))
    workloads.sort(key=_rank)
    shown = workloads[(page - 1) * WORKLOADS_PER_PAGE :][:WORKLOADS_PER_PAGE]
    diagnoses.add_to([each for each in shown if not each.diagnosed])
    is_silent = watches.is_live and inquiry.moment - processor.time > LONGEST_SILENCE
    return Pending(
        at=format_time(inquiry.moment),
        last_seen=format_time(processor.time) if is_silent else None,
        are_pods_seen=not (is_silent or watches.why_blind("Pod")),
        pod_count=sum(len(each.pods) for each in workloads),
        queued_count=sum(each.lacks_pods == "queued" for each in workloads),
        podless_count=sum(not each.pods and each.lacks_pods != "queued" for each in workloads),
        workload_count=len(workloads),
        workloads=shown,
        outages=[finding for finding in inquiry.open_findings if finding.kind in OUTAGES],
        coverage=coverage,
    )


def _workloads(inquiry: StoredInquiry, wanted: PendingFilter) -> list[PendingWorkload]:
    state, workloads, now = inquiry.processor.cluster, inquiry.processor.workloads(), inquiry.moment
    found: dict[str, PendingWorkload] = {}

    def add(name: str, since: int) -> PendingWorkload:
        return found.setdefault(name, PendingWorkload(name, max(0, now - since) / SECOND))

    for pod in sorted(state.pending.values(), key=lambda pod: (pod.created, pod.key)):
        name = workload_of(state, pod) or f"Pod/{pod.key}"
        if wanted.admits(name, pod.key):
            add(name, time_or(pod.created, now)).pods.append(pod)
    for name, since in workloads.refused_since().items():
        if wanted.admits(name):
            add(name, since).lacks_pods = "refused"
    for name in workloads.short_of_pods(wanted.namespace):
        if wanted.admits(name) and name not in found:
            add(name, now).lacks_pods = "not running"
    for queued in state.table(KUEUE_WORKLOAD).values():
        name = f"{KUEUE_WORKLOAD.name}/{queued.key}"
        if queued.is_waiting and wanted.admits(name):
            add(name, queued.created or now).lacks_pods = "queued"
    for finding in inquiry.open_findings:
        is_about_pending = finding.pod is None or finding.pod in state.pending
        if is_about_pending and (workload := found.get(finding.workload or f"Pod/{finding.pod}")):
            workload.findings.append(finding)
    return list(found.values())


def _rank(workload: PendingWorkload) -> tuple[bool, int, float, str]:
    return not _warnings(workload.findings), _OUTLOOKS.index(workload.outlook), -workload.longest, workload.name


def _warnings(findings: Iterable[Finding]) -> dict[str | None, Finding]:
    return {finding.pod: finding for finding in findings if finding.severity != "info"}


class _Diagnoses:
    def __init__(self, inquiry: StoredInquiry) -> None:
        findings = inquiry.open_findings
        self._inquiry = inquiry
        self._state = inquiry.processor.cluster
        self._doubts = inquiry.processor.unjudged_pods()
        self._warnings = _warnings(findings)
        # By pod, and under None an outage. A fault holds pods up from its start, which is before it is reported.
        begun = inquiry.history.findings(
            inquiry.cluster, since=inquiry.moment, until=inquiry.moment, severity="warning"
        )
        self._faults = {finding.pod: finding for finding in begun if finding.pod or finding.kind == "scheduler-down"}
        self._with_findings = {finding.pod for finding in findings}
        self._forecast = Forecast(inquiry.processor.context)
        self._of_autoscaler = [finding for finding in findings if finding.kind in (STUCK_SCALE_UP, AUTOSCALER_DOWN)]

    def add_to(self, workloads: list[PendingWorkload]) -> None:
        """Diagnose as many as there is time for: each workload's first sort of pod before any workload's second."""
        sorts = [(rank, each, pods) for each in workloads for rank, pods in enumerate(self._sorts(each))]
        size = max(1, len(self._state.nodes), len(self._state.table(KUEUE_WORKLOAD)))
        allowed = min(_MAX_DIAGNOSES, _VERDICTS_PER_PAGE // size)
        for workload in workloads:
            workload.undiagnosed = []
        for number, (_, workload, pods) in enumerate(sorted(sorts, key=lambda sort: sort[0])):
            if number >= allowed:
                workload.undiagnosed.append(pods)
                continue
            new = self._about_pods(pods) if pods else self._about_workload(workload)
            if same := next((old for old in workload.diagnosed if pods and old.group == new.group), None):
                same.pods.extend(pods)
            else:
                workload.diagnosed.append(new)
                workload.diagnosed.sort(key=lambda each: _OUTLOOKS.index(each.outlook))

    def _sorts(self, workload: PendingWorkload) -> list[list[str]]:
        """Return the pods that are sure to share a diagnosis, after an empty list if the workload needs its own."""
        sorts: dict[Hashable, list[str]] = {None: []} if workload.lacks_pods else {}
        for pod in sorted(workload.pods, key=lambda pod: pod.key not in self._warnings):
            is_special = pod.key in self._with_findings or pod.key in self._state.assumed_pods
            # A new node may have room for only some of the replicas.
            stage = (scale_up := self._forecast.scale_up(pod)) and (scale_up.stage, scale_up.link.outlook)
            alike = pod_signature(pod), pod.terminating, pod.rejection is None, self._doubts.get(pod.key), stage
            sorts.setdefault(pod.key if is_special else alike, []).append(pod.key)
        return list(sorts.values())

    def _about_workload(self, workload: PendingWorkload) -> Diagnosed:
        answer = next(self._inquiry.workload(*workload.name.split("/", 2)))
        label, tone, outlook = workload.lacks_pods, "", answer.outlook or UNKNOWN
        if warning := _warnings(workload.findings).get(None):
            label, tone = warning.kind, warning.severity
        if warning or workload.lacks_pods == "refused":
            outlook = STUCK
        return Diagnosed([], label, tone, outlook, answer.diagnosis, "", answer.remedies[1:], answer.scheduler_message)

    def _autoscalers_fault(self, pod: Pod) -> Finding | None:
        workload, scale_up = workload_of(self._state, pod), self._forecast.scale_up(pod)
        about = (each for each in self._of_autoscaler if each.pod is None or (workload and each.workload == workload))
        return next((finding for finding in about if holds_up(finding, pod, scale_up)), None)

    def _about_pods(self, pods: list[str]) -> Diagnosed:
        diagnoser, pod = self._inquiry.diagnoser, self._state.pending[pods[0]]
        explanation = diagnoser.explain_pod(pod.key)
        diagnosis, doubt = diagnoser.diagnose(explanation), self._doubts.get(pod.key)
        outlook = UNKNOWN if doubt and diagnosis.outlook == RESOLVING else diagnosis.outlook or UNKNOWN
        label = tone = str(UNKNOWN if doubt else explanation.verdict)
        is_held = not doubt and (pod.spec.gates or pod.terminating)
        fault = (self._faults.get(pod.key) or self._faults.get(None)) if label == FITS and not is_held else None
        if label == NO_FIT:
            fault = self._autoscalers_fault(pod)
        if fault := self._warnings.get(pod.key, fault):
            label, tone, outlook = fault.kind, fault.severity, STUCK
        elif is_held:
            label, tone = "gated" if pod.spec.gates else "terminating", ""
        elif label == FITS and outlook != RESOLVING:
            tone = ""  # to fit is good news only for a pod that is on its way
        untold = doubt.message if doubt and explanation.verdict != UNKNOWN else ""
        others = tuple(remedy for remedy in diagnosis.remedies if remedy.text != diagnosis.advice)
        group = (label, untold, diagnosis.group)
        return Diagnosed(pods, label, tone, outlook, diagnosis.text, untold, others, pod.rejection, group)
