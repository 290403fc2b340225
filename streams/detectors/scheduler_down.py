"""The scheduler's Lease went unrenewed past its duration while the Lease watch was healthy."""

from collections.abc import Collection

from msgspec import Struct

from streams.detection.detector import Decision, Detector
from streams.detection.open_findings import Draft
from streams.kinds.lease import Lease
from streams.kinds.pod import Pod
from streams.state import Change
from streams.timestamps import SECOND, format_clock, format_duration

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
        if change.key != self.context.setup.scheduler.lease:
            return
        leadership, now, old, new = self.context.leadership, self.context.now, change.old, change.new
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

    def on_decision(self, decision: Decision) -> None:
        self.on_rejection(decision.pod)

    def on_rejection(self, pod: Pod) -> None:
        context = self.context
        if self.memory.seen_renewed or context.leadership.renewed is None:
            return
        if context.setup.holds_lease(pod.rules.scheduler) and context.now > context.leadership.renewed + _TAKEOVER:
            context.leadership.disregarded = True
            context.resolve(self.name, "", "The scheduler is at work without this Lease, so it runs with no election.")

    def on_deadline(self, key: str) -> None:
        context = self.context
        renewed, clear = context.leadership.renewed, context.visibility.clear_since(("Lease",))
        lease = self.state.leases.get(context.setup.scheduler.lease)
        if renewed is None or clear is None or lease is None or context.leadership.disregarded:
            return
        due = max(renewed, clear) + self.memory.duration + _TAKEOVER
        if context.now < due:
            self.wake_at(due, key)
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
        context.report(draft, None)
