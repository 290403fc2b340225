"""Follows the cause of each pod's wait, and writes the rows of the view `waits`.

Causes are reviewed a second after the first change since the last review, and a new one is dated back. The times of
the reviews follow from the events alone, and each review leaves every cause true, so the caches change no row.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from msgspec import Struct

from streams.api.pod import Pod
from streams.cache.changes import ASSUMED_POD, Change
from streams.findings import Finding
from streams.projections.context import Context, Subscriber
from streams.projections.lease import SchedulerLease
from streams.projections.pending_pods.equivalence_class import EquivalenceClass
from streams.projections.pending_pods.projection import FIT_KINDS, PendingPods
from streams.projections.pending_pods.tracker import FitTracker, claim_users, placements_of
from streams.projections.waits.causes import (
    BLIND,
    NOT_YET_SEEN,
    OUTAGE,
    POD_FAULTS,
    QUEUE,
    WaitCause,
    fault_of,
    gate_of,
    own_cause,
)
from streams.projections.waits.class_causes import ClassCauses
from streams.projections.waits.recorder import Wait, WaitRecorder
from streams.timestamps import SECOND, parse_time

_REVIEW_AFTER = SECOND
# Freed room suits a whole queue until the next pod takes it. A review waits that out, and so brief a fit is no cause.
_FLEETING = SECOND * 3 // 10
_RETRY_AFTER = SECOND // 10
_LONGEST_DELAY = SECOND // 2
_ABOUT_ANY_CLAIM = ("StorageClass", "DeviceClass")
# Findings that say why the scheduler rejects a pod that fits.
_DESPITE_FIT = {
    "stale-policy": WaitCause("policy", "stale-policy"),
    "unexplained-rejection": WaitCause("unknown", "unexplained-rejection"),
}


class State(Struct):
    waits: dict[str, Wait] = {}
    unreviewed_since: int | None = None
    # Deleted since the Lease was last renewed. An outage is found later, and dated back to then.
    deleted: list[tuple[int, Wait]] = []
    inherited: list[Wait] = []  # pending in a snapshot of a release that wrote no rows


class Waits(Subscriber[State]):
    name = "waits"
    state_type = State
    kinds = FIT_KINDS - {"Lease"}

    def __init__(
        self,
        context: Context,
        saved: Mapping[str, Any],
        pending_pods: PendingPods,
        lease: SchedulerLease,
        autoscaler_causes: Mapping[str, WaitCause],
    ) -> None:
        super().__init__(context, saved)
        self._pending_pods, self._rejected = pending_pods, pending_pods.rejected
        self._lease = lease
        self._autoscaler_causes = autoscaler_causes
        self._waits = self.state.waits
        self.recorder = WaitRecorder(context, self._waits)
        self._class_causes: ClassCauses | None = None
        # The causes that a class's pods have from it, and perhaps more.
        self._causes_in: dict[EquivalenceClass, set[WaitCause]] = {}
        self._touched_pods: set[str] | None = None  # None for all
        self._touched_nodes: set[str] = set()
        self._touched_kinds: set[str] = set()
        if self.name not in saved and self.cluster.pending:
            self.state.inherited = [self._begin(pod, NOT_YET_SEEN) for pod in self.cluster.pending.values()]
            self._review_soon()

    def cause_of(self, key: str) -> WaitCause:
        """Return the cause of a pending pod's wait, as of the last review."""
        return self._waits[key].cause

    def since(self, key: str) -> int:
        """Return since when a pending pod's wait has had that cause."""
        return self._waits[key].began

    def on_change(self, change: Change) -> None:
        kind, cluster = change.kind, self.cluster
        if kind == "Pod":
            self._note_pod(change)
        elif kind == ASSUMED_POD and change.key in self._waits:
            self._note_own_change(change.key)
        if not self._rejected:
            self._class_causes = None
        if kind in ("Pod", ASSUMED_POD):
            if (self._rejected or cluster.nominees) and (
                holds := [placement[1] for placement in placements_of(cluster, change) if placement]
            ):
                self._touched_nodes.update(holds)
                self._review_soon()
        elif self._waits:
            self._touched_kinds.add(change.watch)
            if self._touched_pods is not None:
                self._touched_pods.update(claim_users(cluster, change))
            if kind == "Node":
                self._touched_nodes.add(change.key)
            self._review_soon()

    def on_finding(self, finding: Finding) -> None:
        if finding.kind == OUTAGE and finding.severity != "info":
            self._note_fault(finding, sorted(self.cluster.pending))
        elif finding.pod in self._waits and finding.kind in POD_FAULTS:
            self._note_fault(finding, [finding.pod])
        elif finding.pod in self._waits and finding.kind in _DESPITE_FIT:
            self._note_own_change(finding.pod)

    def on_autoscaler_cause(self, key: str, since: int) -> None:
        pod, wait, cause = self.cluster.pending.get(key), self._waits.get(key), self._autoscaler_causes.get(key)
        if pod is None or wait is None:
            return
        if cause and self._rejected[key].fits_since is None and own_cause(self.context, pod) is None:
            self.recorder.set_cause(wait, cause, max(since, wait.earliest))
        else:
            self._note_own_change(key)

    def on_visible(self, kinds: Collection[str]) -> None:
        self.on_blind()

    def on_setup(self) -> None:
        self.on_blind()

    def on_blind(self) -> None:
        self._touched_pods = self._class_causes = None
        if self._waits:
            self._review_soon()

    def on_timer(self, key: str) -> None:
        since, now = self.state.unreviewed_since, self.context.now
        assert since is not None
        tracker = self._pending_pods.tracker() if self._rejected else None
        if tracker and now < since + _REVIEW_AFTER + _LONGEST_DELAY and self._is_in_flux(tracker):
            self.set_timer(now + _RETRY_AFTER, "")
            return
        try:
            if tracker:
                self._pending_pods.settle()
        finally:
            self.state.unreviewed_since = None
        self._write_inherited()
        self._review(tracker, since)

    def _begin(self, pod: Pod, cause: WaitCause) -> Wait:
        now = self.context.now
        wait = self._waits[pod.key] = Wait(pod.uid, pod.namespace, cause, now, now, now)
        return wait

    def _note_pod(self, change: Change) -> None:
        key, old, context = change.key, change.old, self.context
        pod, wait = self.cluster.pending.get(key), self._waits.get(key)
        if pod is None:
            if wait:
                self._end(change)
            return
        if wait is None:
            wait = self._begin(pod, NOT_YET_SEEN if change.listed else QUEUE)
            is_plain = not (pod.claims or pod.device_claims or change.listed) and own_cause(context, pod) is QUEUE
            if is_plain:
                return
        cause = gate_of(pod)
        if cause or wait.cause.name == "gated" or old is None:
            wait.earliest = context.now
            fault = fault_of(context, pod)
            cause = cause or (WaitCause("scheduler-fault", fault.kind) if fault else None if old is None else QUEUE)
        if cause and cause != wait.cause:
            self.recorder.set_cause(wait, cause, context.now)
        if not isinstance(old, Pod) or _stage(old) != _stage(pod):
            wait.changed = context.now
        self._touch(key)

    def _end(self, change: Change) -> None:
        context, pod = self.context, change.new or change.old
        assert isinstance(pod, Pod)
        self._write_inherited()
        wait = self.recorder.end(change.key)
        if self._touched_pods:
            self._touched_pods.discard(change.key)
        if change.key in self.cluster.pods and not pod.node:  # it has failed, and may be kept for long
            self.recorder.write(wait, None, context.now)
        elif not (pod.node or pod.spec.gates) and context.setup.holds_lease(pod.spec.scheduler):
            renewed, deleted = self._lease.state.renewed or 0, self.state.deleted
            if deleted and deleted[0][0] < renewed:
                deleted.clear()
            if self._lease.is_seen and not context.findings.is_reported(OUTAGE, ""):
                deleted.append((context.now, wait))
        if pod.rejection is not None and self._rejected:  # the others compete with one pod less
            self._review_soon()

    def _write_inherited(self) -> None:
        while self.state.inherited:
            self.recorder.write(self.state.inherited.pop(), NOT_YET_SEEN, 0)

    def _note_fault(self, finding: Finding, keys: Iterable[str]) -> None:
        context, since = self.context, parse_time(finding.since)
        cause = WaitCause("scheduler-fault", finding.kind)
        for key in keys:
            pod, wait = self.cluster.pending.get(key), self._waits[key]
            if pod is None or pod.spec.gates:
                continue
            fault = fault_of(context, pod)
            if fault is finding:
                self.recorder.set_cause(wait, cause, max(since, wait.earliest))
            elif wait.cause == cause and finding.resolved_at:
                next_cause = WaitCause("scheduler-fault", fault.kind) if fault else QUEUE
                self.recorder.set_cause(wait, next_cause, context.now)
                self._note_own_change(key)
        if finding.kind == OUTAGE and not finding.resolved_at:
            for time, wait in self.state.deleted:
                if time >= since:
                    self.recorder.write(wait, cause, max(since, wait.earliest))
            self.state.deleted = []

    def _note_own_change(self, key: str) -> None:
        self._waits[key].changed = self.context.now
        self._touch(key)

    def _touch(self, key: str) -> None:
        if self._touched_pods is not None:
            self._touched_pods.add(key)
        self._review_soon()

    def _review_soon(self) -> None:
        if self.state.unreviewed_since is None:
            self.state.unreviewed_since = self.context.now
            self.set_timer(self.context.now + _REVIEW_AFTER, "")

    def _is_in_flux(self, tracker: FitTracker) -> bool:
        fresh = self.cluster.changes.since(self.context.now - _FLEETING + 1, ["Pod"])
        left = (
            change.old
            for change in fresh
            if change.new is None or (isinstance(change.new, Pod) and change.new.finished)
        )
        return any(tracker.has_room_for_any(pod.node) for pod in left if isinstance(pod, Pod))

    def _review(self, tracker: FitTracker | None, since: int) -> None:
        cluster, nodes, kinds = self.cluster, self._touched_nodes, self._touched_kinds
        keys = set(cluster.pending) if self._touched_pods is None else self._touched_pods
        self._touched_pods, self._touched_nodes, self._touched_kinds = set(), set(), set()
        keys.update(self.cluster.failed, *cluster.nominees.values())
        if not kinds.isdisjoint(_ABOUT_ANY_CLAIM):
            extended = cluster.devices.extended_claims
            keys.update(
                pod.key for pod in cluster.pending.values() if pod.claims or pod.device_claims or pod.uid in extended
            )
        if tracker is None:
            self._class_causes = None
        else:
            if self._class_causes is None or self._class_causes.tracker is not tracker:
                self._class_causes, self._causes_in = ClassCauses(self.context, tracker), {}
            for pod_class in self._class_causes.update(nodes, kinds):
                causes = self._causes_in.get(pod_class) if pod_class.members else None
                if causes is None or any(self._class_causes.cause(pod_class, known) != known for known in causes):
                    self._causes_in.pop(pod_class, None)
                    keys.update(pod_class.members)
        for key in sorted(key for key in keys if key in cluster.pending):
            self._review_pod(cluster.pending[key], self._waits[key], since)

    def _review_pod(self, pod: Pod, wait: Wait, since: int) -> None:
        cause, began = own_cause(self.context, pod), since
        pod_class = self._pending_pods.class_of(pod.key) if self._class_causes else None
        causes = self._causes_in.setdefault(pod_class, set()) if pod_class else set()
        if cause is None and self._class_causes and pod_class:
            cause = self._class_causes.cause(pod_class, wait.cause)
            causes.add(cause)
            if cause is QUEUE:
                cause, began = self._while_fitting(pod, wait, since)
            elif cause is not BLIND:
                cause = self._autoscaler_causes.get(pod.key, cause)
        cause = cause or BLIND
        if cause != wait.cause:
            self.recorder.set_cause(wait, cause, max(began, wait.changed, wait.began))

    def _while_fitting(self, pod: Pod, wait: Wait, since: int) -> tuple[WaitCause, int]:
        for kind, cause in _DESPITE_FIT.items():
            if self.context.findings.is_open(kind, pod.uid):
                return cause, since
        fits_since = self._rejected[pod.key].fits_since or since
        if fits_since > self.context.now - _FLEETING and wait.cause != QUEUE:
            self._touch(pod.key)
            return wait.cause, since
        return QUEUE, fits_since if fits_since >= since - _FLEETING else since


def _stage(pod: Pod) -> tuple[object, ...]:
    return pod.rejection is None, pod.nominated, pod.terminating, pod.spec, pod.resources
