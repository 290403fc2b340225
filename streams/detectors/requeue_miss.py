"""A rejected pod that has since fitted some node for the whole grace period, and is still unbound."""

from collections.abc import Collection, Hashable

from msgspec import Struct, field

from streams.detection.accounting import Account, Objections, account, account_by_message, is_explained_now
from streams.detection.backlog import Backlog
from streams.detection.causes import Cause
from streams.detection.context import Context
from streams.detection.detector import Detector, departure
from streams.detection.fit_follower import FitFollower, Wait
from streams.detection.miss_doubts import unseen_excuse, was_scheduler_up, watched_since
from streams.detection.miss_report import draft_miss, draft_unexplained
from streams.detection.open_findings import slot_of
from streams.events import METRIC
from streams.fit.shape import Shape
from streams.kinds.pod import Pod
from streams.kinds.registry import NO_BEARING_ON_FIT, WATCHED_KINDS
from streams.state import Change
from streams.state.cluster import ASSUMPTION
from streams.timestamps import SECOND, parse_time

_LOOK_AGAIN = 2 * SECOND
# The scheduler counts a pod on its node from the decision on, and its rate limit can hold the binding back.
_BINDING_DELAY = 10 * SECOND
_SETTLE = "settle freed room"
_UNEXPLAINED = "unexplained-rejection"


class Memory(Struct):
    waits: dict[str, Wait] = {}
    backlog: Backlog = field(default_factory=Backlog)


class RequeueMiss(Detector[Memory]):
    name = "requeue-miss"
    memory_type = Memory
    kinds = frozenset({*WATCHED_KINDS, METRIC, ASSUMPTION} - NO_BEARING_ON_FIT)

    def __init__(self, context: Context, memory: Memory | None = None) -> None:
        super().__init__(context, memory)
        self._waits = self.memory.waits
        self.follower = FitFollower(context, self._waits, self._arm, self._stop_fitting)
        self._objections: Objections = {}
        self._node_choices: dict[Hashable, str | None] = {}

    def on_change(self, change: Change) -> None:
        if self._node_choices:
            self._node_choices = {}
        if change.kind in ("Pod", ASSUMPTION):
            self._note_pod(change)
        if self._waits:
            self.follower.follow(change)
            self._plan_settling()

    def on_rejection(self, pod: Pod) -> None:
        context, wait, shape = self.context, self._waits.get(pod.key), self.follower.settled_shape(pod.key)
        if wait is None:
            return
        is_repeat, wait.rejected, wait.message = wait.message == pod.rejection, context.now, pod.rejection
        if shape is None:
            outcome = account_by_message(context, pod)
        else:
            outcome = account(context, pod, shape, self._objections, is_repeat=is_repeat)
        if wait.fits_since == wait.first_seen == context.now and outcome.cause:
            wait.fits_since, wait.cause = outcome.cause.time, outcome.cause
        self._note_account(pod, wait, outcome)
        if wait.problem:
            context.resolve(self.name, pod.uid, "The scheduler tried the pod again, and rejected it.")
        self._arm(pod.key)

    def before_discontinuity(self) -> None:
        if self._waits:
            self.follower.settle()

    def on_visible(self, kinds: Collection[str]) -> None:
        if "Pod" in kinds or "Node" in kinds:
            self.follower.start_afresh()
        self.follower.review_all()
        for key in self._waits:
            self._arm(key)

    def on_setup(self) -> None:
        self._node_choices = {}
        self.follower.start_afresh()
        for key, wait in self._waits.items():
            if wait.rejected is None:
                self._note_account(self.state.pods[key], wait, account_by_message(self.context, self.state.pods[key]))
        self.on_visible(())

    def on_deadline(self, key: str) -> None:
        if key == _SETTLE:
            self.follower.settle_unless_in_flux()
            self._plan_settling()
        elif key.startswith(f"{_UNEXPLAINED} "):
            self._account_again(key.removeprefix(f"{_UNEXPLAINED} "), last_time=True)
        elif key in self._waits and key not in self.context.failed:
            self._judge(self.state.pods[key], self._waits[key])

    def _plan_settling(self) -> None:
        if (time := self.follower.next_settling) is not None:
            self.wake_at(time, _SETTLE)

    def _judge(self, pod: Pod, wait: Wait) -> None:
        context, backlog, shape = self.context, self.memory.backlog, self.follower.settled_shape(pod.key)
        if shape is None or wait.fits_since is None or wait.problem:
            return
        watched = watched_since(context, shape)
        if watched is None or context.is_open(self.name, pod.uid) or context.is_open("stale-policy", pod.uid):
            return
        elected = context.leadership.elected if context.setup.holds_lease(pod.rules.scheduler) else 0
        start = max(wait.fits_since, wait.rejected or 0, backlog.cleared_at(context, pod), watched, elected)
        if context.now < start + context.setup.grace:
            self.wake_at(start + context.setup.grace, pod.key)
        elif backlog.is_ahead_of(context, pod, wait.fits_since) or not was_scheduler_up(context, pod, start):
            self.wake_at(context.now + _LOOK_AGAIN, pod.key)
        elif node := self._node_for(shape, wait.cause):
            context.report(draft_miss(context, pod, wait, node, start, unseen_excuse(context, pod, shape, node)), pod)
            wait.episodes += 1

    def _note_pod(self, change: Change) -> None:
        key, context = change.key, self.context
        pod = self.state.pending.get(key)
        self.memory.backlog.note(context, key)
        old = change.old
        if key in self._waits and isinstance(old, Pod) and (ending := departure(old, self.state.pods.get(key))):
            self._end_wait(key, ending)
        if pod and pod.rejection is not None and change.kind == "Pod":
            is_news = not isinstance(change.old, Pod) or change.old.rejection != pod.rejection
            wait = self._waits.setdefault(key, Wait(pod.uid, context.now))
            if is_news and (change.listed or change.old is None):
                wait.rejected, wait.message = None, pod.rejection
                self._note_account(pod, wait, account_by_message(context, pod))

    def _end_wait(self, key: str, ending: str) -> None:
        wait = self._waits.pop(key)
        self.cancel(key)
        self.follower.forget(key)
        self._resolve(key, wait, ending)
        if wait.problem:
            self.context.resolve(_UNEXPLAINED, wait.uid, ending)

    def _resolve(self, key: str, wait: Wait, ending: str) -> None:
        if finding := wait.episodes and self.context.findings.get(slot_of(self.name, wait.uid)):
            later = self.context.journal.entries(key, parse_time(finding.detected_at) + 1)
            self.context.resolve(self.name, wait.uid, ending, later)

    def _note_account(self, pod: Pod, wait: Wait, outcome: Account) -> None:
        context = self.context
        was_open = not wait.is_final
        wait.problem, wait.is_final = outcome.problem, outcome.is_final
        if outcome.problem is None:
            context.resolve(_UNEXPLAINED, pod.uid, "The scheduler's latest rejection is accounted for.")
        elif not outcome.is_final:
            if not was_open:
                self.wake_at(context.now + _BINDING_DELAY, f"{_UNEXPLAINED} {pod.key}")
        elif context.setup.judges(pod.rules.scheduler) and not context.is_open("stale-policy", pod.uid):
            context.report(draft_unexplained(context, pod, wait), pod)

    def _account_again(self, key: str, *, last_time: bool) -> None:
        wait = self._waits.get(key)
        if wait is None or wait.is_final:
            return
        pod = self.state.pods[key]
        shape = self.follower.settled_shape(key) if last_time else self.follower.shape_of(key)
        if shape and is_explained_now(self.context, pod, shape, self._objections):
            self._note_account(pod, wait, Account())
        elif last_time:
            self._note_account(pod, wait, Account(wait.problem))

    def _stop_fitting(self, key: str) -> None:
        context, wait, shape = self.context, self._waits[key], self.follower.shape_of(key)
        # While a watch is blind, what we hold is no ground for closing a finding.
        if shape and context.is_open(self.name, wait.uid) and watched_since(context, shape) is None:
            return
        fitted_when_rejected = (wait.fits_since or 0) <= (wait.rejected or 0)
        wait.fits_since = wait.cause = None
        self.cancel(key)
        if fitted_when_rejected:
            self._account_again(key, last_time=False)
        self._resolve(key, wait, "The pod no longer fits." if shape else "The pod no longer waits to be tried.")

    def _arm(self, key: str) -> None:
        if (since := self._waits[key].fits_since) is not None:
            self.wake_at(since + self.context.setup.grace, key)

    def _node_for(self, shape: Shape, cause: Cause | None) -> str | None:
        choice = (shape, cause.node if cause else "")
        if choice not in self._node_choices:
            self._node_choices[choice] = shape.first_fitting(choice[1])
        return self._node_choices[choice]
