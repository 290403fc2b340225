"""Reads kube-scheduler's log, as klog text or JSON, into LOG events.

Only the lines about a pod's attempts and about the queue are kept. klog's text lines lack a year and a zone, which come
from the flags or from the other files.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import islice
from typing import Any

import msgspec

from pipeline.errors import UserError
from pipeline.sources.files.containers.envelopes import KLOG_HEADER
from pipeline.sources.files.containers.records import InputRecord
from pipeline.sources.files.containers.scratch import SortBuffer
from pipeline.sources.files.formats.control_events import numbered
from pipeline.sources.files.formats.detect import Detected
from pipeline.sources.files.formats.time_order import LineTimes
from pipeline.sources.files.report import MAX_BAD_LINES, UNREADABLE, BadLines, ReadReport
from pipeline.sources.files.times import ReadOptions, checked, read_time
from pipeline.sources.redact_text import without_secrets
from streams.events import LOG, Event, LogNote, LogTopic, object_key, with_payload
from streams.timestamps import MINUTE, SECOND, format_time, from_datetime, to_datetime

ATTEMPT = "Attempting to schedule pod"
NO_FIT = "Unable to schedule pod; no fit; waiting"
BOUND = "Successfully bound pod to node"
EXTENDER_SKIPPED = "Skipping extender as it returned error and has ignorable flag set"

_QUOTED = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_MESSAGE = re.compile(_QUOTED)
_PAIR = re.compile(rf" (\w[\w ]{{0,40}})=({_QUOTED}|\S*)")
# Where 1.37 skips a requeue, it logs the whole queued pod, whose spec may hold any text. Only its name is taken.
_QUEUED_POD = re.compile(
    rb' entity=\{"Pod":\{"metadata":\{"name":"([\w.-]+)",'
    rb'(?:"generateName":"[\w.-]*",)?"namespace":"([\w.-]+)".*\}(?= event=)'
)
_POD = r"(?P<pod>[\w.-]+/[\w.-]+)"
_PRINTF_FORMS = tuple(
    (message, re.compile(pattern))
    for message, pattern in (
        (ATTEMPT, rf"Attempting to schedule pod: {_POD}"),
        (NO_FIT, rf"Unable to schedule {_POD}: no fit: (?P<err>.*); waiting"),
        (BOUND, rf'pod {_POD} is bound successfully on node "?(?P<node>[\w.-]+)'),
        (EXTENDER_SKIPPED, r"Skipping extender .*? as it returned error (?P<err>.*) and has ignorable flag set"),
    )
)
_LONGEST_TEXT = 1 << 16
_decode_values = msgspec.json.Decoder(dict[str, Any]).decode

WallClock = tuple[int, int, int, int, int, int]  # month, day, hour, minute, second, microsecond


class Line(msgspec.Struct):
    """One parsed line: structured klog, one of the printf messages that came before that, or JSON."""

    message: str
    values: dict[str, Any]
    file: str = ""
    time: int | None = None
    wall: WallClock | None = None  # klog's own, with no year and no zone


def parse_line(record: InputRecord) -> Line | None:
    """Parse a line. Returns None for a trace or the rest of a multi-line value, and raises ValueError for damage."""
    data = record.data
    if header := KLOG_HEADER.match(data):
        line = _parse_text(data[header.end() :])
        month, day, hour, minute, second, microsecond = map(int, header.groups()[:6])
        line.file, line.wall = header[7].decode(), (month, day, hour, minute, second, microsecond)
    elif data.startswith(b"{"):
        return _parse_json(data, record)
    elif record.wrapped and record.time:  # Cloud Logging takes the header apart
        line = _parse_text(data)
    elif re.match(rb"[IWEF]\d{4} ", data):
        raise ValueError("a klog header is damaged")
    else:
        return None
    line.time = record.time
    return line


def _parse_text(data: bytes) -> Line:
    if b" entity={" in data:
        data = _QUEUED_POD.sub(rb' entity="\2/\1"', data, count=1)
    text = data[:_LONGEST_TEXT].decode(errors="replace")
    if message := _MESSAGE.match(text):
        pairs = _PAIR.findall(text, message.end()) if " pod=" in text or "err=" in text or " entity=" in text else []
        return Line(_unquoted(message[0]), {name: _unquoted(value) for name, value in pairs})
    return _parse_printf(text)


def _parse_printf(text: str) -> Line:
    for message, form in _PRINTF_FORMS:
        if found := form.match(text):
            return Line(message, found.groupdict())
    return Line(text, {})


def _unquoted(text: str) -> str:
    if not (len(text) > 1 and text[0] == text[-1] == '"'):
        return text
    if "\\" not in text:
        return text[1:-1]
    try:
        return msgspec.json.decode(text, type=str)
    except ValueError:  # Go has escapes that JSON lacks
        return text[1:-1]


def _key_of(named: dict[str, Any]) -> str:
    """Return "namespace/name" for a logged object reference or queued pod."""
    for part in ("Pod", "metadata"):
        if isinstance(inner := named.get(part), dict):
            named = inner
    return f"{named.get('namespace', '')}/{named.get('name', '')}"


def _parse_json(data: bytes, record: InputRecord) -> Line | None:
    values = _decode_values(data)
    stamp, message = values.get("ts"), values.get("msg")
    if not isinstance(message, str):
        return None
    line = _parse_printf(message[:_LONGEST_TEXT].strip())
    for name in ("pod", "entity"):
        if isinstance(named := values.get(name), dict):
            values[name] = _key_of(named)
    if isinstance(node := values.get("node"), dict):
        values["node"] = node.get("name", "")
    line.values = values | line.values
    line.file = str(values.get("caller", "")).partition(":")[0]
    if isinstance(stamp, int | float):
        line.time = checked(round(stamp * (1000 if stamp > 1e11 else SECOND)))  # Kubernetes writes milliseconds
    else:
        line.time = read_time(stamp) if isinstance(stamp, str) else record.time
    if line.time is None:
        raise ValueError("a log line has no time")
    return line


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
    """A line that is kept, and the pod that it is about."""

    time: int  # zero where only `wall` is known
    wall: WallClock | None
    namespace: str
    name: str
    note: LogNote


class NoteReader:
    """Picks the lines about pods' attempts and about the queue out of one log."""

    def __init__(self, name: str, may_be_foreign: bool) -> None:
        self._may_be_foreign = may_be_foreign
        self._name = name
        self.is_schedulers = False  # whether any line shows that the log is a scheduler's
        self._attempting = ""
        self._previous = Line("", {})  # the last line that named a pod
        self._unschedulable_plugins: dict[str, str] = {}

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
            self._remember_unschedulable_plugins(pod, line)
        elif topic == "bound-after-flush":
            plugin = _plugins(line.values.get("unschedulablePlugins"))
        elif topic == "hint-skipped":
            plugin = self._unschedulable_plugins.get(pod, "")
            if _text(previous, "pod") == pod and not _NOT_A_PLUGIN.search(previous.file):
                text = previous.message
        namespace, _, name = pod.rpartition("/")
        note = LogNote(
            topic, without_secrets(text), _text(line, "node"), plugin, _text(line, "event"), _text(line, "queue")
        )
        return Note(line.time or 0, None if line.time else line.wall, namespace, name, note)

    def _remember_unschedulable_plugins(self, pod: str, line: Line) -> None:
        """Remember the plugins that rejected a pod. Only they are asked for a hint, whose line does not name them."""
        plugins = line.values.get("unschedulable plugins")
        if plugins is not None:
            if len(self._unschedulable_plugins) >= _PODS_REMEMBERED:
                del self._unschedulable_plugins[next(iter(self._unschedulable_plugins))]
            self._unschedulable_plugins[pod] = _plugins(plugins)


def _plugins(value: object) -> str:
    return ", ".join(re.findall(r"[A-Z]\w+", str(value or "")))


def _text(line: Line, name: str) -> str:
    value = line.values.get(name)
    return value if isinstance(value, str) else ""


_ZONE_STEP = 15 * MINUTE
_WIDEST_ZONE = 14 * 60 * MINUTE
_REACTION = 3 * SECOND  # from a pod's timestamp, in whole seconds, to the scheduler's line about it
_HALF_YEAR = 182 * 24 * 60 * MINUTE
_ENOUGH_VOTES = 10
_SAMPLE = 200_000
_POD_STAMP = re.compile(rb'"(?:creationTimestamp|lastTransitionTime)": ?"([^"]+)"')


def nearest(wall: WallClock, zone: tzinfo, near: int) -> int | None:
    """Return the time closest to `near` at which a clock in the zone shows `wall`, or None if no year has that date."""
    year = to_datetime(near).year
    moments = (in_year(wall, zone, candidate) for candidate in (year, year - 1, year + 1))
    return min(filter(None, moments), key=lambda moment: abs(moment - near), default=None)


def in_year(wall: WallClock, zone: tzinfo, year: int) -> int | None:
    try:
        return from_datetime(datetime(year, *wall, tzinfo=zone))
    except ValueError:
        return None


def last_half_year() -> int:
    """Return the time to give to `nearest` for a log that was written within the last twelve months."""
    return time.time_ns() // 1000 - _HALF_YEAR + 2 * _WIDEST_ZONE


def infer_date_and_zone(notes: Iterable[Note], others: Iterable[Event]) -> tuple[int | None, tzinfo]:
    """Return a time that the other files show, and the zone in which the log's lines follow their pods' timestamps."""
    first_notes: dict[str, WallClock] = {}
    for note in islice(notes, _SAMPLE):
        if note.wall and note.name:
            first_notes.setdefault(object_key(note.namespace, note.name), note.wall)
    near = None
    votes: Counter[int] = Counter()
    for event in islice(others, _SAMPLE):
        near = near or event.time
        if not first_notes or votes.total() >= _ENOUGH_VOTES:
            break
        if event.kind == "Pod" and (wall := first_notes.pop(object_key(event.namespace, event.name), None)):
            votes.update(_offsets(wall, bytes(event.object)))
    best = max(votes, key=lambda offset: (votes[offset], -abs(offset)), default=0)
    return near, timezone(timedelta(microseconds=best)) if best else UTC


def _offsets(wall: WallClock, pod: bytes) -> set[int]:
    offsets = set()
    for stamp in _POD_STAMP.findall(pod):
        try:
            moment = read_time(stamp.decode())
        except ValueError:
            continue
        ahead = (nearest(wall, UTC, moment) or 0) - moment
        offset = round(ahead / _ZONE_STEP) * _ZONE_STEP
        if abs(offset) <= _WIDEST_ZONE and abs(ahead - offset) <= _REACTION:
            offsets.add(offset)
    return offsets


_DECODER = msgspec.json.Decoder(list[Note])


class SchedulerLog:
    """The notes of one log file, sorted by time."""

    def __init__(self, file: Detected, records: Iterable[InputRecord], report: ReadReport, cleanup: ExitStack) -> None:
        self.file = file
        self._report = report
        self._wild: set[int] = set()  # places among the dated notes
        self.end = 0  # the time of its last note, once it is dated
        self._dated = SortBuffer(_DECODER, cleanup)
        self._undated = SortBuffer(_DECODER, cleanup)
        # Other components' logs look the same from their first lines, and their bad lines are not worth a warning.
        quiet = file.source.in_folder
        reader = NoteReader(file.source.name, may_be_foreign=quiet)
        for note in reader.read(records, BadLines(file.source, ReadReport(silent=True) if quiet else report)):
            (self._undated if note.wall else self._dated).add(note, len(note.note.text))
        self.is_schedulers = reader.is_schedulers
        if self.is_schedulers and not (len(self._dated) or len(self._undated)):
            report.warn(f"{file.source.name} shows no scheduling attempt; the scheduler logs them from -v=2")

    def date(self, options: ReadOptions, others: Callable[[], Iterable[Event]]) -> None:
        """Give the notes their full times. Call it once, before `events`.

        `others` returns the events of the other files, of which it reads a part.
        """
        self._date_notes(options, others)
        times = LineTimes()
        for place, note in enumerate(self._dated):
            times.add(place, note.time)
        for run in (stray.run for stray in times.strays()):
            self._wild.update(range(run.line, run.last_line + 1))
            self._report.warn(
                f"{self.file.source.name}: a line dated {format_time(run.first)} is far from all others; it is left out"
            )
        self.end = max((note.time for note in self._notes()), default=0)

    def _notes(self) -> Iterator[Note]:
        return (note for place, note in enumerate(self._dated) if place not in self._wild)

    def _date_notes(self, options: ReadOptions, others: Callable[[], Iterable[Event]]) -> None:
        wall = next((note.wall for note in self._undated), None)
        if wall is None:
            return
        name = self.file.source.name
        near, zone = None, options.log_zone
        if options.log_year is None or zone is None:
            near, inferred = infer_date_and_zone(self._undated, others())
            if zone is None and inferred is not UTC:
                self._report.warn(f"{name} has no zone; by the other files it is {inferred}. --log-zone sets it")
            zone = zone or inferred
        near = near or next((note.time for note in self._dated), None)
        if options.log_year:
            near = in_year(wall, zone, options.log_year)
            if near is None:
                raise UserError(f"{name} begins on a day that the year {options.log_year} does not have")
        elif near is None:
            near = nearest(wall, zone, last_half_year()) or last_half_year()
            self._report.warn(
                f"{name} has no year or zone, so it is read as {to_datetime(near).year} in {zone}; "
                "--log-year and --log-zone set them"
            )
        for note in self._undated:
            if note.wall and (time := nearest(note.wall, zone, near)):
                near = time
                self._dated.add(msgspec.structs.replace(note, time=time, wall=None), len(note.note.text))

    def events(self) -> Iterator[Event]:
        events = (with_payload(note.time, LOG, note.note, "", note.namespace, note.name) for note in self._notes())
        return numbered(events, self.file.epoch)
