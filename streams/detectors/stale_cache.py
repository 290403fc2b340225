"""A pod was rejected although it fits, in words that only an outdated view of the cluster explains."""

from collections.abc import Hashable, Mapping
from typing import Any

from msgspec import Struct

from streams.detection.accounting import blame_for, unseen_obstacle
from streams.detection.causes import cause_of
from streams.detection.detector import Detector, departure
from streams.detection.evidence import Grounds
from streams.detection.journal import rejection_entry
from streams.detection.miss_doubts import watched_since
from streams.detection.miss_report import UNEXPLAINED
from streams.detection.open_findings import Draft
from streams.detection.scheduler_queues import QueuePosition
from streams.detection.stale_views import StaleView
from streams.detectors.never_tried import NeverTried
from streams.detectors.requeue_miss import RequeueMiss
from streams.fit import Subject, filters_for, first_objector
from streams.fit.policy_extender import PolicyExtender
from streams.fit.shape import Shape
from streams.kinds.pod import Pod
from streams.state import Change
from streams.timestamps import SECOND, format_clock, format_duration

_CHANGES_TOLD = 5


class WrongRejection(Struct):
    time: int
    latest: int  # the last one since, which is judged in its turn if this one shows nothing


class Memory(Struct):
    suspects: dict[str, WrongRejection] = {}
    reported: dict[str, tuple[str, str]] = {}  # by pod: its uid and the message
    elected: int = 0


class StaleCache(Detector[Memory]):
    name = "stale-cache"
    memory_type = Memory
    kinds = ("Pod", "Lease")

    def connect(self, detectors: Mapping[str, Detector[Any]]) -> None:
        misses = detectors[RequeueMiss.name]
        assert isinstance(misses, RequeueMiss)
        self._rejected, self._follower = misses.memory.rejected, misses.follower
        # Replicas share a search, for as long as nothing changes.
        self._searches: dict[Hashable, list[tuple[Change, str]]] = {}
        self._searched_after: Change | None = None

    def on_change(self, change: Change) -> None:
        memory, key = self.memory, change.key
        if change.kind == "Lease":
            if memory.elected != self.context.leadership.elected:
                memory.elected, memory.suspects = self.context.leadership.elected, {}
                for pod in list(memory.reported):
                    self._resolve(pod, "A scheduler with a fresh cache took over.")
        elif key in memory.suspects or key in memory.reported:
            ending = departure(change.old, self.state.pods.get(key)) if isinstance(change.old, Pod) else None
            if ending:
                memory.suspects.pop(key, None)
                self._resolve(key, ending)

    def on_rejection(self, pod: Pod) -> None:
        memory, now, rejected = self.memory, self.context.now, self._rejected.get(pod.key)
        if rejected is None or not rejected.fitted_throughout:
            memory.suspects.pop(pod.key, None)
            # The same words may have found a true ground for a moment, and the stale one is still there.
            if pod.key in memory.reported and memory.reported[pod.key][1] != pod.rejection:
                self._resolve(pod.key, "The scheduler has since rejected the pod for another reason.")
        elif pod.key in memory.suspects:
            memory.suspects[pod.key].latest = now
        elif pod.key not in memory.reported and PolicyExtender.name not in blame_for(self.context, pod).filters:
            self._suspect(pod.key, now)

    def on_deadline(self, key: str) -> None:
        suspect = self.memory.suspects.pop(key, None)
        if suspect is None or key in self.context.failed:
            return
        pod, shape = self.state.pods[key], self._follower.settled_shape(key)
        missed = self._missed_changes(pod, shape, suspect.time) if shape else []
        if not (shape and missed):
            if suspect.latest > suspect.time:
                self._suspect(key, suspect.latest)
        elif self._may_another_be_assumed(pod, shape, suspect.time):
            self.memory.suspects[key] = suspect
            self.wake_at(self.next_look(suspect.time), key)
        else:
            self._report(pod, shape, suspect.time, missed)

    def _suspect(self, key: str, time: int) -> None:
        self.memory.suspects[key] = WrongRejection(time, time)
        self.wake_at(time + self.context.setup.grace, key)

    def _resolve(self, key: str, ending: str) -> None:
        if reported := self.memory.reported.pop(key, None):
            self.context.resolve(self.name, reported[0], ending)

    def _missed_changes(self, pod: Pod, shape: Shape, time: int) -> list[tuple[Change, str]]:
        context, rejected = self.context, self._rejected[pod.key]
        fits_since, watched = rejected.fits_since, watched_since(context, shape)
        if fits_since is None or watched is None or max(fits_since, watched) > time or not rejected.fitted_throughout:
            return []
        if self._searched_after is not self.state.last_change:
            self._searches, self._searched_after = {}, self.state.last_change
        before = (time - context.setup.grace) // SECOND * SECOND + SECOND
        search = (shape, pod.rejection, before)
        if search not in self._searches:
            self._searches[search] = StaleView(context, pod, before).missed_changes()
        return self._searches[search]

    def _may_another_be_assumed(self, pod: Pod, shape: Shape, time: int) -> bool:
        """Whether a pod that was unbound then, and still is, may have been given the room with its binding held up."""
        context = self.context
        blamed = [each for each in shape.prepare() if each.name in blame_for(context, pod).filters]
        if all(each.static for each in blamed):
            return False
        is_local = all(each.static or each.local for each in blamed)
        names = StaleView(context, pod, time).fitting_nodes() if is_local else list(self.state.nodes)
        queue = QueuePosition(context, pod).queue
        for other in list(self.state.pending.values()):
            if self._is_unplaced(other, time) or context.queues.queue_of(context.setup, other) is not queue:
                continue
            certain = [each for each in filters_for(Subject(other, self.state, context.setup)) if not each.may_doubt]
            if any(not first_objector(certain, self.state.nodes[name]) for name in names):
                return True
        return False

    def _is_unplaced(self, pod: Pod, time: int) -> bool:
        """Whether the pod held no node at that time, other than one that the state shows."""
        rejected, queued = self._rejected.get(pod.key), self.context.queues.pods.get(pod.key)
        assumption = self.state.assumptions.get(pod.key)
        return bool(
            pod.rules.gates
            or (assumption and assumption.node)
            or (rejected and rejected.fitted_throughout)
            or (queued and queued.ready > time)
            or self.context.is_open(NeverTried.name, pod.uid)
        )

    def _report(self, pod: Pod, shape: Shape, time: int, missed: list[tuple[Change, str]]) -> None:
        context, now = self.context, self.context.now
        cause, node = cause_of(missed[0][0]), missed[0][1]
        evidence = [
            (change.time, f"{cause_of(change).sentence} Without that, {name} is refused as the message says.")
            for change, name in missed[:_CHANGES_TOLD]
        ]
        evidence += [
            rejection_entry(time, pod),
            *context.journal.entries(pod.key, time),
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
        context.supersede(UNEXPLAINED, pod.uid, self.name)
        doubts = [unseen_obstacle(context, pod, shape, node)]
        context.report(draft, pod, Grounds(shape.reads, assumes_stock_queue=True, doubts=doubts))
        self.memory.reported[pod.key] = (pod.uid, pod.rejection or "")
