"""Detects a requeue miss: a rejected pod that has come to fit a node, and that the scheduler does not try again.

`PendingPods` says when the pod comes to fit, and by which change. A timer then runs for the grace period. If the pod
still fits at its end, and the scheduler has meanwhile been idle or has taken pods that queued later, it was missed.
"""

from collections.abc import Collection

from msgspec import Struct

from streams.api.pod import Pod
from streams.detectors.detector import Detector
from streams.detectors.evidence import Grounds
from streams.detectors.scheduler.requeue_miss_text import draft_miss
from streams.framework.cycle import SchedulingCycle
from streams.framework.registry import CERTAIN_FILTERS
from streams.projections.notifications import AttemptWindow
from streams.projections.pending_pods.projection import RejectedPod
from streams.timestamps import SECOND, format_clock, parse_time, time_or

# A pod's deletion requeues those that it kept waiting. A miss that this will end so soon comes with any rollout.
_IMMINENT = 30 * SECOND


class State(Struct):
    reports: dict[str, int] = {}  # by uid: how often a pending pod has been reported


class RequeueMiss(Detector[State]):
    name = "requeue-miss"
    state_type = State

    def on_fit(self, key: str) -> None:
        self._start_grace_period(key)

    def on_rejection(self, pod: Pod, window: AttemptWindow) -> None:
        rejected = self.projections.pending_pods.rejected.get(pod.key)
        if rejected and rejected.problem:
            self.reporter.resolve(self.name, pod.uid, "The scheduler tried the pod again, and rejected it.")
        self._start_grace_period(pod.key)

    def on_no_fit(self, key: str) -> None:
        self.cancel_timer(key)
        self._resolve_unless_blind(key)

    def on_departure(self, pod: Pod, ending: str) -> None:
        self.cancel_timer(pod.key)
        if self.state.reports.pop(pod.uid, 0):
            self._resolve(pod, ending)

    def on_visible(self, kinds: Collection[str]) -> None:
        for key, rejected in self.projections.pending_pods.rejected.items():
            if rejected.fits_since is None:
                self._resolve_unless_blind(key)
            else:
                self._start_grace_period(key)

    def on_setup(self) -> None:
        self.on_visible(())

    def on_timer(self, key: str) -> None:
        rejected = self.projections.pending_pods.rejected.get(key)
        if rejected and not rejected.problem and key not in self.cluster.failed:
            pod = self.cluster.pods[key]
            if not (self.findings.is_reported(self.name, pod.uid) or self.reporter.has_better_explanation(pod)):
                self._check(pod, rejected)

    def _start_grace_period(self, key: str) -> None:
        rejected = self.projections.pending_pods.rejected.get(key)
        if rejected and rejected.fits_since is not None:
            self.set_timer(rejected.fits_since + self.cluster.setup.grace, key)

    def _check(self, pod: Pod, rejected: RejectedPod) -> None:
        """Report the pod if it was missed, and else set the timer for the next look."""
        if rejected.fits_since is None:
            return
        now, grace = self.context.now, self.cluster.setup.grace
        start = max(rejected.fits_since, rejected.time or 0, self.projections.lease.election_for(pod))
        # Thousands of pods may be behind a backlog, so this comes before anything that needs the filters.
        if now >= start + grace and not self._is_passed_over(pod, rejected, start):
            self.set_timer(self.next_look(start), pod.key)
            return
        pod_class = self.projections.pending_pods.settled_class(pod.key)
        watched = pod_class.watched_since() if pod_class else None
        if watched is None or rejected.fits_since is None:
            return
        start = max(start, watched)
        if now < start + grace:
            self.set_timer(start + grace, pod.key)
        elif not self._is_passed_over(pod, rejected, start):
            self.set_timer(self.next_look(start), pod.key)
        else:
            self._report(pod, rejected, start)

    def _due(self, start: int) -> int:
        """Return by when a pod that was requeued at `start` is back in the active queue."""
        return start + self.cluster.setup.grace - self.cluster.setup.proof_time

    def _is_passed_over(self, pod: Pod, rejected: RejectedPod, start: int) -> bool:
        """Return whether the scheduler would have tried the pod by now, had it been requeued."""
        queue, due = self.projections.queue, self._due(start)
        position = queue.position(pod)
        if not self.was_scheduler_up(pod, due) or position.is_reported_bound:
            return False
        was_idle = position.was_idle(due) and not position.has_untried_ahead(rejected.fits_since or start)
        if was_idle or position.is_overtaken(due):
            return not self.context.scheduler_log.shows_queued(pod.key)
        queue.check_backlog(pod, start)
        return False

    def _report(self, pod: Pod, rejected: RejectedPod, start: int) -> None:
        cycle = SchedulingCycle(pod, self.cluster)
        node = cycle.find_feasible_node(rejected.cause.node if rejected.cause else "")
        if node is None:
            return
        lasting = [cycle.filter(node).doubt, _doubt_about_rejection(rejected), self._doubt_about_nomination(pod)]
        passing = [self._doubt_about_terminating_pod(rejected), self._doubt_about_gang(pod, node.key)]
        inaction = self.scheduler_inaction(pod, self._due(start))
        if not any(lasting) and (any(passing) or inaction.last_active < inaction.due):
            self.set_timer(self.next_look(start), pod.key)  # it may yet become a warning
        reports = self.state.reports.get(pod.uid, 0)
        grounds = Grounds(cycle.reads, inaction=inaction, assumes_stock_queue=True, doubts=lasting + passing)
        if self.reporter.report(draft_miss(self.context, pod, rejected, node.key, start, reports), pod, grounds):
            self.state.reports[pod.uid] = reports + 1

    def _resolve_unless_blind(self, key: str) -> None:
        """Resolve the finding of a pod that does not fit. What a blind watch last showed is no ground for that."""
        pod = self.cluster.pending.get(key)
        if pod is None or pod.uid not in self.state.reports:
            return
        pod_class = self.projections.pending_pods.class_of(key)
        if pod_class is None:
            self._resolve(pod, "The pod no longer waits to be tried.")
        elif pod_class.watched_since() is not None or not self.findings.is_open(self.name, pod.uid):
            self._resolve(pod, "The pod no longer fits.")

    def _resolve(self, pod: Pod, ending: str) -> None:
        finding = self.findings.get(self.name, pod.uid)
        later = self.context.scheduler_log.entries(pod.key, parse_time(finding.detected_at) + 1) if finding else []
        self.reporter.resolve(self.name, pod.uid, ending, later)

    # Each of these returns why the miss is not certain, or None.

    def _doubt_about_nomination(self, pod: Pod) -> str | None:
        was_listed = self.projections.pending_pods.rejected[pod.key].time is None
        if pod.nominated and was_listed and self.cluster.setup.behaviour.nominates_assumed_pods:
            return f"the pod was nominated unseen, so it may have been given {pod.nominated} and wait for a plugin"
        return None

    def _doubt_about_terminating_pod(self, rejected: RejectedPod) -> str | None:
        kind, _, key = rejected.cause.name.partition("/") if rejected.cause else ("", "", "")
        other, now = self.cluster.pods.get(key) if kind == "Pod" else None, self.context.now
        deadline = time_or(other.deadline, 0) if other else 0
        if now - self.cluster.setup.grace < deadline <= now + _IMMINENT:
            return (
                f"pod {key} is to be gone by {format_clock(deadline)}, and its deletion will have this pod tried again"
            )
        return None

    def _doubt_about_gang(self, pod: Pod, node: str) -> str | None:
        setup = self.cluster.setup
        for other in list(self.cluster.pending_gang_members.values()):
            may_be_held = setup.may_hold_unseen(other) and setup.judges(other.spec.scheduler) and not other.spec.gates
            cycle = SchedulingCycle(other, self.cluster, CERTAIN_FILTERS) if may_be_held and other is not pod else None
            if cycle and any(cycle.feasible_nodes([node])):
                return f"a plugin may hold pod {other.key}, which is one of a gang, on {node}"
        return None


def _doubt_about_rejection(rejected: RejectedPod) -> str | None:
    if rejected.may_be_retried:
        return "the pod was rejected in the same words as it came to fit, which may have been its requeue"
    # A listed rejection that the model cannot confirm stands, until something changes that its plugin reads.
    changed = rejected.cause.name.partition("/")[0] if rejected.cause else ""
    for plugin, reads in (rejected.unconfirmed or {}).items():
        if changed not in reads:
            return f"the scheduler's last message blames {plugin}, which rejects no node in the model"
    return None
