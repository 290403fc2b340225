"""Follows the scheduler's Lease: which one it is, when it was last renewed, and when its holder was elected."""

from typing import Final

from msgspec import Struct

from streams.api.lease import Lease
from streams.api.pod import Pod
from streams.cache.changes import Change
from streams.projections.context import Subscriber
from streams.projections.notifications import AttemptWindow, Decision
from streams.timestamps import SECOND, parse_time

_DEFAULT_DURATION = 15 * SECOND
# A standby takes over a few seconds after the Lease runs out. That is an election, not an outage.
TAKEOVER: Final = 5 * SECOND


class Leadership(Struct):
    """What is known of the Lease. Times are those at which its changes were received."""

    renewed: int | None = None
    elected: int = 0
    disregarded: bool = False  # a Lease that nobody renews while the scheduler works is a leftover
    lease: str = ""  # the key of the one that is followed
    duration: int = _DEFAULT_DURATION
    seen_renewed: bool = False


class SchedulerLease(Subscriber[Leadership]):
    name = "scheduler-lease"
    state_type = Leadership
    kinds = ("Lease",)

    @property
    def key(self) -> str:
        """The key of the Lease that is taken for the scheduler's."""
        followed, setup = self.state.lease, self.cluster.setup
        return followed if setup.may_be_lease(followed) else setup.scheduler.lease

    @property
    def is_seen(self) -> bool:
        """Whether there is a Lease that speaks for the scheduler, and it is in view."""
        is_known = self.state.renewed is not None and not self.state.disregarded
        return is_known and self.cluster.watches.why_blind("Lease") is None

    def last_renewal_for(self, pod: Pod) -> int | None:
        """Return when the pod's scheduler last renewed its Lease, if it has one that can be seen."""
        return self.state.renewed if self.cluster.setup.holds_lease(pod.spec.scheduler) and self.is_seen else None

    def latest_time_of(self, stamp: int, pod: Pod) -> int:
        """Return by when the pod's scheduler wrote this time. Its last renewal shows how far its clock can lag."""
        received, lease, now = self.last_renewal_for(pod), self.cluster.leases.get(self.key), self.context.now
        return now if received is None or lease is None else min(now, stamp + max(received - _renewed_at(lease), 0))

    def election_for(self, pod: Pod) -> int:
        """Return when the pod's scheduler last started with a fresh cache and queue, or zero."""
        return self.state.elected if self.cluster.setup.holds_lease(pod.spec.scheduler) else 0

    def on_change(self, change: Change) -> None:
        leadership, now, old, new = self.state, self.context.now, change.old, change.new
        if change.key != self.key:
            if not self._is_likelier(change):
                return
            leadership.lease, leadership.renewed, leadership.seen_renewed = change.key, None, False
        if not isinstance(new, Lease):
            leadership.renewed = None
            return
        if isinstance(old, Lease):
            if not new.holder or (new.holder, new.renewed) == (old.holder, old.renewed):
                return
            leadership.seen_renewed = True
            has_lapsed = now - (leadership.renewed or now) > leadership.duration and not change.listed
            if has_lapsed or (new.holder, new.acquired) != (old.holder, old.acquired):
                leadership.elected = now
        elif not change.listed:
            leadership.elected = now
        if new.holder:  # a leader that steps down writes a duration of one second
            leadership.duration = new.duration_seconds * SECOND or _DEFAULT_DURATION
        leadership.renewed, leadership.disregarded = now, False

    def on_decision(self, decision: Decision) -> None:
        self.on_rejection(decision.pod, decision.window)

    def on_rejection(self, pod: Pod, window: AttemptWindow) -> None:
        leadership = self.state
        if leadership.renewed is not None and self.cluster.setup.holds_lease(pod.spec.scheduler):
            expiry = leadership.renewed + TAKEOVER + (leadership.duration if leadership.seen_renewed else 0)
            leadership.disregarded |= self.context.now > expiry

    def _is_likelier(self, change: Change) -> bool:
        """Return whether this Lease is more likely the scheduler's than the one that is followed."""
        setup, lease = self.cluster.setup, change.new
        if not (isinstance(lease, Lease) and setup.may_be_lease(change.key)):
            return False
        followed = self.cluster.leases.get(self.key)
        if followed is None or self.state.disregarded:
            return True
        is_renewal = change.old is not None
        if is_renewal and change.key == setup.scheduler.lease:
            return True
        # Until its duration has passed, the usual Lease may just not have been renewed yet.
        is_overdue = _renewed_at(lease) - _renewed_at(followed) > self.state.duration
        return is_overdue and not self.state.seen_renewed


def _renewed_at(lease: Lease) -> int:
    try:
        return parse_time(lease.renewed)
    except ValueError:
        return 0
