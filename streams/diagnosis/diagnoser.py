"""Says in a sentence or two why a pod is pending, and what to do about it."""

from collections.abc import Collection, Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from streams.detection.causes import Cause
from streams.detection.context import Context
from streams.detection.nominees import STALE_NOMINATION, keeps_off
from streams.diagnosis.admission import AdmissionDiagnoser, AdmissionDiagnosis, kueue_workloads_of
from streams.diagnosis.culprits import find_culprit
from streams.diagnosis.explanation import explain
from streams.diagnosis.obstacles import Obstacles
from streams.diagnosis.pools import Pools
from streams.diagnosis.remedies import RemedyFinder
from streams.findings import Finding
from streams.fit import Subject, filters_for, kinds_read
from streams.fit.filter import name_some
from streams.fit.shape import shape_key
from streams.kinds.kueue.workload import KUEUE_WORKLOAD, KueueWorkload
from streams.kinds.pod import Pod
from streams.missing_input import check_dump, missing_input
from streams.simulation.nodes import belongs_to_its_node, pods_on
from streams.simulation.placing import first_fitting_node
from streams.simulation.pods import with_spec
from streams.verdicts import FITS, UNKNOWN, Explanation, Remedy

# Findings that tell why a pod is pending better than its verdict does, most telling first.
_ABOUT_THE_POD = ("stale-cache", "stuck-preemption", "stuck-volume", "never-tried", "requeue-miss", "stale-policy")
_KUEUE_GATE = "kueue.x-k8s.io/admission"
_ABOUT_THE_SCHEDULER = ("scheduler-down", "scheduler-backlog")


class Diagnosis(NamedTuple):
    text: str
    remedies: tuple[Remedy, ...] = ()
    cause: Cause | None = None  # the change since which the pod has been stuck
    other_pools: frozenset[str] = frozenset()  # the nodes that it was not meant for


def diagnosis_key(pod: Pod) -> Hashable:
    """Stuck pods with the same key share a diagnosis. Its remedies go by the owner, and its cause by the minute."""
    return shape_key(pod), pod.owner, pod.created[:16]


class Diagnoser:
    """For one state, which must not change while it is in use."""

    def __init__(
        self, context: Context, open_findings: Iterable[Finding], most_remedies: int = 4, *, is_simulated: bool = False
    ) -> None:
        """The text names only the first remedy, and each further one costs as much again.

        In a state that `is_simulated`, the scheduler's messages say nothing about what the files lack.
        """
        self._context = context
        self._is_simulated = is_simulated
        self._state = context.state
        self._findings = {(each.kind, each.pod or each.workload): each for each in open_findings}
        self._stale_nominations = [each for each in self._findings.values() if each.reason == STALE_NOMINATION]
        self._remedy_finder = RemedyFinder(context.state, context.setup, most_remedies)
        self._by_shape: dict[Hashable, Diagnosis] = {}
        self._explanations: dict[Hashable, Explanation] = {}

    def diagnose_pod(self, key: str, nodes: Collection[str] | None = None) -> Diagnosis:
        return self.diagnose(self.explain_pod(key, nodes))

    def explain_pod(self, key: str, nodes: Collection[str] | None = None) -> Explanation:
        """Without scores and victims, so that pods of one shape can share their verdicts. `nodes` must not vary."""
        pod = self._state.pending[key]
        if shape_key(pod) not in self._explanations or key in self._context.failed:
            explanation = explain(self._context, key, sorted(self._state.nodes if nodes is None else nodes))
            assert explanation
            self._explanations[shape_key(pod)] = explanation
        return replace(self._explanations[shape_key(pod)], pod=key, scheduler_message=pod.rejection)

    def diagnose(self, explanation: Explanation) -> Diagnosis:
        """The pod must be pending."""
        pod = self._state.pending[explanation.pod]
        if finding := self._finding(_ABOUT_THE_POD, pod.key) or self._stale_nomination_against(pod):
            return Diagnosis(_from_finding(finding))
        found = self._held_back(pod) or self._checked(pod, explanation)
        return found._replace(text=f"{pod.key} {found.text}")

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
            nominee = self._state.pending.get(finding.pod or "")
            if nominee and keeps_off(self._context, nominee, pod):
                return finding
        return None

    def _held_back(self, pod: Pod) -> Diagnosis | None:
        if pod.terminating:
            return Diagnosis("is being deleted, and will not be scheduled.")
        if pod.rules.gates:
            return self._gated(pod)
        if assumption := self._state.assumptions.get(pod.key):
            awaited = f"the claim {assumption.claim}" if assumption.claim else "its binding, which a plugin holds up"
            return Diagnosis(f"has been given {assumption.node or 'a node'}, and waits for {awaited}.")
        if pod.nominated:
            others = pods_on(self._state, pod.nominated)
            victims = [each.key for each in others if each.terminating and each.rules.priority < pod.rules.priority]
            if victims:
                return Diagnosis(f"is nominated for {pod.nominated}, and waits for {name_some(victims)} to terminate.")
        return None

    def _gated(self, pod: Pod) -> Diagnosis:
        if _KUEUE_GATE in pod.rules.gates and (workloads := kueue_workloads_of(self._state, f"Pod/{pod.key}")):
            found = self.diagnose_admission(workloads[0])
            return Diagnosis(f"is gated until Kueue admits it. {found.text}", found.remedies)
        gates = name_some(pod.rules.gates)
        text = f"is not tried until the controller that set its scheduling gate {gates} removes it."
        if first_fitting_node(Subject(with_spec(pod, schedulingGates=None), self._state, self._context.setup)):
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
        return Diagnosis(f"{lead}: {check.text}. The scheduler last said: {_first_sentence(pod.rejection or '')}")

    def _by_verdict(self, pod: Pod, explanation: Explanation) -> Diagnosis:
        if explanation.verdict == FITS:
            pools = Pools(Subject(pod, self._state, self._context.setup), explanation.nodes)
            return Diagnosis(self._fitting(pod, explanation), other_pools=pools.others)
        if explanation.verdict == UNKNOWN:
            return Diagnosis(self._lacking_input(pod, explanation) or _unjudged(explanation))
        alike = diagnosis_key(pod)
        if alike not in self._by_shape:
            self._by_shape[alike] = self._stuck(pod, explanation)
        return self._by_shape[alike]

    def _lacking_input(self, pod: Pod, explanation: Explanation) -> str | None:
        if any(reason.doubt not in (None, "blind") for node in explanation.nodes for reason in node.reasons):
            return None
        reads = kinds_read(filters_for(Subject(pod, self._state, self._context.setup)))
        missing = missing_input(self._state, self._context.visibility, reads)
        return missing and f"cannot be judged: {missing}"

    def _fitting(self, pod: Pod, explanation: Explanation) -> str:
        fits = f"fits {name_some((node.node for node in explanation.nodes if node.verdict == FITS), 2)}"
        if finding := self._finding(_ABOUT_THE_SCHEDULER, None):
            return f"{fits}, and waits for the scheduler. {finding.summary}"
        if self._finding(["unexplained-rejection"], pod.key):
            return (
                f"{fits} as far as can be seen, but the scheduler rejected it: {_first_sentence(pod.rejection or '')}"
            )
        if pod.rejection is None:
            return f"{fits}, and waits for its turn in the scheduler's queue or for its binding."
        return f"{fits} now, and waits to be tried again."

    def _stuck(self, pod: Pod, explanation: Explanation) -> Diagnosis:
        context = self._context
        subject = Subject(pod, self._state, context.setup)
        culprit = find_culprit(subject, context.change_log, context.now)
        pools = Pools(subject, explanation.nodes, culprit.nodes if culprit else ())
        named = pod.rules.node_affinity.named_nodes() if pod.rules.node_affinity else None
        lead = f"is for {name_some(named)} alone" if named and belongs_to_its_node(pod) else "fits no node"
        text = f"{lead}: {Obstacles(pools, culprit).describe()}."
        remedies = self._remedy_finder.remedies(pools, culprit)
        if remedies:
            best = remedies[0]
            text += f" {best.text}{f', which would place {best.frees:,} pending pods' if best.frees > 1 else ''}."
        return Diagnosis(text, remedies, culprit.cause if culprit else None, pools.others)


def _unjudged(explanation: Explanation) -> str:
    # What holds for every node, such as a blind watch, comes after the filters' own reasons.
    doubts = (node.reasons[-1].message for node in explanation.nodes if node.verdict == UNKNOWN)
    text = f"cannot be judged: {next(doubts, 'not every node can be seen')}."
    if explanation.scheduler_message:
        text += f" The scheduler last said: {_first_sentence(explanation.scheduler_message)}"
    return text


def _from_finding(finding: Finding) -> str:
    """The advice of a finding that has since been resolved is about its aftermath."""
    return finding.summary if finding.resolved_at else f"{finding.summary} {_first_sentence(finding.advice)}"


def _first_sentence(text: str) -> str:
    return text.partition(". ")[0].rstrip(".") + "."
