"""How far each scheduler has got through its queue, as far as its writes show.

A pod is decided at some unseen moment between joining the queue and the write that reports the outcome: a binding, or
a rejection in its status. Pods are taken by priority and then by when they joined, and all those writes wait in one
rate limiter, so they arrive in the order of the decisions. Events and log lines can overtake them, and so show only
that the scheduler is at work.
"""

from typing import TYPE_CHECKING

from msgspec import Struct, field

from streams.detection.watch_lag import WatchLag
from streams.kinds.pod import Pod
from streams.state.setup import Setup
from streams.timestamps import SECOND

if TYPE_CHECKING:
    from streams.detection.context import Context

# A scheduler that has shown no work for this long has none. A failing extender takes 5 s over each pod.
_SILENCE = 7 * SECOND
# After an attempt that took longer than that, one may take this many times as long. That is remembered for a while.
_SLOWER_STILL, _SLOWNESS_LASTS = 3, 60 * SECOND
# Writes that left the rate limiter together can be this far out of order.
_REORDERING = 2 * SECOND
# A new pod that is decided this soon, with no other decision just before it, seems to have found the scheduler idle.
_PROMPT = SECOND
_PAUSE = SECOND // 10
_PROMPT_ANSWERS_NEEDED = 3
# A retry that ends in the same words leaves no trace. In microseconds, it takes about this long.
_RETRY_COST, _RETRY_COST_PER_NODE = 1000, 10


class QueuedPod(Struct, array_like=True):
    """An unbound pod's place in the queue. Times are zero where they were not seen."""

    joined: int  # its creation or last rejection, which orders it among pods of its priority
    ready: int  # the same, or when it was last held back if that is later
    untried_since: int | None = None  # None while it is held back, and from its first attempt on
    released: int = 0  # when it was seen to be created or ungated; zero from its first rejection on
    is_tried: bool = False
    is_reported_bound: bool = False  # an Event or a log line says so, and the Pod watch has yet to


class _Write(Struct, array_like=True):
    time: int
    priority: int
    joined: int
    ready: int
    latency: int | None  # for a pod's first attempt: how long it took
    came_alone: bool  # no other decision was written meanwhile, or just before


class SchedulerQueue(Struct):
    """What one scheduler has been seen to do."""

    active: int = 0  # the last sign of work
    decided: int = 0  # the last binding or rejection
    silent: int = 0  # the middle of the last long silence that has ended
    prompt: list[tuple[int, int]] = []  # the last prompt answers since a new pod had to wait: when, and the latency
    drained: int = 0  # every decision from before this has been written
    passed: dict[int, int] = {}  # by priority: the latest time at which a pod joined that has since been decided
    writes: list[_Write] = []  # too recent to count, since an earlier decision's write may still follow
    untried: dict[str, tuple[int, int]] = {}  # by pod: since when, and its priority; oldest first
    passed_new: dict[int, int] = {}  # as `passed`, for first attempts alone
    slow_attempt: tuple[int, int] = (0, 0)  # the last that outlasted a silence: when it ended, and how long it took

    def count_writes(self, until: int) -> None:
        while self.writes and self.writes[0].time <= until:
            write = self.writes.pop(0)
            self.passed[write.priority] = max(self.passed.get(write.priority, 0), write.joined)
            if write.latency is not None:
                self.passed_new[write.priority] = max(self.passed_new.get(write.priority, 0), write.joined)
            self.drained = max(self.drained, write.ready)
            if write.latency is not None and write.latency > _PROMPT:
                self.prompt = []
            elif write.latency is not None and write.came_alone:
                self.prompt = [*self.prompt[1 - _PROMPT_ANSWERS_NEEDED :], (write.ready, write.latency)]


class SchedulerQueues(Struct):
    """The record, which the `scheduler-backlog` detector keeps. `QueuePosition` answers questions from it."""

    queues: dict[str, SchedulerQueue] = {}
    pods: dict[str, QueuedPod] = {}
    lag: WatchLag = field(default_factory=WatchLag)

    def queue_of(self, setup: Setup, pod: Pod) -> SchedulerQueue:
        """The profiles of one scheduler share a queue."""
        name = "" if setup.holds_lease(pod.rules.scheduler) else pod.rules.scheduler
        return self.queues.get(name) or self.queues.setdefault(name, SchedulerQueue())

    def note_work(self, context: "Context", pod: Pod) -> None:
        position = QueuePosition(context, pod)
        position.queue.silent, position.queue.active = position.last_silence(), context.now

    def note_write(self, context: "Context", pod: Pod) -> None:
        """The pod's binding or rejection has arrived."""
        now, queue, queued = context.now, self.queue_of(context.setup, pod), self.pods.get(pod.key)
        if queued:
            latency = now - queued.released if queued.released else None
            came_alone = queue.decided <= queued.released - _PAUSE
            queue.writes.append(_Write(now, pod.rules.priority, queued.joined, queued.ready, latency, came_alone))
        queue.decided = now
        self.note_work(context, pod)

    def note_attempt_time(self, context: "Context", pod: Pod, due: int) -> None:
        """Remember a slow attempt at a pod that was due from then on. Call it before its outcome is noted."""
        queue, watched = self.queue_of(context.setup, pod), context.visibility.clear_since(("Pod",))
        elected = context.leadership.elected if context.setup.holds_lease(pod.rules.scheduler) else 0
        took = context.now - max(due, queue.decided, elected, context.now if watched is None else watched)
        if _SILENCE <= took < _SLOWNESS_LASTS:
            queue.slow_attempt = context.now, took

    def note_tried(self, setup: Setup, pod: Pod) -> None:
        if queued := self.pods.get(pod.key):
            queued.untried_since, queued.is_tried = None, True
            self.queue_of(setup, pod).untried.pop(pod.key, None)

    def forget(self, key: str) -> None:
        if self.pods.pop(key, None):
            for queue in self.queues.values():
                queue.untried.pop(key, None)


class QueuePosition:
    """Where one unbound pod stands in its scheduler's queue, at this moment."""

    def __init__(self, context: "Context", pod: Pod) -> None:
        self._context = context
        self._pod = pod
        self._queued = context.queues.pods.get(pod.key) or QueuedPod(0, 0)
        self.queue = context.queues.queue_of(context.setup, pod)
        self.queue.count_writes(context.now - min(_REORDERING, context.setup.grace // 10))

    @property
    def ready(self) -> int:
        """No decision about the pod is older than this: its creation, its release from a gate or its last rejection."""
        return self._queued.ready

    @property
    def is_reported_bound(self) -> bool:
        return self._queued.is_reported_bound

    def earliest_decision(self) -> int:
        """Later than `ready` where the scheduler has since been seen to have no write outstanding."""
        # A silence in which a new pod went untried may have been one long attempt.
        silence = 0 if self._queued.released else self.last_silence()
        return max(self.ready, self.queue.drained, silence)

    def may_lag_since(self, time: int) -> bool:
        """Whether the write for a decision from before that time may still be on its way."""
        return max(self.queue.drained, self.last_silence()) < time

    def is_overtaken(self, due: int) -> bool:
        """Whether a pod has been decided that would have queued behind this one, had this one been queued by `due`."""
        mine = self._pod.rules.priority
        return any(joined >= due for priority, joined in self.queue.passed.items() if priority <= mine)

    def is_overtaken_by_new(self, due: int) -> bool:
        """The same for new pods. A rejected one may have joined long before the rate limiter let its rejection out."""
        mine = self._pod.rules.priority
        return any(joined >= due for priority, joined in self.queue.passed_new.items() if priority <= mine)

    def was_idle(self, due: int) -> bool:
        """Whether the scheduler has had nothing to do at some time from `due` on. One that is down looks the same."""
        cost = _RETRY_COST + _RETRY_COST_PER_NODE * len(self._context.state.nodes)
        was_silent = self.last_silence() >= due + self._other_rejected() * cost
        return (was_silent and not self.may_be_in_slow_attempt(due)) or self.answered_promptly(due)

    def may_be_in_slow_attempt(self, due: int) -> bool:
        """Return whether its silence may be one long attempt, as it has lately been slow over another pod."""
        ended, took = self.queue.slow_attempt
        return ended > due - _SLOWNESS_LASTS and self._context.now < max(ended, due) + _SLOWER_STILL * took

    def answered_promptly(self, due: int) -> bool:
        """Whether new pods found it idle between them, which shows even where they leave no long silence."""
        prompt = self.queue.prompt
        if len(prompt) < _PROMPT_ANSWERS_NEEDED:
            return False
        # Each may have waited for one unseen retry. A round of those that outlasts the backoff need never end.
        retries = self._other_rejected() * max(latency for _, latency in prompt)
        backoff = self._context.setup.backoff
        return retries < backoff and prompt[-1][0] >= due + max(2 * retries - backoff, 0)

    def has_untried_ahead(self, joined: int) -> bool:
        """A pod of higher priority counts once it has waited long, since in a busy cluster there always is one."""
        context, mine = self._context, self._pod.rules.priority
        for since, priority in self.queue.untried.values():
            if since > max(joined, context.now - context.setup.backoff):
                break
            if priority > mine or (priority == mine and since <= joined):
                return True
        return False

    def is_silent_for(self, length: int) -> bool:
        watched = self._context.visibility.clear_since(("Pod",))
        return watched is not None and self._context.now - max(self.queue.active, watched) >= length

    def last_silence(self) -> int:
        """A time around which the scheduler showed no work."""
        context = self._context
        length = min(_SILENCE, context.setup.grace // 2)
        if not self.is_silent_for(length):
            return self.queue.silent
        return max(self.queue.silent, context.queues.lag.corrected(context.now) - length // 2)

    def _other_rejected(self) -> int:
        return max(len(self._context.state.pending) - len(self.queue.untried) - (self._pod.rejection is not None), 0)
