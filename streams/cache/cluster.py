"""The cluster: every watched object, the indexes over them, and the one way to edit it for a while."""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Final, Self

from msgspec.structs import replace

from streams.api.kind import Kind, R
from streams.api.lease import LEASE
from streams.api.namespace import NAMESPACE
from streams.api.node import NODE, Node
from streams.api.node_lifecycle import is_started_by_autoscaler
from streams.api.pod import POD, Pod
from streams.api.pod_disruption_budget import POD_DISRUPTION_BUDGET, Budget
from streams.api.service import SERVICE
from streams.api.storage.csi_driver import CSI_DRIVER
from streams.api.storage.csi_node import CSI_NODE
from streams.api.storage.csi_storage_capacity import CSI_STORAGE_CAPACITY
from streams.api.storage.persistent_volume import PERSISTENT_VOLUME, Volume
from streams.api.storage.persistent_volume_claim import PERSISTENT_VOLUME_CLAIM
from streams.api.storage.storage_class import STORAGE_CLASS
from streams.api.storage.volume_attachment import VOLUME_ATTACHMENT
from streams.cache.changes import ASSUMED_POD, AnyRecord, AssumedPod, Change, ChangeLog
from streams.cache.devices import DeviceInventory
from streams.cache.indexes import MultiMap
from streams.cache.node_info import FreeResources, NodeInfo
from streams.cache.node_sets import NodeSets
from streams.cache.pod_index import PodSelectorIndex, bump
from streams.cache.score_index import ScoreIndex
from streams.cache.setup import Setup
from streams.cache.topology import Topologies
from streams.cache.volumes import UnclaimedVolumes
from streams.cache.watch_status import WatchStatus
from streams.events import METRIC
from streams.kueue.index import WorkloadIndex
from streams.registry import READERS
from streams.selectors import matches
from streams.settings import Config
from streams.tas.engine import ENGINES
from streams.tas.policy import Metric, Policy

_EMPTY_NODE: Final = NodeInfo()


class ClusterState:
    """A table of records for each kind, with the indexes over them."""

    def __init__(self) -> None:
        self.tables: dict[str, dict[str, Any]] = {kind: {} for kind in (*READERS, METRIC, ASSUMED_POD)}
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
        self.assumed_pods: dict[str, AssumedPod] = self.tables[ASSUMED_POD]

        self.setup = Setup(Config(), ())
        self.watches = WatchStatus()
        self.changes = ChangeLog()
        self.failed: set[str] = set()  # pods that could not be read, or for which a detector raised an exception

        self.pending: dict[str, Pod] = {}
        self.pending_gang_members: dict[str, Pod] = {}
        self.node_infos: dict[str, NodeInfo] = {}
        self.nominees: MultiMap[str, str] = MultiMap()  # by node
        self.claim_users: MultiMap[str, str] = MultiMap()  # unfinished pods by claim
        self.unclaimed_volumes = UnclaimedVolumes()
        self.reserved_volumes: MultiMap[str, str] = MultiMap()  # by claim
        self.bound_claims: MultiMap[str, str] = MultiMap()  # by the volume that they name
        self.node_attachments: MultiMap[str, str] = MultiMap()
        self.services_in: MultiMap[str, str] = MultiMap()  # by namespace
        self.policies_in: MultiMap[tuple[str, str], str] = MultiMap()  # by kind and namespace
        self._budgets_in: MultiMap[str, str] = MultiMap()
        self.undercounted: MultiMap[str, str] = MultiMap()  # by node, the pods whose resources has an unknown field
        self.kubelet_versions: dict[str, int] = {}
        self.starting_nodes: dict[str, int] = {}  # those that an autoscaler has added, and still waits for
        self.topologies = Topologies(self.nodes)
        self.node_sets = NodeSets(self.nodes)
        self.free_resources = FreeResources(self.nodes, self.node_infos)
        self.pod_index = PodSelectorIndex(self.namespaces)
        self.devices = DeviceInventory(self.tables)
        self.kueue = WorkloadIndex()
        self._score_index: ScoreIndex | None = None

        self._indexers: dict[str, Callable[[Any, int], None]] = {
            "Pod": self._index_pod,
            "Node": self._index_node,
            "Namespace": lambda _namespace, _by: self.pod_index.namespace_changed(),
            "PersistentVolume": self._index_volume,
            "PersistentVolumeClaim": lambda claim, by: self.bound_claims.count(claim.volume, claim.key, by),
            "ResourceSlice": self.devices.index_slice,
            "ResourceClaim": self.devices.index_claim,
            "Workload": self.kueue.count,
            "Service": lambda service, by: self.services_in.count(service.key.partition("/")[0], service.key, by),
            "PodDisruptionBudget": lambda budget, by: self._budgets_in.count(
                budget.key.partition("/")[0], budget.key, by
            ),
            "VolumeAttachment": lambda attachment, by: self.node_attachments.count(attachment.node, attachment.key, by),
            **{engine.kind: partial(self._index_policy, engine.kind) for engine in ENGINES},
        }

    def table(self, kind: Kind[R]) -> dict[str, R]:
        """Return a kind's records by key."""
        return self.tables[kind.name]

    def fill(self, pods: Sequence[Pod], requested: Mapping[str, dict[str, int]]) -> None:
        """Restore bound pods that have no claim, at a fraction of what `put` would take.

        `requested` has each node's total, with that of the other pods, which must be in the cluster.
        """
        for node, amounts in requested.items():
            self.node_infos.setdefault(node, NodeInfo()).requested = amounts
        table, infos, add = self.pods, self.node_infos, self.pod_index.add
        for pod in pods:
            table[pod.key] = infos[pod.node].pods[pod.key] = pod
            add(pod, pod.node)

    def node_info(self, name: str) -> NodeInfo:
        """Return what is on the node. For an unknown node that is nothing."""
        return self.node_infos.get(name, _EMPTY_NODE)

    def apply(self, change: Change) -> None:
        """Make the change for good, and log it."""
        if change.kind == "Node":
            self.node_sets.drop_unused()
        self.put(change.kind, change.key, change.new)
        self.changes.add(change, is_relisting=self.watches.is_rebuilding)

    def fork(self) -> "Fork":
        """Return a `with` block whose edits are made to this very cluster, and reverted at its end."""
        return Fork(self)

    def undo_until(self, changes: Iterable[Change], holds: Callable[[], object]) -> Change | None:
        """Return the change just before which the condition held. They come newest first, and are undone in turn."""
        with self.fork() as fork:
            for change in changes:
                fork.undo(change)
                if holds():
                    return change
        return None

    def undo_each(self, changes: Iterable[Change], holds: Callable[[Change], object]) -> Change | None:
        """Return the first change without which the condition holds. Each is undone alone, as if it had been missed."""
        for change in changes:
            with self.fork() as fork:
                fork.undo(change, keep_successor=True)
                if holds(change):
                    return change
        return None

    def known_since(self, kinds: Collection[str]) -> int | None:
        """Return from when on every change to these kinds is in the log. None while one of them is blind."""
        watched = self.watches.clear_since(kinds)
        return None if watched is None else max(watched, self.changes.complete_since(kinds))

    def put(self, kind: str, key: str, record: AnyRecord | None) -> None:
        table = self.tables[kind]
        moving = self.pods.get(key) if kind == ASSUMED_POD else None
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
            self._after_node(key)

    def amend(self, kind: str, record: AnyRecord) -> None:
        """Take a version that differs only in fields that no filter reads.

        No index goes by them, so it is no change.
        """
        key = record.key
        self.tables[kind][key] = record
        if isinstance(record, Pod):
            for pods in (self.pending, self.node_info(self.node_of(record)).pods):
                if key in pods:
                    pods[key] = record
        elif kind == "Node" and self._score_index:
            self._score_index.node_changed()

    @property
    def score_index(self) -> ScoreIndex:
        if self._score_index is None:
            self._score_index = ScoreIndex(self.nodes)
            for node, info in self.node_infos.items():
                self._score_index.count(info.pods.values(), node, 1)
        return self._score_index

    def budgets_covering(self, pod: Pod) -> list[Budget]:
        budgets = (self.budgets[key] for key in sorted(self._budgets_in.get(pod.namespace, ())))
        return [budget for budget in budgets if matches(budget.selector, pod.labels)]

    def is_protected_by_budget(self, pod: Pod) -> bool:
        """Return whether the pod is ready, and a budget that covers it allows no disruption."""
        return pod.ready and any(budget.disruptions_allowed < 1 for budget in self.budgets_covering(pod))

    def node_of(self, pod: Pod) -> str:
        """Return the node that counts the pod: the one that it is bound to, or assumed on."""
        if pod.finished:
            return ""
        if pod.node or pod.key not in self.assumed_pods:
            return pod.node
        return self.assumed_pods[pod.key].node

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
        info = self.node_infos.get(node) or self.node_infos.setdefault(node, NodeInfo())
        if by > 0:
            info.add_pod(pod)
            self.pod_index.add(pod, node)
        else:
            info.remove_pod(pod)
            self.pod_index.remove(pod, node)
            if not info.pods and node not in self.nodes:
                del self.node_infos[node]
        if pod.resources.unknown_field:
            self.undercounted.count(node, pod.key, by)
        self.free_resources.update(node, may_have_grown=by < 0)
        if self._score_index:
            self._score_index.count((pod,), node, by)

    def _after_node(self, name: str) -> None:
        node, info = self.nodes.get(name), self.node_infos.setdefault(name, NodeInfo())
        info.allocatable = node.allocatable if node else {}
        if not (node or info.pods):
            del self.node_infos[name]
        self.topologies.update(name, node)
        self.node_sets.update(name, node)
        self.free_resources.update(name)

    def _index_node(self, node: Node, by: int) -> None:
        bump(self.kubelet_versions, node.kubelet_version, by)
        if is_started_by_autoscaler(node):
            bump(self.starting_nodes, node.key, by)
        if self._score_index:
            self._score_index.node_changed()

    def _index_policy(self, kind: str, policy: Policy, by: int) -> None:
        self.policies_in.count((kind, policy.key.rpartition("/")[0]), policy.key, by)

    def _index_volume(self, volume: Volume, by: int) -> None:
        if volume.claim:
            self.reserved_volumes.count(volume.claim, volume.key, by)
        else:
            self.unclaimed_volumes.count(volume, by)


class Fork:
    """Edits to a cluster that last until the end of a `with` block. Forks may be nested."""

    def __init__(self, cluster: ClusterState) -> None:
        self.cluster = cluster
        self._edits: list[Change] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for edit in reversed(self._edits):
            self.cluster.put(edit.kind, edit.key, edit.old)

    @property
    def touched_nodes(self) -> set[str]:
        """The nodes that were edited, or whose pods were."""
        return {name for edit in self._edits for name in edit.nodes}

    def put(self, kind: str, key: str, record: AnyRecord | None) -> None:
        """Create or replace an object. None removes it."""
        self._edits.append(Change(0, kind, key, self.cluster.tables[kind].get(key), record))
        self.cluster.put(kind, key, record)

    def put_pod(self, pod: Pod) -> None:
        self.put("Pod", pod.key, pod)

    def put_node(self, node: Node) -> None:
        self.put("Node", node.key, node)

    def remove(self, kind: str, *keys: str) -> None:
        """Remove those of the objects that exist, and nothing else."""
        for key in keys:
            if key in self.cluster.tables[kind]:
                self.put(kind, key, None)

    def remove_pod(self, key: str) -> None:
        """Remove a pod as its deletion would, which also frees its devices."""
        if pod := self.cluster.pods.get(key):
            for claim_key, claim in self.cluster.devices.released_claims(pod).items():
                self.put("ResourceClaim", claim_key, claim)
        self.remove(ASSUMED_POD, key)
        self.remove("Pod", key)

    def unbind(self, pod: Pod) -> Pod:
        """Take the pod off its node, if it has one, and return it as it was before, for a scheduling cycle."""
        if self.cluster.node_of(pod):
            self.remove_pod(pod.key)
        return replace(pod, node="", finished=False)

    def undo(self, change: Change, *, keep_successor: bool = False) -> None:
        """Put the object back as it was before the change.

        With `keep_successor`, a later pod of the same name stays. The scheduler holds pods by uid, so if it misses a
        deletion, a StatefulSet's pod can be kept out by its own predecessor.
        """
        old = change.old
        if keep_successor and isinstance(old, Pod) and self.cluster.pods.get(old.key, old).uid != old.uid:
            self.put_pod(replace(old, key=f"{old.key} (earlier)"))
        else:
            self.put(change.kind, change.key, old)
