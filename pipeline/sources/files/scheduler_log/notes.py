"""Picks the lines that tell of a pod's attempts and of the queue. No other text of a log is kept."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from pipeline.errors import UserError
from pipeline.sources.files.framing.record import InputRecord
from pipeline.sources.files.report import MAX_BAD_LINES, UNREADABLE, BadLines
from pipeline.sources.files.scheduler_log.lines import (
    ATTEMPT,
    BOUND,
    EXTENDER_SKIPPED,
    NO_FIT,
    Line,
    WallClock,
    parse_line,
)
from pipeline.sources.redact_text import without_secrets
from streams.events import LogNote, LogTopic

_TOPICS: dict[str, LogTopic] = {
    ATTEMPT: "attempt",
    NO_FIT: "rejected",
    "Unable to schedule pod; no nodes are registered to the cluster; waiting": "rejected",
    BOUND: "bound",
    "Pod moved to an internal scheduling queue": "queue-move",
    "Event is not making pod schedulable": "hint-skipped",
    # From 1.37, the queue holds groups of pods as well.
    "Entity moved to an internal scheduling queue": "queue-move",
    "Entity moved to an internal scheduling queue because the Pod is updated": "queue-move",
    "Entity moved to an internal scheduling queue, because it is gated": "queue-move",
    "Event is not making entity schedulable": "hint-skipped",
    "Pod scheduled after flush from unschedulableEntities": "bound-after-flush",
    EXTENDER_SKIPPED: "extender-skipped",
}
_NO_NODES = "no nodes available to schedule pods"
# Many programs have a scheduler.go or a scheduled_*.go, and the controller manager a folder named scheduler.
_SCHEDULERS_FILES = re.compile(
    r"(?:^|/)(?:schedule_one|scheduling_queue|generic_scheduler|node_tree)\.go$|^scheduler/scheduler\.go$"
)
_LINES_TO_TELL = 10_000  # a scheduler names itself or a pod long before this
_NOT_A_PLUGIN = re.compile(r"queue|eventhandlers|schedule|cache|nominator|preemption\.go")
# An extender's address may hold a password or a token.
_URL = re.compile(r"""\b[a-z][a-z+]{1,9}://[^\s"']*[^\s"',:]""")
_PODS_REMEMBERED = 10_000


class Note(msgspec.Struct, array_like=True):
    time: int  # zero where only `wall` is known
    wall: WallClock | None
    namespace: str
    name: str
    note: LogNote


class NoteReader:
    def __init__(self, name: str, may_be_foreign: bool) -> None:
        self._may_be_foreign = may_be_foreign
        self._name = name
        self.is_schedulers = False  # whether any line shows that the log is a scheduler's
        self._attempting = ""
        self._previous = Line("", {})  # the last line that named a pod
        self._rejecters: dict[str, str] = {}

    def read(self, records: Iterable[InputRecord], bad_lines: BadLines) -> Iterator[Note]:
        last_move: tuple[str, str, LogNote] | None = None
        last_log_line = 0
        for count, record in enumerate(records):
            if not (self.is_schedulers or record.wrapped) and count >= _LINES_TO_TELL and self._may_be_foreign:
                return
            if count - last_log_line > 10 * MAX_BAD_LINES and not record.wrapped:  # a trace of goroutines is shorter
                raise UserError(f"{self._name}:{record.line}: the last {10 * MAX_BAD_LINES:,} lines are no log lines")
            try:
                line = parse_line(record)
                if line:
                    last_log_line = count
                if line and (note := self._note(line)):
                    if record.is_last and record.data.count(b'"') % 2:
                        raise ValueError("the line ends inside a value")
                    move = (note.namespace, note.name, note.note) if note.note.topic == "queue-move" else None
                    if move is None or move != last_move:  # some versions log a move twice
                        yield note
                    last_move = move
            except UNREADABLE as error:
                if not record.wrapped:
                    bad_lines.note(record, error)
        bad_lines.finish("the evidence may lack them")

    def _note(self, line: Line) -> Note | None:
        topic = _TOPICS.get(line.message)
        if not self.is_schedulers:
            self.is_schedulers = bool(
                topic or _SCHEDULERS_FILES.search(line.file) or line.message.startswith("Starting Kubernetes Scheduler")
            )
        if "entity" in line.values and _text(line, "type") != "pod":
            return None
        pod = _text(line, "pod") or _text(line, "entity")
        previous = self._previous
        if pod:
            self._previous = line
        if topic is None:
            return None
        text, plugin = _URL.sub("<URL>", _text(line, "err")), ""
        if topic == "attempt":
            self._attempting = pod
        elif topic == "extender-skipped":
            pod = pod or self._attempting  # pods are filtered one at a time
        elif topic == "rejected":
            text = text or _NO_NODES
        elif topic == "queue-move":
            self._remember_rejecters(pod, line)
        elif topic == "bound-after-flush":
            plugin = _plugins(line.values.get("unschedulablePlugins"))
        elif topic == "hint-skipped":
            plugin = self._rejecters.get(pod, "")
            if _text(previous, "pod") == pod and not _NOT_A_PLUGIN.search(previous.file):
                text = previous.message
        namespace, _, name = pod.rpartition("/")
        note = LogNote(
            topic, without_secrets(text), _text(line, "node"), plugin, _text(line, "event"), _text(line, "queue")
        )
        return Note(line.time or 0, None if line.time else line.wall, namespace, name, note)

    def _remember_rejecters(self, pod: str, line: Line) -> None:
        """Only the plugins that rejected a pod are asked for a hint, and the hint's own line does not name them."""
        plugins = line.values.get("unschedulable plugins")
        if plugins is not None:
            if len(self._rejecters) >= _PODS_REMEMBERED:
                del self._rejecters[next(iter(self._rejecters))]
            self._rejecters[pod] = _plugins(plugins)


def _plugins(value: object) -> str:
    return ", ".join(re.findall(r"[A-Z]\w+", str(value or "")))


def _text(line: Line, name: str) -> str:
    value = line.values.get(name)
    return value if isinstance(value, str) else ""
