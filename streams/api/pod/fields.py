"""The fields of a pod that scheduling reads. The reader, export, reproducers and replay's diffs all go by these."""

from typing import Final

from streams.api.fields import (
    AMOUNTS,
    LABEL_SELECTOR,
    LABELS,
    NODE_SELECTOR,
    NODE_SELECTOR_TERM,
    REQUESTS,
    TAINT,
    Fields,
    Schema,
)
from streams.api.storage.common import DISK_FIELDS

REQUIRED: Final = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED: Final = "preferredDuringSchedulingIgnoredDuringExecution"

_TERM: Fields = {
    "labelSelector": LABEL_SELECTOR,
    "topologyKey": "key",
    "matchLabelKeys": ["key"],
    "mismatchLabelKeys": ["key"],
}
_POD_TERM: Fields = {**_TERM, "namespaces": ["namespace"], "namespaceSelector": LABEL_SELECTOR}
_POD_AFFINITY: Fields = {REQUIRED: [_POD_TERM], PREFERRED: [{"weight": int, "podAffinityTerm": _POD_TERM}]}
_SPREAD: Fields = {
    **_TERM,
    "maxSkew": int,
    "minDomains": int,
    "whenUnsatisfiable": "constant",
    "nodeAffinityPolicy": "constant",
    "nodeTaintsPolicy": "constant",
}
_CONTAINER: Fields = {
    "name": "container",
    "image": "image",
    "resources": REQUESTS,
    "allocatedResources": AMOUNTS,
    "ports": [{"containerPort": int, "hostPort": int, "protocol": "constant", "hostIP": "address"}],
    "restartPolicy": "constant",
    "restartPolicyRules": [{"action": "constant", "exitCodes": {"operator": "constant", "values": [int]}}],
}
_CONTAINERS: Schema = [_CONTAINER]
_CONTAINER_STATUSES: Schema = [
    {**_CONTAINER, "ready": bool, "state": {"waiting": {"reason": "constant"}, "running": {}}}
]

PLACEMENT_FIELDS: Final[Fields] = {
    "affinity": {
        "nodeAffinity": {REQUIRED: NODE_SELECTOR, PREFERRED: [{"weight": int, "preference": NODE_SELECTOR_TERM}]},
        "podAffinity": _POD_AFFINITY,
        "podAntiAffinity": _POD_AFFINITY,
    },
    "topologySpreadConstraints": [_SPREAD],
}
# The fields of the spec that replicas have alike. `PodSpec` is given each of them, and parses it once for all replicas.
RULE_FIELDS: Final[Fields] = {
    "nodeSelector": LABELS,
    **PLACEMENT_FIELDS,
    "tolerations": [TAINT | {"operator": "constant", "tolerationSeconds": int}],
    "schedulingGates": [{"name": "key"}],
    "schedulerName": "scheduler",
    "priority": int,
    "preemptionPolicy": "constant",
    "hostNetwork": bool,
    "hostUsers": bool,
}
SPEC_FIELDS: Final[Fields] = {
    "nodeName": "node",
    **RULE_FIELDS,
    "resourceClaims": [{"name": "claim", "resourceClaimName": "claim", "resourceClaimTemplateName": "claim"}],
    "containers": _CONTAINERS,
    "initContainers": _CONTAINERS,
    "resources": REQUESTS,
    "overhead": AMOUNTS,
    "volumes": [{"name": "volume", "persistentVolumeClaim": {"claimName": "claim"}, "ephemeral": {}, **DISK_FIELDS}],
}
STATUS_FIELDS: Final[Fields] = {
    "phase": "constant",
    "reason": "pod-reason",
    "message": "pod-message",
    "startTime": "time",
    "resize": "constant",
    "nominatedNodeName": "node",
    "resourceClaimStatuses": [{"name": "claim", "resourceClaimName": "claim"}],
    "conditions": [
        {
            "type": "constant",
            "status": "constant",
            "reason": "constant",
            "message": "message",
            "lastTransitionTime": "time",
        }
    ],
    "containerStatuses": _CONTAINER_STATUSES,
    "initContainerStatuses": _CONTAINER_STATUSES,
    "resources": REQUESTS,
    "allocatedResources": AMOUNTS,
}
# The values that the fields of the sort "constant" can have.
CONSTANTS: Final = """
    In NotIn Exists DoesNotExist Gt Lt Equal DoNotSchedule ScheduleAnyway Honor Ignore TCP UDP SCTP Always Never
    OnFailure PreemptLowerPriority Pending Running Succeeded Failed Unknown True False PodScheduled PodResizePending
    PodResizeInProgress DisruptionTarget PreemptionByScheduler Ready Initialized ContainersReady
    PodReadyToStartContainers Unschedulable SchedulingGated SchedulerError Infeasible Deferred InProgress Proposed
    Restart RestartAllContainers Deployment DaemonSet Job ReplicationController ContainerCreating PodInitializing
    ErrImagePull ImagePullBackOff InvalidImageName CreateContainerConfigError CreateContainerError CrashLoopBackOff
    EvictionByEvictionAPI DeletionByPodGC DeletionByTaintManager DeletionByDeviceTaintManager TerminationByKubelet
"""
