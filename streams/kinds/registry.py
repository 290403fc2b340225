"""Every watched kind."""

from typing import Any, Final

from streams.kinds.controller_revision import CONTROLLER_REVISION
from streams.kinds.csi_driver import CSI_DRIVER
from streams.kinds.csi_node import CSI_NODE
from streams.kinds.csi_storage_capacity import CSI_STORAGE_CAPACITY
from streams.kinds.daemon_set import DAEMON_SET
from streams.kinds.deployment import DEPLOYMENT
from streams.kinds.device_class import DEVICE_CLASS
from streams.kinds.device_taint_rule import DEVICE_TAINT_RULE
from streams.kinds.event import EVENT
from streams.kinds.job import JOB
from streams.kinds.kind import Kind
from streams.kinds.kueue.cluster_queue import CLUSTER_QUEUE
from streams.kinds.kueue.cohort import COHORT
from streams.kinds.kueue.lease import KUEUE_LEASE
from streams.kinds.kueue.local_queue import LOCAL_QUEUE
from streams.kinds.kueue.resource_flavor import RESOURCE_FLAVOR
from streams.kinds.kueue.workload import KUEUE_WORKLOAD
from streams.kinds.lease import LEASE, Lease
from streams.kinds.limit_range import LIMIT_RANGE
from streams.kinds.namespace import NAMESPACE
from streams.kinds.node import NODE
from streams.kinds.persistent_volume import PERSISTENT_VOLUME
from streams.kinds.persistent_volume_claim import PERSISTENT_VOLUME_CLAIM
from streams.kinds.pod import POD
from streams.kinds.pod_disruption_budget import POD_DISRUPTION_BUDGET
from streams.kinds.replica_set import REPLICA_SET
from streams.kinds.replication_controller import REPLICATION_CONTROLLER
from streams.kinds.resource_claim import RESOURCE_CLAIM
from streams.kinds.resource_slice import RESOURCE_SLICE
from streams.kinds.service import SERVICE
from streams.kinds.stateful_set import STATEFUL_SET
from streams.kinds.storage_class import STORAGE_CLASS
from streams.kinds.tas_policy import TAS_POLICY
from streams.kinds.volume_attachment import VOLUME_ATTACHMENT

# In an order in which a reproducer can create their objects.
_ALL: Final[tuple[Kind[Any], ...]] = (
    NAMESPACE,
    STORAGE_CLASS,
    CSI_DRIVER,
    NODE,
    CSI_NODE,
    CSI_STORAGE_CAPACITY,
    PERSISTENT_VOLUME,
    PERSISTENT_VOLUME_CLAIM,
    VOLUME_ATTACHMENT,
    DEVICE_CLASS,
    RESOURCE_SLICE,
    DEVICE_TAINT_RULE,
    RESOURCE_CLAIM,
    POD,
    EVENT,
    LEASE,
    REPLICA_SET,
    STATEFUL_SET,
    CONTROLLER_REVISION,
    DEPLOYMENT,
    DAEMON_SET,
    JOB,
    REPLICATION_CONTROLLER,
    SERVICE,
    POD_DISRUPTION_BUDGET,
    TAS_POLICY,
    LIMIT_RANGE,
    RESOURCE_FLAVOR,
    COHORT,
    CLUSTER_QUEUE,
    LOCAL_QUEUE,
    KUEUE_WORKLOAD,
    KUEUE_LEASE,
)

WATCHED_KINDS: Final = {kind.name: kind for kind in _ALL}
REQUIRED_KINDS: Final = tuple(kind.name for kind in _ALL if not kind.optional)
NO_BEARING_ON_FIT: Final = frozenset(kind.name for kind in _ALL if not kind.bears_on_fit)
READERS: Final = {kind.name: kind.read for kind in _ALL if kind.read}
# These change all the time, and only show that their holder is alive.
LEASE_KINDS: Final = frozenset(kind.name for kind in _ALL if kind.record is Lease)
_PARTS: Final = {kind.part_of: kind.name for kind in _ALL if kind.part_of}


def watched_as(api_kind: str, name: str) -> str:
    """The kind under which an object is recorded."""
    return _PARTS.get((api_kind, name), api_kind)
