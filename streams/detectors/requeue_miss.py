"""A rejected pod that has since fitted some node for the whole grace period, and that the scheduler has passed over."""

from collections.abc import Collection, Hashable

from msgspec import Struct

from streams.detection.accounting import (
    Objections,
    RejectionCheck,
    account,
    account_by_message,
    find_unconfirmed,
    is_explained_now,
    unseen_obstacle,
)
from streams.detection.backlog_report import note_long_wait
from streams.detection.causes import Cause
from streams.detection.context import Context
from streams.detection.detector import Decision, Detector, departure
from streams.detection.evidence import Grounds, scheduler_inaction
from streams.detection.fit_follower import FitFollower, RejectedPod
from streams.detection.miss_doubts import gang_doubt, passing_doubt, standing_rejection, was_scheduler_up, watched_since
from streams.detection.miss_report import UNEXPLAINED, draft_miss, draft_unexplained
from streams.detection.scheduler_queues import QueuePosition
from streams.events import METRIC
from streams.fit.shape import Shape
from streams.kinds.pod import Pod
from streams.kinds.registry import NO_BEARING_ON_FIT, WATCHED_KINDS
from streams.state import Change
from streams.state.cluster import ASSUMPTION
from streams.timestamps import parse_time

_SETTLE = "settle freed room"
# Findings that account for a rejection, or for the pod's waiting, better than this detector's would.
_PREFERRED_KINDS = ("stale-policy", "stale-cache")


class Memory(Struct, rename={"rejected": "waits"}):
    rejected: dict[str, RejectedPod] = {}


class RequeueMiss(Detector[Memory]):
    name = "requeue-miss"
    memory_type = Memory
    kinds = frozenset({*WATCHED_KINDS, METRIC, ASSUMPTION} - NO_BEARING_ON_FIT)

    def __init__(self, context: Context, memory: Memory | None = None) -> None:
        super().__init__(context, memory)
        self._rejected = self.memory.rejected
        self.follower = FitFollower(context, self._rejected, self._arm, self._stop_fitting)
        self._objections: Objections = {}
        self._node_choices: dict[Hashable, str | None] = {}

    def on_change(self, change: Change) -> None:
        if self._node_choices:
            self._node_choices = {}
        if change.kind in ("Pod", ASSUMPTION):
            self._note_pod(change)
        if self._rejected:
            self.follower.follow(change)
            self._plan_settling()

    def on_decision(self, decision: Decision) -> None:
        self._note_retry(decision.pod)

    def on_rejection(self, pod: Pod) -> None:
        context, rejected, shape = self.context, self._rejected.get(pod.key), self.follower.settled_shape(pod.key)
        if rejected is None:
            return
        is_repeat, rejected.time, rejected.message = rejected.message == pod.rejection, context.now, pod.rejection
        rejected.unconfirmed = None
        if shape is None:
            outcome = account_by_message(context, pod)
        else:
            outcome = account(context, pod, shape, self._objections, is_repeat=is_repeat)
        if rejected.fits_since == rejected.first_seen == context.now and outcome.cause:
            rejected.fits_since, rejected.cause = outcome.cause.time, outcome.cause
        rejected.may_be_retried = is_repeat and rejected.fits_since is not None
        self._note_account(pod, rejected, outcome)
        if rejected.problem:
            context.resolve(self.name, pod.uid, "The scheduler tried the pod again, and rejected it.")
        self._arm(pod.key)

    def before_discontinuity(self) -> None:
        if self._rejected:
            self.follower.settle()

    def on_visible(self, kinds: Collection[str]) -> None:
        if "Pod" in kinds or "Node" in kinds:
            self.follower.start_afresh()
        self.follower.review_all()
        self._check_listed_rejections()
        for key in self._rejected:
            self._arm(key)

    def on_setup(self) -> None:
        self._node_choices = {}
        self.follower.start_afresh()
        for key, rejected in self._rejected.items():
            if rejected.time is None:
                pod = self.state.pods[key]
                self._note_account(pod, rejected, account_by_message(self.context, pod))
        self.on_visible(())

    def on_deadline(self, key: str) -> None:
        if key == _SETTLE:
            self.follower.settle_unless_in_flux()
            self._plan_settling()
        elif key.startswith(f"{UNEXPLAINED} "):
            self._account_again(key.removeprefix(f"{UNEXPLAINED} "), last_time=True)
        elif key in self._rejected and key not in self.context.failed:
            self._judge(self.state.pods[key], self._rejected[key])

    def _plan_settling(self) -> None:
        if (time := self.follower.next_settling) is not None:
            self.wake_at(time, _SETTLE)

    def _judge(self, pod: Pod, rejected: RejectedPod) -> None:
        context, grace = self.context, self.context.setup.grace
        if rejected.fits_since is None or rejected.problem or context.is_reported(self.name, pod.uid):
            return
        if self._is_otherwise_reported(pod):
            return
        elected = context.leadership.elected if context.setup.holds_lease(pod.rules.scheduler) else 0
        start = max(rejected.fits_since, rejected.time or 0, elected)
        # Thousands of pods may be behind a backlog, so this comes before anything that needs the filters.
        if context.now >= start + grace and not self._is_passed_over(pod, rejected, start):
            self.wake_at(self.next_look(start), pod.key)
            return
        shape = self.follower.settled_shape(pod.key)
        watched = watched_since(context, shape) if shape else None
        if shape is None or watched is None:
            return
        start = max(start, watched)
        if context.now < start + grace:
            self.wake_at(start + grace, pod.key)
        elif not self._is_passed_over(pod, rejected, start):
            self.wake_at(self.next_look(start), pod.key)
        elif node := self._node_for(shape, rejected.cause):
            self._report(pod, rejected, shape, node, start)

    def _due(self, start: int) -> int:
        """By when a requeued pod is back in the active queue."""
        return start + self.context.setup.grace - self.context.setup.proof_time

    def _is_passed_over(self, pod: Pod, rejected: RejectedPod, start: int) -> bool:
        context, position, due = self.context, QueuePosition(self.context, pod), self._due(start)
        fits_since = rejected.fits_since or start
        if not was_scheduler_up(context, pod, due) or position.is_reported_bound:
            return False
        if position.is_overtaken(due) or (position.was_idle(due) and not position.has_untried_ahead(fits_since)):
            return not context.journal.shows_queued(pod.key)
        note_long_wait(context, pod, start)
        return False

    def _report(self, pod: Pod, rejected: RejectedPod, shape: Shape, node: str, start: int) -> None:
        context = self.context
        doubts = [unseen_obstacle(context, pod, shape, node), standing_rejection(rejected)]
        if rejected.may_be_retried:
            doubts.append("the pod was rejected in the same words as it came to fit, which may have been its requeue")
        if pod.nominated and rejected.time is None and context.setup.behaviour.nominates_assumed_pods:
            doubts.append(
                f"the pod was nominated unseen, so it may have been given {pod.nominated} and wait for a plugin"
            )
        inaction = scheduler_inaction(context, pod, self._due(start))
        passing = [passing_doubt(context, rejected), gang_doubt(context, pod, node)]
        if not any(doubts) and (any(passing) or inaction.last_active < inaction.due):
            self.wake_at(self.next_look(start), pod.key)
        grounds = Grounds(shape.reads, inaction=inaction, assumes_stock_queue=True, doubts=doubts + passing)
        if context.report(draft_miss(context, pod, rejected, node, start), pod, grounds):
            rejected.episodes += 1

    def _is_otherwise_reported(self, pod: Pod) -> bool:
        context = self.context
        return any(context.is_open(kind, pod.uid) or context.is_reported(kind, pod.uid) for kind in _PREFERRED_KINDS)

    def _check_listed_rejections(self) -> None:
        """Hold each rejection that was not watched against the model, once all that it depends on can be seen."""
        context, checked = self.context, {}
        for key, rejected in self._rejected.items():
            shape = self.follower.shape_of(key) if rejected.time is None and rejected.unconfirmed is None else None
            if shape and context.visibility.clear_since(shape.reads) is not None:
                if (shape, rejected.message) not in checked:
                    # A pod that fits already shows nothing of why it did not.
                    checked[shape, rejected.message] = (
                        {}
                        if shape.witness
                        else find_unconfirmed(context, self.state.pods[key], shape, self._objections)
                    )
                rejected.unconfirmed = checked[shape, rejected.message]

    def _note_retry(self, pod: Pod) -> None:
        """Note how long the scheduler took over a pod that had come to fit, as the others may take as long."""
        context, rejected = self.context, self._rejected.get(pod.key)
        if rejected and rejected.fits_since is not None and not (pod.claims or pod.device_claims or pod.is_gang_member):
            due = max(rejected.fits_since, (rejected.time or 0) + context.setup.backoff)
            context.queues.note_attempt_time(context, pod, due)

    def _note_pod(self, change: Change) -> None:
        key, context, old = change.key, self.context, change.old
        pod = self.state.pending.get(key)
        if key in self._rejected and isinstance(old, Pod) and (ending := departure(old, self.state.pods.get(key))):
            self._forget(key, ending)
        if pod and pod.rejection is not None and change.kind == "Pod":
            is_news = not isinstance(old, Pod) or old.rejection != pod.rejection
            rejected = self._rejected.setdefault(key, RejectedPod(pod.uid, context.now))
            if is_news and (change.listed or old is None):
                rejected.time, rejected.message, rejected.unconfirmed = None, pod.rejection, None
                self._note_account(pod, rejected, account_by_message(context, pod))

    def _forget(self, key: str, ending: str) -> None:
        rejected = self._rejected.pop(key)
        self.cancel(key)
        self.follower.forget(key)
        self._resolve(key, rejected, ending)
        if rejected.problem:
            self.context.resolve(UNEXPLAINED, rejected.uid, ending)

    def _resolve(self, key: str, rejected: RejectedPod, ending: str) -> None:
        if rejected.episodes:
            finding = self.context.finding(self.name, rejected.uid)
            later = self.context.journal.entries(key, parse_time(finding.detected_at) + 1) if finding else []
            self.context.resolve(self.name, rejected.uid, ending, later)

    def _note_account(self, pod: Pod, rejected: RejectedPod, outcome: RejectionCheck) -> None:
        context = self.context
        was_open = not rejected.is_final
        rejected.problem, rejected.is_final = outcome.problem, not outcome.patience
        rejected.fitted_throughout = outcome.fitted_throughout
        if outcome.problem is None:
            context.resolve(UNEXPLAINED, pod.uid, "The scheduler's latest rejection is accounted for.")
        elif outcome.patience:
            if not was_open:
                self.wake_at(context.now + outcome.patience, f"{UNEXPLAINED} {pod.key}")
        elif context.setup.judges(pod.rules.scheduler) and not self._is_otherwise_reported(pod):
            context.inform(draft_unexplained(context, pod, rejected), pod)

    def _account_again(self, key: str, *, last_time: bool) -> None:
        rejected = self._rejected.get(key)
        if rejected is None or rejected.is_final:
            return
        context, pod = self.context, self.state.pods[key]
        shape = self.follower.settled_shape(key) if last_time else self.follower.shape_of(key)
        if shape and is_explained_now(context, pod, shape, self._objections):
            self._note_account(pod, rejected, RejectionCheck())
        elif last_time:
            if key in self.state.assumptions or QueuePosition(context, pod).may_lag_since(rejected.time or 0):
                self.wake_at(self.next_look(rejected.time or rejected.first_seen), f"{UNEXPLAINED} {key}")
            else:
                final = RejectionCheck(rejected.problem, fitted_throughout=rejected.fitted_throughout)
                self._note_account(pod, rejected, final)

    def _stop_fitting(self, key: str) -> None:
        context, rejected, shape = self.context, self._rejected[key], self.follower.shape_of(key)
        # While a watch is blind, what we hold is no ground for closing a finding.
        if shape and context.is_open(self.name, rejected.uid) and watched_since(context, shape) is None:
            return
        fitted_when_rejected = (rejected.fits_since or 0) <= (rejected.time or 0)
        rejected.fits_since = rejected.cause = None
        rejected.may_be_retried = False
        self.cancel(key)
        if fitted_when_rejected:
            self._account_again(key, last_time=False)
        self._resolve(key, rejected, "The pod no longer fits." if shape else "The pod no longer waits to be tried.")

    def _arm(self, key: str) -> None:
        if (since := self._rejected[key].fits_since) is not None:
            self.wake_at(since + self.context.setup.grace, key)

    def _node_for(self, shape: Shape, cause: Cause | None) -> str | None:
        choice = (shape, cause.node if cause else "")
        if choice not in self._node_choices:
            self._node_choices[choice] = shape.first_fitting(choice[1])
        return self._node_choices[choice]
