"""Keeps the record of who preempted whom. It raises no finding: other detectors, `why` and SQL read the record.

The victim's condition says that it was preempted, from Kubernetes 1.26. The scheduler's Event names the preemptor, but
may be missing from a file, and may be repeated while the victim terminates.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from streams.detection.detector import Detector
from streams.fit import Subject, filters_for
from streams.fit.node_resources_fit import NodeResourcesFit
from streams.kinds.event import Notice
from streams.kinds.pod import Pod
from streams.rows.preemption import PreemptionRow
from streams.state import Change
from streams.state.cluster import LOOK_BACK
from streams.state.workloads import workload_of
from streams.timestamps import MINUTE

_LATEST_EVENT = MINUTE  # after its victim has gone
_NEEDS = {
    "pods": "a pod slot",
    "NodePorts": "a host port",
    "InterPodAffinity": "a place that anti-affinity allows",
    "PodTopologySpread": "a place that its spread constraint allows",
    "VolumeRestrictions": "its volume",
    "NodeVolumeLimits": "a volume slot",
    "DynamicResources": "a device",
}


class Victim(Struct):
    pod: Pod
    row: PreemptionRow


class Memory(Struct):
    victims: dict[str, Victim] = {}  # by uid


class Preemptions(Detector[Memory]):
    name = "preemptions"
    memory_type = Memory
    kinds = ("Pod",)

    def connect(self, detectors: Mapping[str, Detector[Any]]) -> None:
        self.listeners: list[Callable[[PreemptionRow], None]] = []  # told when a victim's preemptor becomes known

    def row_of(self, pod: Pod) -> PreemptionRow | None:
        victim = self.memory.victims.get(pod.uid)
        return victim.row if victim else None

    def on_change(self, change: Change) -> None:
        old, new, victims = change.old, change.new, self.memory.victims
        if not isinstance(old, Pod) or (isinstance(new, Pod) and not new.terminating):
            return
        pod = new if isinstance(new, Pod) else old
        if pod.uid in victims:
            if new is None and victims[pod.uid].row.preemptor:
                self.wake_at(self.context.now + _LATEST_EVENT, pod.uid)
        elif pod.preempted and not old.terminating:
            self.context.rows.append(self._remember(pod).row)

    def on_notice(self, notice: Notice, is_listed: bool) -> None:
        if notice.topic != "preempted":
            return
        named, victim = notice.preemptor, self.memory.victims.get(notice.pod.uid)
        if victim is None and not is_listed and (pod := self._find(notice.pod.key, notice.pod.uid)):
            victim = self._remember(pod, notice.node)
        if victim is None:
            self.context.rows.append(self._row_from(notice))
        elif named is None:
            self.context.rows.append(victim.row)
        elif not victim.row.is_reported:
            preemptor = self._find(named.key, named.uid) if named.kind in ("Pod", "") else None
            self._attribute(victim, named.key, preemptor, is_reported=True)

    def on_deadline(self, key: str) -> None:
        victim, now = self.memory.victims[key], self.context.now
        if victim.row.preemptor is None and (nominee := self._only_nominee(victim)):
            self._attribute(victim, nominee.key, nominee, is_reported=False)
        pod = self.state.pods.get(victim.pod.key)
        if (pod is not None and pod.uid == key) or now < victim.row.preempted + _LATEST_EVENT:
            self.wake_at(now + _LATEST_EVENT, key)
        else:
            del self.memory.victims[key]

    def _remember(self, pod: Pod, node: str = "") -> Victim:
        now, workload = self.context.now, workload_of(self.state, pod)
        row = PreemptionRow(now, pod.node or node or None, pod.key, pod.uid, workload, pod.rules.priority)
        victim = self.memory.victims[pod.uid] = Victim(pod, row)
        self.wake_at(now + LOOK_BACK, pod.uid)
        return victim

    def _row_from(self, notice: Notice) -> PreemptionRow:
        """For a preemption that happened out of view."""
        named, time = notice.preemptor, notice.time or self.context.now
        row = PreemptionRow(time, notice.node or None, notice.pod.key, notice.pod.uid, is_reported=True)
        if pod := self._current(notice.pod.key, notice.pod.uid):
            row = replace(row, victim_workload=workload_of(self.state, pod), victim_priority=pod.rules.priority)
        if named and (preemptor := self._current(named.key, named.uid)):
            row = replace(row, preemptor_priority=preemptor.rules.priority)
        return replace(row, preemptor=named.key if named else None)

    def _attribute(self, victim: Victim, key: str, preemptor: Pod | None, *, is_reported: bool) -> None:
        is_news = victim.row.preemptor != key
        victim.row = replace(victim.row, preemptor=key, is_reported=is_reported)
        if is_news:
            priority, needed = (
                (preemptor.rules.priority, self._needed(preemptor, victim)) if preemptor else (None, None)
            )
            victim.row = replace(victim.row, preemptor_priority=priority, needed=needed)
        self.context.rows.append(victim.row)
        for listener in self.listeners if is_news else ():
            listener(victim.row)

    def _needed(self, preemptor: Pod, victim: Victim) -> str | None:
        state, node = self.state, self.state.nodes.get(victim.row.node or "")
        if node is None:
            return None
        needs: list[str] = []
        running = replace(victim.pod, node=node.key, terminating=False, finished=False)
        with state.supposing("Pod", {preemptor.key: None, running.key: running}):
            for each in filters_for(Subject(replace(preemptor, node=""), state, self.context.setup)):
                if each.yields_to_preemption and (obstacles := each.obstacles(node)):
                    needs += obstacles if isinstance(each, NodeResourcesFit) else [each.name]
        return " and ".join(_NEEDS.get(need, need) for need in needs) or None

    def _only_nominee(self, victim: Victim) -> Pod | None:
        """The pod of higher priority that was nominated for the victim's node at the time, if there was just one."""
        row, state = victim.row, self.state
        if self.context.now > row.preempted + LOOK_BACK:
            return None
        pods = [
            *self._versions_since(row.preempted),
            *(state.pods[key] for key in state.nominees.get(row.node or "", ())),
        ]
        nominees = {
            pod.uid: pod for pod in pods if pod.nominated == row.node and pod.rules.priority > victim.pod.rules.priority
        }
        return nominees.popitem()[1] if len(nominees) == 1 else None

    def _current(self, key: str, uid: str) -> Pod | None:
        pod = self.state.pods.get(key)
        return pod if pod and uid in ("", pod.uid) else None

    def _find(self, key: str, uid: str) -> Pod | None:
        """Also a pod that has just gone."""
        gone = (pod for pod in self._versions_since(self.context.now - _LATEST_EVENT) if pod.uid == uid)
        return self._current(key, uid) or next(gone, None)

    def _versions_since(self, time: int) -> Iterator[Pod]:
        """Those that have been replaced or deleted since then."""
        changes = takewhile(lambda change: change.time >= time, self.context.change_log.newest_first("Pod"))
        return (change.old for change in changes if isinstance(change.old, Pod))


def preemptions_in(detectors: Mapping[str, Detector[Any]]) -> Preemptions:
    record = detectors[Preemptions.name]
    assert isinstance(record, Preemptions)
    return record
