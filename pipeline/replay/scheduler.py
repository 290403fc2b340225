"""What the scheduler said and did, from the pod's status, its Events, its log and its Lease."""

from collections.abc import Collection, Iterable

import msgspec

from pipeline.replay.entry_log import EntryLog
from pipeline.replay.omissions import SHORTEST_SUMMARY, summaries
from pipeline.replay.scope import TimelineScope
from pipeline.replay.timeline import Entry, Topic
from pipeline.replay.tracks import Track
from pipeline.store.format.engine import literal
from pipeline.store.read.history import History
from pipeline.store.read.query import QuerySession
from streams.events import LISTED, LOG, Event, LogNote, object_key
from streams.objects import UNREADABLE, Lease, Pod
from streams.rows import AttemptRow, Row
from streams.timestamps import SECOND, format_clock, format_time

# One attempt shows in up to three places, a moment apart.
_SAME_ATTEMPT = SECOND // 2
_SAME_CYCLE = SECOND // 10
_FEW_STEPS = 100


class SchedulerActivity:
    def __init__(self, log: EntryLog, pods: dict[str, str | None]) -> None:
        """`pods` gives the uid, if it is known, of each pod to follow."""
        self._log = log
        self._pods = pods
        self._last_rejection: dict[str, int] = {}
        self._attempts: list[int] = []
        self._unnamed_skips: list[tuple[int, str]] = []
        self.bindings: list[tuple[int, str, str]] = []  # of all pods, each with its node
        self.track = Track()

    def follows(self, pod: str, uid: str = "") -> bool:
        return pod in self._pods and (not uid or self._pods[pod] in (None, uid))

    def follow(self, pod: Pod) -> None:
        self._pods.setdefault(pod.key, pod.uid)

    def note_earlier_rejection(self, time: int, pod: Pod) -> None:
        """For a pod that was rejected before the timeline first saw it."""
        if pod.rejection is not None:
            self._last_rejection[pod.key] = 0
            text = f"Had rejected {pod.key} earlier: {pod.rejection}"
            self._log.add(Entry(format_time(time), "rejected", f"Pod/{pod.key}", text, earlier=True))

    def see_pod(self, event: Event, old: Pod | None, new: Pod) -> bool:
        """Returns whether the change was the scheduler's own."""
        if old is None:
            self.note_earlier_rejection(event.time, new)
        elif new.node and not old.node:
            when = ", at some time before this list" if event.type == LISTED else ""
            by = "" if new.spec.scheduler == "default-scheduler" else f" (by {new.spec.scheduler})"
            self._write(event.time, "bound", new.key, f"Bound {new.key} to {new.node}{by}{when}")
            return True
        elif new.rejection is not None and new.rejection != old.rejection:
            self._rejected(event.time, new.key, new.rejection)
            return new.nominated == old.nominated
        return False

    def see_report(self, event: Event, rows: Iterable[Row]) -> bool:
        """Take an Event or a log line with the rows that the fold made of it. Return whether its pod is followed."""
        for row in rows:
            if isinstance(row, AttemptRow):
                return self._see_attempt(event, row)
        try:
            return event.type == LOG and self._see_log(event)
        except UNREADABLE:
            return False

    def write_other_work(self, history: History, scope: TimelineScope, listed: Collection[str]) -> None:
        """Sum up the bindings and failed attempts of the pods that are not listed.

        In a stretch that the user has narrowed to a few of them, or as far as a summary goes, each gets its entry.
        """
        window = f"time BETWEEN {literal(format_time(scope.since))} AND {literal(format_time(scope.until))}"
        with QuerySession(history.store, cluster=scope.cluster) as session:
            attempts = session.run(f"SELECT epoch_us(time), pod, message FROM attempts WHERE {window}").rows
        steps: list[tuple[int, Topic, str, str]] = [
            *((time, "bound", pod, f"Bound {pod} to {node}") for time, pod, node in self.bindings),
            *((time, "rejected", pod, f"Rejected {pod}: {message}") for time, pod, message in attempts),
        ]
        steps = sorted(step for step in steps if step[2] not in listed)
        if scope.is_chosen and (len(steps) <= _FEW_STEPS or scope.until - scope.since <= SHORTEST_SUMMARY):
            for time, topic, pod, text in steps:
                self._log.write(time, topic, f"Pod/{pod}", text)
        else:
            for entry in summaries((step[:2] for step in steps), scope, "scheduler", "The scheduler's other work"):
                self._log.add(entry)

    def see_lease(self, time: int, old: Lease | None, new: Lease | None) -> bool:
        """Returns whether the leader changed."""
        holder = new.holder if new else ""
        if new is None:
            self.track.turn(time, None)
        else:
            self.track.turn(time, "present", "Running" if holder else "Stepped down")
        changed = old is not None and old.holder != holder
        if changed:
            text = f"{holder} became the leader, and retries every pod" if holder else "The leader stepped down"
            self._log.write(time, "scheduler", "scheduler", text)
        return changed

    def finish(self) -> None:
        """Before Kubernetes 1.30 the line about a skipped extender names no pod, so only its time ties it to one."""
        for time, error in self._unnamed_skips:
            if any(abs(time - attempt) <= _SAME_CYCLE for attempt in self._attempts):
                self._write(time, "scheduler", "", f"Skipped an extender, for a pod that it did not name: {error}")
            else:
                self._log.left_out["log line"] += 1

    def _see_attempt(self, event: Event, row: AttemptRow) -> bool:
        pod = object_key(row.namespace, row.name)
        if not self.follows(pod, row.pod_uid or ""):
            return False
        if event.type == LISTED or row.attempted < event.time:
            text = f"Reported that it had rejected {pod} at {format_clock(row.attempted)}"
            self._write(event.time, "scheduler", pod, text)
        # The log can run ahead of the watch, so the first attempt is left to the pod's status, if that is seen.
        elif row.source != "log" or pod in self._last_rejection or self._pods[pod] is None:
            self._rejected(event.time, pod, row.message)
        return True

    def _see_log(self, event: Event) -> bool:
        note, pod = msgspec.json.decode(event.object, type=LogNote), object_key(event.namespace, event.name)
        if not self.follows(pod) and (pod or note.topic != "extender-skipped" or len(self._pods) != 1):
            return False
        after = f" after {note.trigger}" if note.trigger else ""
        if note.topic == "hint-skipped":
            why = f". {note.plugin or 'The plugin'} said: {note.text}" if note.text else ""
            self._write(event.time, "scheduler", pod, f"Logged that it would not requeue {pod}{after}{why}")
        elif note.topic == "queue-move":
            self._write(event.time, "scheduler", pod, f"Moved {pod} to the {note.queue or 'next'} queue{after}")
        elif note.topic == "extender-skipped" and pod:
            self._write(event.time, "scheduler", pod, f"Skipped an extender for {pod}: {note.text}")
        elif note.topic == "extender-skipped":
            self._unnamed_skips.append((event.time, note.text))
        return True

    def _rejected(self, time: int, pod: str, message: str) -> None:
        if time - self._last_rejection.get(pod, 0) > _SAME_ATTEMPT:
            self._last_rejection[pod] = time
            self._write(time, "rejected", pod, f"Rejected {pod}: {message}")

    def _write(self, time: int, topic: Topic, pod: str, text: str) -> None:
        if topic != "scheduler":
            self._attempts.append(time)
        self._log.write(time, topic, f"Pod/{pod}" if pod else "scheduler", text)
