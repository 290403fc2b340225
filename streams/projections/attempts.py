"""Tells what a failed scheduling attempt is, from its traces: the pod's condition, an Event and a log line.

Each trace becomes a row. Listeners hear of each attempt once, and only as it happens.
"""

from typing import Final

from streams.api.event import read_attempt
from streams.api.pod import Pod
from streams.cache.changes import LOOK_BACK, Change
from streams.events import LISTED, Event
from streams.framework.messages import parse_message
from streams.projections.context import Context
from streams.projections.lease import SchedulerLease
from streams.projections.notifications import Listener
from streams.projections.queue.projection import SchedulingQueue
from streams.rows import AttemptRow, CountedReason
from streams.timestamps import SECOND, time_or

# The condition, the Event and the log line of one attempt arrive this close together.
_SAME_ATTEMPT: Final = SECOND // 2


class Attempts:
    def __init__(
        self, context: Context, queue: SchedulingQueue, lease: SchedulerLease, notified_at: dict[str, int]
    ) -> None:
        self._context = context
        self._cluster = context.cluster
        self._queue = queue
        self._lease = lease
        self._notified_at = notified_at  # by pending pod: its last rejection

    def note_pod(self, change: Change) -> None:
        """Take a pod's change. Its condition shows an attempt only if the message is new."""
        old, pod = change.old, change.new
        if not (isinstance(pod, Pod) and pod.rejection is not None and pod.is_pending):
            self._notified_at.pop(change.key, None)
        elif not (isinstance(old, Pod) and old.rejection == pod.rejection):
            time = time_or(pod.first_rejected, change.time) if change.listed else change.time
            self._write(time, pod.key, pod.uid, "condition", pod.rejection)
            if old is not None and not change.listed:
                self._notify(pod)

    def note_event(self, event: Event) -> bool:
        """Take an Event, and return whether it told the listeners anything."""
        context, report = self._context, read_attempt(event.object)
        if report is None:
            return False
        pod = self._cluster.pods.get(report.pod.key)
        pod = pod if pod and report.pod.uid in ("", pod.uid) else None
        if not report.is_from(pod.spec.scheduler if pod else "default-scheduler"):
            return False
        # A series of Events is flushed up to half an hour late.
        is_old = event.type == LISTED or context.now - (report.time or 0) > LOOK_BACK
        if not report.is_bound:
            time = report.time if report.time is not None and is_old else context.now
            self._write(
                time, report.pod.key, report.pod.uid, "event", report.message, f"{event.uid} {report.occurrence}"
            )
        if event.type == LISTED or pod is None or not pod.is_pending:
            return False
        if report.is_bound:
            context.notify(Listener.on_report, pod, True)
        elif report.time is None or is_old or report.time > context.now + LOOK_BACK:
            return False
        elif self._is_repeat(pod, report.message, report.time):
            self._notify(pod, self._lease.latest_time_of(report.time, pod))
        else:
            context.notify(Listener.on_report, pod, False)
        return True

    def note_log_line(self, key: str, message: str) -> None:
        """Take the scheduler's log line about a rejection."""
        self._write(self._context.now, key, "", "log", message)
        if (pod := self._cluster.pending.get(key)) and self._is_repeat(pod, message, self._context.now):
            self._notify(pod)

    def _is_repeat(self, pod: Pod, message: str, time: int) -> bool:
        """Return whether this is a further attempt with the last one's message, which the condition will not show."""
        is_new = min(time, self._context.now) - self._notified_at.get(pod.key, 0) > _SAME_ATTEMPT
        return is_new and pod.rejection is not None and message.rstrip(". ") == pod.rejection.rstrip(". ")

    def _notify(self, pod: Pod, latest: int | None = None) -> None:
        self._notified_at[pod.key] = self._context.now
        window = self._queue.position(pod).attempt_window()
        self._context.notify(Listener.on_rejection, pod, window._replace(latest=latest or window.latest))

    def _write(self, time: int, key: str, uid: str, source: str, message: str, occurrence: str | None = None) -> None:
        (namespace, _, name), said = key.rpartition("/"), parse_message(message)
        nodes = said.nodes if message.startswith("0/") else None
        # A reason with no count holds on every node.
        reasons = [CountedReason(text, nodes if count is None else count) for text, count in said.clauses]
        row = AttemptRow(
            time,
            namespace,
            name,
            uid or None,
            source,
            occurrence,
            nodes,
            reasons,
            said.preemption or None,
            message,
        )
        self._context.rows.append(row)
