"""Steps back through the latest changes to find the one since which a pod has fitted without a break."""

from collections.abc import Iterable
from itertools import chain

from streams.api.pod import Pod
from streams.cache.changes import ASSUMED_POD, Change
from streams.cache.cluster import ClusterState
from streams.framework.binding import is_queued
from streams.framework.cycle import SchedulingCycle
from streams.projections.pending_pods.equivalence_class import EquivalenceClass
from streams.projections.pending_pods.tracker import FitTracker, placements_of
from streams.registry import IRRELEVANT_TO_FIT


class _Batch:
    """A group of pods that were alike at every step so far, and a node that they fitted."""

    def __init__(self, pod: Pod, pod_class: EquivalenceClass | None, feasible_node: str) -> None:
        self.pod = pod
        self.pod_class = pod_class  # None once the pod has been taken back to an earlier version of itself
        self.feasible_node = feasible_node
        self.counts_pods = pod_class is None or pod_class.counts_pods
        self.keys: list[str] = []

    def drop(self, key: str, cluster: ClusterState) -> None:
        self.keys.remove(key)
        if self.keys and key == self.pod.key:
            self.pod = cluster.pods[self.keys[0]]


def _pods_altered(change: Change, cluster: ClusterState) -> list[str]:
    return [change.key] if change.kind in ("Pod", ASSUMED_POD) else cluster.devices.users_of(change.old, change.new)


def find_enabling_changes(
    tracker: FitTracker, cluster: ClusterState, keys: Iterable[str], since: int
) -> dict[str, Change]:
    """Return, for each of the pods that have just come to fit, the change that made it schedulable.

    Changes are undone, newest first, until the pod has no feasible node. Only nodes that changed after `since` are
    checked, unless inter-pod affinity or topology spread applies to the pod.
    """
    by_class: dict[EquivalenceClass, _Batch] = {}
    for key in keys:
        pod_class = tracker.class_of[key]
        by_class.setdefault(pod_class, _Batch(cluster.pods[key], pod_class, pod_class.feasible_node or "")).keys.append(
            key
        )
    batches, found = list(by_class.values()), {}
    batch_of = {key: batch for batch in batches for key in batch.keys}
    changes = [change for change in cluster.changes.since(since) if change.kind not in IRRELEVANT_TO_FIT]
    touched = {name for change in changes for name in change.nodes}
    touched.update(name for change in changes for name in cluster.devices.nodes_reached(change.old, change.new) or ())
    touched.update(assumed.node for assumed in cluster.assumed_pods.values())
    with cluster.fork() as fork:
        for change in changes:
            fork.undo(change)
            for key in _pods_altered(change, cluster):
                if own := batch_of.pop(key, None):
                    own.drop(key, cluster)
                    if key in cluster.pending and is_queued(cluster.pending[key], cluster):
                        batch_of[key] = _Batch(cluster.pods[key], None, own.feasible_node)
                        batch_of[key].keys.append(key)
                        batches.append(batch_of[key])
                        touched.add(own.feasible_node)
                    else:
                        found[key] = change
            affected = _affected(batches, change, tracker, cluster)
            for batch in affected:
                if batch.keys and not _still_fits(batch, touched, cluster):
                    for key in batch.keys:
                        found[key] = change
                        del batch_of[key]
                    batch.keys = []
            if not batch_of:
                break
            if affected:
                batches = [batch for batch in batches if batch.keys]
    return found


def _affected(batches: list[_Batch], change: Change, tracker: FitTracker, cluster: ClusterState) -> list[_Batch]:
    """Return the batches whose feasible node the change may have made so."""
    if change.kind not in ("Pod", ASSUMED_POD):
        return batches
    holds = [placement for placement in placements_of(cluster, change) if placement]
    related = {pod_class for pod, _, _ in holds for pod_class in tracker.classes_affected_by(pod)}
    nodes = [node for _, node, _ in holds]
    return [
        batch
        for batch in batches
        if batch.pod_class is None or batch.pod_class in related or batch.feasible_node in nodes
    ]


def _still_fits(batch: _Batch, touched: set[str], cluster: ClusterState) -> bool:
    cycle = SchedulingCycle(batch.pod, cluster)
    others = cycle.feasible_nodes(None if batch.counts_pods else touched)
    if node := next(chain(cycle.feasible_nodes([batch.feasible_node]), others), None):
        batch.feasible_node = node.key
    return node is not None
