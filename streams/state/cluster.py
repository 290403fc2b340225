"""Every projected object, what each node holds, and the last few seconds of changes, which can be stepped back."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, Final

from msgspec import Struct

from streams.events import METRIC
from streams.kinds.node import Namespace, Node
from streams.kinds.pod import Pod
from streams.kinds.record import Record
from streams.kinds.scheduler import Lease
from streams.kinds.storage import Attachment, Capacity, Claim, CSIDriver, CSINode, StorageClass, Volume
from streams.kinds.template import Template
from streams.policy import POLICY_KINDS
from streams.policy.model import Metric, Policy
from streams.state.census import Census, bump
from streams.state.indexes import MultiMap
from streams.state.topology import Topologies
from streams.timestamps import SECOND

ASSUMPTION: Final = "Assumption"
LOOK_BACK: Final = 5 * SECOND


class Assumption(Record, frozen=True):
    """The scheduler has chosen a node for the pod `key`, and waits for its volume."""

    node: str  # empty where the choice cannot be seen
    claim: str


AnyRecord = (
    Pod | Node | Namespace | Lease | Template | Policy | Metric | Assumption
    | Claim | Volume | StorageClass | CSINode | CSIDriver | Capacity | Attachment
)  # fmt: skip


class Change(Struct, frozen=True, gc=False, array_like=True):
    time: int
    kind: str
    key: str
    old: AnyRecord | None
    new: AnyRecord | None
    version: str = ""  # the object version that brought it
    listed: bool = False  # found by a list, so it may have happened earlier
    actor: str = ""


class Load:
    """What is on one node, or was, if the node is gone."""

    __slots__ = ("pods", "requested")

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.requested: dict[str, int] = {}


NO_LOAD: Final = Load()


class ClusterState:
    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.nodes: dict[str, Node] = {}
        self.namespaces: dict[str, Namespace] = {}
        self.leases: dict[str, Lease] = {}
        self.policies: dict[str, Policy] = {}
        self.metrics: dict[str, Metric] = {}
        self.assumptions: dict[str, Assumption] = {}
        self.claims: dict[str, Claim] = {}
        self.volumes: dict[str, Volume] = {}
        self.storage_classes: dict[str, StorageClass] = {}
        self.csi_nodes: dict[str, CSINode] = {}
        self.csi_drivers: dict[str, CSIDriver] = {}
        self.capacities: dict[str, Capacity] = {}
        self.attachments: dict[str, Attachment] = {}
        self.tables: dict[str, dict[str, Any]] = {
            "Namespace": self.namespaces,
            "Node": self.nodes,
            "Pod": self.pods,
            "Lease": self.leases,
            "ReplicaSet": {},
            "StatefulSet": {},
            "ControllerRevision": {},
            "PersistentVolumeClaim": self.claims,
            "PersistentVolume": self.volumes,
            "StorageClass": self.storage_classes,
            "CSINode": self.csi_nodes,
            "CSIDriver": self.csi_drivers,
            "CSIStorageCapacity": self.capacities,
            "VolumeAttachment": self.attachments,
            METRIC: self.metrics,
            ASSUMPTION: self.assumptions,
            **dict.fromkeys(POLICY_KINDS, self.policies),
        }

        self.pending: dict[str, Pod] = {}
        self.loads: dict[str, Load] = {}
        self.nominees: MultiMap[str, str] = MultiMap()  # by node
        self.claim_users: MultiMap[str, str] = MultiMap()  # unfinished pods by claim
        self.unclaimed_volumes: MultiMap[str, str] = MultiMap()  # by storage class
        self.reserved_volumes: MultiMap[str, str] = MultiMap()  # by claim
        self.node_attachments: MultiMap[str, str] = MultiMap()
        self.kubelet_versions: dict[str, int] = {}
        self.topologies = Topologies(self.nodes)
        self.census = Census(self.namespaces)

        self.recent: deque[Change] = deque()
        self.last_change: Change | None = None
        self._indexers: dict[str, Callable[[Any, int], None]] = {
            "Pod": self._index_pod,
            "Node": self._index_node,
            "Namespace": lambda _namespace, _by: self.census.namespace_changed(),
            "PersistentVolume": self._index_volume,
            "VolumeAttachment": lambda each, by: _index(self.node_attachments, each.node, each.key, by),
        }

    def apply(self, change: Change, *, remember: bool = True) -> None:
        self.put(change.kind, change.key, change.new)
        self.last_change = change
        if remember:
            recent = self.recent
            recent.append(change)
            while recent[0].time < change.time - LOOK_BACK:
                recent.popleft()

    def put(self, kind: str, key: str, record: AnyRecord | None) -> None:
        table = self.tables[kind]
        moving = self.pods.get(key) if kind == ASSUMPTION else None
        index = self._indexers.get(kind)
        if moving:
            self._index_pod(moving, -1)
        if index and key in table:
            index(table[key], -1)
        if record is None:
            table.pop(key, None)
        else:
            table[key] = record
            if index:
                index(record, 1)
        if moving:
            self._index_pod(moving, 1)
        if kind == "Node":
            self.topologies.update(key, self.nodes.get(key))

    def node_of(self, pod: Pod) -> str:
        """Where the pod takes room: its node, or the one on which it is assumed."""
        if pod.finished:
            return ""
        if pod.node or pod.key not in self.assumptions:
            return pod.node
        return self.assumptions[pod.key].node

    @contextmanager
    def without(self, kind: str, *keys: str) -> Iterator[None]:
        removed = {key: self.tables[kind][key] for key in keys if key in self.tables[kind]}
        for key in removed:
            self.put(kind, key, None)
        try:
            yield
        finally:
            for key, record in removed.items():
                self.put(kind, key, record)

    def step_back(self, to: int) -> Generator[Change, None, None]:
        """Undoes the changes since `to`, newest first, yielding each once it is undone. Closing it redoes them."""
        undone: list[tuple[Change, AnyRecord | None]] = []
        try:
            for change in reversed(self.recent):
                if change.time < to:
                    break
                undone.append((change, self.tables[change.kind].get(change.key)))
                self.put(change.kind, change.key, change.old)
                yield change
        finally:
            for change, record in reversed(undone):
                self.put(change.kind, change.key, record)

    def _index_pod(self, pod: Pod, by: int) -> None:
        if pod.finished:
            return
        key, node = pod.key, pod.node
        if not node:
            node = self.node_of(pod)
            if by > 0:
                self.pending[key] = pod
            else:
                del self.pending[key]
        for claim in pod.claims:
            _index(self.claim_users, claim, key, by)
        if node:
            self._place(pod, node, by)
        elif pod.nominated:
            _index(self.nominees, pod.nominated, key, by)

    def _place(self, pod: Pod, node: str, by: int) -> None:
        load = self.loads.get(node) or self.loads.setdefault(node, Load())
        requested = load.requested
        for resource, amount in pod.footprint.requests.items():
            requested[resource] = requested.get(resource, 0) + by * amount
        if by > 0:
            load.pods[pod.key] = pod
        else:
            del load.pods[pod.key]
            if not load.pods:
                del self.loads[node]
        self.census.count(pod, node, by)

    def _index_node(self, node: Node, by: int) -> None:
        bump(self.kubelet_versions, node.kubelet_version, by)

    def _index_volume(self, volume: Volume, by: int) -> None:
        if volume.claim:
            _index(self.reserved_volumes, volume.claim, volume.key, by)
        else:
            _index(self.unclaimed_volumes, volume.storage_class, volume.key, by)


def _index(index: MultiMap[str, str], key: str, item: str, by: int) -> None:
    if by > 0:
        index.add(key, item)
    else:
        index.discard(key, item)
