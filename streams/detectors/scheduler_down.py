"""The scheduler's Lease went unrenewed past its duration while the Lease watch was healthy."""

from collections.abc import Collection

from msgspec import Struct

from streams.detection.detector import Decision, Detector
from streams.detection.evidence import Grounds, may_be_held_by_plugin
from streams.detection.open_findings import Draft
from streams.kinds.lease import Lease
from streams.kinds.pod import Pod
from streams.state import Change
from streams.timestamps import SECOND, format_clock, format_duration, parse_time

_DEFAULT_DURATION = 15 * SECOND
# A standby takes over a few seconds after the Lease runs out. That is an election, not an outage.
_TAKEOVER = 5 * SECOND


class Memory(Struct):
    duration: int = _DEFAULT_DURATION
    seen_renewed: bool = False


class SchedulerDown(Detector[Memory]):
    name = "scheduler-down"
    memory_type = Memory
    kinds = ("Lease",)

    def on_change(self, change: Change) -> None:
        leadership, now, old, new = self.context.leadership, self.context.now, change.old, change.new
        if change.key != self.context.lease_key:
            if not self._is_likelier(change):
                return
            leadership.lease, leadership.renewed, self.memory.seen_renewed = change.key, None, False
        if not isinstance(new, Lease):
            leadership.renewed = None
            self.cancel("")
            self.context.resolve(self.name, "", "The Lease was deleted.")
            return
        if isinstance(old, Lease):
            if not new.holder or (new.holder, new.renewed) == (old.holder, old.renewed):
                return
            self.memory.seen_renewed = True
            lapsed = now - (leadership.renewed or now) > self.memory.duration and not change.listed
            if lapsed or (new.holder, new.acquired) != (old.holder, old.acquired):
                leadership.elected = now
        elif not change.listed:
            leadership.elected = now
        if new.holder:  # a leader that steps down writes a duration of one second
            self.memory.duration = new.duration_seconds * SECOND or _DEFAULT_DURATION
        leadership.renewed, leadership.disregarded = now, False
        self.context.resolve(self.name, "", f"The Lease was renewed by {new.holder}.")
        self.wake_at(now + self.memory.duration + _TAKEOVER, "")

    def on_visible(self, kinds: Collection[str]) -> None:
        if "Lease" in kinds:
            self.wake_at(self.context.now, "")

    def _is_likelier(self, change: Change) -> bool:
        """Return whether this Lease is more likely the scheduler's than the one that is followed."""
        context, lease = self.context, change.new
        if not (isinstance(lease, Lease) and context.setup.may_be_lease(change.key)):
            return False
        followed = self.state.leases.get(context.lease_key)
        if followed is None or context.leadership.disregarded:
            return True
        is_renewal = change.old is not None
        if is_renewal and change.key == context.setup.scheduler.lease:
            return True
        # Until its duration has passed, the usual Lease may just not have been renewed yet.
        is_overdue = _renewed_at(lease) - _renewed_at(followed) > self.memory.duration
        return is_overdue and not self.memory.seen_renewed

    def on_decision(self, decision: Decision) -> None:
        self.on_rejection(decision.pod)

    def on_rejection(self, pod: Pod) -> None:
        context, renewed = self.context, self.context.leadership.renewed
        if renewed is None or not context.setup.holds_lease(pod.rules.scheduler):
            return
        if context.now > renewed + _TAKEOVER + (self.memory.duration if self.memory.seen_renewed else 0):
            context.leadership.disregarded = True
            context.resolve(self.name, "", "The scheduler is at work without this Lease, so it runs with no election.")

    def _has_untried_pod(self) -> bool:
        """Return whether a pod has waited for longer than a working scheduler would have left it."""
        context, queue = self.context, self.context.queues.queues.get("")
        for key, (since, _) in queue.untried.items() if queue else ():
            if since > context.now - context.setup.grace:
                break
            if not may_be_held_by_plugin(context, self.state.pods[key]):
                return True
        return False

    def on_deadline(self, key: str) -> None:
        context = self.context
        renewed, clear = context.leadership.renewed, context.visibility.clear_since(("Lease",))
        lease = self.state.leases.get(context.lease_key)
        if renewed is None or clear is None or lease is None or context.leadership.disregarded:
            return
        due = max(renewed, clear) + self.memory.duration + _TAKEOVER
        if context.now < due:
            self.wake_at(due, key)
            return
        if not (self.memory.seen_renewed or self._has_untried_pod()):  # it may be left over from an earlier setup
            self.wake_at(context.now + _TAKEOVER, key)
            return
        last_renewal, duration = format_clock(renewed), format_duration(self.memory.duration)
        last = f"Its holder was {lease.holder}" if lease.holder else "Its holder has stepped down"
        draft = Draft(
            self.name,
            "critical",
            f"{lease.uid} {lease.renewed}",
            renewed,
            f"The scheduler has not renewed its Lease {lease.key} since {last_renewal}, so no pod is being scheduled.",
            "Check that kube-scheduler is running and can reach the API server. Once it is back it retries every pod.",
            [
                (renewed, f"The Lease was last seen to change. {last}, and it lasts {duration}."),
                (
                    context.now,
                    f"Nobody has renewed it, and its watch is healthy. Pending pods: {len(self.state.pending)}.",
                ),
            ],
            recap=f"The scheduler stopped renewing its Lease {lease.key} at {last_renewal}.",
            follow_up="A scheduler that is back retries every pod. Its earlier log may show why it stopped.",
        )
        context.report(draft, None, Grounds(("Lease",) if self.memory.seen_renewed else ("Lease", "Pod")))


def _renewed_at(lease: Lease) -> int:
    try:
        return parse_time(lease.renewed)
    except ValueError:
        return 0
