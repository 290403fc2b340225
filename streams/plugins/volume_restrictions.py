"""Two pods on a node may not write one inline disk, and a ReadWriteOncePod claim serves one pod in the cluster."""

from collections.abc import Sequence

from streams.api.node import Node
from streams.api.pod import Pod
from streams.api.storage.common import Disk
from streams.cache.changes import Change
from streams.plugins.interface import CycleState, Filter
from streams.verdicts import Reason
from streams.wording import name_some

_RESTRICTED = ("awsElasticBlockStore", "gcePersistentDisk", "iscsi", "rbd")
_EXCLUSIVE = "the ReadWriteOncePod claim"

Conflict = tuple[str, list[str]]  # what is in use, and by which pods


def _conflict(mine: Disk, theirs: Disk) -> bool:
    if (mine.type, mine.id) != (theirs.type, theirs.id):
        return False
    if mine.type == "awsElasticBlockStore":  # it cannot be shared even for reading
        return True
    if mine.type == "rbd" and set(mine.monitors).isdisjoint(theirs.monitors):
        return False
    return mine.type in _RESTRICTED and not (mine.read_only and theirs.read_only)


class VolumeRestrictions(Filter[Conflict]):
    name = "VolumeRestrictions"
    phrases = (r"node\(s\) had no available disk", r"node.* PersistentVolumeClaim with .*ReadWriteOncePod.*")
    local = True
    yields_to_preemption = True

    @classmethod
    def applies(cls, state: CycleState) -> bool:
        return bool(state.pod.claims or state.pod.disks)

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        self.reads = ("Node", "Pod", "PersistentVolumeClaim") if self.pod.claims else ("Node", "Pod")
        # With no inline disk to check, the scheduler skips the plugin before it has looked at nominated pods.
        self._sees_nominated_claims = any(disk.type in _RESTRICTED for disk in self.pod.disks)
        claims = self.cluster.claims
        self._exclusive = [
            key for key in self.pod.claims if key in claims and "ReadWriteOncePod" in claims[key].access_modes
        ]

    def obstacles(self, node: Node) -> list[Conflict]:
        cluster = self.cluster
        uses = [
            (
                f"the disk {disk.id}",
                [p.key for p in self.state.neighbours(node.key) if any(_conflict(disk, d) for d in p.disks)],
            )
            for disk in self.pod.disks
        ]
        for claim in self._exclusive:
            users = [
                key for key in cluster.claim_users.get(claim, ()) if cluster.node_of(cluster.pods[key]) in cluster.nodes
            ]
            if self._sees_nominated_claims:
                users += [nominee.key for nominee in self.state.nominees(node.key) if claim in nominee.claims]
            uses.append((f"{_EXCLUSIVE} {claim}", users))
        return [use for use in uses if use[1]]

    def minds(self, other: Pod) -> bool:
        return bool((self.pod.disks and other.disks) or (self._exclusive and other.claims))

    def obstacles_without(self, node: Node, gone: Sequence[Pod]) -> list[Conflict]:
        keys, conflicts = {other.key for other in gone}, self.obstacles(node)
        claims = [conflict for conflict in conflicts if conflict[0].startswith(_EXCLUSIVE)]
        left = [conflict for conflict in conflicts if conflict not in claims and not keys.issuperset(conflict[1])]
        if not (claims and self.state.behaviour.exclusive_claims_can_be_preempted):
            return left + claims
        # The scheduler counts the claims that are in use, and takes one off for each evicted user. It knows those by
        # the claim's name alone, whatever their namespace.
        cluster, names = self.cluster, {key.partition("/")[2] for key in self._exclusive}

        def uses(pods: Sequence[Pod]) -> int:
            return sum(key.partition("/")[2] in names for pod in pods for key in pod.claims)

        in_use = sum(
            any(cluster.node_of(cluster.pods[user]) in cluster.nodes for user in cluster.claim_users.get(key, ()))
            for key in set(self._exclusive)
        )
        return left + claims if in_use + uses(self.state.nominees(node.key)) > uses(gone) else left

    def describe(self, obstacle: Conflict, node: Node) -> Reason:
        what, holders = obstacle
        return Reason(self.name, f"{what} is in use", f"stop {name_some(holders)}", holders=tuple(sorted(holders)))

    def is_affected_by(self, change: Change) -> bool:
        return change.key in self.pod.claims
