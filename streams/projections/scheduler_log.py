"""What the scheduler has lately said about each pod, in its status and its log. Findings quote it as evidence."""

from collections.abc import Container

from msgspec import Struct

from streams.api.pod import Pod
from streams.events import LogNote
from streams.timestamps import MINUTE, SECOND
from streams.wording import truncated

_NOTES_KEPT = 12
_SKIPS_KEPT = 16
_MEMORY = 10 * MINUTE
_SAME_ATTEMPT = 2 * SECOND
_TEXT_LIMIT = 400

Entry = tuple[int, str]


def shorten(text: str) -> str:
    return truncated(text, _TEXT_LIMIT)


def made_by(actor: str) -> str:
    """Return " (by ACTOR)", or nothing. Only an audit log tells who made a change."""
    return f" (by {actor})" if actor else ""


def rejection_entry(time: int, pod: Pod) -> Entry:
    return time, f"The scheduler rejected the pod: {shorten(pod.rejection or '')}"


def _sentence(note: LogNote) -> str | None:
    text, after = shorten(note.text), f" after {note.trigger}" if note.trigger else ""
    if note.topic == "hint-skipped":
        why = f" {note.plugin or 'The plugin'} said: {text}" if text else ""
        return f"Scheduler log: it skipped the requeue{after}, as not making the pod schedulable.{why}"
    if note.topic == "queue-move":
        return f"Scheduler log: it moved the pod to the {note.queue or 'next'} queue{after}."
    if note.topic == "rejected":
        return "Scheduler log: it tried the pod and found no node."
    return None


class SchedulerLog(Struct):
    notes: dict[str, list[tuple[int, LogNote]]] = {}  # by pod
    anonymous_skips: list[tuple[int, LogNote]] = []  # before Kubernetes 1.30 the line names no pod
    swept: int = 0

    def add(self, time: int, pod: str, note: LogNote, pending: Container[str]) -> None:
        if not pod:
            self.anonymous_skips = [*self.anonymous_skips[1 - _SKIPS_KEPT :], (time, note)]
            return
        notes = self.notes.setdefault(pod, [])
        if notes and notes[-1][1] == note and time - notes[-1][0] < SECOND:  # some lines are logged twice
            return
        notes.append((time, note))
        if len(notes) > _NOTES_KEPT:  # the commonest topic gives way, so that chatter does not push out the rest
            topics = [entry.topic for _, entry in notes]
            del notes[topics.index(max(topics, key=topics.count))]
        if time - self.swept > _MEMORY:
            self.swept = time
            self.notes = {
                key: kept for key, kept in self.notes.items() if key in pending or time - kept[-1][0] < _MEMORY
            }

    def entries(self, pod: str, since: int = 0) -> list[Entry]:
        return [(time, text) for time, note in self.notes.get(pod, ()) if time >= since and (text := _sentence(note))]

    def shows_queued(self, pod: str) -> bool:
        """Return whether the log has requeued the pod, or begun to try it, and has not rejected it since."""
        for _, note in reversed(self.notes.get(pod, ())):
            if note.topic == "queue-move":
                return note.queue.lower().startswith(("active", "backoff"))
            if note.topic in ("attempt", "rejected"):
                return note.topic == "attempt"
        return False

    def skipped_extender(self, pod: str, around: int) -> tuple[int, str] | None:
        """Return the error with which an extender was skipped in the attempt at that time."""
        skips = [
            entry for entry in self.notes.get(pod, ()) if entry[1].topic == "extender-skipped"
        ] or self.anonymous_skips
        near = [(abs(time - around), time, note) for time, note in skips if abs(time - around) <= _SAME_ATTEMPT]
        if not near:
            return None
        _, time, note = min(near, key=lambda entry: entry[:2])
        return time, shorten(note.text)
