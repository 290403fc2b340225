"""Which projection each kind of object has."""

from collections.abc import Callable
from typing import Final

from msgspec import Raw

from streams.kinds import storage
from streams.kinds.node import read_namespace, read_node
from streams.kinds.pod import read_pod
from streams.kinds.scheduler import read_lease
from streams.kinds.template import read_template
from streams.policy import ENGINES
from streams.state.cluster import AnyRecord

READERS: Final[dict[str, Callable[[str, str, Raw], AnyRecord]]] = {
    "Pod": read_pod,
    "Node": read_node,
    "Namespace": read_namespace,
    "Lease": read_lease,
    "ReplicaSet": read_template,
    "StatefulSet": read_template,
    "ControllerRevision": read_template,
    "PersistentVolumeClaim": storage.read_claim,
    "PersistentVolume": storage.read_volume,
    "StorageClass": storage.read_storage_class,
    "CSINode": storage.read_csi_node,
    "CSIDriver": storage.read_csi_driver,
    "CSIStorageCapacity": storage.read_capacity,
    "VolumeAttachment": storage.read_attachment,
    **{engine.kind: engine.read for engine in ENGINES},
}

# What a malformed object or payload raises. msgspec's errors are ValueErrors.
UNREADABLE: Final = (ValueError, TypeError, AttributeError, OverflowError, RecursionError)
