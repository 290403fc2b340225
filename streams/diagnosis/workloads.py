"""Finds a workload and its pods, and says why it lacks pods where no pending pod can tell."""

from collections.abc import Sequence

from streams.detection.context import Context
from streams.detection.refusals import controller_record
from streams.diagnosis.admission import names_of
from streams.kinds.kueue.workload import KUEUE_WORKLOAD
from streams.kinds.pod import Pod
from streams.state import ClusterState
from streams.state.workloads import chain_from, owners_of
from streams.timestamps import format_clock
from streams.wording import abridged, truncated

_SHORT_NAMES = {
    "deploy": "deployment",
    "sts": "statefulset",
    "ds": "daemonset",
    "rs": "replicaset",
    "cj": "cronjob",
    "wl": "workload",
    "kwl": "workload",
}
CONTROLLER_KINDS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job")
_LONGEST_REFUSAL = 300


def find_workload(context: Context, kind: str, namespace: str, name: str) -> str | None:
    """The kind may be written as kubectl takes it, such as `deploy` or `deployments.apps`."""
    wanted = kind.lower().partition(".")[0]
    wanted = _SHORT_NAMES.get(wanted, wanted)
    for known in sorted(_workloads_in(context, namespace)):
        its_kind, _, its_name = known.split("/", 2)
        if its_name == name and wanted in (its_kind.lower(), f"{its_kind.lower()}s"):
            return known
    return None


def _workloads_in(context: Context, namespace: str) -> set[str]:
    state = context.state
    controllers = {*_controllers_in(state, namespace), *context.refusals.by_controller}
    found = {owner for controller in controllers for owner in chain_from(state, controller)}
    one_of_each = {pod.owner: pod for pod in state.pods.values() if pod.namespace == namespace}
    found.update(owner for pod in one_of_each.values() for owner in owners_of(state, pod))
    found.update(name for each in state.table(KUEUE_WORKLOAD).values() for name in names_of(state, each))
    return {each for each in found if each.split("/", 2)[1] == namespace}


def _controllers_in(state: ClusterState, namespace: str) -> list[str]:
    return [
        f"{kind}/{key}" for kind in CONTROLLER_KINDS for key in state.tables[kind] if key.startswith(f"{namespace}/")
    ]


def pods_of(state: ClusterState, workload: str) -> list[Pod]:
    namespace = workload.split("/", 2)[1]
    pods = (pod for pod in state.pods.values() if pod.namespace == namespace and not pod.finished)
    return sorted((pod for pod in pods if workload in owners_of(state, pod)), key=lambda pod: pod.key)


def diagnose_workload(context: Context, workload: str, pods: Sequence[Pod]) -> str | None:
    """None where its pending pods tell the whole story."""
    if refusal := refusal_of(context, workload):
        return refusal
    if any(pod.is_pending for pod in pods):
        return None
    if pods:
        nodes = abridged(sorted({pod.node for pod in pods}))
        return f"{workload} has no pending pod, and {len(pods):,} bound, on {nodes}."
    record = controller_record(context.state, workload)
    if record and record.suspended:
        return f"{workload} is suspended, so it has no pods."
    if record and record.wanted_pods:
        return f"{workload} wants pods and has none, and no refusal was seen. Check that its controller is running."
    return f"{workload} has no pods{', and wants none' if record else ''}."


def refusal_of(context: Context, workload: str) -> str | None:
    """Why its controller cannot create pods, if it cannot."""
    state = context.state
    for refusal in context.refusals.current(state, context.now):
        if workload in chain_from(state, refusal.controller):
            since = format_clock(refusal.first)
            return f"{workload} has been unable to create pods since {since}: {_gist(refusal.message)}"
    for controller in _controllers_in(state, workload.split("/", 2)[1]):
        record = controller_record(state, controller)
        if record and record.refusal and workload in chain_from(state, controller):
            return f"{workload} cannot create pods: {_gist(record.refusal)}"
    return None


def _gist(message: str) -> str:
    """Controllers wrap the API server's answer in words of their own."""
    answer = truncated(message.partition("is forbidden: ")[2] or message, _LONGEST_REFUSAL).rstrip(".")
    advice = " Raise that ResourceQuota, or lower the requests." if answer.startswith("exceeded quota") else ""
    return f"{answer}.{advice}"
