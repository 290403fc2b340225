"""Reports a rejection that the model cannot account for. The scheduler then knows something that the model does not."""

from streams.api.pod import Pod
from streams.detectors.detector import Detector
from streams.projections.context import NoState
from streams.projections.open_findings import Draft
from streams.projections.pending_pods.projection import RejectedPod
from streams.projections.scheduler_log import shorten


class UnexplainedRejection(Detector[NoState]):
    name = "unexplained-rejection"
    state_type = NoState

    def on_rejection_checked(self, key: str) -> None:
        rejected = self.projections.pending_pods.rejected.get(key)
        if rejected is None:
            return
        pod = self.cluster.pods[key]
        if rejected.problem is None:
            self.reporter.resolve(self.name, pod.uid, "The scheduler's latest rejection is accounted for.")
        elif rejected.is_final and self.cluster.setup.judges(pod.spec.scheduler):
            self._report(pod, rejected)

    def on_departure(self, pod: Pod, ending: str) -> None:
        self.reporter.resolve(self.name, pod.uid, ending)

    def _report(self, pod: Pod, rejected: RejectedPod) -> None:
        if self.reporter.has_better_explanation(pod):
            return
        draft = Draft(
            self.name,
            "info",
            self.context.version_of(pod),
            rejected.time or rejected.first_seen,
            f"The model cannot account for the rejection of pod {pod.key}, "
            "so the pod is not checked for requeue misses.",
            "If the scheduler has extenders, extra plugins or added affinity, pass its configuration with "
            "--scheduler-config. If it has none, its cache may be out of date, which a restart mends.",
            [
                rejected.evidence(pod),
                (self.context.now, f"It is not accounted for: {shorten(rejected.problem or '')}."),
            ],
            recap=f"The model could not account for a rejection of pod {pod.key}.",
        )
        self.reporter.inform(draft, pod)
