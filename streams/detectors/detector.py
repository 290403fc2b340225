"""The base class of detectors."""

from collections.abc import Mapping
from typing import Any

from streams.api.pod import Pod
from streams.detectors.evidence import Inaction
from streams.detectors.reporter import Reporter
from streams.projections.context import SavedState, Subscriber
from streams.projections.registry import Projections


class Detector(Subscriber[SavedState]):
    """A subscriber that reports findings.

    It alters neither the cluster nor a projection, and reads no other detector.
    """

    def __init__(self, projections: Projections, reporter: Reporter, saved: Mapping[str, Any]) -> None:
        super().__init__(reporter.context, saved)
        self.projections = projections
        self.reporter = reporter
        self.findings = self.context.findings

    def scheduler_inaction(self, pod: Pod, due: int) -> Inaction:
        """Return the claim that the pod's scheduler should have acted by `due`, with its last sign of life."""
        renewed = self.projections.lease.last_renewal_for(pod)
        return Inaction("the scheduler", due, max(self.projections.queue.queue_of(pod).active, renewed or 0))

    def was_scheduler_up(self, pod: Pod, due: int) -> bool:
        """Return whether nothing says that the pod's scheduler has been down since `due`.

        A Lease outlives its holder by 15 s, so it must have been renewed from then on.
        """
        if self.cluster.setup.holds_lease(pod.spec.scheduler) and self.findings.is_reported("scheduler-down", ""):
            return False
        renewed = self.projections.lease.last_renewal_for(pod)
        return renewed is None or renewed >= due
