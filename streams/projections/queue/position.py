"""How far each scheduler has got through its queue, as far as its writes show.

A pod is decided at some unseen moment between joining the queue and the write that reports the outcome: a binding, or
a rejection in its status. Pods are taken by priority and then by when they joined, and all those writes wait in one
rate limiter, so they arrive in the order of the decisions. Events and log lines can overtake them, and so show only
that the scheduler is at work.
"""

from msgspec import Struct, field

from streams.api.pod import Pod
from streams.cache.setup import Setup
from streams.projections.context import Context
from streams.projections.notifications import AttemptWindow
from streams.projections.queue.watch_lag import WatchLag
from streams.timestamps import SECOND

# A scheduler that has shown no work for this long has none. A failing extender takes 5 s over each pod.
SILENCE = 7 * SECOND
# After an attempt that took longer than that, one may take this many times as long. That is remembered for a while.
_SLOWER_STILL = 3
SLOWNESS_LASTS = 60 * SECOND
# The scheduler's own watch may bring a pod this much later than ours.
WATCH_DELAY = 10 * SECOND
# Writes that left the rate limiter together can be this far out of order.
_REORDERING = 2 * SECOND
# A new pod that is decided this soon, with no other decision just before it, seems to have found the scheduler idle.
_PROMPT = SECOND
PAUSE = SECOND // 10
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


class Write(Struct, array_like=True):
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
    writes: list[Write] = []  # too recent to count, since an earlier decision's write may still follow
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
    """The queue of each scheduler, and the place of each unbound pod."""

    queues: dict[str, SchedulerQueue] = {}  # by scheduler; "" for all profiles of the one that holds the Lease
    pods: dict[str, QueuedPod] = {}
    lag: WatchLag = field(default_factory=WatchLag)

    def queue_of(self, setup: Setup, pod: Pod) -> SchedulerQueue:
        name = "" if setup.holds_lease(pod.spec.scheduler) else pod.spec.scheduler
        return self.queues.get(name) or self.queues.setdefault(name, SchedulerQueue())


class QueuePosition:
    """The place of one unbound pod in its scheduler's queue, at this moment."""

    def __init__(self, context: Context, queues: SchedulerQueues, pod: Pod) -> None:
        self._context = context
        self._pod = pod
        self._lag = queues.lag
        self._queued = queues.pods.get(pod.key) or QueuedPod(0, 0)
        self.queue = queues.queue_of(context.setup, pod)
        self.queue.count_writes(context.now - min(_REORDERING, context.setup.grace // 10))

    @property
    def is_reported_bound(self) -> bool:
        return self._queued.is_reported_bound

    def attempt_window(self) -> AttemptWindow:
        """Return when an attempt can have been made whose outcome arrives now."""
        # A silence in which a new pod went untried may have been one long attempt.
        ready, silence = self._queued.ready, 0 if self._queued.released else self.last_silence()
        return AttemptWindow(ready, max(ready, self.queue.drained, silence), self._context.now, self.queue.active)

    def may_lag_since(self, time: int) -> bool:
        """Return whether the write for a decision from before that time may still be on its way."""
        return max(self.queue.drained, self.last_silence()) < time

    def is_overtaken(self, due: int) -> bool:
        """Return whether a pod has been decided that would have been behind this one, had this been queued by `due`."""
        mine = self._pod.spec.priority
        return any(joined >= due for priority, joined in self.queue.passed.items() if priority <= mine)

    def is_skipped(self, due: int) -> bool:
        """Return whether new pods have been tried that would have queued behind this untried one.

        A rejected pod shows nothing here: it may have joined long before the rate limiter let its rejection out.
        """
        mine = self._pod.spec.priority
        is_overtaken = any(joined >= due for priority, joined in self.queue.passed_new.items() if priority <= mine)
        return is_overtaken or self.answered_promptly(due)

    def was_idle(self, due: int) -> bool:
        """Return whether the scheduler has had nothing to do at some time from `due` on.

        One that is down looks the same.
        """
        cost = _RETRY_COST + _RETRY_COST_PER_NODE * len(self._context.cluster.nodes)
        was_silent = self.last_silence() >= due + self._other_rejected() * cost
        return (was_silent and not self.may_be_in_slow_attempt(due)) or self.answered_promptly(due)

    def may_be_in_slow_attempt(self, due: int) -> bool:
        """Return whether its silence may be one long attempt, as it has lately been slow over another pod."""
        ended, took = self.queue.slow_attempt
        return ended > due - SLOWNESS_LASTS and self._context.now < max(ended, due) + _SLOWER_STILL * took

    def answered_promptly(self, due: int) -> bool:
        """Return whether new pods found it idle between them, which shows even where they leave no long silence."""
        prompt = self.queue.prompt
        if len(prompt) < _PROMPT_ANSWERS_NEEDED:
            return False
        # Each may have waited for one unseen retry. A round of those that outlasts the backoff need never end.
        retries = self._other_rejected() * max(latency for _, latency in prompt)
        backoff = self._context.setup.backoff
        return retries < backoff and prompt[-1][0] >= due + max(2 * retries - backoff, 0)

    def has_untried_ahead(self, joined: int) -> bool:
        """Return whether an untried pod is ahead.

        One of higher priority counts once it has waited long: a busy cluster always has one.
        """
        context, mine = self._context, self._pod.spec.priority
        for since, priority in self.queue.untried.values():
            if since > max(joined, context.now - context.setup.backoff):
                break
            if priority > mine or (priority == mine and since <= joined):
                return True
        return False

    def is_silent_for(self, length: int) -> bool:
        watched = self._context.watches.clear_since(("Pod",))
        return watched is not None and self._context.now - max(self.queue.active, watched) >= length

    def last_silence(self) -> int:
        """Return a time around which the scheduler showed no work."""
        context = self._context
        length = min(SILENCE, context.setup.grace // 2)
        if not self.is_silent_for(length):
            return self.queue.silent
        return max(self.queue.silent, self._lag.corrected(context.now) - length // 2)

    def _other_rejected(self) -> int:
        return max(len(self._context.cluster.pending) - len(self.queue.untried) - (self._pod.rejection is not None), 0)
