"""Says in a sentence or two why a pod is pending, and what to do about it."""

from collections.abc import Collection, Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from streams.api.pod import Pod
from streams.explain.blocking_change import find_blocking_change
from streams.explain.dumps import check_dump, missing_input
from streams.explain.explanation import explain
from streams.explain.node_edits import belongs_to_its_node
from streams.explain.obstacles import Obstacles
from streams.explain.pod_edits import with_spec
from streams.explain.pools import Pools
from streams.explain.remedies import RemedyFinder
from streams.findings import STALE_NOMINATION, Finding
from streams.framework.cycle import SchedulingCycle
from streams.framework.nominations import keeps_off, victims_of
from streams.framework.signature import pod_signature
from streams.kueue.api.workload import KUEUE_WORKLOAD, KueueWorkload
from streams.kueue.diagnosis import AdmissionDiagnoser, AdmissionDiagnosis, kueue_workloads_of
from streams.projections.causes import Cause
from streams.projections.context import Context
from streams.verdicts import FITS, RESOLVING, STUCK, UNKNOWN, Explanation, Outlook, Remedy
from streams.wording import name_some

# Findings that tell why a pod is pending better than its verdict does, most telling first.
_ABOUT_THE_POD = ("stale-cache", "stuck-preemption", "stuck-volume", "never-tried", "requeue-miss", "stale-policy")
_KUEUE_GATE = "kueue.x-k8s.io/admission"
_ABOUT_THE_SCHEDULER = ("scheduler-down", "scheduler-backlog")


class Diagnosis(NamedTuple):
    text: str
    remedies: tuple[Remedy, ...] = ()
    cause: Cause | None = None  # the change since which the pod has been stuck
    other_pools: frozenset[str] = frozenset()  # the nodes that it was not meant for
    outlook: Outlook | None = UNKNOWN
    group: Hashable = None  # equal for pods of which the same is said


def diagnosis_key(pod: Pod) -> Hashable:
    """Return a key that is equal for stuck pods that share a diagnosis.

    Remedies go by the owner, and the cause by the minute.
    """
    return pod_signature(pod), pod.owner, pod.created[:16]


class Diagnoser:
    """The source of `why`'s answers for one state of the cluster, which must not change while it is in use."""

    def __init__(
        self, context: Context, open_findings: Iterable[Finding], most_remedies: int = 4, *, is_simulated: bool = False
    ) -> None:
        """Prepare to diagnose pods. The text names only the first remedy, and each further one costs as much again.

        In a state that `is_simulated`, the scheduler's messages say nothing about what the files lack.
        """
        self._context = context
        self._is_simulated = is_simulated
        self._cluster = context.cluster
        self._findings = {(finding.kind, finding.pod or finding.workload): finding for finding in open_findings}
        self._stale_nominations = [finding for finding in self._findings.values() if finding.reason == STALE_NOMINATION]
        self._remedy_finder = RemedyFinder(context.cluster, most_remedies)
        self._by_signature: dict[Hashable, Diagnosis] = {}
        self._explanations: dict[Hashable, Explanation] = {}

    def diagnose_pod(self, key: str, nodes: Collection[str] | None = None) -> Diagnosis:
        return self.diagnose(self.explain_pod(key, nodes))

    def explain_pod(self, key: str, nodes: Collection[str] | None = None) -> Explanation:
        """Return each node's verdict, without scores and victims, so that pods of one class can share it.

        `nodes` must not vary.
        """
        pod = self._cluster.pending[key]
        if pod_signature(pod) not in self._explanations or key in self._context.cluster.failed:
            explanation = explain(self._context, key, sorted(self._cluster.nodes if nodes is None else nodes))
            assert explanation
            self._explanations[pod_signature(pod)] = explanation
        return replace(self._explanations[pod_signature(pod)], pod=key, scheduler_message=pod.rejection)

    def diagnose(self, explanation: Explanation) -> Diagnosis:
        """Return why a pending pod waits, and what would help."""
        pod = self._cluster.pods[explanation.pod]
        if not pod.is_pending:
            return Diagnosis(f"{pod.key} is bound to {pod.node}.", outlook=None)
        if finding := self._finding(_ABOUT_THE_POD, pod.key) or self._stale_nomination_against(pod):
            return Diagnosis(_from_finding(finding), group=(finding.kind, finding.reason, finding.cause, finding.node))
        found = self._held_back(pod) or self._checked(pod, explanation)
        return found._replace(text=f"{pod.key} {found.text}", group=found.text)

    def diagnose_admission(self, workload: KueueWorkload) -> AdmissionDiagnosis:
        finding = self._finding(["admission-miss"], f"{KUEUE_WORKLOAD.name}/{workload.key}")
        if finding and finding.severity != "info":
            return AdmissionDiagnosis(FITS, _from_finding(finding))
        return self._admission.diagnose(workload)

    @cached_property
    def _admission(self) -> AdmissionDiagnoser:
        return AdmissionDiagnoser(self._context)

    def _finding(self, kinds: Iterable[str], pod: str | None) -> Finding | None:
        return next(filter(None, (self._findings.get((kind, pod)) for kind in kinds)), None)

    def _stale_nomination_against(self, pod: Pod) -> Finding | None:
        for finding in self._stale_nominations:
            nominee = self._cluster.pending.get(finding.pod or "")
            if nominee and keeps_off(self._cluster, nominee, pod):
                return finding
        return None

    def _held_back(self, pod: Pod) -> Diagnosis | None:
        if pod.terminating:
            return Diagnosis("is being deleted, and will not be scheduled.")
        if pod.spec.gates:
            return self._gated(pod)
        if assumed := self._cluster.assumed_pods.get(pod.key):
            awaited = f"the claim {assumed.claim}" if assumed.claim else "its binding, which a plugin holds up"
            return Diagnosis(f"has been given {assumed.node or 'a node'}, and waits for {awaited}.")
        if victims := [victim.key for victim in victims_of(self._cluster, pod)]:
            return Diagnosis(f"is nominated for {pod.nominated}, and waits for {name_some(victims)} to terminate.")
        return None

    def _gated(self, pod: Pod) -> Diagnosis:
        if _KUEUE_GATE in pod.spec.gates and (workloads := kueue_workloads_of(self._cluster, f"Pod/{pod.key}")):
            found = self.diagnose_admission(workloads[0])
            return Diagnosis(f"is gated until Kueue admits it. {found.text}", found.remedies)
        gates = name_some(pod.spec.gates)
        text = f"is not tried until the controller that set its scheduling gate {gates} removes it."
        if any(SchedulingCycle(with_spec(pod, schedulingGates=None), self._cluster).feasible_nodes()):
            return Diagnosis(text, (Remedy(f"Remove the scheduling gate {gates}", 1),))
        return Diagnosis(f"{text} It would then fit no node.")

    def _checked(self, pod: Pod, explanation: Explanation) -> Diagnosis:
        """Return the diagnosis, corrected by what the scheduler's message shows of a dump."""
        check = None if self._is_simulated else check_dump(self._context, pod)
        if check is None:
            return self._by_verdict(pod, explanation)
        if check.verdict is None:
            found = self._by_verdict(pod, explanation)
            return found._replace(text=f"{found.text} The files may be partial: {check.text}.")
        lead = "cannot be judged" if check.verdict == UNKNOWN else "fits no node"
        return Diagnosis(f"{lead}: {check.text}. The scheduler last said: {_without_preemption(pod.rejection or '')}")

    def _by_verdict(self, pod: Pod, explanation: Explanation) -> Diagnosis:
        if explanation.verdict == FITS:
            pools = Pools(SchedulingCycle(pod, self._cluster), explanation.nodes)
            return Diagnosis(self._fitting(pod, explanation), other_pools=pools.others, outlook=RESOLVING)
        if explanation.verdict == UNKNOWN:
            return Diagnosis(self._lacking_input(pod, explanation) or _unjudged(explanation))
        alike = diagnosis_key(pod)
        if alike not in self._by_signature:
            self._by_signature[alike] = self._stuck(pod, explanation)
        return self._by_signature[alike]

    def _lacking_input(self, pod: Pod, explanation: Explanation) -> str | None:
        if any(reason.doubt not in (None, "blind") for node in explanation.nodes for reason in node.reasons):
            return None
        reads = SchedulingCycle(pod, self._cluster).reads
        missing = missing_input(self._cluster, self._context.watches, reads)
        return missing and f"cannot be judged: {missing}"

    def _fitting(self, pod: Pod, explanation: Explanation) -> str:
        fits = f"fits {name_some((node.node for node in explanation.nodes if node.verdict == FITS), 2)}"
        if finding := self._finding(_ABOUT_THE_SCHEDULER, None):
            return f"{fits}, and waits for the scheduler. {finding.summary}"
        if self._finding(["unexplained-rejection"], pod.key):
            said = _without_preemption(pod.rejection or "")
            return f"{fits} as far as can be seen, but the scheduler rejected it: {said}"
        if pod.rejection is None:
            return f"{fits}, and waits for its turn in the scheduler's queue or for its binding."
        return f"{fits} now, and waits to be tried again."

    def _stuck(self, pod: Pod, explanation: Explanation) -> Diagnosis:
        blocking = find_blocking_change(SchedulingCycle(pod, self._cluster), self._context.now)
        pools = Pools(SchedulingCycle(pod, self._cluster), explanation.nodes, blocking.nodes if blocking else ())
        named = pod.spec.node_affinity.named_nodes() if pod.spec.node_affinity else None
        lead = f"is for {name_some(named)} alone" if named and belongs_to_its_node(pod) else "fits no node"
        text = f"{lead}: {Obstacles(pools, blocking).describe()}."
        remedies = self._remedy_finder.remedies(pools, blocking)
        if remedies:
            best = remedies[0]
            text += f" {best.text}{f', which would place {best.frees:,} pending pods' if best.frees > 1 else ''}."
        return Diagnosis(text, remedies, blocking.cause if blocking else None, pools.others, STUCK)


def _unjudged(explanation: Explanation) -> str:
    text = f"cannot be judged: {explanation.doubt}."
    if explanation.scheduler_message:
        text += f" The scheduler last said: {_without_preemption(explanation.scheduler_message)}"
    return text


def _from_finding(finding: Finding) -> str:
    """Return the diagnosis that a finding gives. A resolved one's advice is about its aftermath, and is left out."""
    return finding.summary if finding.resolved_at else f"{finding.summary} {finding.advice}"


def _without_preemption(message: str) -> str:
    """Return the scheduler's message without what it says of preemption."""
    return message.partition(". ")[0].rstrip(".") + "."
