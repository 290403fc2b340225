"""The pods that the scheduler has rejected, and since when each has fitted somewhere."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from streams.detection.causes import Cause, cause_of
from streams.detection.context import Context
from streams.events import METRIC
from streams.fit.beginnings import beginnings
from streams.fit.shape import Shape
from streams.fit.tracker import FitTracker
from streams.simulation.placing import is_queued
from streams.state import Change
from streams.state.cluster import ASSUMPTION, LOOK_BACK
from streams.state.visibility import metric_kind
from streams.timestamps import SECOND

# Freed room is looked at after this long, or up to two fifths later: no more than the state can step back.
_SETTLING = 3 * SECOND


class RejectedPod(Struct, rename={"time": "rejected"}):
    """What is remembered of an unbound pod that the scheduler has rejected."""

    uid: str
    first_seen: int
    time: int | None = None  # of the last rejection, if it was watched
    message: str | None = None
    problem: str | None = None  # why the last rejection is not accounted for
    is_final: bool = True  # whether that problem is settled
    fits_since: int | None = None
    cause: Cause | None = None
    episodes: int = 0
    fitted_throughout: bool = False  # the problem is that it fitted whenever the attempt was made
    may_be_retried: bool = False  # the last rejection repeats the one before, and came as the pod began to fit
    # For a listed rejection, once it is checked: the blamed filters that reject no node, with the kinds that they read.
    unconfirmed: dict[str, list[str]] | None = None


class FitFollower:
    """A fit is noticed some seconds late and then dated exactly, so when it is noticed changes no finding."""

    def __init__(
        self,
        context: Context,
        rejected: dict[str, RejectedPod],
        on_fit: Callable[[str], None],
        on_no_fit: Callable[[str], None],
    ) -> None:
        self._context = context
        self._state = context.state
        self._rejected = rejected
        self._on_fit = on_fit  # `fits_since` has just been set
        self._on_no_fit = on_no_fit  # `fits_since` is set, and the pod does not fit
        self._tracker: FitTracker | None = None  # made when needed, so that opening a snapshot to read it stays quick
        self._next_try = 0
        self._is_afresh = False  # the next tracker sees a state that did not come about by remembered changes

    def shape_of(self, key: str) -> Shape | None:
        """As far as it is settled."""
        return None if self._tracker is None else self._tracker.shape_of.get(key)

    def settled_shape(self, key: str) -> Shape | None:
        tracker = self.tracker()
        shape = tracker.shape_of.get(key) if tracker else None
        if tracker and shape:
            tracker.settle_for(shape)
            self._review(tracker.take_flipped())
        return shape

    @property
    def next_settling(self) -> int | None:
        since = self._tracker.unsettled_since if self._tracker else None
        if since is None:
            return None
        return since + self._delay if since + self._delay > self._context.now else self._next_try

    def follow(self, change: Change) -> None:
        tracker = self._tracker
        if tracker is None or self._context.visibility.is_rebuilding:
            self.tracker()
            return
        tracker.update(change)
        if change.key in self._rejected and change.kind in ("Pod", ASSUMPTION):
            self._track(tracker, change.key)
            if shape := tracker.shape_of.get(change.key):
                tracker.settle_for(shape)
            self._review(sorted({change.key, *tracker.take_flipped()}))
        elif flipped := tracker.take_flipped():
            self._review(flipped)

    def settle(self) -> None:
        if tracker := self.tracker():
            tracker.settle()
            self._review(tracker.take_flipped())

    def settle_unless_in_flux(self) -> None:
        """Room that was freed an instant ago is about to be taken, and finding that it suits many pods is wasted."""
        now, delay, tracker = self._context.now, self._delay, self.tracker()
        since = tracker.unsettled_since if tracker else None
        if tracker and since is not None and now < since + delay * 7 // 5 and tracker.has_fresh_room(now - delay // 10):
            self._next_try = now + max(delay // 30, 1)
        else:
            self.settle()

    def review_all(self) -> None:
        self.settle()
        if self._tracker:
            self._review(sorted(self._rejected))

    def start_afresh(self) -> None:
        self._tracker, self._is_afresh = None, True

    def forget(self, key: str) -> None:
        if self._tracker:
            self._tracker.forget(key)

    @property
    def _delay(self) -> int:
        return min(_SETTLING, self._context.setup.grace // 3)

    def tracker(self) -> FitTracker | None:
        """None while pods or nodes are being listed afresh."""
        if self._context.visibility.is_rebuilding:
            self.start_afresh()
        elif self._tracker is None:
            self._tracker = FitTracker(self._state, self._context.setup, self._context.fail)
            keys = sorted(self._rejected)
            for key in keys:
                self._track(self._tracker, key)
            is_afresh, self._is_afresh = self._is_afresh, False
            self._review(keys, is_dated=not is_afresh)
        return self._tracker

    def _is_followed(self, key: str) -> bool:
        pod = self._state.pending.get(key)
        return pod is not None and is_queued(pod, self._state, self._context.setup)

    def _track(self, tracker: FitTracker, key: str) -> None:
        if not self._is_followed(key):
            tracker.forget(key)
            return
        try:
            tracker.track(self._state.pods[key])
        except Exception:
            self._context.fail(key)

    def _review(self, keys: Iterable[str], *, is_dated: bool = True) -> None:
        context, tracker, fitting = self._context, self._tracker, []
        assert tracker
        for key in keys:
            shape = tracker.shape_of.get(key)
            if shape and shape.witness is not None:
                if self._rejected[key].fits_since is None:
                    fitting.append(key)
            elif self._rejected[key].fits_since is not None:
                self._on_no_fit(key)
        older = [key for key in fitting if self._rejected[key].first_seen < context.now] if is_dated else []
        since = context.now - LOOK_BACK
        found = beginnings(tracker, self._state, context.setup, older, since, self._is_followed) if older else {}
        for key in fitting:
            rejected, change = self._rejected[key], found.get(key)
            rejected.fits_since = max(change.time, rejected.first_seen) if change else context.now
            rejected.cause = cause_of(change) if change and self._is_news(change) else None
            self._on_fit(key)

    def _is_news(self, change: Change) -> bool:
        """A kind's first list, or a metric's first sample, shows a state and not a change."""
        kind = metric_kind(change.key) if change.kind == METRIC else change.kind
        return kind == ASSUMPTION or change.time > self._context.visibility.first_seen.get(kind, change.time)
