"""Keeps the record of who preempted whom, which detectors, `why` and SQL read.

The victim's condition says that it was preempted, from Kubernetes 1.26. The scheduler's Event names the preemptor, but
may be missing from a file, and may be repeated while the victim terminates.
"""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from streams.api.event import Notice
from streams.api.pod import Pod
from streams.cache.changes import LOOK_BACK, Change
from streams.cache.workloads import workload_of
from streams.framework.cycle import SchedulingCycle
from streams.plugins.node_resources_fit import NodeResourcesFit
from streams.projections.context import Subscriber
from streams.projections.notifications import Listener
from streams.rows import PreemptionRow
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


class State(Struct):
    victims: dict[str, Victim] = {}  # by uid


class Preemptions(Subscriber[State]):
    name = "preemptions"
    state_type = State
    kinds = ("Pod",)

    def row_of(self, pod: Pod) -> PreemptionRow | None:
        victim = self.state.victims.get(pod.uid)
        return victim.row if victim else None

    def on_change(self, change: Change) -> None:
        old, new, victims = change.old, change.new, self.state.victims
        if not isinstance(old, Pod) or (isinstance(new, Pod) and not new.terminating):
            return
        pod = new if isinstance(new, Pod) else old
        if pod.uid in victims:
            if new is None and victims[pod.uid].row.preemptor:
                self.set_timer(self.context.now + _LATEST_EVENT, pod.uid)
        elif pod.preempted and not old.terminating:
            self.context.rows.append(self._remember(pod, running=old).row)

    def on_notice(self, notice: Notice, is_listed: bool) -> None:
        if notice.topic != "preempted":
            return
        named, victim = notice.preemptor, self.state.victims.get(notice.pod.uid)
        if victim is None and not is_listed and (pod := self._find(notice.pod.key, notice.pod.uid)):
            is_running = pod is self.cluster.pods.get(pod.key) and not pod.terminating
            victim = self._remember(pod, notice.node, running=pod if is_running else None)
        if victim is None:
            self.context.rows.append(self._row_from(notice))
        elif named is None:
            self.context.rows.append(victim.row)
        elif not victim.row.is_reported:
            preemptor = self._find(named.key, named.uid) if named.kind in ("Pod", "") else None
            self._attribute(victim, named.key, preemptor, is_reported=True)

    def on_timer(self, key: str) -> None:
        victim, now = self.state.victims[key], self.context.now
        if victim.row.preemptor is None and (nominee := self._only_nominee(victim)):
            self._attribute(victim, nominee.key, nominee, is_reported=False)
        pod = self.cluster.pods.get(victim.pod.key)
        if (pod is not None and pod.uid == key) or now < victim.row.preempted + _LATEST_EVENT:
            self.set_timer(now + _LATEST_EVENT, key)
        else:
            del self.state.victims[key]

    def _remember(self, pod: Pod, node: str = "", *, running: Pod | None) -> Victim:
        """Note a victim. `running` is the pod as it was, unless its budget may already count it as lost."""
        now, workload = self.context.now, workload_of(self.cluster, pod)
        row = PreemptionRow(now, pod.node or node or None, pod.key, pod.uid, workload, pod.spec.priority)
        row = replace(row, past_budget=running is not None and self.cluster.is_protected_by_budget(running))
        victim = self.state.victims[pod.uid] = Victim(pod, row)
        self.set_timer(now + LOOK_BACK, pod.uid)
        return victim

    def _row_from(self, notice: Notice) -> PreemptionRow:
        """Return the row for a preemption that happened out of view."""
        named, time = notice.preemptor, notice.time or self.context.now
        row = PreemptionRow(time, notice.node or None, notice.pod.key, notice.pod.uid, is_reported=True)
        if pod := self._current(notice.pod.key, notice.pod.uid):
            row = replace(row, victim_workload=workload_of(self.cluster, pod), victim_priority=pod.spec.priority)
        if named and (preemptor := self._current(named.key, named.uid)):
            row = replace(row, preemptor_priority=preemptor.spec.priority)
        return replace(row, preemptor=named.key if named else None)

    def _attribute(self, victim: Victim, key: str, preemptor: Pod | None, *, is_reported: bool) -> None:
        is_news = victim.row.preemptor != key
        victim.row = replace(victim.row, preemptor=key, is_reported=is_reported)
        if is_news:
            priority, needed = (preemptor.spec.priority, self._needed(preemptor, victim)) if preemptor else (None, None)
            victim.row = replace(victim.row, preemptor_priority=priority, needed=needed)
        self.context.rows.append(victim.row)
        if is_news:
            self.context.notify(Listener.on_preemption, victim.row)

    def _needed(self, preemptor: Pod, victim: Victim) -> str | None:
        cluster, node = self.cluster, self.cluster.nodes.get(victim.row.node or "")
        if node is None:
            return None
        needs: list[str] = []
        running = replace(victim.pod, node=node.key, terminating=False, finished=False)
        with cluster.fork() as fork:
            fork.remove("Pod", preemptor.key)
            fork.put_pod(running)
            for plugin in SchedulingCycle(replace(preemptor, node=""), cluster).filters:
                if plugin.yields_to_preemption and (obstacles := plugin.obstacles(node)):
                    needs += obstacles if isinstance(plugin, NodeResourcesFit) else [plugin.name]
        return " and ".join(_NEEDS.get(need, need) for need in needs) or None

    def _only_nominee(self, victim: Victim) -> Pod | None:
        """Return the pod of higher priority that was then nominated for the victim's node, if there was just one."""
        row, cluster = victim.row, self.cluster
        if self.context.now > row.preempted + LOOK_BACK:
            return None
        pods = [
            *self._versions_since(row.preempted),
            *(cluster.pods[key] for key in cluster.nominees.get(row.node or "", ())),
        ]
        nominees = {
            pod.uid: pod for pod in pods if pod.nominated == row.node and pod.spec.priority > victim.pod.spec.priority
        }
        return nominees.popitem()[1] if len(nominees) == 1 else None

    def _current(self, key: str, uid: str) -> Pod | None:
        pod = self.cluster.pods.get(key)
        return pod if pod and uid in ("", pod.uid) else None

    def _find(self, key: str, uid: str) -> Pod | None:
        """Return a pod, even one that has just gone."""
        gone = (pod for pod in self._versions_since(self.context.now - _LATEST_EVENT) if pod.uid == uid)
        return self._current(key, uid) or next(gone, None)

    def _versions_since(self, time: int) -> Iterator[Pod]:
        """Yield the versions of pods that have been replaced or deleted since then."""
        return (change.old for change in self.cluster.changes.since(time, ["Pod"]) if isinstance(change.old, Pod))
