"""Tells the kind of an object that does not name it.

Go's clients leave `kind` out of typed objects, so support bundles and Insights archives often lack it.
"""

from typing import Any

import msgspec

# Fields that the API server fills in for every object of the kind, and that no other kind has together.
_NAMESPACED = {
    "Pod": ("spec.containers", "status.phase"),
    "Event": ("involvedObject",),
    "Lease": ("spec.leaseDurationSeconds",),
    "PersistentVolumeClaim": ("spec.accessModes", "spec.resources"),
    "CSIStorageCapacity": ("storageClassName",),
    "ControllerRevision": ("revision", "data"),
    "PodDisruptionBudget": ("status.disruptionsAllowed",),
    "CronJob": ("spec.jobTemplate", "spec.schedule"),
    "Job": ("spec.template.spec.containers", "spec.backoffLimit"),
    "DaemonSet": ("spec.template.spec.containers", "status.desiredNumberScheduled"),
    "StatefulSet": ("spec.template.spec.containers", "spec.podManagementPolicy"),
    "Deployment": ("spec.template.spec.containers", "spec.progressDeadlineSeconds"),
    "ReplicaSet": ("spec.template.spec.containers", "spec.selector.matchLabels"),  # after the workloads that it is like
    "ResourceClaim": ("spec.devices.requests",),
}
_CLUSTER_WIDE = {
    "Node": ("status.allocatable",),
    "PersistentVolume": ("spec.accessModes", "spec.capacity"),
    "StorageClass": ("provisioner",),
    "CSINode": ("spec.drivers",),
    "CSIDriver": ("spec.attachRequired",),
    "VolumeAttachment": ("spec.attacher",),
    "ResourceSlice": ("spec.driver", "spec.pool"),
    "Namespace": ("spec.finalizers", "status.phase"),
}


def kind_by_fields(data: bytes) -> str:
    """Empty for anything but a stored object of one of these kinds."""
    try:
        fields = msgspec.json.decode(data)
    except (ValueError, RecursionError):
        return ""
    if not (_has(fields, "metadata.name") and (_has(fields, "metadata.uid") or _has(fields, "status"))):
        return ""
    kinds = _NAMESPACED if fields["metadata"].get("namespace") else _CLUSTER_WIDE
    return next((kind for kind, paths in kinds.items() if all(_has(fields, path) for path in paths)), "")


def _has(value: Any, path: str) -> bool:
    for step in path.split("."):
        if not isinstance(value, dict) or step not in value:
            return False
        value = value[step]
    return True
