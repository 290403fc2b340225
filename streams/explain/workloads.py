"""Finds workloads, their pods and their revisions, and says why a controller cannot create pods."""

from collections import Counter

from streams.api.controllers import CONTROLLER_REVISION, REPLICA_SET, Controller
from streams.api.pod import Pod
from streams.cache.cluster import ClusterState
from streams.cache.workloads import chain_from, owners_of, workload_of
from streams.kueue.api.workload import KUEUE_WORKLOAD
from streams.kueue.diagnosis import names_of
from streams.projections.context import Context
from streams.projections.failed_creates import controller_record
from streams.timestamps import format_clock
from streams.wording import truncated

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
        cluster, found = self._cluster, set(self.refused_since())
        present: Counter[str] = Counter()
        workloads: dict[tuple[str, str], str | None] = {}
        for pod in cluster.pods.values():
            if namespace in (None, pod.namespace) and not (pod.finished or pod.terminating):
                if (pod.namespace, pod.owner) not in workloads:
                    workloads[pod.namespace, pod.owner] = workload_of(cluster, pod)
                name = workloads[pod.namespace, pod.owner] or f"Pod/{pod.key}"
                present[name] += 1
                if pod.is_pending or is_not_running(pod):
                    found.add(name)
        for kind in CONTROLLER_KINDS if cluster.watches.why_blind("Pod") is None else ():
            for key, controller in cluster.tables[kind].items():
                if not controller.owner and present[f"{kind}/{key}"] < controller.wanted_pods:
                    found.add(f"{kind}/{key}")
        queued = (it for it in cluster.table(KUEUE_WORKLOAD).values() if it.is_waiting and it.is_wanted)
        found.update(names_of(cluster, workload)[-1] for workload in queued)
        return sorted(name for name in found if namespace in (None, name.split("/")[1]))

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


def is_not_running(pod: Pod) -> bool:
    """Return whether a bound pod has not started, or has a container that keeps failing."""
    return not pod.terminating and bool(pod.waiting or (pod.is_starting and pod.started))


def revisions_of(cluster: ClusterState, workload: str) -> list[Controller]:
    """Return a workload's ReplicaSets or ControllerRevisions, newest first."""
    kind, namespace, name = workload.split("/", 2)
    table = cluster.table(REPLICA_SET if kind == "Deployment" else CONTROLLER_REVISION)
    own = (it for it in table.values() if it.owner == f"{kind}/{name}" and it.key.startswith(f"{namespace}/"))
    return sorted(own, key=lambda revision: (revision.created, revision.key), reverse=True)


def _api_server_answer(message: str) -> str:
    """Return the API server's part of a message. Controllers wrap the API server's answer in words of their own."""
    answer = message.partition("is forbidden: ")[2] or message.rpartition("Error creating: ")[2]
    answer = truncated(answer, _LONGEST_REFUSAL).rstrip(".")
    advice = " Raise that ResourceQuota, or lower the requests." if answer.startswith("exceeded quota") else ""
    return f"{answer}.{advice}"
