"""Keeps the record of who evicted which pod, which `why`, replay and SQL read. Preemptions have their own.

From Kubernetes 1.26 a pod's DisruptionTarget condition says how it was evicted. It is alike for all callers of the
Eviction API, so only their Events tell them apart. Those may come before or after the pod begins to leave.
"""

from msgspec import Struct

from streams.api.event import Notice
from streams.api.pod import Pod
from streams.api.pod.disruption import BY_EVICTION_API, BY_GARBAGE_COLLECTOR, BY_KUBELET, BY_TAINT, BY_TAINT_OF_DEVICE
from streams.cache.changes import Change
from streams.cache.workloads import workload_of
from streams.projections.context import Subscriber
from streams.rows import Eviction, EvictionRow
from streams.timestamps import MINUTE, SECOND, time_or
from streams.wording import truncated

# cluster-autoscaler writes its Event first, and then tries for two minutes if a budget is in the way.
_EVENT_BEFORE = 3 * MINUTE
_EVENT_AFTER = 10 * SECOND
_MAY_NOT_FOLLOW = ("cluster-autoscaler", "taint-manager")  # their Events say only what they are about to try
_LONGEST_REASON = 200


class State(Struct):
    announced: dict[str, Notice] = {}  # by pod, an Event that came before the pod began to leave


class Evictions(Subscriber[State]):
    name = "evictions"
    state_type = State
    kinds = ("Pod",)

    def on_change(self, change: Change) -> None:
        pod = change.new or change.old
        if isinstance(pod, Pod) and (pod.disruption or pod.key in self.state.announced) and _is_departure(change):
            self._record(change, pod, self.state.announced.pop(pod.key, None))

    def on_notice(self, notice: Notice, is_listed: bool) -> None:
        if notice.topic != "evicted" or notice.evictor == "kubelet":  # the pod's status says all that its Event does
            return
        key, now = notice.pod.key, self.context.now
        time, pod = min(notice.time or now, now), self.cluster.pods.get(key)
        if pod and not _is_about(notice, pod):
            pod = None
        if pod and not _is_leaving(pod):
            if now < time + _EVENT_BEFORE:
                self.state.announced[key] = notice
                self.set_timer(time + _EVENT_BEFORE, key)
            return
        for change in self.cluster.changes.since(time - _EVENT_AFTER, ["Pod"]) if not is_listed else ():
            left = change.new or change.old
            if change.key == key and isinstance(left, Pod) and _is_about(notice, left) and _is_departure(change):
                self._record(change, left, notice)
                return
        # It left out of view, unless it had long been terminating.
        if notice.evictor not in _MAY_NOT_FOLLOW and (is_listed or pod is None):
            workload, node = (workload_of(self.cluster, pod), pod.node) if pod else (None, None)
            self._write(time, key, notice.pod.uid, workload, node, *_from_notice(notice))

    def on_timer(self, key: str) -> None:
        self.state.announced.pop(key, None)

    def _record(self, departure: Change, pod: Pod, notice: Notice | None) -> None:
        if pod.preempted or pod.refused or not pod.node:
            return
        if evictor := self._evictor(departure, pod, notice if notice and _is_about(notice, pod) else None):
            since = pod.disruption.since if pod.disruption and departure.listed else None
            time = min(time_or(since or "", departure.time), departure.time)
            self._write(time, pod.key, pod.uid, workload_of(self.cluster, pod), pod.node, *evictor)

    def _evictor(self, departure: Change, pod: Pod, notice: Notice | None) -> tuple[str, str, bool] | None:
        """Return who evicted the pod, for what reason, and whether that was in spite of a budget."""
        disruption, node = pod.disruption, self.cluster.nodes.get(pod.node)
        how = disruption.reason if disruption else None
        if how is None and notice and notice.evictor == "taint-manager":
            how = BY_TAINT
        if how == BY_GARBAGE_COLLECTOR:  # it only clears away the pods of a node that is gone
            return None
        if disruption and how == BY_KUBELET:
            return "kubelet", disruption.message or "", self._breaks_budget(departure)
        if how == BY_TAINT:
            taints = [str(taint) for taint in (node.taints if node else ()) if taint.effect == "NoExecute"]
            return "taint-manager", ", ".join(taints), self._breaks_budget(departure)
        if how == BY_TAINT_OF_DEVICE:
            return "taint-manager", "of its device", self._breaks_budget(departure)
        if notice and notice.evictor != "taint-manager":
            return _from_notice(notice)
        if how == BY_EVICTION_API:
            return "drain" if node and node.unschedulable else "eviction-api", departure.actor, False
        return ("other", how or "", False) if disruption else None

    def _breaks_budget(self, departure: Change) -> bool:
        """Return whether a budget protected the pod. Soon afterwards, the budget's status counts the pod as lost."""
        is_fresh = departure.time == self.context.now and not departure.listed
        return is_fresh and isinstance(departure.old, Pod) and self.cluster.is_protected_by_budget(departure.old)

    def _write(
        self, time: int, key: str, uid: str, workload: str | None, node: str | None, by: str, reason: str, past: bool
    ) -> None:
        reason = truncated(reason, _LONGEST_REASON).rstrip(". ")
        self.context.rows.append(EvictionRow(Eviction(time, key, uid, workload, node, by, reason or None, past)))


def _from_notice(notice: Notice) -> tuple[str, str, bool]:
    return notice.evictor, notice.reason, notice.is_past_budget


def _is_about(notice: Notice, pod: Pod) -> bool:
    return notice.pod.uid in ("", pod.uid)


def _is_leaving(pod: object) -> bool:
    return isinstance(pod, Pod) and (pod.terminating or pod.finished)


def _is_departure(change: Change) -> bool:
    """Return whether it is the first change that shows a pod terminating, finished or gone."""
    return not _is_leaving(change.old) and (change.new is None or _is_leaving(change.new))
