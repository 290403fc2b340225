"""Finds a workload and its pods, and says why it lacks pods where no pending pod can tell."""

from collections.abc import Sequence

from streams.api.pod import Pod
from streams.cache.cluster import ClusterState
from streams.cache.workloads import chain_from, owners_of, workload_of
from streams.kueue.api.workload import KUEUE_WORKLOAD
from streams.kueue.diagnosis import names_of
from streams.projections.context import Context
from streams.projections.failed_creates import controller_record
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


class Workloads:
    """The answers about the workloads of one cluster."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._cluster = context.cluster

    def find(self, kind: str | None, namespace: str, name: str) -> str | None:
        """Return the workload of that name, and of that kind if one is given.

        The kind may be written as kubectl takes it, such as `deploy` or `deployments.apps`.
        """
        wanted = (kind or "").lower().partition(".")[0]
        wanted = _SHORT_NAMES.get(wanted, wanted)
        for known in sorted(self._all_in(namespace)):
            its_kind, _, its_name = known.split("/", 2)
            if its_name == name and (kind is None or wanted in (its_kind.lower(), f"{its_kind.lower()}s")):
                return known
        return None

    def short_of_pods(self, namespace: str | None) -> list[str]:
        """Return the workloads that have fewer running pods than they want. A pod without one is Pod/namespace/name."""
        cluster = self._cluster
        found = {workload_of(cluster, pod) or f"Pod/{pod.key}" for pod in cluster.pending.values()}
        return sorted(name for name in found | self.refused_since().keys() if namespace in (None, name.split("/")[1]))

    def diagnose(self, workload: str, pods: Sequence[Pod]) -> str | None:
        """Return why a workload lacks pods, or None where its pending pods tell the whole story."""
        if refusal := self.refusal_of(workload):
            return refusal
        if any(pod.is_pending for pod in pods):
            return None
        if pods:
            nodes = abridged(sorted({pod.node for pod in pods}))
            return f"{workload} has no pending pod, and {len(pods):,} bound, on {nodes}."
        record = controller_record(self._cluster, workload)
        if record and record.suspended:
            return f"{workload} is suspended, so it has no pods."
        if record and record.wanted_pods:
            return f"{workload} wants pods and has none, and no refusal was seen. Check that its controller is running."
        return f"{workload} has no pods{', and wants none' if record else ''}."

    def refusal_of(self, workload: str) -> str | None:
        """Return why its controller cannot create pods, if it cannot."""
        cluster = self._cluster
        for refusal in self._context.failed_creates.current(cluster, self._context.now):
            if workload in chain_from(cluster, refusal.controller):
                since = format_clock(refusal.first)
                return f"{workload} has been unable to create pods since {since}: {_api_server_answer(refusal.message)}"
        for controller in _controllers_in(cluster, workload.split("/", 2)[1]):
            record = controller_record(cluster, controller)
            if record and record.refusal and workload in chain_from(cluster, controller):
                return f"{workload} cannot create pods: {_api_server_answer(record.refusal)}"
        return None

    def refused_since(self) -> dict[str, int]:
        """Return the workloads whose controllers cannot create pods, each with since when."""
        refusals = self._context.failed_creates.current(self._cluster, self._context.now)
        return {chain_from(self._cluster, refusal.controller)[-1]: refusal.first for refusal in reversed(refusals)}

    def _all_in(self, namespace: str) -> set[str]:
        cluster = self._cluster
        controllers = {*_controllers_in(cluster, namespace), *self._context.failed_creates.by_controller}
        found = {owner for controller in controllers for owner in chain_from(cluster, controller)}
        one_of_each = {pod.owner: pod for pod in cluster.pods.values() if pod.namespace == namespace}
        found.update(owner for pod in one_of_each.values() for owner in owners_of(cluster, pod))
        found.update(name for queued in cluster.table(KUEUE_WORKLOAD).values() for name in names_of(cluster, queued))
        return {name for name in found if name.split("/", 2)[1] == namespace}


def _controllers_in(cluster: ClusterState, namespace: str) -> list[str]:
    return [
        f"{kind}/{key}" for kind in CONTROLLER_KINDS for key in cluster.tables[kind] if key.startswith(f"{namespace}/")
    ]


def pods_of(cluster: ClusterState, workload: str) -> list[Pod]:
    namespace = workload.split("/", 2)[1]
    pods = (pod for pod in cluster.pods.values() if pod.namespace == namespace and not pod.finished)
    return sorted((pod for pod in pods if workload in owners_of(cluster, pod)), key=lambda pod: pod.key)


def _api_server_answer(message: str) -> str:
    """Return the API server's part of a message. Controllers wrap the API server's answer in words of their own."""
    answer = truncated(message.partition("is forbidden: ")[2] or message, _LONGEST_REFUSAL).rstrip(".")
    advice = " Raise that ResourceQuota, or lower the requests." if answer.startswith("exceeded quota") else ""
    return f"{answer}.{advice}"
