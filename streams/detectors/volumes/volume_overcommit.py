"""Detects that the pods that were scheduled to a node need more volumes than their CSI driver can attach there."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from msgspec import field

from streams.api.pod import Pod
from streams.api.storage.csi_node import CSINode
from streams.cache.changes import Change
from streams.detectors.sustained_condition import Episode, EpisodeState, SustainedCondition
from streams.plugins.interface import CycleState
from streams.plugins.node_volume_limits import NodeVolumeLimits
from streams.projections.causes import cause_of
from streams.projections.open_findings import Draft
from streams.projections.scheduler_log import Entry
from streams.timestamps import format_clock
from streams.wording import name_some

_BINDINGS_TOLD = 10


class State(EpisodeState):
    unscheduled: set[str] = field(default_factory=set)  # pods with volumes that were created with their node


class Excess(NamedTuple):
    driver: str
    needed: int
    limit: int
    pods: list[Pod]


class VolumeOvercommit(SustainedCondition[State]):
    """The detector of nodes with more volumes than they can attach. Its keys are nodes."""

    name = finding_kind = "volume-overcommit"
    state_type = State
    kinds = ("Pod", "Node", "CSINode", "PersistentVolumeClaim")
    reads = (*kinds, "PersistentVolume")

    def on_change(self, change: Change) -> None:
        record, cluster = change.new or change.old, self.cluster
        if isinstance(record, Pod):
            if not (record.node and (record.claims or record.disks)):
                return
            if change.new is None:
                self.state.unscheduled.discard(record.key)
            elif change.old is None and not change.listed:
                self.state.unscheduled.add(record.key)
            nodes = {record.node}
        elif change.kind == "PersistentVolumeClaim":
            nodes = {cluster.pods[key].node for key in cluster.claim_users.get(change.key, ())}
        elif change.kind == "CSINode" or not (change.old and change.new):
            nodes = {change.key}
        else:
            return
        if self.context.watches.clear_since(self.reads) is not None:
            for node in sorted(nodes):
                self.review(node)

    def on_visible(self, kinds: Collection[str]) -> None:
        if not set(kinds).isdisjoint(self.reads) and self.context.watches.clear_since(self.reads) is not None:
            for node in sorted(self.cluster.csi_nodes):
                self.review(node)
            super().on_visible(kinds)

    def ending(self, key: str) -> str | None:
        if key not in self.cluster.nodes:
            return "The node was deleted."
        return None if self._excess(key) else "The node is within its limit again."

    def _excess(self, node: str) -> Excess | None:
        csi_node = self.cluster.csi_nodes.get(node)
        limits = {name: limit for name, limit in csi_node.limits.items() if limit is not None} if csi_node else {}
        if not limits:
            return None
        pods = [
            pod
            for pod in self.cluster.node_info(node).pods.values()
            if (pod.claims or pod.disks) and pod.node and not pod.terminating and pod.key not in self.state.unscheduled
        ]
        if sum(len(pod.claims) + len(pod.disks) for pod in pods) <= min(limits.values()):
            return None
        volumes_of = NodeVolumeLimits(CycleState(pods[0], self.cluster)).volumes_of
        for driver, needed in sorted(Counter(driver for driver, _ in volumes_of(pods, csi_node)).items()):
            if needed > limits.get(driver, needed):
                users = [pod for pod in pods if driver in dict(volumes_of([pod], csi_node))]
                return Excess(driver, needed, limits[driver], users)
        return None

    def judge(self, key: str, episode: Episode) -> None:
        excess, now = self._excess(key), self.context.now
        assert excess
        count = f"{excess.needed} volumes of {excess.driver} for a limit of {excess.limit}"
        users = name_some(pod.key for pod in excess.pods)
        evidence = [*self._bindings(excess), (now, f"The node still has {count}. They belong to {users}.")]
        why = f"they belong to {users}"
        prevention = "The scheduler counts volumes only against a limit that the node's CSINode already reports."
        if change := self._limit_change(key, excess.driver, episode.since):
            evidence.append((change.time, f"CSINode {key} reported the limit of {excess.limit}."))
            if _limit(change.old, excess.driver) is None:
                why = f"the pods were bound before the driver registered there at {format_clock(change.time)}"
                prevention = "To prevent it, give new nodes a startup taint that stays until the driver has registered."
            else:
                why = f"the limit fell from {_limit(change.old, excess.driver)} at {format_clock(change.time)}"
        draft = Draft(
            self.finding_kind,
            "warning",
            " ".join(sorted(pod.uid for pod in excess.pods)),
            episode.since,
            f"Node {key} has {count}: {why}.",
            f"Delete the pods on {key} that wait for a volume to attach, so that they are placed again. {prevention}",
            evidence,
            node=key,
            recap=f"Node {key} had {count}: {why}.",
            follow_up=f"This node needs nothing more. {prevention}",
        )
        self.report(key, draft, None, self.cluster.nodes[key].uid or key)

    def _bindings(self, excess: Excess) -> list[Entry]:
        uids = {pod.uid for pod in excess.pods}
        changes = self.cluster.changes.since(0, ["Pod"])
        bindings = [change for change in changes if change.new and change.new.uid in uids and change.is_binding]
        return [
            (binding.time, cause_of(binding).sentence) for binding in bindings[:_BINDINGS_TOLD] if not binding.listed
        ]

    def _limit_change(self, node: str, driver: str, time: int) -> Change | None:
        """Return the change that took the node past its limit at that time, if one did."""
        for change in self.cluster.changes.since(0, ["CSINode"]):
            is_then = (change.key, change.time) == (node, time) and not change.listed
            if is_then and _limit(change.old, driver) != _limit(change.new, driver):
                return change
        return None


def _limit(csi_node: object, driver: str) -> int | None:
    return csi_node.limits.get(driver) if isinstance(csi_node, CSINode) else None
