"""The causes of a wait, and those that a pod shows by itself, without a look at every node."""

from typing import Final, Literal, NamedTuple

from streams.detection.context import Context
from streams.diagnosis.explanation import general_doubts
from streams.findings import Finding
from streams.fit import Subject
from streams.fit.devices.demand import held_back
from streams.fit.volume_binding import VolumeBinding
from streams.kinds.pod import Pod
from streams.state.cluster import NO_LOAD, ClusterState

CauseName = Literal[
    "admission",
    "gated",
    "scheduler-fault",
    "preemption",
    "queue",
    "no-node",
    "constraint",
    "volume",
    "devices",
    "policy",
    "fragmentation",
    "capacity",
    "unknown",
]

OUTAGE: Final = "scheduler-down"
POD_FAULTS: Final = ("stale-cache", "requeue-miss", "never-tried")


class WaitCause(NamedTuple):
    name: CauseName
    detail: str = ""


QUEUE: Final = WaitCause("queue")
BLIND: Final = WaitCause("unknown", "blind")
NOT_YET_SEEN: Final = WaitCause("unknown", "before-history")


def gate_of(pod: Pod) -> WaitCause | None:
    return WaitCause("gated", ", ".join(pod.rules.gates)) if pod.rules.gates else None


def fault_of(context: Context, pod: Pod) -> Finding | None:
    """The open finding that blames the scheduler for the pod's wait. One that is only `info` is not certain."""
    if not context.findings.open:
        return None
    findings = [context.finding(kind, pod.uid) for kind in POD_FAULTS]
    if context.setup.holds_lease(pod.rules.scheduler):
        findings.insert(0, context.finding(OUTAGE, ""))
    return next((each for each in findings if each and each.severity != "info"), None)


def own_cause(context: Context, pod: Pod) -> WaitCause | None:
    """None for a pod that the scheduler has rejected, and whose cause lies in the nodes."""
    state, is_blind = context.state, context.visibility.why_blind("Pod") is not None
    if pod.rules.gates:
        return BLIND if is_blind else gate_of(pod)
    if fault := fault_of(context, pod):
        return WaitCause("scheduler-fault", fault.kind)
    if is_blind:
        return BLIND
    if pod.terminating:
        return WaitCause("unknown", "terminating")
    if pod.key in state.assumptions:
        return _awaited_after_choice(state, pod)
    if pod.nominated and _has_victims(state, pod):
        return WaitCause("preemption", pod.nominated)
    if awaited := _awaited_claim(context, pod):
        return awaited
    if doubts := general_doubts(context, pod):
        return WaitCause("unknown", doubts[0].doubt or "")
    return QUEUE if pod.rejection is None else None


def _has_victims(state: ClusterState, pod: Pod) -> bool:
    others = state.loads.get(pod.nominated, NO_LOAD).pods.values()
    return any((each.terminating or each.preempted) and each.rules.priority < pod.rules.priority for each in others)


def _awaited_after_choice(state: ClusterState, pod: Pod) -> WaitCause:
    if any(key in state.claims and not state.claims[key].is_bound for key in pod.claims):
        return WaitCause("volume", "provisioning")
    if any(claim.allocation and not claim.allocation.is_ready for claim in state.devices.claims_of(pod)):
        return WaitCause("devices", "attaching")
    return QUEUE


def _awaited_claim(context: Context, pod: Pod) -> WaitCause | None:
    """A claim that does not exist yet, or has no volume, keeps the pod off every node."""
    first_unseen = context.visibility.first_unseen
    if pod.claims:
        volumes = VolumeBinding(Subject(pod, context.state, context.setup))
        if volumes.objects_everywhere and not first_unseen(volumes.reads):
            return WaitCause("volume", "claim")
    if pod.device_claims and context.setup.behaviour.device_claims and held_back(pod, context.state):
        return BLIND if first_unseen(["ResourceClaim"]) else WaitCause("devices", "claim")
    return None
