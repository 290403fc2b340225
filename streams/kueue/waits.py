"""Finds what each of Kueue's Workloads waits for, for the view `waits`."""

from streams.cache.changes import Change
from streams.kueue.api.refusals import topic_of
from streams.kueue.api.workload import KUEUE_WORKLOAD, KueueWorkload
from streams.projections.context import Context, NoState, Subscriber
from streams.projections.waits.causes import WaitCause
from streams.projections.waits.recorder import WaitRecorder


class AdmissionWaits(Subscriber[NoState]):
    name = "admission-waits"
    state_type = NoState
    kinds = (KUEUE_WORKLOAD.name,)

    def __init__(self, context: Context, recorder: WaitRecorder) -> None:
        super().__init__(context, {})
        self._recorder = recorder

    def on_change(self, change: Change) -> None:
        record, cause = change.new or change.old, _cause(change.new)
        if record and cause != _cause(change.old):
            began = _waiting_since(record) if change.listed and change.old is None else 0
            self._recorder.set_workload_cause(f"{change.kind}/{change.key}", record.uid, cause, began)


def _waiting_since(workload: object) -> int:
    """Return since when the Workload has waited, or zero where it may have run in between."""
    if isinstance(workload, KueueWorkload) and workload.phase == "queued" and not workload.has_moved_in_queue:
        return workload.created
    return 0


def _cause(workload: object) -> WaitCause | None:
    """Return what the Workload waits for. A Workload that its owner has deactivated waits for nothing."""
    if not isinstance(workload, KueueWorkload) or not workload.is_waiting or not workload.is_wanted:
        return None
    if workload.phase == "queued":
        return WaitCause("admission", topic_of(workload.refusal or ""))
    return WaitCause("admission", "held" if workload.phase == "held" else "admission-check")
