"""Follows what the autoscaler does for each rejected pod, and the cause that this gives to the pod's wait."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from msgspec import Struct

from streams.api.event import ObjectEvent
from streams.api.pod import Pod
from streams.autoscalers.forecast import Forecast, has_autoscaler
from streams.autoscalers.scale_up import DECISION_TIME, ScaleUp, Stage
from streams.cache.changes import Change
from streams.cache.workloads import workload_of
from streams.findings import AUTOSCALER_DOWN, STUCK_SCALE_UP, CauseName, Finding
from streams.karpenter.api import NODE_CLAIM, NODE_POOL
from streams.projections.context import Context, Subscriber
from streams.projections.notifications import Listener
from streams.projections.pending_pods.projection import PendingPods
from streams.projections.waits.causes import WaitCause
from streams.timestamps import SECOND, parse_time, time_or

_PAUSE = 2 * SECOND
_PAUSE_PER_POD = SECOND // 500  # a review places every rejected pod, so a large burst is looked at less often
# The stages that time alone can end, with how soon to look again.
_LOOK_AGAIN: dict[Stage, int] = {
    "expected": 4 * SECOND,
    "undecided": 10 * SECOND,
    "starting": 10 * SECOND,
    "too-small": 10 * SECOND,
    "silent": 30 * SECOND,
    "down": 10 * SECOND,
    "limit": 30 * SECOND,
}
_CAUSES: dict[Stage, CauseName] = {"starting": "node-startup", "expected": "node-startup", "limit": "autoscaler-limit"}


class State(Struct):
    by_pod: dict[str, ScaleUp] = {}
    causes: dict[str, WaitCause] = {}  # by pod. It holds only while the pod fits no node.
    reviewed: int = 0
    changed: int | None = None  # when the first thing happened that has not been reviewed


def cause_from(scale_up: ScaleUp | None) -> WaitCause | None:
    return WaitCause(_CAUSES[scale_up.stage], scale_up.pool) if scale_up and scale_up.stage in _CAUSES else None


def holds_up(finding: Finding, pod: Pod, scale_up: ScaleUp | None) -> bool:
    """Return whether a finding about the autoscaler, or about the pod's workload, is why the pod waits."""
    if finding.severity == "info" or scale_up is None or scale_up.stage in ("refused", "declined"):
        return False
    if finding.kind == AUTOSCALER_DOWN:
        return scale_up.stage in ("expected", "silent", "down")
    return time_or(pod.created, 0) <= parse_time(finding.detected_at)


class ScaleUps(Subscriber[State]):
    name = "scale-ups"
    state_type = State
    kinds = ("Node", NODE_POOL.name, NODE_CLAIM.name)

    def __init__(self, context: Context, saved: Mapping[str, Any], pending_pods: PendingPods) -> None:
        super().__init__(context, saved)
        self._pending_pods = pending_pods

    def waiting(self) -> Iterator[tuple[Pod, ScaleUp]]:
        """Yield the pods that fit no node, each with the answer of the last review."""
        for key, scale_up in self.state.by_pod.items():
            pod_class = self._pending_pods.settled_class(key)
            if pod_class and pod_class.feasible_node is None:
                yield self.cluster.pods[key], scale_up

    def on_change(self, change: Change) -> None:
        self._review_soon()

    def on_rejection_checked(self, key: str) -> None:
        if key not in self.state.by_pod:
            self._review_soon()

    def on_departure(self, pod: Pod, ending: str) -> None:
        self.state.causes.pop(pod.key, None)
        if self.state.by_pod.pop(pod.key, None):
            self._review_soon()

    def on_object_event(self, event: ObjectEvent) -> None:
        self._review_soon()

    def on_finding(self, finding: Finding) -> None:
        if finding.kind in (AUTOSCALER_DOWN, STUCK_SCALE_UP):
            self._review_soon()

    def on_visible(self, kinds: Collection[str]) -> None:
        self._review_soon()

    def on_blind(self) -> None:
        self._review_soon()

    def _review_soon(self) -> None:
        state, rejected = self.state, self._pending_pods.rejected
        if state.changed is None and (state.by_pod or (rejected and has_autoscaler(self.context))):
            state.changed = self.context.now
            self.set_timer(max(state.changed + SECOND, state.reviewed + self._pause), "")

    @property
    def _pause(self) -> int:
        return max(_PAUSE, len(self._pending_pods.rejected) * _PAUSE_PER_POD)

    def on_timer(self, key: str) -> None:
        context, state = self.context, self.state
        since, state.changed, state.reviewed = state.changed or context.now, None, context.now
        if context.watches.clear_since(("Pod", "Node")) is None:
            return
        forecast, earlier, state.by_pod = Forecast(context), state.by_pod, {}
        for pod in map(self.cluster.pods.__getitem__, sorted(self._pending_pods.rejected)):
            if scale_up := forecast.scale_up(pod):
                state.by_pod[pod.key] = scale_up
            self._note_cause(pod, scale_up, earlier.get(pod.key), since)
        if delays := [_LOOK_AGAIN[found.stage] for found in state.by_pod.values() if found.stage in _LOOK_AGAIN]:
            self.set_timer(context.now + max(min(delays), self._pause), "")
        context.notify(Listener.on_scale_ups)

    def _note_cause(self, pod: Pod, scale_up: ScaleUp | None, earlier: ScaleUp | None, since: int) -> None:
        context, causes = self.context, self.state.causes
        cause, rejected = cause_from(scale_up), self._pending_pods.rejected[pod.key].first_seen
        if fault := self._fault(pod, scale_up):
            cause, since = WaitCause("autoscaler-fault", fault.kind), parse_time(fault.since)
        elif context.now - rejected <= DECISION_TIME + self._pause and (
            earlier is None or earlier.stage in ("expected", "undecided")
        ):
            since = rejected  # what the autoscaler now shows, it was going to do all along
        if cause != causes.get(pod.key):
            if cause:
                causes[pod.key] = cause
            else:
                del causes[pod.key]
            context.notify(Listener.on_autoscaler_cause, pod.key, max(since, rejected))

    def _fault(self, pod: Pod, scale_up: ScaleUp | None) -> Finding | None:
        findings = self.context.findings
        if not (scale_up and findings.open):
            return None
        stuck = findings.get(STUCK_SCALE_UP, workload_of(self.cluster, pod) or pod.key)
        open_ones = filter(None, (stuck, findings.get(AUTOSCALER_DOWN, "")))
        return next((finding for finding in open_ones if holds_up(finding, pod, scale_up)), None)
