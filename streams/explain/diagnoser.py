"""Says in a few sentences why a pod waits, whether that will resolve by itself, and what to change."""

import weakref
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from msgspec.structs import replace

from streams.api.pod import Pod, belongs_to_its_node, named_nodes
from streams.autoscalers.forecast import Forecast
from streams.autoscalers.projection import holds_up
from streams.autoscalers.scale_up import ScaleUp
from streams.cache.workloads import workload_of
from streams.explain.blocking_change import find_blocking_change
from streams.explain.chain import Chain, UnschedulablePod
from streams.explain.chain.bound_pods import about_bound_pod
from streams.explain.chain.claims import about_claims
from streams.explain.chain.no_attempt import about_untried_pod, outlook_in_queue
from streams.explain.chain.nodes import about_node
from streams.explain.chain.nominees import about_nominee
from streams.explain.chain.unschedulable import beside_autoscaler, follow_obstacle
from streams.explain.chain.workloads import about_workload, describe_running
from streams.explain.dumps import check_dump, missing_input
from streams.explain.explanation import explain
from streams.explain.obstacles import Obstacles
from streams.explain.pod_edits import with_spec
from streams.explain.pools import Pools
from streams.explain.remedies import RemedyFinder
from streams.findings import STALE_NOMINATION, STUCK_SCALE_UP, Finding
from streams.framework.cycle import SchedulingCycle
from streams.framework.nominations import keeps_off
from streams.framework.signature import pod_signature
from streams.kueue.api.workload import KUEUE_WORKLOAD, KueueWorkload
from streams.kueue.diagnosis import AdmissionDiagnoser, AdmissionDiagnosis, kueue_workloads_of
from streams.link import Link
from streams.projections.causes import Cause
from streams.projections.context import Context
from streams.projections.pending_pods.rejections import check_message
from streams.projections.waits.causes import OUTAGE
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
    advice: str = ""  # the imperative with which the text ends, if it does
    group: Hashable = None  # equal for pods of which the same is said
    gist: str = ""  # what stays the same while only amounts and the names of other pods change


def _concluding(link: Link, remedies: Sequence[Remedy] = ()) -> Diagnosis:
    """Return the diagnosis that ends with a link. `remedies` are those for the obstacle that the chain began with."""
    if link.outlook == RESOLVING:
        return Diagnosis(link.text, outlook=RESOLVING)
    remedies = (*([Remedy(link.advice, link.frees)] if link.frees else []), *(remedies if link.keeps_remedies else ()))
    advice, frees = (link.advice, link.frees) if link.advice or not remedies else (remedies[0].text, remedies[0].frees)
    ending = f" {advice}{f', which would place {frees:,} pending pods' if frees > 1 else ''}." if advice else ""
    return Diagnosis(link.text + ending, remedies, outlook=link.outlook, advice=advice)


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

        In a state that `is_simulated`, neither the scheduler nor an autoscaler has had its say.
        """
        self._context = context
        self._is_simulated = is_simulated
        self._cluster = context.cluster
        self._findings = {(finding.kind, finding.pod or finding.workload): finding for finding in open_findings}
        self._stale_nominations = [finding for finding in self._findings.values() if finding.reason == STALE_NOMINATION]
        self._stuck_scale_ups = {
            finding.workload or finding.pod: finding
            for finding in self._findings.values()
            if finding.kind == STUCK_SCALE_UP
        }
        self._remedy_finder = RemedyFinder(context.cluster, most_remedies)
        # In a cycle, every node's verdicts would stay in memory until the garbage collector's rare run.
        self._chain = Chain(context, partial(Diagnoser._link_for, weakref.proxy(self)))
        self._forecast = Forecast(context)
        self._by_signature: dict[Hashable, Diagnosis] = {}
        self._explanations: dict[Hashable, Explanation] = {}
        self._other_pools: dict[Hashable, frozenset[str]] = {}

    def diagnose_pod(self, key: str, nodes: Collection[str] | None = None) -> Diagnosis:
        """Return why a pod waits for a node, or has not started on it."""
        pod = self._cluster.pods[key]
        return self.diagnose(self.explain_pod(key, nodes)) if pod.is_pending else self._bound(pod)

    def explain_pod(self, key: str, nodes: Collection[str] | None = None) -> Explanation:
        """Return each node's verdict, without scores and victims, so that pods of one class can share it.

        `nodes` must not vary.
        """
        pod = self._cluster.pending[key]
        is_apart = key in self._cluster.failed or key in self._cluster.assumed_pods
        alike = key if is_apart else pod_signature(pod)
        if alike not in self._explanations:
            explanation = explain(self._context, key, sorted(self._cluster.nodes if nodes is None else nodes))
            assert explanation
            self._explanations[alike] = explanation
        return replace(self._explanations[alike], pod=key, scheduler_message=pod.rejection)

    def diagnose(self, explanation: Explanation) -> Diagnosis:
        """Return why the explained pod waits, and what would help."""
        pod = self._cluster.pods[explanation.pod]
        if not pod.is_pending:
            return self._bound(pod)
        if finding := self._finding(_ABOUT_THE_POD, pod.key) or self._stale_nomination_against(pod):
            return _from_finding(finding)
        found = self._held_back(pod) or self._checked(pod, explanation)
        return found._replace(text=f"{pod.key} {found.text}", group=found.text)

    def diagnose_workload(self, workload: str, pods: Sequence[Pod]) -> Diagnosis | None:
        """Return what there is to say of a workload itself, or None where its pending pods tell the whole story."""
        if link := about_workload(self._chain, workload, pods):
            return _concluding(link)
        if any(pod.is_pending for pod in pods):
            return None
        return Diagnosis(describe_running(self._cluster, workload, pods), outlook=None)

    def diagnose_admission(self, workload: KueueWorkload) -> AdmissionDiagnosis:
        finding = self._finding(["admission-miss"], f"{KUEUE_WORKLOAD.name}/{workload.key}")
        if finding and finding.severity != "info":
            return AdmissionDiagnosis(FITS, _from_finding(finding).text, is_missed=True)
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

    def _link_for(self, pod: Pod) -> Link | None:
        """Return why a pod that is in another's way does not do its work."""
        if not pod.is_pending:
            return about_bound_pod(self._chain, pod)
        found = self.diagnose_pod(pod.key)
        return Link(found.text, outlook=found.outlook or UNKNOWN)

    def _bound(self, pod: Pod) -> Diagnosis:
        link = (
            self._chain.follow(pod)
            if (pod.is_starting or pod.waiting) and not (pod.finished or pod.terminating)
            else None
        )
        if link:
            return _concluding(link)._replace(group=pod.key)
        state = "has finished" if pod.finished else "is being deleted" if pod.terminating else f"is bound to {pod.node}"
        return Diagnosis(f"{pod.key} {state}.", outlook=None, group=pod.key)

    def _held_back(self, pod: Pod) -> Diagnosis | None:
        """Return the diagnosis of a pod that waits for something other than a node that it fits."""
        if pod.terminating:
            return Diagnosis("is being deleted, and will not be scheduled.", outlook=None)
        if pod.spec.gates:
            return self._gated(pod)
        if assumed := self._cluster.assumed_pods.get(pod.key):
            awaited = f"the claim {assumed.claim}" if assumed.claim else "its binding, which a plugin holds up"
            link = about_claims(self._chain, pod) or Link("", outlook=RESOLVING if assumed.claim else UNKNOWN)
            return _concluding(link.after(f"has been given {assumed.node or 'a node'}, and waits for {awaited}."))
        if nomination := about_nominee(self._chain, pod):
            return _concluding(nomination)
        untried = (
            None
            if self._is_simulated or self._finding(["scheduler-down"], None)
            else about_untried_pod(self._chain, pod)
        )
        return _concluding(untried) if untried else None

    def _gated(self, pod: Pod) -> Diagnosis:
        if _KUEUE_GATE in pod.spec.gates and (workloads := kueue_workloads_of(self._cluster, f"Pod/{pod.key}")):
            found = self.diagnose_admission(workloads[0])
            return Diagnosis(f"is gated until Kueue admits it. {found.text}", found.remedies)
        gates = name_some(pod.spec.gates)
        text = f"is not tried until the controller that set its scheduling gate {gates} removes it."
        if any(SchedulingCycle(with_spec(pod, schedulingGates=None), self._cluster).feasible_nodes()):
            return Diagnosis(text, (Remedy(f"Remove the scheduling gate {gates}", 1),))
        return Diagnosis(f"{text} It would then fit no node." if self._chain.sees("Node", "Pod") else text)

    def _checked(self, pod: Pod, explanation: Explanation) -> Diagnosis:
        """Return the diagnosis, corrected by what the scheduler's message shows of a dump."""
        check = None if self._is_simulated else check_dump(self._context, pod)
        if check is None:
            return self._by_verdict(pod, explanation)
        if check.verdict is None:
            found = self._by_verdict(pod, explanation)
            return found._replace(text=f"{found.text} The files may be partial: {check.text}.")
        lead = "cannot be judged" if check.verdict == UNKNOWN else "fits no node"
        text = f"{lead}: {check.text}. The scheduler last said: {_without_preemption(pod.rejection or '')}"
        return Diagnosis(text, outlook=UNKNOWN if check.verdict == UNKNOWN else STUCK)

    def _by_verdict(self, pod: Pod, explanation: Explanation) -> Diagnosis:
        if explanation.verdict == FITS:
            pools = Pools(SchedulingCycle(pod, self._cluster), explanation.nodes)
            return _concluding(self._fitting(pod, explanation))._replace(other_pools=pools.others)
        if explanation.verdict == UNKNOWN:
            return _concluding(self._unjudged(pod, explanation))
        scale_up = None if self._is_simulated else self._scale_up(pod)
        alike = (diagnosis_key(pod), scale_up)
        if alike not in self._by_signature:
            self._by_signature[alike] = self._fitting_nowhere(pod, explanation, scale_up)
        return self._by_signature[alike]

    def _unjudged(self, pod: Pod, explanation: Explanation) -> Link:
        """Return what the scheduler's message, the pod's claims and its Events tell, where the model cannot."""
        text = self._lacking_input(pod, explanation) or f"cannot be judged: {explanation.doubt}."
        if explanation.scheduler_message:
            text += f" The scheduler last said: {_without_preemption(explanation.scheduler_message)}"
        elif not (self._chain.sees("Node") or self._cluster.setup.holds_lease(pod.spec.scheduler)):
            text += f" It is for the scheduler {pod.spec.scheduler}, which has not tried it."
        claim = about_claims(self._chain, pod)
        if claim and claim.outlook == STUCK:
            return claim.after(text)
        scale_up = None if self._is_simulated or pod.rejection is None else self._forecast.scale_up(pod)
        if scale_up and self._cluster.setup.judges(pod.spec.scheduler):
            return scale_up.link.after(f"{text} It")
        return claim.after(text) if claim and claim.outlook == UNKNOWN else Link(text, outlook=UNKNOWN)

    def _lacking_input(self, pod: Pod, explanation: Explanation) -> str | None:
        if any(reason.doubt not in (None, "blind") for node in explanation.nodes for reason in node.reasons):
            return None
        reads = SchedulingCycle(pod, self._cluster).reads
        missing = missing_input(self._cluster, self._context.watches, reads)
        return missing and f"cannot be judged: {missing}"

    def _fitting(self, pod: Pod, explanation: Explanation) -> Link:
        fits = f"fits {name_some((node.node for node in explanation.nodes if node.verdict == FITS), 2)}"
        if finding := self._finding(_ABOUT_THE_SCHEDULER, None):
            outlook: Outlook = STUCK if finding.kind == OUTAGE else RESOLVING
            return Link(f"{fits}, and waits for the scheduler. {finding.summary}", outlook=outlook)
        if (claim := about_claims(self._chain, pod)) and claim.outlook != RESOLVING:
            return claim.after(f"{fits}, but gets no volume there.")
        if pod.rejection is None:
            text = f"{fits}, and waits for its turn in the scheduler's queue or for its binding."
            return Link(text, outlook=outlook_in_queue(self._chain, pod))
        if self._finding(["unexplained-rejection"], pod.key) or check_message(self._cluster, pod).problem:
            text = f"{fits} as far as can be seen, but the scheduler rejected it: {_without_preemption(pod.rejection)}"
            return Link(text, outlook=UNKNOWN)
        return Link(f"{fits} now, and waits to be tried again.", outlook=RESOLVING)

    def _scale_up(self, pod: Pod) -> ScaleUp | None:
        """Return what the autoscaler does for the pod.

        A further node is no hope while the last one's finding is open.
        """
        found = self._forecast.scale_up(pod)
        finding = self._stuck_scale_ups.get(workload_of(self._cluster, pod) or pod.key)
        if not (found and finding and holds_up(finding, pod, found)) or (found.started and found.link.outlook == STUCK):
            return found
        text = f"is held up by a scale-up that is stuck. It was reported so: {finding.summary} {finding.advice}"
        return ScaleUp("starting", found.pool, Link(text))

    def _fitting_nowhere(self, pod: Pod, explanation: Explanation, scale_up: ScaleUp | None) -> Diagnosis:
        cycle = SchedulingCycle(pod, self._cluster)
        if scale_up and (
            scale_up.link.outlook == RESOLVING or scale_up.stage in ("starting", "undecided", "too-small")
        ):
            found = _concluding(self._with_agent(scale_up))
            if (alike := pod_signature(pod)) not in self._other_pools:  # replicas may each wait for another node
                self._other_pools[alike] = Pools(cycle, explanation.nodes).others
            return found._replace(other_pools=self._other_pools[alike], gist=f"{scale_up.stage} {found.advice}")
        blocking = find_blocking_change(cycle, self._context.now)
        pools = Pools(SchedulingCycle(pod, self._cluster), explanation.nodes, blocking.nodes if blocking else ())
        blocked = UnschedulablePod(self._chain, pod, pools, partial(self._remedy_finder.count_placed, pod))
        named = named_nodes(pod) if belongs_to_its_node(pod) else ()
        lead = f"is for {name_some(named)} alone" if named else "fits no node"
        obstacle = f"{lead}: {Obstacles(pools, blocking).describe()}."
        if scale_up:
            link = beside_autoscaler(blocked, obstacle, scale_up)
        else:
            link = (follow_obstacle(blocked, is_for_new_node=False) or Link("", keeps_remedies=True)).after(obstacle)
        is_wanted = link.keeps_remedies and link.outlook != RESOLVING
        found = _concluding(link, self._remedy_finder.remedies(pools, blocking) if is_wanted else ())
        reasons = sorted({it.summary or it.message for miss in pools.nearest[:1] for it in miss.reasons})
        gist = f"{scale_up and scale_up.stage} {reasons} {link.advice}"
        return found._replace(cause=blocking.cause if blocking else None, other_pools=pools.others, gist=gist)

    def _with_agent(self, scale_up: ScaleUp) -> Link:
        """Return the autoscaler's link, and for a node that does not initialize, what is wrong with its agent."""
        node = self._cluster.nodes.get(scale_up.node)
        agent = about_node(self._chain, node) if node and scale_up.link.outlook != RESOLVING else None
        if agent is None or agent.outlook == RESOLVING:
            return scale_up.link
        return replace(agent, advice=agent.advice or scale_up.link.advice, outlook=scale_up.link.outlook).after(
            scale_up.link.text
        )


def _from_finding(finding: Finding) -> Diagnosis:
    """Return the diagnosis that a finding gives. A resolved one's advice is about its aftermath, and is left out."""
    text = finding.summary if finding.resolved_at else f"{finding.summary} {finding.advice}"
    group = (finding.kind, finding.reason, finding.cause, finding.node)
    return Diagnosis(text, outlook=UNKNOWN if finding.severity == "info" else STUCK, group=group, gist=finding.id)


def _without_preemption(message: str) -> str:
    """Return the scheduler's message without what it says of preemption."""
    return message.partition(". ")[0].rstrip(".") + "."
