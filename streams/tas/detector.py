"""Detects stale and bypassed policies, by the extender's verdicts and by the labels on nodes."""

from collections.abc import Mapping
from typing import Any

from streams.api.pod import Pod
from streams.detectors.reporter import Reporter
from streams.projections.notifications import AttemptWindow, Decision
from streams.projections.registry import Projections
from streams.tas.extender_verdicts import ExtenderVerdicts
from streams.tas.missing_labels import MissingLabels
from streams.tas.stale_labels import StaleLabels


class PolicyDetector(StaleLabels):
    """The detector of a policy engine's faults.

    Its checks have a fixed order, since a pod has only one finding of a kind.
    """

    def __init__(self, projections: Projections, reporter: Reporter, saved: Mapping[str, Any]) -> None:
        super().__init__(projections, reporter, saved)
        self._verdicts = ExtenderVerdicts(reporter)
        self._missing_labels = MissingLabels(reporter)

    def on_decision(self, decision: Decision) -> None:
        self._verdicts.check_decision(decision)
        super().on_decision(decision)
        self._missing_labels.check_decision(decision)

    def on_rejection(self, pod: Pod, window: AttemptWindow) -> None:
        self._verdicts.check_rejection(pod, window)
        super().on_rejection(pod, window)
