"""Every watched kind."""

from typing import Any, Final

from streams.api.controllers import (
    CONTROLLER_REVISION,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    STATEFUL_SET,
)
from streams.api.devices.device_class import DEVICE_CLASS
from streams.api.devices.device_taint_rule import DEVICE_TAINT_RULE
from streams.api.devices.resource_claim import RESOURCE_CLAIM
from streams.api.devices.resource_slice import RESOURCE_SLICE
from streams.api.event import EVENT
from streams.api.kind import Kind
from streams.api.lease import LEASE, Lease
from streams.api.limit_range import LIMIT_RANGE
from streams.api.namespace import NAMESPACE
from streams.api.node import NODE
from streams.api.pod import POD
from streams.api.pod_disruption_budget import POD_DISRUPTION_BUDGET
from streams.api.runtime_class import RUNTIME_CLASS
from streams.api.service import SERVICE
from streams.api.storage.csi_driver import CSI_DRIVER
from streams.api.storage.csi_node import CSI_NODE
from streams.api.storage.csi_storage_capacity import CSI_STORAGE_CAPACITY
from streams.api.storage.persistent_volume import PERSISTENT_VOLUME
from streams.api.storage.persistent_volume_claim import PERSISTENT_VOLUME_CLAIM
from streams.api.storage.storage_class import STORAGE_CLASS
from streams.api.storage.volume_attachment import VOLUME_ATTACHMENT
from streams.karpenter.api import KARPENTER_LEASE, NODE_CLAIM, NODE_POOL
from streams.kueue.api.cluster_queue import CLUSTER_QUEUE
from streams.kueue.api.cohort import COHORT
from streams.kueue.api.common import KUEUE_LEASE
from streams.kueue.api.local_queue import LOCAL_QUEUE
from streams.kueue.api.resource_flavor import RESOURCE_FLAVOR
from streams.kueue.api.workload import KUEUE_WORKLOAD
from streams.tas.api import TAS_POLICY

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
    RUNTIME_CLASS,
    NODE_POOL,
    NODE_CLAIM,
    KARPENTER_LEASE,
)

WATCHED_KINDS: Final = {kind.name: kind for kind in _ALL}
REQUIRED_KINDS: Final = tuple(kind.name for kind in _ALL if not kind.optional)
IRRELEVANT_TO_FIT: Final = frozenset(kind.name for kind in _ALL if not kind.affects_fit)
READERS: Final = {kind.name: kind.read for kind in _ALL if kind.read}
# These change all the time, and only show that their holder is alive.
LEASE_KINDS: Final = frozenset(kind.name for kind in _ALL if kind.record is Lease)
_PARTS: Final = {kind.part_of: kind.name for kind in _ALL if kind.part_of}


def watched_as(api_kind: str, name: str) -> str:
    """Return the kind under which an object is recorded."""
    return _PARTS.get((api_kind, name), api_kind)
