"""The pods that were scheduled to a node need more volumes than their CSI driver can attach there."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from msgspec import field

from streams.detection.causes import cause_of
from streams.detection.journal import Entry
from streams.detection.lasting_fault import Episode, EpisodeMemory, LastingFault
from streams.detection.open_findings import Draft
from streams.detection.past_states import is_binding
from streams.fit import Subject
from streams.fit.filter import name_some
from streams.fit.node_volume_limits import NodeVolumeLimits
from streams.kinds.csi_node import CSINode
from streams.kinds.pod import Pod
from streams.state import Change
from streams.state.cluster import NO_LOAD
from streams.timestamps import format_clock

_BINDINGS_TOLD = 10


class Memory(EpisodeMemory):
    unscheduled: set[str] = field(default_factory=set)  # pods with volumes that were created with their node


class Excess(NamedTuple):
    driver: str
    needed: int
    limit: int
    pods: list[Pod]


class VolumeOvercommit(LastingFault[Memory]):
    """Its keys are nodes."""

    name = finding_kind = "volume-overcommit"
    memory_type = Memory
    kinds = ("Pod", "Node", "CSINode", "PersistentVolumeClaim")
    reads = (*kinds, "PersistentVolume")

    def on_change(self, change: Change) -> None:
        record, state = change.new or change.old, self.state
        if isinstance(record, Pod):
            if not (record.node and (record.claims or record.disks)):
                return
            if change.new is None:
                self.memory.unscheduled.discard(record.key)
            elif change.old is None and not change.listed:
                self.memory.unscheduled.add(record.key)
            nodes = {record.node}
        elif change.kind == "PersistentVolumeClaim":
            nodes = {state.pods[key].node for key in state.claim_users.get(change.key, ())}
        elif change.kind == "CSINode" or not (change.old and change.new):
            nodes = {change.key}
        else:
            return
        if self.context.visibility.clear_since(self.reads) is not None:
            for node in sorted(nodes):
                self.review(node)

    def on_visible(self, kinds: Collection[str]) -> None:
        if not set(kinds).isdisjoint(self.reads) and self.context.visibility.clear_since(self.reads) is not None:
            for node in sorted(self.state.csi_nodes):
                self.review(node)
            super().on_visible(kinds)

    def ending(self, key: str) -> str | None:
        if key not in self.state.nodes:
            return "The node was deleted."
        return None if self._excess(key) else "The node is within its limit again."

    def _excess(self, node: str) -> Excess | None:
        csi_node = self.state.csi_nodes.get(node)
        limits = {name: limit for name, limit in csi_node.limits.items() if limit is not None} if csi_node else {}
        if not limits:
            return None
        pods = [
            pod
            for pod in self.state.loads.get(node, NO_LOAD).pods.values()
            if (pod.claims or pod.disks) and pod.node and not pod.terminating and pod.key not in self.memory.unscheduled
        ]
        if sum(len(pod.claims) + len(pod.disks) for pod in pods) <= min(limits.values()):
            return None
        volumes_of = NodeVolumeLimits(Subject(pods[0], self.state, self.context.setup)).volumes_of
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
        self.report(key, draft, None, self.state.nodes[key].uid or key)

    def _bindings(self, excess: Excess) -> list[Entry]:
        uids = {pod.uid for pod in excess.pods}
        changes = self.context.change_log.newest_first("Pod")
        bindings = [each for each in changes if each.new and each.new.uid in uids and is_binding(each)]
        return [(each.time, cause_of(each).sentence) for each in bindings[:_BINDINGS_TOLD] if not each.listed]

    def _limit_change(self, node: str, driver: str, time: int) -> Change | None:
        """The one that took the node past its limit at that time, if one did."""
        for change in self.context.change_log.newest_first("CSINode"):
            is_then = (change.key, change.time) == (node, time) and not change.listed
            if is_then and _limit(change.old, driver) != _limit(change.new, driver):
                return change
        return None


def _limit(csi_node: object, driver: str) -> int | None:
    return csi_node.limits.get(driver) if isinstance(csi_node, CSINode) else None
