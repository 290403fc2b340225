"""Folds the events that say what can be seen: lists, gaps, ticks, and the samples of metrics."""

from collections.abc import Callable, Iterable
from sys import intern
from typing import Final

import msgspec
from msgspec import Struct, field

from streams import events
from streams.cache.changes import Change
from streams.cache.watch_status import expand
from streams.events import EVERY_KIND, LONGEST_SILENCE, METRIC, Event, Gap, MetricSample, Tick, metric_kind
from streams.projections.context import Context
from streams.projections.gaps import OpenGaps
from streams.projections.notifications import Listener
from streams.projections.object_events import ObjectEvents
from streams.registry import READERS
from streams.tas.history import SAMPLE_LIFE
from streams.tas.policy import Metric, check_values

METRIC_TIMERS: Final = "metric-watch"  # the owner of the timers at which a metric's last sample goes stale


class Progress(Struct):
    """What is remembered of the source's events, beside the cluster that they describe."""

    attempts: dict[str, int] = {}  # by pending pod: its last rejection
    last_seen: dict[str, int] = {}  # by kind
    live_epoch: str | None = None
    last_tick: int = 0
    gaps: OpenGaps = field(default_factory=OpenGaps)


class ControlEvents:
    def __init__(self, context: Context, objects: ObjectEvents, progress: Progress) -> None:
        self._context = context
        self._watches = context.watches
        self._objects = objects
        self._progress = progress

    def begin_list(self, event: Event) -> None:
        self._context.notify(Listener.before_discontinuity)
        for kind in expand(event.kind):
            self._watches.begin_list(kind)

    def end_list(self, event: Event) -> None:
        """End a list, and remove the objects that it did not show."""
        watches = self._watches
        kinds = [kind for kind in expand(event.kind) if kind in watches.listing]
        for kind in kinds:
            if kind in READERS and kind not in watches.broken_lists:
                for key in sorted(self._context.cluster.tables[kind].keys() - watches.listing[kind]):
                    self._objects.remove(kind, key, listed=True)
        self._close_lists(kinds, is_partial=events.ends_partial_list(event))
        self._end_gaps(event.kind)

    def begin_gap(self, event: Event) -> None:
        gap = msgspec.json.decode(event.object, type=Gap | None) or Gap("gap")
        self._context.notify(Listener.before_discontinuity)
        if event.kind != METRIC:
            self.lose(event.kind, gap)
        elif gap.reason == "retired":  # no policy names it any longer, so it is no blind spot
            self._watches.forget(metric_kind(event.name))
            self._context.timers.cancel(METRIC_TIMERS, event.name)
            self._end_gaps()
            self._context.notify(Listener.on_blind)
        else:
            self.lose(metric_kind(event.name), Gap(gap.reason, gap.message))

    def lose(self, kind: str, gap: Gap) -> None:
        """Put a kind, a metric or every kind out of view."""
        self._watches.lose(kind, gap)
        self._end_gaps()
        self._context.rows += self._progress.gaps.begin(kind, gap, self._context.now)
        self._context.notify(Listener.on_blind)

    def resume(self, event: Event) -> None:
        watches, now, has_changes_only = self._watches, self._context.now, events.has_changes_only(event)
        if has_changes_only and watches.is_mended_by_changes(event.kind):
            self._close_lists([event.kind], is_partial=False)
        else:
            if has_changes_only:
                watches.listing.pop(event.kind, None)
            self._regaining(watches.affected(event.kind), lambda: watches.resume(event.kind, now))
        self._end_gaps(event.kind)

    def begin_partial(self, event: Event) -> None:
        self._regaining(expand(event.kind), lambda: self._watches.begin_partial(event.kind, self._context.now))
        self._context.notify(Listener.on_blind)
        self._end_gaps(event.kind)

    def tick(self, event: Event) -> None:
        """Take a live source's heartbeat, with what it says of its watches."""
        context, watches, progress = self._context, self._watches, self._progress
        last_tick, progress.last_tick, progress.live_epoch = progress.last_tick, context.now, event.epoch
        watches.is_live = True
        tick = msgspec.json.decode(event.object, type=Tick | None) or Tick()
        context.rows += progress.gaps.note_tick(tick.unhealthy, context.now, last_tick)
        unhealthy = {kind for named in tick.unhealthy for kind in watches.affected(named)}
        if unhealthy != watches.unhealthy:
            self._regaining(sorted(watches.unhealthy), lambda: watches.set_unhealthy(unhealthy, context.now))
            if unhealthy:
                context.notify(Listener.on_blind)
        watches.note_proofs(tick.behind, context.now)
        context.notify(Listener.on_tick)

    def check_silence(self, event: Event) -> None:
        """Put every kind out of view until the next tick, if the live source has restarted or was silent."""
        progress = self._progress
        if event.epoch not in ("", progress.live_epoch) or event.time - progress.last_tick > LONGEST_SILENCE:
            progress.live_epoch = None
            self._watches.set_unhealthy(set(self._watches.affected(EVERY_KIND)), self._context.now)
            self._context.notify(Listener.on_blind)

    def sample(self, event: Event) -> None:
        """Take a metric's new values."""
        context, name = self._context, event.name
        written = msgspec.json.decode(event.object, type=MetricSample).values
        check_values(written.values())
        values = dict(zip(map(intern, written), written.values(), strict=True))  # dozens of samples are kept
        old, new = context.cluster.metrics.get(name), Metric(name, "", values, context.now)
        # A decision can be much older than the binding that shows it.
        context.history.note_sample(new, 3 * context.setup.grace)
        context.timers.set(METRIC_TIMERS, name, context.now + SAMPLE_LIFE)
        if old is None or old.values != values:
            self._objects.apply(Change(context.now, METRIC, name, old, new))
        self._regaining([metric_kind(name)], lambda: self._watches.regain(metric_kind(name), context.now))
        self._end_gaps()

    def _close_lists(self, kinds: list[str], *, is_partial: bool) -> None:
        watches = self._watches
        doubted = [kind for kind in kinds if watches.first_unseen([kind]) or kind in watches.lossy]
        for kind in kinds:
            watches.end_list(kind, self._context.now)
            if is_partial:
                watches.partial.add(kind)
            if kind in watches.partial:
                self._context.notify(Listener.on_blind)
        if doubted:
            self._context.notify(Listener.on_visible, doubted)

    def _regaining(self, kinds: Iterable[str], action: Callable[[], object]) -> None:
        """Run the action, and notify of those of the kinds that it brought into view."""
        blind = [kind for kind in kinds if self._watches.why_blind(kind)]
        action()
        if regained := [kind for kind in blind if not self._watches.why_blind(kind)]:
            self._context.notify(Listener.on_visible, regained)

    def _end_gaps(self, regained: str = "") -> None:
        context, gaps = self._context, self._progress.gaps
        context.rows += gaps.end_those_in_view(self._watches, context.now, of_every_kind=regained == EVERY_KIND)
