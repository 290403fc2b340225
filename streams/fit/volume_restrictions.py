"""Two pods on a node may not write one inline disk, and a ReadWriteOncePod claim serves one pod in the cluster."""

from streams.fit.filter import Filter, Subject, name_some
from streams.kinds.node import Node
from streams.kinds.volumes import Disk
from streams.state import Change
from streams.verdicts import Reason

_RESTRICTED = ("awsElasticBlockStore", "gcePersistentDisk", "iscsi", "rbd")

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

    @classmethod
    def applies(cls, subject: Subject) -> bool:
        return bool(subject.pod.claims or subject.pod.disks)

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self.reads = ("Node", "Pod", "PersistentVolumeClaim") if self.pod.claims else ("Node", "Pod")
        # With no inline disk to check, the scheduler skips the plugin before it has looked at nominated pods.
        self._sees_nominated_claims = any(disk.type in _RESTRICTED for disk in self.pod.disks)
        claims = self.state.claims
        self._exclusive = [
            key for key in self.pod.claims if key in claims and "ReadWriteOncePod" in claims[key].access_modes
        ]

    def obstacles(self, node: Node) -> list[Conflict]:
        state = self.state
        uses = [
            (
                f"the disk {disk.id}",
                [p.key for p in self.subject.neighbours(node.key) if any(_conflict(disk, d) for d in p.disks)],
            )
            for disk in self.pod.disks
        ]
        for claim in self._exclusive:
            users = [key for key in state.claim_users.get(claim, ()) if state.node_of(state.pods[key]) in state.nodes]
            if self._sees_nominated_claims:
                users += [nominee.key for nominee in self.subject.nominees(node.key) if claim in nominee.claims]
            uses.append((f"the ReadWriteOncePod claim {claim}", users))
        return [use for use in uses if use[1]]

    def describe(self, obstacle: Conflict, node: Node) -> Reason:
        what, holders = obstacle
        return Reason(self.name, f"{what} is in use", f"stop {name_some(holders)}", holders=tuple(sorted(holders)))

    def concerns(self, change: Change) -> bool:
        return change.key in self.pod.claims
