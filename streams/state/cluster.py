"""Every projected object, what each node holds, and the last few seconds of changes, which can be stepped back."""

from collections import ChainMap, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial, reduce
from itertools import takewhile
from operator import or_
from typing import TYPE_CHECKING, Any, Final

from msgspec import Struct

from streams.events import METRIC
from streams.kinds.csi_driver import CSI_DRIVER
from streams.kinds.csi_node import CSI_NODE
from streams.kinds.csi_storage_capacity import CSI_STORAGE_CAPACITY
from streams.kinds.kind import Kind, R
from streams.kinds.lease import LEASE
from streams.kinds.namespace import NAMESPACE
from streams.kinds.node import NODE, Node
from streams.kinds.persistent_volume import PERSISTENT_VOLUME, Volume
from streams.kinds.persistent_volume_claim import PERSISTENT_VOLUME_CLAIM
from streams.kinds.pod import POD, Pod
from streams.kinds.pod_disruption_budget import POD_DISRUPTION_BUDGET, Budget
from streams.kinds.policy import Metric, Policy
from streams.kinds.record import Record
from streams.kinds.registry import READERS, WATCHED_KINDS
from streams.kinds.service import SERVICE
from streams.kinds.storage_class import STORAGE_CLASS
from streams.kinds.volume_attachment import VOLUME_ATTACHMENT
from streams.policy import ENGINES
from streams.selectors import matches
from streams.state.census import Census, bump
from streams.state.devices import DeviceInventory
from streams.state.free_room import FreeRoom
from streams.state.indexes import MultiMap
from streams.state.kueue import WorkloadIndex
from streams.state.node_sets import NodeSets
from streams.state.score_index import ScoreIndex
from streams.state.topology import Topologies
from streams.timestamps import SECOND

ASSUMPTION: Final = "Assumption"
LOOK_BACK: Final = 5 * SECOND


class Assumption(Record, frozen=True):
    """The scheduler has chosen a node for the pod `key`, and waits for its volume, its devices or a plugin."""

    node: str  # empty where the choice cannot be seen
    claim: str  # empty where only the pod's nomination shows the choice
    claim_kind: str = "PersistentVolumeClaim"


if TYPE_CHECKING:
    AnyRecord = Record
else:  # a snapshot's decoder needs to know each class
    AnyRecord = reduce(or_, (kind.record for kind in WATCHED_KINDS.values() if kind.record), Metric | Assumption)


class Change(Struct, frozen=True, gc=False, array_like=True):
    """One record's creation, update or deletion."""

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
    """A table of records for each kind, with the indexes over them."""

    def __init__(self) -> None:
        self.tables: dict[str, dict[str, Any]] = {kind: {} for kind in (*READERS, METRIC, ASSUMPTION)}
        self.pods = self.table(POD)
        self.nodes = self.table(NODE)
        self.namespaces = self.table(NAMESPACE)
        self.leases = self.table(LEASE)
        self.claims = self.table(PERSISTENT_VOLUME_CLAIM)
        self.volumes = self.table(PERSISTENT_VOLUME)
        self.storage_classes = self.table(STORAGE_CLASS)
        self.csi_nodes = self.table(CSI_NODE)
        self.csi_drivers = self.table(CSI_DRIVER)
        self.capacities = self.table(CSI_STORAGE_CAPACITY)
        self.attachments = self.table(VOLUME_ATTACHMENT)
        self.services = self.table(SERVICE)
        self.budgets = self.table(POD_DISRUPTION_BUDGET)
        # For a key that comes with no engine, as a finding's does.
        self.policies: Mapping[str, Policy] = ChainMap(*(self.tables[engine.kind] for engine in ENGINES))
        self.metrics: dict[str, Metric] = self.tables[METRIC]
        self.assumptions: dict[str, Assumption] = self.tables[ASSUMPTION]

        self.pending: dict[str, Pod] = {}
        self.pending_gang_members: dict[str, Pod] = {}
        self.loads: dict[str, Load] = {}
        self.nominees: MultiMap[str, str] = MultiMap()  # by node
        self.claim_users: MultiMap[str, str] = MultiMap()  # unfinished pods by claim
        self.unclaimed_volumes: MultiMap[str, str] = MultiMap()  # by storage class
        self.reserved_volumes: MultiMap[str, str] = MultiMap()  # by claim
        self.node_attachments: MultiMap[str, str] = MultiMap()
        self.services_in: MultiMap[str, str] = MultiMap()  # by namespace
        self.policies_in: MultiMap[tuple[str, str], str] = MultiMap()  # by kind and namespace
        self._budgets_in: MultiMap[str, str] = MultiMap()
        self.undercounted: MultiMap[str, str] = MultiMap()  # by node, the pods whose footprint has an unknown field
        self.kubelet_versions: dict[str, int] = {}
        self.topologies = Topologies(self.nodes)
        self.node_sets = NodeSets(self.nodes)
        self.free_room = FreeRoom(self.nodes, lambda name: self.loads.get(name, NO_LOAD).requested)
        self.census = Census(self.namespaces)
        self.devices = DeviceInventory(self.tables)
        self.kueue = WorkloadIndex()
        self._score_index: ScoreIndex | None = None

        self.recent: deque[Change] = deque()
        self.last_change: Change | None = None
        self._indexers: dict[str, Callable[[Any, int], None]] = {
            "Pod": self._index_pod,
            "Node": self._index_node,
            "Namespace": lambda _namespace, _by: self.census.namespace_changed(),
            "PersistentVolume": self._index_volume,
            "ResourceSlice": self.devices.index_slice,
            "ResourceClaim": self.devices.index_claim,
            "Workload": self.kueue.count,
            "Service": lambda each, by: self.services_in.count(each.key.partition("/")[0], each.key, by),
            "PodDisruptionBudget": lambda each, by: self._budgets_in.count(each.key.partition("/")[0], each.key, by),
            "VolumeAttachment": lambda each, by: self.node_attachments.count(each.node, each.key, by),
            **{engine.kind: partial(self._index_policy, engine.kind) for engine in ENGINES},
        }

    def table(self, kind: Kind[R]) -> dict[str, R]:
        """A kind's records by key."""
        return self.tables[kind.name]

    def fill(self, pods: Sequence[Pod], requested: Mapping[str, dict[str, int]]) -> None:
        """Restores bound pods that have no claim, at a fraction of what `put` would take.

        `requested` has each node's total, with that of the other pods, which must be in the state.
        """
        for node, amounts in requested.items():
            self.loads.setdefault(node, Load()).requested = amounts
        table, loads, add = self.pods, self.loads, self.census.add
        for pod in pods:
            table[pod.key] = loads[pod.node].pods[pod.key] = pod
            add(pod, pod.node)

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
            self.node_sets.update(key, self.nodes.get(key))
            self.free_room.update(key)

    def amend(self, kind: str, record: AnyRecord) -> None:
        """Takes a version that differs only in its ranking fields. No index goes by them, so it is no change."""
        key = record.key
        self.tables[kind][key] = record
        if isinstance(record, Pod):
            for pods in (self.pending, self.loads.get(self.node_of(record), NO_LOAD).pods):
                if key in pods:
                    pods[key] = record
        elif kind == "Node" and self._score_index:
            self._score_index.node_changed()

    @property
    def score_index(self) -> ScoreIndex:
        if self._score_index is None:
            self._score_index = ScoreIndex(self.nodes)
            for node, load in self.loads.items():
                self._score_index.count(load.pods.values(), node, 1)
        return self._score_index

    def budgets_covering(self, pod: Pod) -> list[Budget]:
        budgets = (self.budgets[key] for key in sorted(self._budgets_in.get(pod.namespace, ())))
        return [budget for budget in budgets if matches(budget.selector, pod.labels)]

    def node_of(self, pod: Pod) -> str:
        """Where the pod takes room: its node, or the one on which it is assumed."""
        if pod.finished:
            return ""
        if pod.node or pod.key not in self.assumptions:
            return pod.node
        return self.assumptions[pod.key].node

    def without(self, kind: str, *keys: str) -> AbstractContextManager[None]:
        return self.supposing(kind, dict.fromkeys(key for key in keys if key in self.tables[kind]))

    @contextmanager
    def supposing(self, kind: str, records: Mapping[str, AnyRecord | None]) -> Iterator[None]:
        """Puts these records in place of those with their keys, for a while. None removes one."""
        replaced = {key: self.tables[kind].get(key) for key in records}
        for key, record in records.items():
            self.put(kind, key, record)
        try:
            yield
        finally:
            for key, record in replaced.items():
                self.put(kind, key, record)

    def step_back(self, to: int) -> Generator[Change, None, None]:
        return self.rewind(takewhile(lambda change: change.time >= to, reversed(self.recent)))

    def rewind(self, changes: Iterable[Change]) -> Generator[Change, None, None]:
        """Undoes the changes, which come newest first, yielding each once it is undone. Closing it redoes them."""
        undone: list[tuple[Change, AnyRecord | None]] = []
        try:
            for change in changes:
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
            self.devices.index_unbound_pod(pod, by)
            if by > 0:
                self.pending[key] = pod
                if pod.is_gang_member:
                    self.pending_gang_members[key] = pod
            else:
                del self.pending[key]
                self.pending_gang_members.pop(key, None)
        for claim in pod.claims:
            self.claim_users.count(claim, key, by)
        if node:
            self._place(pod, node, by)
        elif pod.nominated:
            self.nominees.count(pod.nominated, key, by)

    def _place(self, pod: Pod, node: str, by: int) -> None:
        load = self.loads.get(node) or self.loads.setdefault(node, Load())
        requested = load.requested
        for resource, amount in pod.footprint.requests.items():
            requested[resource] = requested.get(resource, 0) + by * amount
        if by > 0:
            load.pods[pod.key] = pod
            self.census.add(pod, node)
        else:
            self.census.remove(pod, node)
            del load.pods[pod.key]
            if not load.pods:
                del self.loads[node]
        if pod.footprint.unknown_field:
            self.undercounted.count(node, pod.key, by)
        if self.free_room.by_resource:
            self.free_room.update(node, may_have_grown=by < 0)
        if self._score_index:
            self._score_index.count((pod,), node, by)

    def _index_node(self, node: Node, by: int) -> None:
        bump(self.kubelet_versions, node.kubelet_version, by)
        if self._score_index:
            self._score_index.node_changed()

    def _index_policy(self, kind: str, policy: Policy, by: int) -> None:
        self.policies_in.count((kind, policy.key.rpartition("/")[0]), policy.key, by)

    def _index_volume(self, volume: Volume, by: int) -> None:
        if volume.claim:
            self.reserved_volumes.count(volume.claim, volume.key, by)
        else:
            self.unclaimed_volumes.count(volume.storage_class, volume.key, by)
