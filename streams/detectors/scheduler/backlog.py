"""Detects that pods wait long for their turn, and reports it as one finding for the cluster."""

from streams.api.pod import Pod
from streams.detectors.detector import Detector
from streams.projections.context import NoState
from streams.projections.open_findings import Draft
from streams.timestamps import MINUTE, format_clock, format_duration

# Waves that are closer together than this are one backlog.
_CLEARS_AFTER = MINUTE


class SchedulerBacklog(Detector[NoState]):
    name = "scheduler-backlog"
    state_type = NoState

    def on_backlog(self, pod: Pod, since: int) -> None:
        if not self.findings.is_open(self.name, ""):
            self.reporter.inform(self._draft(pod, since), None)
        self.reporter.clear_after(self.name, "", _CLEARS_AFTER)

    def _draft(self, pod: Pod, since: int) -> Draft:
        now, untried = self.context.now, len(self.projections.queue.queue_of(pod).untried)
        waited = format_duration(now - since)
        tuning = (
            "raise clientConnection.qps and burst in its configuration, and look for a slow extender or for many pods "
            "of high priority that are retried in vain."
        )
        return Draft(
            self.name,
            "info",
            f"{pod.uid} {self.context.version_of(pod)}",
            since,
            f"The scheduler has been working through a backlog since {format_clock(since)}, "
            f"and pods wait {waited} or more for their turn.",
            "It clears by itself, and misses are not judged until the scheduler is past them. "
            f"If it is frequent, {tuning}",
            [
                (since, f"Pod {pod.key} was due to be tried."),
                (now, f"It has waited {waited}, and the scheduler has been deciding other pods."),
                (now, f"Unbound pods: {len(self.cluster.pending)}, of which {untried} have not been tried."),
            ],
            recap=f"The scheduler had a backlog from {format_clock(since)}, and pods waited {waited} or more.",
            follow_up=f"Nothing needs doing now. If the scheduler often falls behind, {tuning}",
        )
