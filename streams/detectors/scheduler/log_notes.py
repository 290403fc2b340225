"""What the scheduler's log shows by itself. It lacks the cluster's state, so this is only ever `info`."""

from streams.detectors.detector import Detector
from streams.events import LogNote
from streams.projections.context import NoState
from streams.projections.open_findings import Draft
from streams.projections.scheduler_log import shorten
from streams.timestamps import SECOND, format_duration

_FLUSH_TRIGGER = "UnschedulableTimeout"


class LogNotes(Detector[NoState]):
    name = "log-notes"
    state_type = NoState

    def on_log(self, pod: str, note: LogNote) -> None:
        if note.topic == "extender-skipped":
            self._report_skip(pod, note)
        elif note.topic in ("bound", "bound-after-flush") and pod not in self.cluster.pods:
            self._report_late_retry(pod)  # where the pod is known, the miss detector decides

    def _report_skip(self, pod: str, note: LogNote) -> None:
        context = self.context
        draft = Draft(
            "policy-bypass",
            "info",
            str(context.now),  # a log line has no version, and its time is its own rather than a receipt's
            context.now,
            f"The scheduler skipped a failed extender, so {f'pod {pod}' if pod else 'a pod'} was tried without it.",
            "Check the extender. A 404 from TAS is expected where the policy does not exist, and while it starts.",
            [(context.now, f"Scheduler log: it skipped the extender ({shorten(note.text)}).")],
            reason="extender-skipped",
        )
        self.reporter.inform(draft, pod or None, subject=f"log {pod}", lingers=True)

    def _report_late_retry(self, pod: str) -> None:
        context = self.context
        notes = context.scheduler_log.notes.get(pod, [])
        rejected = max((time for time, note in notes if note.topic == "rejected"), default=None)
        bound = next((note for _, note in reversed(notes) if note.topic == "bound"), None)
        if rejected is None or bound is None:
            return
        soonest, latest = context.setup.behaviour.flush_seconds
        moves = [note.trigger for time, note in notes if note.topic == "queue-move" and time > rejected + SECOND]
        waited = context.now - rejected
        seems_so = _FLUSH_TRIGGER in moves if moves else soonest * SECOND <= waited <= (latest + 2) * SECOND
        if not (seems_so or notes[-1][1].topic == "bound-after-flush"):
            return
        draft = Draft(
            "late-retry",
            "info",
            str(rejected),
            rejected,
            f"Pod {pod} was bound at the periodic flush, {format_duration(waited)} after its last attempt, "
            "so a change that made it fit was probably missed.",
            "Audit a watch recording or an audit log of the same time beside this log, to see the change.",
            [
                *context.scheduler_log.entries(pod, rejected),
                (context.now, f"Scheduler log: it bound the pod to {bound.node}."),
            ],
            node=bound.node or None,
        )
        self.reporter.inform(draft, pod, lingers=True)
