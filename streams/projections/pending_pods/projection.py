"""Follows the pods that the scheduler has rejected: whether the model agrees, and since when each fits a node."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Final

from msgspec import Struct

from streams.api.pod import Pod
from streams.cache.changes import ASSUMED_POD, LOOK_BACK, Change
from streams.events import METRIC
from streams.framework.binding import is_queued
from streams.projections.causes import Cause, cause_of, departure
from streams.projections.context import Context, Subscriber
from streams.projections.notifications import AttemptWindow, Decision, Listener
from streams.projections.pending_pods.enabling_changes import find_enabling_changes
from streams.projections.pending_pods.equivalence_class import EquivalenceClass
from streams.projections.pending_pods.rejections import (
    REPORTING_DELAY,
    RejectionCheck,
    check_message,
    check_rejection,
    find_unconfirmed,
    is_explained_now,
)
from streams.projections.pending_pods.tracker import FitTracker
from streams.projections.queue.projection import SchedulingQueue
from streams.projections.scheduler_log import Entry, rejection_entry, shorten
from streams.registry import IRRELEVANT_TO_FIT, WATCHED_KINDS
from streams.timestamps import SECOND

FIT_KINDS: Final = frozenset({*WATCHED_KINDS, METRIC, ASSUMED_POD} - IRRELEVANT_TO_FIT)
# Freed room is looked at after this long, or up to two fifths later: while the log still has every change.
_SETTLING = 3 * SECOND
_SETTLE = ""  # its timer's key; the others are those of pods whose rejection is to be checked again


class RejectedPod(Struct):
    """What is remembered of an unbound pod that the scheduler has rejected."""

    uid: str
    first_seen: int
    time: int | None = None  # of the last rejection, if it was watched
    message: str | None = None
    problem: str | None = None  # why the last rejection is not accounted for
    is_final: bool = True  # whether that problem is settled
    fits_since: int | None = None
    cause: Cause | None = None
    fitted_throughout: bool = False  # the problem is that it fitted whenever the attempt was made
    may_be_retried: bool = False  # the last rejection repeats the one before, and came as the pod began to fit
    # For a listed rejection, once it is checked: the blamed filters that reject no node, with the kinds that they read.
    unconfirmed: dict[str, list[str]] | None = None

    def evidence(self, pod: Pod) -> Entry:
        """Return the last rejection as a line of a finding's evidence."""
        if self.time is None:
            return self.first_seen, f"The pod was first seen, already rejected: {shorten(pod.rejection or '')}"
        return rejection_entry(self.time, pod)


class RejectedPods(Struct):
    rejected: dict[str, RejectedPod] = {}


class PendingPods(Subscriber[RejectedPods]):
    """The projection of the rejected pods.

    A fit is noticed some seconds late and then dated exactly, so when it is noticed changes no finding.
    """

    name = "pending-pods"
    state_type = RejectedPods
    kinds = FIT_KINDS

    def __init__(self, context: Context, saved: Mapping[str, Any], queue: SchedulingQueue) -> None:
        super().__init__(context, saved)
        self.rejected = self.state.rejected
        self._queue = queue
        self._tracker: FitTracker | None = None  # made when needed, so that opening a snapshot to read it stays quick
        self._next_try = 0
        self._is_afresh = False  # the next tracker sees a cluster that did not come about by logged changes

    def class_of(self, key: str) -> EquivalenceClass | None:
        """Return the pod's equivalence class, which may not have looked at room that was just freed."""
        return None if self._tracker is None else self._tracker.class_of.get(key)

    def settled_class(self, key: str) -> EquivalenceClass | None:
        """Return the pod's equivalence class, up to date. None if the pod is not in a queue."""
        tracker = self.tracker()
        pod_class = tracker.class_of.get(key) if tracker else None
        if tracker and pod_class:
            tracker.settle_for(pod_class)
            self._review(tracker.take_flipped())
        return pod_class

    def settle(self) -> None:
        """Bring every equivalence class up to date."""
        if tracker := self.tracker():
            tracker.settle()
            self._review(tracker.take_flipped())

    def tracker(self) -> FitTracker | None:
        """Return the tracker of the rejected pods. There is none while pods or nodes are being listed afresh."""
        if self.cluster.watches.is_rebuilding:
            self._start_afresh()
        elif self._tracker is None:
            self._tracker = FitTracker(self.cluster, self.context.fail)
            keys = sorted(self.rejected)
            for key in keys:
                self._track(self._tracker, key)
            is_afresh, self._is_afresh = self._is_afresh, False
            self._review(keys, is_dated=not is_afresh)
        return self._tracker

    def on_change(self, change: Change) -> None:
        if change.kind == "Pod":
            self._note_pod(change)
        if self.rejected:
            self._follow(change)
            self._plan_settling()

    def on_decision(self, decision: Decision) -> None:
        rejected = self.rejected.get(decision.pod.key)
        if rejected and rejected.fits_since is not None:
            due = max(rejected.fits_since, (rejected.time or 0) + self.cluster.setup.backoff)
            self._queue.time_attempt(decision.pod, due)

    def on_rejection(self, pod: Pod, window: AttemptWindow) -> None:
        now, rejected, pod_class = self.context.now, self.rejected.get(pod.key), self.settled_class(pod.key)
        if rejected is None:
            return
        is_repeat = rejected.message == pod.rejection
        rejected.time, rejected.message, rejected.unconfirmed = now, pod.rejection, None
        if pod_class is None:
            check = check_message(self.cluster, pod)
        else:
            check = check_rejection(self.context, pod_class, pod, window, is_repeat=is_repeat)
        if rejected.fits_since == rejected.first_seen == now and check.cause:
            rejected.fits_since, rejected.cause = check.cause.time, check.cause
        rejected.may_be_retried = is_repeat and rejected.fits_since is not None
        if rejected.may_be_retried and window.latest + REPORTING_DELAY < (rejected.fits_since or 0):
            rejected.time, rejected.may_be_retried = window.latest, False  # a busy scheduler's Events are throttled
        self._note_check(pod.key, check)

    def before_discontinuity(self) -> None:
        if self.rejected:
            self.settle()

    def on_visible(self, kinds: Collection[str]) -> None:
        if "Pod" in kinds or "Node" in kinds:
            self._start_afresh()
        self.settle()
        if self._tracker:
            self._review(sorted(self.rejected))
        self._check_listed_rejections()

    def on_setup(self) -> None:
        self._start_afresh()
        for key, rejected in self.rejected.items():
            if rejected.time is None:
                self._note_check(key, check_message(self.cluster, self.cluster.pods[key]))
        self.on_visible(())

    def on_timer(self, key: str) -> None:
        if key == _SETTLE:
            self._settle_unless_in_flux()
            self._plan_settling()
        else:
            self._check_again(key, is_last_time=True)

    # Whether pods fit.

    def _note_pod(self, change: Change) -> None:
        key, old, pod = change.key, change.old, self.cluster.pending.get(change.key)
        if key in self.rejected and isinstance(old, Pod) and (ending := departure(old, self.cluster.pods.get(key))):
            del self.rejected[key]
            if self._tracker:
                self._tracker.forget(key)
            self.context.notify(Listener.on_departure, old, ending)
        if pod and pod.rejection is not None:
            is_news = not isinstance(old, Pod) or old.rejection != pod.rejection
            rejected = self.rejected.setdefault(key, RejectedPod(pod.uid, self.context.now))
            if is_news and (change.listed or old is None):
                rejected.time, rejected.message, rejected.unconfirmed = None, pod.rejection, None
                self._note_check(key, check_message(self.cluster, pod))

    def _follow(self, change: Change) -> None:
        tracker = self._tracker
        if tracker is None or self.cluster.watches.is_rebuilding:
            self.tracker()
            return
        tracker.update(change)
        if change.key in self.rejected and change.kind in ("Pod", ASSUMED_POD):
            self._track(tracker, change.key)
            if pod_class := tracker.class_of.get(change.key):
                tracker.settle_for(pod_class)
            self._review(sorted({change.key, *tracker.take_flipped()}))
        elif flipped := tracker.take_flipped():
            self._review(flipped)

    def _track(self, tracker: FitTracker, key: str) -> None:
        pod = self.cluster.pending.get(key)
        if pod is None or not is_queued(pod, self.cluster):
            tracker.forget(key)
            return
        try:
            tracker.track(pod)
        except Exception:
            self.context.fail(key)

    def _start_afresh(self) -> None:
        self._tracker, self._is_afresh = None, True

    @property
    def _settling_delay(self) -> int:
        return min(_SETTLING, self.cluster.setup.grace // 3)

    def _plan_settling(self) -> None:
        if self._tracker and (since := self._tracker.unsettled_since) is not None:
            due = since + self._settling_delay
            self.set_timer(due if due > self.context.now else self._next_try, _SETTLE)

    def _settle_unless_in_flux(self) -> None:
        """Settle the classes, unless room was freed an instant ago.

        That is about to be taken, and suits many pods till then.
        """
        now, delay, tracker = self.context.now, self._settling_delay, self.tracker()
        since = tracker.unsettled_since if tracker else None
        if tracker and since is not None and now < since + delay * 7 // 5 and tracker.has_fresh_room(now - delay // 10):
            self._next_try = now + max(delay // 30, 1)
        else:
            self.settle()

    def _review(self, keys: Iterable[str], *, is_dated: bool = True) -> None:
        """Note which of these pods have begun or ceased to fit, and find the change that made each fit."""
        now, tracker, fitting = self.context.now, self._tracker, []
        assert tracker
        for key in keys:
            pod_class = tracker.class_of.get(key)
            if pod_class and pod_class.feasible_node is not None:
                if self.rejected[key].fits_since is None:
                    fitting.append(key)
            elif self.rejected[key].fits_since is not None:
                self._stop_fitting(key)
        older = [key for key in fitting if self.rejected[key].first_seen < now] if is_dated else []
        found = find_enabling_changes(tracker, self.cluster, older, now - LOOK_BACK) if older else {}
        for key in fitting:
            rejected, change = self.rejected[key], found.get(key)
            rejected.fits_since = max(change.time, rejected.first_seen) if change else now
            rejected.cause = cause_of(change) if change and self._is_news(change) else None
            self.context.notify(Listener.on_fit, key)

    def _is_news(self, change: Change) -> bool:
        """Return whether it is a true change. A kind's first list, or a metric's first sample, shows only a state."""
        return change.kind == ASSUMED_POD or change.time > self.cluster.watches.first_seen.get(
            change.watch, change.time
        )

    def _stop_fitting(self, key: str) -> None:
        rejected = self.rejected[key]
        fitted_when_rejected = (rejected.fits_since or 0) <= (rejected.time or 0)
        rejected.fits_since = rejected.cause = None
        rejected.may_be_retried = False
        if fitted_when_rejected:
            self._check_again(key, is_last_time=False)
        self.context.notify(Listener.on_no_fit, key)

    # Whether the model agrees with rejections.

    def _note_check(self, key: str, check: RejectionCheck) -> None:
        rejected = self.rejected[key]
        if check.problem and check.recheck_after and rejected.is_final:
            self.set_timer(self.context.now + check.recheck_after, key)
        rejected.problem, rejected.is_final = check.problem, not check.recheck_after
        rejected.fitted_throughout = check.fitted_throughout
        self.context.notify(Listener.on_rejection_checked, key)

    def _check_again(self, key: str, *, is_last_time: bool) -> None:
        """Compare a rejection with the model again, since what explains it may have been on its way."""
        rejected = self.rejected.get(key)
        if rejected is None or rejected.is_final:
            return
        pod, pod_class = self.cluster.pods[key], self.settled_class(key) if is_last_time else self.class_of(key)
        if pod_class and is_explained_now(pod_class, pod):
            self._note_check(key, RejectionCheck())
        elif is_last_time:
            if key in self.cluster.assumed_pods or self._queue.position(pod).may_lag_since(rejected.time or 0):
                self.set_timer(self.next_look(rejected.time or rejected.first_seen), key)
            else:
                self._note_check(key, RejectionCheck(rejected.problem, fitted_throughout=rejected.fitted_throughout))

    def _check_listed_rejections(self) -> None:
        """Compare each rejection that was not watched with the model, once all that it depends on can be seen."""
        checked: dict[tuple[EquivalenceClass, str | None], dict[str, list[str]]] = {}
        for key, rejected in self.rejected.items():
            pod_class = self.class_of(key) if rejected.time is None and rejected.unconfirmed is None else None
            if pod_class and self.cluster.watches.clear_since(pod_class.reads) is not None:
                if (pod_class, rejected.message) not in checked:
                    # A pod that fits already shows nothing of why it did not.
                    unconfirmed = {} if pod_class.feasible_node else find_unconfirmed(pod_class, self.cluster.pods[key])
                    checked[pod_class, rejected.message] = unconfirmed
                rejected.unconfirmed = checked[pod_class, rejected.message]
