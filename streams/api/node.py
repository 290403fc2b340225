"""Nodes."""

from typing import Final

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from streams.api.fields import AMOUNTS, TAINT
from streams.api.images import NodeImage
from streams.api.kind import Kind
from streams.api.record import Condition, Record
from streams.quantity import Quantity, parse_amount

HOSTNAME: Final = "kubernetes.io/hostname"
ZONE: Final = "topology.kubernetes.io/zone"


class Taint(Struct, frozen=True, gc=False):
    key: str = ""
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Node(Record, frozen=True):
    labels: dict[str, str]
    taints: tuple[Taint, ...]  # only those that keep pods off
    unschedulable: bool
    allocatable: dict[str, int]
    kubelet_version: str
    soft_taints: tuple[Taint, ...] = ()  # PreferNoSchedule
    images: tuple[NodeImage, ...] = ()
    declared_features: tuple[str, ...] = ()
    created: str = ""
    provider_id: str = ""
    faults: tuple[Condition, ...] = ()  # the conditions that keep pods off: not ready, or under pressure

    fields_ignored_by_filters = ("soft_taints", "images", "provider_id", "faults")


class _Metadata(Struct, rename="camel"):
    labels: dict[str, str] | None = None
    creation_timestamp: str | None = None


class _Spec(Struct):
    taints: list[Taint] | None = None
    unschedulable: bool | None = None
    provider_id: str = field(default="", name="providerID")


class _NodeInfo(Struct, rename="camel"):
    kubelet_version: str = ""


class _Status(Struct, rename="camel"):
    allocatable: dict[str, Quantity] | None = None
    capacity: dict[str, Quantity] | None = None
    conditions: list[Condition] | None = None
    images: list[Raw] | None = None
    declared_features: tuple[str, ...] | None = None
    node_info: _NodeInfo = field(default_factory=_NodeInfo)


class _Node(Struct):
    metadata: _Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_decode_node = Decoder(_Node).decode


def _is_fault(condition: Condition) -> bool:
    if condition.type == "Ready":
        return condition.status != "True"
    return condition.status == "True" and condition.type.endswith(("Pressure", "NetworkUnavailable"))


def read_node(key: str, uid: str, raw: Raw) -> Node:
    node = _decode_node(raw)
    allocatable = node.status.allocatable or node.status.capacity or {}
    return Node(
        key,
        uid,
        node.metadata.labels or {},
        tuple(taint for taint in node.spec.taints or () if taint.effect != "PreferNoSchedule"),
        bool(node.spec.unschedulable),
        {resource: parse_amount(resource, quantity) for resource, quantity in allocatable.items()},
        node.status.node_info.kubelet_version,
        tuple(taint for taint in node.spec.taints or () if taint.effect == "PreferNoSchedule"),
        tuple(map(NodeImage.of, map(bytes, node.status.images or ()))),
        node.status.declared_features or (),
        node.metadata.creation_timestamp or "",
        node.spec.provider_id,
        tuple(filter(_is_fault, node.status.conditions or ())),
    )


NODE: Final = Kind(
    name="Node",
    plural="nodes",
    record=Node,
    read=read_node,
    loss="no pod can be judged",
    optional=False,
    blind_if_not_dumped=True,
    name_category="node",
    fields={
        "spec": {"taints": [TAINT], "unschedulable": bool, "providerID": "address"},
        "status": {
            "allocatable": AMOUNTS,
            "capacity": AMOUNTS,
            "conditions": [{"type": "constant", "status": "constant", "lastTransitionTime": "time"}],
            "declaredFeatures": ["constant"],
            "nodeInfo": {"kubeletVersion": "release"},
        },
    },
    constants="""NoSchedule PreferNoSchedule NoExecute RestartAllContainersOnContainerExits
        UserNamespacesHostNetworkSupport MemoryPressure DiskPressure PIDPressure NetworkUnavailable""",
    reproduced=True,
)
