"""Detects that a pod was rejected although it fits, in words that only an outdated view of the cluster explains."""

from collections.abc import Hashable, Mapping
from typing import Any

from msgspec import Struct

from streams.api.pod import Pod
from streams.cache.changes import Change
from streams.detectors.detector import Detector
from streams.detectors.evidence import Grounds
from streams.detectors.reporter import Reporter
from streams.detectors.scheduler.missed_changes import MissedChanges
from streams.framework.cycle import SchedulingCycle
from streams.framework.messages import message_of
from streams.framework.registry import CERTAIN_FILTERS, filters_named
from streams.projections.causes import cause_of
from streams.projections.notifications import AttemptWindow
from streams.projections.open_findings import Draft
from streams.projections.pending_pods.equivalence_class import EquivalenceClass
from streams.projections.registry import Projections
from streams.projections.scheduler_log import rejection_entry
from streams.tas.extender import PolicyExtender
from streams.timestamps import SECOND, format_clock, format_duration

_CHANGES_TOLD = 5


class WrongRejection(Struct):
    time: int
    latest: int  # the last one since, which is judged in its turn if this one shows nothing


class State(Struct):
    suspects: dict[str, WrongRejection] = {}
    reported: dict[str, tuple[str, str]] = {}  # by pod: its uid and the message
    elected: int = 0


class StaleCache(Detector[State]):
    name = "stale-cache"
    state_type = State
    kinds = ("Lease",)

    def __init__(self, projections: Projections, reporter: Reporter, saved: Mapping[str, Any]) -> None:
        super().__init__(projections, reporter, saved)
        self._rejected = projections.pending_pods.rejected
        # Replicas share a search, for as long as nothing changes.
        self._searches: dict[Hashable, list[tuple[Change, str]]] = {}
        self._searched_after: Change | None = None

    def on_change(self, change: Change) -> None:
        state, elected = self.state, self.projections.lease.state.elected
        if state.elected != elected:
            state.elected, state.suspects = elected, {}
            for pod in list(state.reported):
                self._resolve(pod, "A scheduler with a fresh cache took over.")

    def on_departure(self, pod: Pod, ending: str) -> None:
        self.state.suspects.pop(pod.key, None)
        self._resolve(pod.key, ending)

    def on_rejection(self, pod: Pod, window: AttemptWindow) -> None:
        state, now, rejected = self.state, self.context.now, self._rejected.get(pod.key)
        if rejected is None or not rejected.fitted_throughout:
            state.suspects.pop(pod.key, None)
            # The same words may have found a true ground for a moment, and the stale one is still there.
            if pod.key in state.reported and state.reported[pod.key][1] != pod.rejection:
                self._resolve(pod.key, "The scheduler has since rejected the pod for another reason.")
        elif pod.key in state.suspects:
            state.suspects[pod.key].latest = now
        elif (
            pod.key not in state.reported
            and PolicyExtender.name not in message_of(pod, self.cluster).unschedulable_plugins
        ):
            self._suspect(pod.key, now)

    def on_timer(self, key: str) -> None:
        suspect = self.state.suspects.pop(key, None)
        if suspect is None or key in self.cluster.failed:
            return
        pod, pod_class = self.cluster.pods[key], self.projections.pending_pods.settled_class(key)
        missed = self._missed_changes(pod, pod_class, suspect.time) if pod_class else []
        if not (pod_class and missed):
            if suspect.latest > suspect.time:
                self._suspect(key, suspect.latest)
        elif self._may_another_be_assumed(pod, suspect.time):
            self.state.suspects[key] = suspect
            self.set_timer(self.next_look(suspect.time), key)
        else:
            self._report(pod, pod_class, suspect.time, missed)

    def _suspect(self, key: str, time: int) -> None:
        self.state.suspects[key] = WrongRejection(time, time)
        self.set_timer(time + self.context.setup.grace, key)

    def _resolve(self, key: str, ending: str) -> None:
        if reported := self.state.reported.pop(key, None):
            self.reporter.resolve(self.name, reported[0], ending)

    def _missed_changes(self, pod: Pod, pod_class: EquivalenceClass, time: int) -> list[tuple[Change, str]]:
        context, rejected = self.context, self._rejected[pod.key]
        fits_since, watched = rejected.fits_since, pod_class.watched_since()
        if fits_since is None or watched is None or max(fits_since, watched) > time or not rejected.fitted_throughout:
            return []
        if self._searched_after is not (latest := next(self.cluster.changes.since(0), None)):
            self._searches, self._searched_after = {}, latest
        before = (time - context.setup.grace) // SECOND * SECOND + SECOND
        search = (pod_class, pod.rejection, before)
        if search not in self._searches:
            elected = self.projections.lease.state.elected
            self._searches[search] = MissedChanges(self.cluster, pod, elected, before).find()
        return self._searches[search]

    def _may_another_be_assumed(self, pod: Pod, time: int) -> bool:
        """Return whether a pod that was unbound then, and still is, may have got the room with its binding held up."""
        cluster, queue_of = self.cluster, self.projections.queue.queue_of
        blamed = SchedulingCycle(pod, cluster, filters_named(message_of(pod, cluster).unschedulable_plugins))
        if all(plugin.static for plugin in blamed.filters):
            return False
        among = None if blamed.is_cross_node else [node.key for node in SchedulingCycle(pod, cluster).feasible_nodes()]
        return any(
            any(SchedulingCycle(other, cluster, CERTAIN_FILTERS).feasible_nodes(among))
            for other in list(cluster.pending.values())
            if not self._is_unplaced(other, time) and queue_of(other) is queue_of(pod)
        )

    def _is_unplaced(self, pod: Pod, time: int) -> bool:
        """Return whether the pod held no node at that time, other than one that the cluster shows."""
        rejected, queued = self._rejected.get(pod.key), self.projections.queue.state.pods.get(pod.key)
        assumed = self.cluster.assumed_pods.get(pod.key)
        return bool(
            pod.spec.gates
            or (assumed and assumed.node)
            or (rejected and rejected.fitted_throughout)
            or (queued and queued.ready > time)
            or self.findings.is_open("never-tried", pod.uid)
        )

    def _report(self, pod: Pod, pod_class: EquivalenceClass, time: int, missed: list[tuple[Change, str]]) -> None:
        context, now = self.context, self.context.now
        cause, node = cause_of(missed[0][0]), missed[0][1]
        evidence = [
            (change.time, f"{cause_of(change).sentence} Without that, {name} is refused as the message says.")
            for change, name in missed[:_CHANGES_TOLD]
        ]
        evidence += [
            rejection_entry(time, pod),
            *context.scheduler_log.entries(pod.key, time),
            (now, f"The pod passed every filter on {node} then, and has for the {format_duration(now - time)} since."),
            (now, "No other unbound pod can have been given that room."),
        ]
        more = f", nor {len(missed) - 1} more like that" if len(missed) > 1 else ""
        rejection = f"The scheduler rejected pod {pod.key} although it"
        unseen = f"that {cause.clause} at {format_clock(cause.time)}{more}."
        draft = Draft(
            self.name,
            "warning",
            f"{cause.trigger} {context.version_of(pod)}",
            cause.time,
            f"{rejection} fits {node}: its cache seems not to have seen {unseen}",
            "Restart the scheduler, which rebuilds its cache. A retry will not help, and nor will deleting the pod: "
            "the next attempt meets the same view. Before the restart, SIGUSR2 makes kube-scheduler log its cache.",
            evidence,
            node=node,
            cause=cause.name,
            recap=f"{rejection} fitted {node}: its cache seemed not to have seen {unseen}",
            follow_up="This pod needs nothing more. Unless the scheduler has been restarted, its cache may still be "
            "out of date, and keep other pods out.",
        )
        self.reporter.supersede("unexplained-rejection", pod.uid, self.name)
        doubts = [SchedulingCycle(pod, self.cluster).filter(self.cluster.nodes[node]).doubt]
        self.reporter.report(draft, pod, Grounds(pod_class.reads, assumes_stock_queue=True, doubts=doubts))
        self.state.reported[pod.key] = (pod.uid, pod.rejection or "")
