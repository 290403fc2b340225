"""Keeps the record of the schedulers' queues, and reports a long backlog as one finding for the cluster."""

from streams.detection.backlog_report import BACKLOG, note_long_wait
from streams.detection.context import Context
from streams.detection.detector import Decision, Detector, NoMemory, departure
from streams.detection.scheduler_queues import QueuedPod
from streams.events import LogNote
from streams.fit.devices.demand import held_back
from streams.kinds.pod import Pod
from streams.state import Change
from streams.state.cluster import ASSUMPTION, LOOK_BACK


class SchedulerBacklog(Detector[NoMemory]):
    name = BACKLOG
    memory_type = NoMemory
    kinds = ("Pod", ASSUMPTION, "ResourceClaim")

    _just_written = ""  # the pod whose status brought the rejection that is about to be told

    def on_change(self, change: Change) -> None:
        if change.kind == "ResourceClaim":
            for user in self.state.devices.users_of(change.old, change.new):
                if user in self.state.pending and user in self.context.queues.pods:
                    self._note_hold(self.state.pending[user], was_held=False)
            return
        queues, key, old = self.context.queues, change.key, change.old
        pod = self.state.pending.get(key)
        if isinstance(old, Pod) and key in queues.pods and departure(old, pod):
            if key in self.state.assumptions and change.new:
                queues.note_work(self.context, old)
            queues.forget(key)
        if pod is None:
            return
        if key not in queues.pods:
            self._add(pod, is_new=change.kind == "Pod" and old is None and not change.listed)
        if isinstance(old, Pod) and pod.rejection not in (None, old.rejection) and not change.listed:
            self._note_outcome(pod)
            self._just_written = key
        elif pod.rejection is not None or pod.nominated or key in self.state.assumptions:
            queues.note_tried(self.context.setup, pod)
        else:
            self._note_hold(pod, was_held=isinstance(old, Pod) and bool(old.rules.gates) and not change.listed)

    def on_decision(self, decision: Decision) -> None:
        if decision.is_assumed:
            self.context.queues.note_work(self.context, decision.pod)
        else:
            self._note_outcome(decision.pod)

    def on_rejection(self, pod: Pod) -> None:
        context, queues = self.context, self.context.queues
        is_written, self._just_written = self._just_written == pod.key, ""
        queues.note_work(context, pod)
        queues.note_tried(context.setup, pod)
        queues.queue_of(context.setup, pod).decided = context.now
        if queued := queues.pods.get(pod.key):
            # An Event that repeats a rejection may be some seconds late.
            time = queues.lag.corrected(context.now) if is_written else context.now - LOOK_BACK
            queued.joined = queued.ready = max(queued.ready, time)
            queued.released = 0

    def on_report(self, pod: Pod, is_bound: bool) -> None:
        queues = self.context.queues
        queues.note_work(self.context, pod)
        queues.note_tried(self.context.setup, pod)
        if is_bound and pod.key in queues.pods:
            queues.pods[pod.key].is_reported_bound = True

    def on_log(self, pod: str, note: LogNote) -> None:
        if note.topic in ("attempt", "rejected", "bound") and pod in self.state.pending:
            self.on_report(self.state.pending[pod], note.topic == "bound")

    def _add(self, pod: Pod, *, is_new: bool) -> None:
        now, queues = self.context.now, self.context.queues
        if is_new:
            queues.lag.note_new_pod(now, pod.created)
        created = queues.lag.corrected(now) if is_new else 0
        queues.pods[pod.key] = QueuedPod(created, created, released=now if is_new else 0)

    def _note_hold(self, pod: Pod, *, was_held: bool) -> None:
        """Whether a pod that has not been tried is waiting for its turn, or is held back."""
        context, queues = self.context, self.context.queues
        queued, untried = queues.pods[pod.key], queues.queue_of(context.setup, pod).untried
        if was_held:
            queued.ready, queued.released = queues.lag.corrected(context.now), context.now
        if queued.is_tried or _is_held_back(context, pod):
            queued.untried_since = None
            untried.pop(pod.key, None)
        elif queued.untried_since is None:
            queued.untried_since = context.now
            untried[pod.key] = (context.now, pod.rules.priority)

    def _note_outcome(self, pod: Pod) -> None:
        context = self.context
        queued = context.queues.pods.get(pod.key)
        if queued and queued.untried_since:
            if context.now - queued.untried_since > context.setup.grace:
                note_long_wait(context, pod, queued.untried_since)
            if not (pod.claims or pod.device_claims or pod.is_gang_member):  # those may wait after their attempt
                context.queues.note_attempt_time(context, pod, queued.untried_since)
        context.queues.note_write(context, pod)


def _is_held_back(context: Context, pod: Pod) -> bool:
    lacks_claim = pod.device_claims and (held_back(pod, context.state) or not context.setup.behaviour.device_claims)
    return bool(pod.rules.gates or pod.terminating or lacks_claim or pod.rules.unmodelled)
