"""Finds the recent change that keeps a pod pending, by undoing changes until the pod fits."""

from typing import NamedTuple

from streams.api.node import Node
from streams.api.node_lifecycle import is_being_removed
from streams.api.pod import Pod
from streams.cache.changes import Change
from streams.cache.cluster import ClusterState, Fork
from streams.explain.node_edits import with_change_undone
from streams.framework.cycle import SchedulingCycle
from streams.plugins.node_resources_fit import NodeResourcesFit
from streams.projections.causes import Cause, cause_of
from streams.registry import READERS
from streams.timestamps import MINUTE, time_or

# Before a pod's creation. Any lost node would have had room, so only one that was lost just then is to blame.
_LOOK_BACK_FOR_EDITS = 24 * 60 * MINUTE
_LOOK_BACK_FOR_LOST_NODES = 2 * MINUTE
_GROUPS_TRIED = 20
_SAME_OPERATION = 2 * MINUTE
# Controllers write these as a matter of course, so there is nothing to take back.
_NOBODY_DECIDES = frozenset(
    {"Pod", "PersistentVolumeClaim", "PersistentVolume", "VolumeAttachment", "CSIStorageCapacity", "ResourceClaim"}
)


class BlockingChange(NamedTuple):
    """One change, or the same change to several objects at about one time."""

    changes: list[Change]  # newest first

    @property
    def cause(self) -> Cause:
        return cause_of(self.changes[-1])

    @property
    def keys(self) -> list[str]:
        return sorted({change.key for change in self.changes})

    @property
    def nodes(self) -> list[str]:
        return self.keys if self.changes[0].kind == "Node" else []

    def undo(self, fork: Fork) -> None:
        for change in self.changes:
            revert(fork, change)


def revert(fork: Fork, change: Change) -> None:
    old, new, current = change.old, change.new, fork.cluster.tables[change.kind].get(change.key)
    if isinstance(old, Node) and isinstance(new, Node) and current:
        fork.put_node(with_change_undone(current, old, new))
    else:
        fork.undo(change)


def find_blocking_change(cycle: SchedulingCycle, now: int) -> BlockingChange | None:
    """Return the latest change without which the pod, which fits nowhere, would fit."""
    pod, cluster = cycle.pod, cycle.cluster
    for blocking in _suspects(cycle, now)[:_GROUPS_TRIED]:
        # Only the spread of other pods makes one node's change matter to another.
        among = blocking.nodes if blocking.nodes and not pod.spec.spread else None
        if among and not _may_free_a_node(cycle, blocking):
            continue
        with cluster.fork() as fork:
            blocking.undo(fork)
            if any(SchedulingCycle(pod, cluster).feasible_nodes(among)):
                return blocking
    return None


def _may_free_a_node(cycle: SchedulingCycle, blocking: BlockingChange) -> bool:
    """Return whether a changed node would have room and pass the static filters. That takes no fork to tell."""
    undone: dict[str, Node] = {}
    for change in blocking.changes:
        old, new, node = change.old, change.new, undone.get(change.key) or cycle.cluster.nodes.get(change.key)
        if not (isinstance(old, Node) and isinstance(new, Node) and node and old.allocatable == new.allocatable):
            return True
        undone[change.key] = with_change_undone(node, old, new)
    filters = [plugin for plugin in cycle.filters if plugin.static or isinstance(plugin, NodeResourcesFit)]
    return any(not any(plugin.obstacles(node) for plugin in filters) for node in undone.values())


def _suspects(cycle: SchedulingCycle, now: int) -> list[BlockingChange]:
    created = min(time_or(cycle.pod.created, now), now)
    kinds = {kind for kind in cycle.reads if kind in READERS} - _NOBODY_DECIDES
    groups: list[BlockingChange] = []
    latest: dict[tuple[str, str], BlockingChange] = {}
    for change in cycle.cluster.changes.since(created - _LOOK_BACK_FOR_EDITS, kinds):
        if change.is_first_sight or not (
            _may_be_to_blame(cycle.pod, change, created) and _still_holds(cycle.cluster, change)
        ):
            continue
        category = (change.kind, cause_of(change).what)
        if category not in latest or latest[category].changes[-1].time - change.time > _SAME_OPERATION:
            latest[category] = BlockingChange([])
            groups.append(latest[category])
        latest[category].changes.append(change)
    return groups


def _still_holds(cluster: ClusterState, change: Change) -> bool:
    current = cluster.tables[change.kind].get(change.key)
    if isinstance(change.old, Node) and isinstance(change.new, Node) and current:
        return bool(current.uid == change.new.uid and with_change_undone(current, change.old, change.new) != current)
    return bool(current == change.new)


def _may_be_to_blame(pod: Pod, change: Change, created: int) -> bool:
    if change.kind != "Node":
        return True
    if not isinstance(change.old, Node):  # taking a new node away is no remedy
        return False
    if is_being_removed(change.new if isinstance(change.new, Node) else change.old):  # that was an autoscaler's plan
        return False
    if not isinstance(change.new, Node):
        return change.time >= created - _LOOK_BACK_FOR_LOST_NODES
    # A taint named after a resource, such as a GPU, is there to keep other pods off.
    reserved_for = {taint.key for taint in change.new.taints} & change.new.allocatable.keys()
    return not reserved_for or not reserved_for.isdisjoint(pod.resources.requests)
