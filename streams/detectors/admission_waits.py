"""Writes the wait of each of Kueue's Workloads to the view `waits`. It raises no finding."""

from collections.abc import Mapping
from typing import Any

from streams.detection.detector import Detector, NoMemory
from streams.detectors.waits import Waits
from streams.kinds.kueue.refusals import topic_of
from streams.kinds.kueue.workload import KUEUE_WORKLOAD, KueueWorkload
from streams.state import Change
from streams.waits.causes import WaitCause


class AdmissionWaits(Detector[NoMemory]):
    name = "admission-waits"
    memory_type = NoMemory
    kinds = (KUEUE_WORKLOAD.name,)

    def connect(self, detectors: Mapping[str, Detector[Any]]) -> None:
        waits = detectors[Waits.name]
        assert isinstance(waits, Waits)
        self._recorder = waits.recorder

    def on_change(self, change: Change) -> None:
        record, cause = change.new or change.old, _cause(change.new)
        if record and cause != _cause(change.old):
            began = _waiting_since(record) if change.listed and change.old is None else 0
            self._recorder.set_workload_cause(f"{change.kind}/{change.key}", record.uid, cause, began)


def _waiting_since(workload: object) -> int:
    """Zero where it may have run in between."""
    if isinstance(workload, KueueWorkload) and workload.phase == "queued" and not workload.has_moved_in_queue:
        return workload.created
    return 0


def _cause(workload: object) -> WaitCause | None:
    """A Workload that its owner has deactivated waits for nothing."""
    if not isinstance(workload, KueueWorkload) or not workload.is_waiting or not workload.is_wanted:
        return None
    if workload.phase == "queued":
        return WaitCause("admission", topic_of(workload.refusal or ""))
    return WaitCause("admission", "held" if workload.phase == "held" else "admission-check")
