"""A pod has had no attempt for a minute, though its scheduler holds the Lease and is not backed up."""

from collections.abc import Collection

from msgspec import Struct

from streams.detection.backlog_report import note_long_wait
from streams.detection.detector import Detector, departure
from streams.detection.evidence import Grounds, may_be_held_by_plugin, scheduler_inaction
from streams.detection.miss_doubts import was_scheduler_up
from streams.detection.open_findings import Draft
from streams.detection.scheduler_queues import QueuePosition
from streams.fit import Subject, filters_for, first_objector
from streams.kinds.pod import Pod
from streams.state import Change
from streams.state.cluster import ASSUMPTION
from streams.timestamps import MINUTE, SECOND, format_clock, format_duration

_LIMIT = MINUTE
# The scheduler's own watch may bring the pod this much later than ours.
_WATCH_DELAY = 10 * SECOND
# One attempt can take as long as a webhook's or an extender's timeout, which is 30 s at most.
_LONGEST_ATTEMPT = 35 * SECOND


class Memory(Struct):
    reported: dict[str, str] = {}  # uids by pod
    next_look: int | None = None


class NeverTried(Detector[Memory]):
    name = "never-tried"
    memory_type = Memory
    kinds = ("Pod", ASSUMPTION, "ResourceClaim")

    def on_change(self, change: Change) -> None:
        if change.kind == "ResourceClaim":  # it may have released a pod
            self._arm()
            return
        key, pod = change.key, self.state.pending.get(change.key)
        if key in self.memory.reported:
            if isinstance(change.old, Pod) and (ending := departure(change.old, self.state.pods.get(key))):
                self._resolve(key, ending)
            elif pod and pod.terminating:
                self._resolve(key, "The pod was deleted.")
            elif pod and (pod.rejection is not None or pod.nominated or key in self.state.assumptions):
                self._resolve(key, "The scheduler tried the pod.")
        elif pod and pod.rejection is None:
            self._arm()

    def on_report(self, pod: Pod, is_bound: bool) -> None:
        self._resolve(pod.key, "The scheduler tried the pod.")

    def on_visible(self, kinds: Collection[str]) -> None:
        self._arm()

    def on_deadline(self, key: str) -> None:
        now, waiting = self.context.now, []
        self.memory.next_look = None
        for queue in list(self.context.queues.queues.values()):
            for untried, (since, _) in list(queue.untried.items()):
                if now < since + _LIMIT:
                    waiting.append(max(since + _LIMIT, now + SECOND))
                    break
                pod = self.state.pods[untried]
                if self._is_judged(pod) and (time := self._judge(pod, since)):
                    waiting.append(time)
        if waiting:
            self._look_at(min(waiting))

    def _arm(self) -> None:
        """One timer serves all pods, since nearly every one is tried at once."""
        if self.memory.next_look is None or self.memory.next_look > self.context.now + _LIMIT:
            self._look_at(self.context.now + _LIMIT)

    def _look_at(self, time: int) -> None:
        self.memory.next_look = time
        self.wake_at(time, "")

    def _resolve(self, key: str, ending: str) -> None:
        if uid := self.memory.reported.pop(key, None):
            self.context.resolve(self.name, uid, ending)

    def _is_judged(self, pod: Pod) -> bool:
        setup, scheduler = self.context.setup, pod.rules.scheduler
        may_be_held = setup.profile(scheduler).unknown_filters or may_be_held_by_plugin(self.context, pod)
        is_done = pod.key in self.memory.reported or pod.key in self.context.failed
        return setup.holds_lease(scheduler) and not (may_be_held or is_done)

    def _judge(self, pod: Pod, since: int) -> int | None:
        """Returns when to look again, unless the pod was reported."""
        context, position = self.context, QueuePosition(self.context, pod)
        # The choice of a node for a pod with volumes shows only on those.
        kinds = ["Pod", "PersistentVolumeClaim", "PersistentVolume"] if pod.claims else ["Pod"]
        kinds += ["ResourceClaim"] if pod.device_claims else []
        watched = context.visibility.clear_since(kinds)
        soon = self.next_look(since)
        if watched is None or not context.sees_lease():
            return soon
        start = max(since, watched, context.leadership.elected)
        if context.now < start + _LIMIT:
            return start + _LIMIT
        if not was_scheduler_up(context, pod, context.now - _WATCH_DELAY):
            return soon
        due = start + _WATCH_DELAY
        if position.is_overtaken_by_new(due) or position.answered_promptly(due):
            progress = "The scheduler has meanwhile decided newer pods, so this one is not waiting for its turn."
            context.queues.note_tried(context.setup, pod)  # it is in no queue, so it holds up no other pod
        elif position.is_silent_for(_LONGEST_ATTEMPT) and not position.may_be_in_slow_attempt(start):
            progress = "The scheduler has not been deciding other pods, so it is not backed up."
        else:
            note_long_wait(context, pod, start)
            return soon
        grounds = Grounds(kinds, inaction=scheduler_inaction(context, pod, due))
        context.report(self._draft(pod, since, progress), pod, grounds)
        self.memory.reported[pod.key] = pod.uid
        return None

    def _draft(self, pod: Pod, since: int, progress: str) -> Draft:
        context, now = self.context, self.context.now
        filters = filters_for(Subject(pod, self.state, context.setup))
        node = next(
            (name for name, node in sorted(self.state.nodes.items()) if not first_objector(filters, node)), None
        )
        evidence = [
            (since, f"From here on the pod has waited for {pod.rules.scheduler}, with no scheduling gate."),
            (now, f"After {format_duration(now - since)} it has no PodScheduled condition, and no Event was seen."),
            (context.leadership.renewed or now, "The scheduler renewed its Lease."),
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
            f"profile named {pod.rules.scheduler}, and keep its log, which may show a failing watch.",
            evidence,
            node=node,
            recap=f"The scheduler did not try pod {pod.key} from {format_clock(since)}, though it renewed its Lease.",
            follow_up="Nothing needs doing for this pod. The scheduler's log of that time may show a failing watch.",
        )
