"""What `pipeline` may use to read Kubernetes objects: their kinds, records and fields.

Importing this does not import the scheduling model.
"""

from streams.api.devices.common import CLASS_RESOURCE_PREFIX, DEVICE_GROUP
from streams.api.devices.device_class import DeviceClass
from streams.api.devices.device_taint_rule import DeviceTaintRule
from streams.api.devices.resource_claim import ResourceClaim
from streams.api.devices.resource_slice import Attribute, Device, ResourceSlice
from streams.api.event import KARPENTER_FAILURE, is_kept, pods_named
from streams.api.fields import NODE_SELECTOR, Keyed, Rewrite, Schema, project
from streams.api.kind import Kind, Reference
from streams.api.lease import LEASE, Lease
from streams.api.node import NODE, Node
from streams.api.pod import POD, Pod, read_pod
from streams.api.pod.disruption import BY_EVICTION_API, BY_GARBAGE_COLLECTOR
from streams.api.pod.fields import PREFERRED, REQUIRED, SPEC_FIELDS
from streams.api.pod.kubelet_admission import ADMISSION_REASONS, OUT_OF, REJECTED
from streams.api.pod.resources import ANY_ADDRESS
from streams.api.pod.spec import NodePreference, PodSpec
from streams.api.pod.token_volume import COMMON_NAME, with_common_name
from streams.api.record import UNREADABLE, Record
from streams.api.selection import Selection
from streams.api.storage.common import DISK_FIELDS
from streams.feature_gates import GATES
from streams.karpenter.api import KARPENTER_LEASE, NODE_CLAIM, NODE_POOL, NodeClaim, NodePool
from streams.karpenter.messages import failures_in, is_only_a_simulation, nominated_names
from streams.kueue.api.cluster_queue import CLUSTER_QUEUE
from streams.kueue.api.common import KUEUE_LEASE
from streams.kueue.api.refusals import phrase_in
from streams.kueue.api.workload import KUEUE_WORKLOAD, KueueWorkload
from streams.quantity import format_amount, is_extended, parse_quantity
from streams.registry import IRRELEVANT_TO_FIT, LEASE_KINDS, READERS, REQUIRED_KINDS, WATCHED_KINDS, watched_as
from streams.selectors import NodeSelector, matches, parse_selector
from streams.tas.engine import ENGINE_BY_KIND, ENGINES, POLICY_KINDS, PolicyEngine, named_policy
from streams.tas.policy import Metric, Policy, Threshold

__all__ = [
    "ADMISSION_REASONS",
    "ANY_ADDRESS",
    "BY_EVICTION_API",
    "BY_GARBAGE_COLLECTOR",
    "CLASS_RESOURCE_PREFIX",
    "CLUSTER_QUEUE",
    "COMMON_NAME",
    "DEVICE_GROUP",
    "DISK_FIELDS",
    "ENGINES",
    "ENGINE_BY_KIND",
    "GATES",
    "IRRELEVANT_TO_FIT",
    "KARPENTER_FAILURE",
    "KARPENTER_LEASE",
    "KUEUE_LEASE",
    "KUEUE_WORKLOAD",
    "LEASE",
    "LEASE_KINDS",
    "NODE",
    "NODE_CLAIM",
    "NODE_POOL",
    "NODE_SELECTOR",
    "OUT_OF",
    "POD",
    "POLICY_KINDS",
    "PREFERRED",
    "READERS",
    "REJECTED",
    "REQUIRED",
    "REQUIRED_KINDS",
    "SPEC_FIELDS",
    "UNREADABLE",
    "WATCHED_KINDS",
    "Attribute",
    "Device",
    "DeviceClass",
    "DeviceTaintRule",
    "Keyed",
    "Kind",
    "KueueWorkload",
    "Lease",
    "Metric",
    "Node",
    "NodeClaim",
    "NodePool",
    "NodePreference",
    "NodeSelector",
    "Pod",
    "PodSpec",
    "Policy",
    "PolicyEngine",
    "Record",
    "Reference",
    "ResourceClaim",
    "ResourceSlice",
    "Rewrite",
    "Schema",
    "Selection",
    "Threshold",
    "failures_in",
    "format_amount",
    "is_extended",
    "is_kept",
    "is_only_a_simulation",
    "matches",
    "named_policy",
    "nominated_names",
    "parse_quantity",
    "parse_selector",
    "phrase_in",
    "pods_named",
    "project",
    "read_pod",
    "watched_as",
    "with_common_name",
]
