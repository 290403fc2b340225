"""Detects that a pod has had no attempt for a minute, though its scheduler holds the Lease and is not backed up."""

from collections.abc import Collection

from msgspec import Struct

from streams.api.pod import Pod
from streams.cache.changes import ASSUMED_POD, Change
from streams.detectors.detector import Detector
from streams.detectors.evidence import Grounds
from streams.framework.cycle import SchedulingCycle
from streams.projections.causes import departure
from streams.projections.open_findings import Draft
from streams.projections.queue.position import WATCH_DELAY
from streams.timestamps import MINUTE, SECOND, format_clock, format_duration

_LIMIT = MINUTE
# One attempt can take as long as a webhook's or an extender's timeout, which is 30 s at most.
_LONGEST_ATTEMPT = 35 * SECOND


class State(Struct):
    reported: dict[str, str] = {}  # uids by pod
    next_look: int | None = None


class NeverTried(Detector[State]):
    name = "never-tried"
    state_type = State
    kinds = ("Pod", ASSUMED_POD, "ResourceClaim")

    def on_change(self, change: Change) -> None:
        if change.kind == "ResourceClaim":  # it may have released a pod
            self._arm()
            return
        key, pod = change.key, self.cluster.pending.get(change.key)
        if key in self.state.reported:
            if isinstance(change.old, Pod) and (ending := departure(change.old, self.cluster.pods.get(key))):
                self._resolve(key, ending)
            elif pod and pod.terminating:
                self._resolve(key, "The pod was deleted.")
            elif pod and (pod.rejection is not None or pod.nominated or key in self.cluster.assumed_pods):
                self._resolve(key, "The scheduler tried the pod.")
        elif pod and pod.rejection is None:
            self._arm()

    def on_report(self, pod: Pod, is_bound: bool) -> None:
        self._resolve(pod.key, "The scheduler tried the pod.")

    def on_visible(self, kinds: Collection[str]) -> None:
        self._arm()

    def on_timer(self, key: str) -> None:
        now, waiting = self.context.now, []
        self.state.next_look = None
        for queue in list(self.projections.queue.state.queues.values()):
            for untried, (since, _) in list(queue.untried.items()):
                if now < since + _LIMIT:
                    waiting.append(max(since + _LIMIT, now + SECOND))
                    break
                pod = self.cluster.pods[untried]
                if self._is_judged(pod) and (time := self._judge(pod, since)):
                    waiting.append(time)
        if waiting:
            self._look_at(min(waiting))

    def _arm(self) -> None:
        """Set the timer for the pod that has waited longest.

        One timer serves all pods, since nearly every one is tried at once.
        """
        if self.state.next_look is None or self.state.next_look > self.context.now + _LIMIT:
            self._look_at(self.context.now + _LIMIT)

    def _look_at(self, time: int) -> None:
        self.state.next_look = time
        self.set_timer(time, "")

    def _resolve(self, key: str, ending: str) -> None:
        if uid := self.state.reported.pop(key, None):
            self.reporter.resolve(self.name, uid, ending)

    def _is_judged(self, pod: Pod) -> bool:
        setup, scheduler = self.context.setup, pod.spec.scheduler
        may_be_held = setup.profile(scheduler).unknown_filters or self.context.setup.may_hold_unseen(pod)
        is_done = pod.key in self.state.reported or pod.key in self.cluster.failed
        return setup.holds_lease(scheduler) and not (may_be_held or is_done)

    def _judge(self, pod: Pod, since: int) -> int | None:
        """Return when to look again, unless the pod was reported."""
        context, lease, position = self.context, self.projections.lease, self.projections.queue.position(pod)
        # The choice of a node for a pod with volumes shows only on those.
        kinds = ["Pod", "PersistentVolumeClaim", "PersistentVolume"] if pod.claims else ["Pod"]
        kinds += ["ResourceClaim"] if pod.device_claims else []
        watched = context.watches.clear_since(kinds)
        soon = self.next_look(since)
        if watched is None or not lease.is_seen:
            return soon
        start = max(since, watched, lease.election_for(pod))
        if context.now < start + _LIMIT:
            return start + _LIMIT
        if not self.was_scheduler_up(pod, context.now - WATCH_DELAY):
            return soon
        due = start + WATCH_DELAY
        if position.is_skipped(due):
            progress = "The scheduler has meanwhile decided newer pods, so this one is not waiting for its turn."
        elif position.is_silent_for(_LONGEST_ATTEMPT) and not position.may_be_in_slow_attempt(start):
            progress = "The scheduler has not been deciding other pods, so it is not backed up."
        else:
            self.projections.queue.check_backlog(pod, start)
            return soon
        grounds = Grounds(kinds, inaction=self.scheduler_inaction(pod, due))
        self.reporter.report(self._draft(pod, since, progress), pod, grounds)
        self.state.reported[pod.key] = pod.uid
        return None

    def _draft(self, pod: Pod, since: int, progress: str) -> Draft:
        now = self.context.now
        feasible = SchedulingCycle(pod, self.cluster).find_feasible_node()
        node = feasible.key if feasible else None
        evidence = [
            (since, f"From here on the pod has waited for {pod.spec.scheduler}, with no scheduling gate."),
            (now, f"After {format_duration(now - since)} it has no PodScheduled condition, and no Event was seen."),
            (self.projections.lease.last_renewal_for(pod) or now, "The scheduler renewed its Lease."),
            (now, progress),
        ]
        if node:
            evidence.append((now, f"The pod passes every filter on {node}."))
        fits = f", and the pod fits {node}" if node else ""
        return Draft(
            self.name,
            "warning",
            "",
            since,
            f"The scheduler has not tried pod {pod.key}, which has waited since {format_clock(since)}, "
            f"though it renews its Lease and has no backlog{fits}.",
            f"Restart the scheduler: it seems to have missed the pod, or to be stuck. First check that it has a "
            f"profile named {pod.spec.scheduler}, and keep its log, which may show a failing watch.",
            evidence,
            node=node,
            recap=f"The scheduler did not try pod {pod.key} from {format_clock(since)}, though it renewed its Lease.",
            follow_up="Nothing needs doing for this pod. The scheduler's log of that time may show a failing watch.",
        )
