"""Keeps the record of the schedulers' queues, from the pods that arrive and the outcomes that are written."""

from collections.abc import Mapping
from typing import Any

from streams.api.pod import Pod
from streams.cache.changes import ASSUMED_POD, LOOK_BACK, Change
from streams.events import LogNote
from streams.findings import Finding
from streams.plugins.dynamic_resources.demand import held_back
from streams.projections.context import Context, Subscriber
from streams.projections.lease import SchedulerLease
from streams.projections.notifications import AttemptWindow, Decision, Listener
from streams.projections.queue.position import (
    PAUSE,
    SILENCE,
    SLOWNESS_LASTS,
    WATCH_DELAY,
    QueuedPod,
    QueuePosition,
    SchedulerQueue,
    SchedulerQueues,
    Write,
)
from streams.timestamps import parse_time


class SchedulingQueue(Subscriber[SchedulerQueues]):
    name = "scheduling-queue"
    state_type = SchedulerQueues
    kinds = ("Pod", ASSUMED_POD, "ResourceClaim")

    def __init__(self, context: Context, saved: Mapping[str, Any], lease: SchedulerLease) -> None:
        super().__init__(context, saved)
        self._lease = lease
        self._just_written = ""  # the pod whose status brought the rejection that is about to be notified

    def queue_of(self, pod: Pod) -> SchedulerQueue:
        """Return the queue of the pod's scheduler. The profiles of one scheduler share it."""
        return self.state.queue_of(self.cluster.setup, pod)

    def position(self, pod: Pod) -> QueuePosition:
        return QueuePosition(self.context, self.state, pod)

    def check_backlog(self, pod: Pod, since: int) -> None:
        """Notify of a backlog if the pod has been due since then, while the scheduler was at work on others."""
        position, watched = self.position(pod), self.cluster.watches.clear_since(("Pod",))
        if watched is not None and self.cluster.setup.judges(pod.spec.scheduler):
            since = max(since, watched, position.last_silence(), self._lease.state.elected)
            if self.context.now - since >= self.cluster.setup.grace and not position.answered_promptly(since):
                self.context.notify(Listener.on_backlog, pod, since)

    def time_attempt(self, pod: Pod, due: int) -> None:
        """Remember it if the attempt at a pod that was due from then on was slow. Its outcome must not be noted yet."""
        if pod.claims or pod.device_claims or pod.is_gang_member:  # those may wait after their attempt
            return
        now, queue, watched = self.context.now, self.queue_of(pod), self.cluster.watches.clear_since(("Pod",))
        took = now - max(due, queue.decided, self._lease.election_for(pod), now if watched is None else watched)
        if SILENCE <= took < SLOWNESS_LASTS:
            queue.slow_attempt = now, took

    def on_change(self, change: Change) -> None:
        queued, key, old = self.state.pods, change.key, change.old
        if change.kind == "ResourceClaim":
            for user in self.cluster.devices.users_of(old, change.new):
                if user in self.cluster.pending and user in queued:
                    self._note_hold(self.cluster.pending[user], was_held=False)
            return
        pod = self.cluster.pending.get(key)
        if isinstance(old, Pod) and key in queued and (pod is None or pod.uid != old.uid):
            if key in self.cluster.assumed_pods and change.new:
                self._note_work(old)
            del queued[key]
            for queue in self.state.queues.values():
                queue.untried.pop(key, None)
        if pod is None:
            return
        if key not in queued:
            self._add(pod, is_new=change.kind == "Pod" and old is None and not change.listed)
        if isinstance(old, Pod) and pod.rejection not in (None, old.rejection) and not change.listed:
            self._note_outcome(pod)
            self._just_written = key
        elif pod.rejection is not None or pod.nominated or key in self.cluster.assumed_pods:
            self._note_tried(pod)
        else:
            self._note_hold(pod, was_held=isinstance(old, Pod) and bool(old.spec.gates) and not change.listed)

    def on_decision(self, decision: Decision) -> None:
        if decision.is_assumed:
            self._note_work(decision.pod)
        else:
            self._note_outcome(decision.pod)

    def on_rejection(self, pod: Pod, window: AttemptWindow) -> None:
        now = self.context.now
        is_written, self._just_written = self._just_written == pod.key, ""
        self.on_report(pod, False)
        self.queue_of(pod).decided = now
        if queued := self.state.pods.get(pod.key):
            # An Event that repeats a rejection may be some seconds late.
            time = self.state.lag.corrected(now) if is_written else now - LOOK_BACK
            queued.joined = queued.ready = max(queued.ready, time)
            queued.released = 0

    def on_report(self, pod: Pod, is_bound: bool) -> None:
        self._note_work(pod)
        self._note_tried(pod)
        if is_bound and pod.key in self.state.pods:
            self.state.pods[pod.key].is_reported_bound = True

    def on_log(self, pod: str, note: LogNote) -> None:
        if note.topic in ("attempt", "rejected", "bound") and pod in self.cluster.pending:
            self.on_report(self.cluster.pending[pod], note.topic == "bound")

    def on_finding(self, finding: Finding) -> None:
        pod = self.cluster.pending.get(finding.pod or "") if finding.kind == "never-tried" else None
        if pod and not finding.resolved_at and self.position(pod).is_skipped(parse_time(finding.since) + WATCH_DELAY):
            self._note_tried(pod)  # it is in no queue, so it holds up no other pod

    def _add(self, pod: Pod, *, is_new: bool) -> None:
        now, lag = self.context.now, self.state.lag
        if is_new:
            lag.note_new_pod(now, pod.created)
        created = lag.corrected(now) if is_new else 0
        self.state.pods[pod.key] = QueuedPod(created, created, released=now if is_new else 0)

    def _note_hold(self, pod: Pod, *, was_held: bool) -> None:
        """Note whether a pod that has not been tried waits for its turn, or is held back before the queue."""
        now, queued, untried = self.context.now, self.state.pods[pod.key], self.queue_of(pod).untried
        if was_held:
            queued.ready, queued.released = self.state.lag.corrected(now), now
        if queued.is_tried or self._is_held_back(pod):
            queued.untried_since = None
            untried.pop(pod.key, None)
        elif queued.untried_since is None:
            queued.untried_since = now
            untried[pod.key] = (now, pod.spec.priority)

    def _is_held_back(self, pod: Pod) -> bool:
        cluster = self.cluster
        lacks_claim = pod.device_claims and (held_back(pod, cluster) or not cluster.setup.behaviour.device_claims)
        return bool(pod.spec.gates or pod.terminating or lacks_claim or pod.spec.unmodelled)

    def _note_tried(self, pod: Pod) -> None:
        if queued := self.state.pods.get(pod.key):
            queued.untried_since, queued.is_tried = None, True
            self.queue_of(pod).untried.pop(pod.key, None)

    def _note_work(self, pod: Pod) -> None:
        position = self.position(pod)
        position.queue.silent, position.queue.active = position.last_silence(), self.context.now

    def _note_outcome(self, pod: Pod) -> None:
        """Note that the pod's binding or rejection has arrived."""
        now, queue, queued = self.context.now, self.queue_of(pod), self.state.pods.get(pod.key)
        if queued:
            if queued.untried_since and now - queued.untried_since >= SILENCE:
                self.time_attempt(pod, queued.untried_since)
            if queued.untried_since and now - queued.untried_since > self.cluster.setup.grace:
                self.check_backlog(pod, queued.untried_since)
            latency = now - queued.released if queued.released else None
            came_alone = queue.decided <= queued.released - PAUSE
            queue.writes.append(Write(now, pod.spec.priority, queued.joined, queued.ready, latency, came_alone))
        queue.decided = now
        self._note_work(pod)
