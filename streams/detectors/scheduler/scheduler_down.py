"""Detects that the scheduler's Lease went unrenewed past its duration while the Lease watch was healthy."""

from collections.abc import Collection

from streams.api.lease import Lease
from streams.api.pod import Pod
from streams.cache.changes import Change
from streams.detectors.detector import Detector
from streams.detectors.evidence import Grounds
from streams.projections.context import NoState
from streams.projections.lease import TAKEOVER
from streams.projections.notifications import AttemptWindow, Decision
from streams.projections.open_findings import Draft
from streams.timestamps import format_clock, format_duration


class SchedulerDown(Detector[NoState]):
    name = "scheduler-down"
    state_type = NoState
    kinds = ("Lease",)

    def on_change(self, change: Change) -> None:
        lease = self.projections.lease
        if change.key != lease.key:
            return
        if not isinstance(change.new, Lease):
            self.cancel_timer("")
            self.reporter.resolve(self.name, "", "The Lease was deleted.")
        elif lease.state.renewed == change.time:
            self.reporter.resolve(self.name, "", f"The Lease was renewed by {change.new.holder}.")
            self.set_timer(change.time + lease.state.duration + TAKEOVER, "")

    def on_visible(self, kinds: Collection[str]) -> None:
        if "Lease" in kinds:
            self.set_timer(self.context.now, "")

    def on_decision(self, decision: Decision) -> None:
        self.on_rejection(decision.pod, decision.window)

    def on_rejection(self, pod: Pod, window: AttemptWindow) -> None:
        if self.projections.lease.state.disregarded:
            ending = "The scheduler is at work without this Lease, so it runs with no election."
            self.reporter.resolve(self.name, "", ending)

    def _has_untried_pod(self) -> bool:
        """Return whether a pod has waited for longer than a working scheduler would have left it."""
        context, queue = self.context, self.projections.queue.state.queues.get("")
        for key, (since, _) in queue.untried.items() if queue else ():
            if since > context.now - context.setup.grace:
                break
            if not context.setup.may_hold_unseen(self.cluster.pods[key]):
                return True
        return False

    def on_timer(self, key: str) -> None:
        context, leadership = self.context, self.projections.lease.state
        renewed, clear = leadership.renewed, context.watches.clear_since(("Lease",))
        lease = self.cluster.leases.get(self.projections.lease.key)
        if renewed is None or clear is None or lease is None or leadership.disregarded:
            return
        due = max(renewed, clear) + leadership.duration + TAKEOVER
        if context.now < due:
            self.set_timer(due, key)
            return
        if not (leadership.seen_renewed or self._has_untried_pod()):  # it may be left over from an earlier setup
            self.set_timer(context.now + TAKEOVER, key)
            return
        last_renewal, duration = format_clock(renewed), format_duration(leadership.duration)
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
                    f"Nobody has renewed it, and its watch is healthy. Pending pods: {len(self.cluster.pending)}.",
                ),
            ],
            recap=f"The scheduler stopped renewing its Lease {lease.key} at {last_renewal}.",
            follow_up="A scheduler that is back retries every pod. Its earlier log may show why it stopped.",
        )
        self.reporter.report(draft, None, Grounds(("Lease",) if leadership.seen_renewed else ("Lease", "Pod")))
