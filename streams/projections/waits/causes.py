"""The causes of a wait, and those that a pod shows by itself, without a look at every node."""

from typing import Final, NamedTuple

from streams.api.pod import Pod
from streams.cache.cluster import ClusterState
from streams.findings import CauseName, Finding
from streams.framework.nominations import victims_of
from streams.framework.status import doubts_about_pod
from streams.plugins.dynamic_resources.demand import held_back
from streams.plugins.interface import CycleState
from streams.plugins.volume_binding import VolumeBinding
from streams.projections.context import Context

OUTAGE: Final = "scheduler-down"
POD_FAULTS: Final = ("stale-cache", "requeue-miss", "never-tried")


class WaitCause(NamedTuple):
    name: CauseName
    detail: str = ""


QUEUE: Final = WaitCause("queue")
BLIND: Final = WaitCause("unknown", "blind")
NOT_YET_SEEN: Final = WaitCause("unknown", "before-history")


def gate_of(pod: Pod) -> WaitCause | None:
    return WaitCause("gated", ", ".join(pod.spec.gates)) if pod.spec.gates else None


def fault_of(context: Context, pod: Pod) -> Finding | None:
    """Return the open finding that blames the scheduler for the pod's wait. One that is only `info` is not certain."""
    if not context.findings.open:
        return None
    findings = [context.findings.get(kind, pod.uid) for kind in POD_FAULTS]
    if context.setup.holds_lease(pod.spec.scheduler):
        findings.insert(0, context.findings.get(OUTAGE, ""))
    return next((finding for finding in findings if finding and finding.severity != "info"), None)


def own_cause(context: Context, pod: Pod) -> WaitCause | None:
    """Return the cause that lies in the pod itself.

    None for a pod that the scheduler has rejected, whose cause lies in the nodes.
    """
    cluster, is_blind = context.cluster, context.watches.why_blind("Pod") is not None
    if pod.spec.gates:
        return BLIND if is_blind else gate_of(pod)
    if fault := fault_of(context, pod):
        return WaitCause("scheduler-fault", fault.kind)
    if is_blind:
        return BLIND
    if pod.terminating:
        return WaitCause("unknown", "terminating")
    if pod.key in cluster.assumed_pods:
        return _awaited_after_choice(cluster, pod)
    if pod.nominated and victims_of(cluster, pod):
        return WaitCause("preemption", pod.nominated)
    if awaited := _awaited_claim(context, pod):
        return awaited
    if doubts := doubts_about_pod(pod, cluster):
        return WaitCause("unknown", doubts[0].doubt or "")
    return QUEUE if pod.rejection is None else None


def _awaited_after_choice(cluster: ClusterState, pod: Pod) -> WaitCause:
    if any(key in cluster.claims and not cluster.claims[key].is_bound for key in pod.claims):
        return WaitCause("volume", "provisioning")
    if any(claim.allocation and not claim.allocation.is_ready for claim in cluster.devices.claims_of(pod)):
        return WaitCause("devices", "attaching")
    return QUEUE


def _awaited_claim(context: Context, pod: Pod) -> WaitCause | None:
    """Return what the pod waits for among its claims.

    A claim that does not exist yet, or has no volume, keeps the pod off every node.
    """
    first_unseen = context.watches.first_unseen
    if pod.claims:
        volumes = VolumeBinding(CycleState(pod, context.cluster))
        if volumes.rejects_every_node and not first_unseen(volumes.reads):
            return WaitCause("volume", "claim")
    if pod.device_claims and context.setup.behaviour.device_claims and held_back(pod, context.cluster):
        return BLIND if first_unseen(["ResourceClaim"]) else WaitCause("devices", "claim")
    return None
