"""A pod's JSON at each stage of its life, and the scheduler's Events about it."""

from enum import IntEnum, auto

from benchmarks.workload.nodes import Node
from benchmarks.workload.tape import Json, Object, Tape, field_set, frozen, managed, micro_stamp, stamp
from benchmarks.workload.templates import PodBlueprint

_TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
_NAMESPACE_FILE = {"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}
_TOKEN_SOURCES = [
    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    {"downwardAPI": {"items": [_NAMESPACE_FILE]}},
]
_TOKEN_VOLUME = frozen({"sources": _TOKEN_SOURCES, "defaultMode": 420})
_KUBELET_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")
_CONDITION_FIELDS = ("lastProbeTime", "lastTransitionTime", "observedGeneration", "status")
_KUBELET_STATUS: Json = dict.fromkeys(
    ("containerStatuses", "hostIP", "hostIPs", "phase", "podIP", "podIPs", "startTime")
)
_KUBELET_STATUS["conditions"] = [{"type": name, **dict.fromkeys(_CONDITION_FIELDS)} for name in _KUBELET_CONDITIONS]
_KUBELET_FIELDS = frozen(field_set({"status": _KUBELET_STATUS}))
_REJECTION = {"type": "PodScheduled", **dict.fromkeys((*_CONDITION_FIELDS, "message", "reason"))}
_SCHEDULER_FIELDS = frozen(field_set({"status": {"conditions": [_REJECTION]}}))
_EVENT_KEYS = ("action", "eventTime", "note", "reason", "regarding", "reportingController", "reportingInstance", "type")
_EVENT_FIELDS = frozen({f"f:{name}": {} for name in _EVENT_KEYS})


class Stage(IntEnum):
    PENDING = auto()
    BOUND = auto()
    STARTING = auto()
    RUNNING = auto()
    READY = auto()
    EXITED = auto()


class Pod(Object):
    kind = "Pod"

    def __init__(self, tape: Tape, template: PodBlueprint, name: str = "", claim: str = "", **own_spec: Json) -> None:
        super().__init__(tape, name or tape.new_name(template.owner_name), template.namespace)
        self.template, self.claim, self._own_spec = template, claim, own_spec
        self.stage, self.changed = Stage.PENDING, self.created
        self.node: Node | None = None
        self.bound = self.created
        self.deleted: float | None = None
        self.rejection = ""
        self.last_event: SchedulerEvent | None = None
        self._token = f"kube-api-access-{tape.suffix()}"
        self._host = tape.random.randint(2, 254)
        self._container_ids = [tape.digest() for _ in template.containers]

    def render(self) -> Json:
        template = self.template
        managers = [managed("kube-controller-manager", stamp(self.created), template.fields)]
        if self.rejection:
            managers.append(managed("kube-scheduler", stamp(self.created), _SCHEDULER_FIELDS, subresource="status"))
        if self.stage >= Stage.STARTING:
            managers.append(managed("kubelet", stamp(self.changed), _KUBELET_FIELDS, subresource="status"))
        metadata = self.metadata() | {"generateName": f"{template.owner_name}-", "generation": 1}
        if self.deleted:
            metadata |= {"deletionTimestamp": stamp(self.deleted + 30), "deletionGracePeriodSeconds": 30}
        labels = template.labels
        if template.owner_kind == "StatefulSet":
            index = self.name.rpartition("-")[2]
            labels = labels | {"apps.kubernetes.io/pod-index": index, "statefulset.kubernetes.io/pod-name": self.name}
        metadata |= {"labels": labels, "annotations": template.annotations, "ownerReferences": [template.owner]}
        metadata["managedFields"] = managers
        return {"kind": "Pod", "apiVersion": "v1", "metadata": metadata, "spec": self._spec(), "status": self._status()}

    def _mounts(self) -> list[Json]:
        data: list[Json] = [{"name": "data", "mountPath": "/data"}] if self.claim else []
        return [*data, {"name": self._token, "readOnly": True, "mountPath": _TOKEN_PATH}]

    def _spec(self) -> Json:
        data = [{"name": "data", "persistentVolumeClaim": {"claimName": self.claim}}] if self.claim else []
        mounts = {"volumeMounts": self._mounts()}
        return {
            "volumes": [*data, {"name": self._token, "projected": _TOKEN_VOLUME}],
            "containers": [container | mounts for container in self.template.containers],
            **({"nodeName": self.node.name} if self.node else {}),
            **self.template.spec,
            **self._own_spec,
        }

    def _status(self) -> Json:
        status: Json = {"phase": "Pending", "qosClass": "Burstable"}
        if self.node is None:
            if self.rejection:
                why = {"reason": "Unschedulable", "message": self.rejection}
                status["conditions"] = [_condition("PodScheduled", False, self.created) | why]
            return status
        status["conditions"] = [_condition("PodScheduled", True, self.bound)]
        if self.stage == Stage.BOUND:
            return status
        started, ready = self.stage >= Stage.RUNNING, self.stage == Stage.READY
        status["conditions"][:0] = [
            _condition(name, holds, self.changed if "Ready" in name else self.bound)
            for name, holds in zip(_KUBELET_CONDITIONS, (started, True, ready, ready), strict=True)
        ]
        status |= {"hostIP": self.node.address, "hostIPs": [{"ip": self.node.address}], "startTime": stamp(self.bound)}
        if started:
            address = f"{self.node.subnet}.{self._host}"
            phase = "Succeeded" if self.stage == Stage.EXITED else "Running"
            status |= {"phase": phase, "podIP": address, "podIPs": [{"ip": address}]}
        status["containerStatuses"] = [self._container_status(n) for n in range(len(self._container_ids))]
        return status

    def _container_status(self, index: int) -> Json:
        container = self.template.containers[index]
        status = {"name": container["name"], "lastState": {}, "ready": self.stage == Stage.READY, "restartCount": 0}
        status |= {"image": container["image"], "volumeMounts": self._mounts()}
        if self.stage == Stage.STARTING:
            return status | {"state": {"waiting": {"reason": "ContainerCreating"}}, "imageID": "", "started": False}
        since = {"startedAt": stamp(self.bound + 2)}
        ended = since | {"exitCode": 0, "reason": "Completed", "finishedAt": stamp(self.changed)}
        return status | {
            "state": {"terminated": ended} if self.stage == Stage.EXITED else {"running": since},
            "imageID": self.template.image_ids[index],
            "containerID": f"containerd://{self._container_ids[index]}",
            "started": self.stage != Stage.EXITED,
            "allocatedResources": container["resources"]["requests"],
            "resources": container["resources"],
        }


def _condition(name: str, holds: bool, time: float) -> Json:
    times = {"lastProbeTime": None, "lastTransitionTime": stamp(time)}
    return {"type": name, "observedGeneration": 1, "status": str(holds), **times}


class SchedulerEvent(Object):
    kind = "Event"

    def __init__(self, tape: Tape, pod: Pod, reason: str, message: str) -> None:
        super().__init__(tape, f"{pod.name}.{int(tape.now * 1e9):x}{tape.digest(2)}", pod.namespace)
        self.created = self.repeated = tape.now
        self.count = 1
        self._reason, self._message = reason, message
        self._about = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
        self._about |= {"apiVersion": "v1", "resourceVersion": str(pod.version)}

    def render(self) -> Json:
        managers = [managed("kube-scheduler", stamp(self.repeated), _EVENT_FIELDS, "events.k8s.io/v1")]
        failed = self._reason == "FailedScheduling"
        series = {"series": {"count": self.count, "lastObservedTime": micro_stamp(self.repeated)}}
        return {
            "kind": "Event",
            "apiVersion": "v1",
            "metadata": self.metadata() | {"managedFields": managers},
            "involvedObject": self._about,
            "reason": self._reason,
            "message": self._message,
            "source": {},
            "firstTimestamp": None,
            "lastTimestamp": None,
            "type": "Warning" if failed else "Normal",
            "eventTime": micro_stamp(self.created),
            **(series if self.count > 1 else {}),
            "action": "Scheduling" if failed else "Binding",
            "reportingComponent": "default-scheduler",
            "reportingInstance": "default-scheduler-control-1",
        }
