"""Finds the recent change that keeps a pod pending, by undoing changes until the pod fits."""

from typing import NamedTuple

from streams.detection.causes import Cause, cause_of
from streams.detection.change_log import ChangeLog
from streams.fit import Subject, filters_for, kinds_read
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.simulation import Simulation
from streams.simulation.nodes import with_change_undone
from streams.simulation.placing import first_fitting_node
from streams.state import Change
from streams.timestamps import MINUTE, parse_time

# Before a pod's creation. Any lost node would have had room, so only one that was lost just then is to blame.
_LOOK_BACK_FOR_EDITS = 24 * 60 * MINUTE
_LOOK_BACK_FOR_LOST_NODES = 2 * MINUTE
_GROUPS_TRIED = 20
_SAME_OPERATION = 2 * MINUTE
# Controllers write these as a matter of course, so there is nothing to take back.
_NOBODY_DECIDES = frozenset(
    {"Pod", "PersistentVolumeClaim", "PersistentVolume", "VolumeAttachment", "CSIStorageCapacity", "ResourceClaim"}
)


class Culprit(NamedTuple):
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

    def undo(self, simulation: Simulation) -> None:
        for change in self.changes:
            undo(simulation, change)


def undo(simulation: Simulation, change: Change) -> None:
    old, new, current = change.old, change.new, simulation.state.tables[change.kind].get(change.key)
    if isinstance(old, Node) and isinstance(new, Node) and current:
        simulation.put_node(with_change_undone(current, old, new))
    else:
        simulation.put(change.kind, change.key, old)


def find_culprit(subject: Subject, log: ChangeLog, now: int) -> Culprit | None:
    """The latest change without which the pod, which fits nowhere, would fit."""
    for culprit in _suspects(subject, log, now)[:_GROUPS_TRIED]:
        with Simulation(subject.state, subject.setup) as simulation:
            culprit.undo(simulation)
            # Only the spread of other pods makes one node's change matter to another.
            among = culprit.nodes if culprit.nodes and not subject.pod.rules.spread else None
            if first_fitting_node(simulation.subject(subject.pod), among):
                return culprit
    return None


def _suspects(subject: Subject, log: ChangeLog, now: int) -> list[Culprit]:
    created = min(parse_time(subject.pod.created), now) if subject.pod.created else now
    kinds = sorted(kinds_read(filters_for(subject)) - _NOBODY_DECIDES)
    groups: list[Culprit] = []
    latest: dict[tuple[str, str], Culprit] = {}
    for change in log.newest_first(*kinds):
        if change.time < created - _LOOK_BACK_FOR_EDITS:
            break
        if not _still_holds(subject, change) or not _may_be_to_blame(subject.pod, change, created):
            continue
        sort = (change.kind, cause_of(change).what)
        if sort not in latest or latest[sort].changes[-1].time - change.time > _SAME_OPERATION:
            latest[sort] = Culprit([])
            groups.append(latest[sort])
        latest[sort].changes.append(change)
    return groups


def _still_holds(subject: Subject, change: Change) -> bool:
    current = subject.state.tables[change.kind].get(change.key)
    if isinstance(change.old, Node) and isinstance(change.new, Node) and current:
        return bool(current.uid == change.new.uid and with_change_undone(current, change.old, change.new) != current)
    return bool(current == change.new)


def _may_be_to_blame(pod: Pod, change: Change, created: int) -> bool:
    if change.kind != "Node":
        return True
    if not isinstance(change.old, Node):  # taking a new node away is no remedy
        return False
    if not isinstance(change.new, Node):
        return change.time >= created - _LOOK_BACK_FOR_LOST_NODES
    # A taint named after a resource, such as a GPU, is there to keep other pods off.
    reserved_for = {taint.key for taint in change.new.taints} & change.new.allocatable.keys()
    return not reserved_for or not reserved_for.isdisjoint(pod.footprint.requests)
