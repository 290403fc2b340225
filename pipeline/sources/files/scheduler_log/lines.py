"""One line of a scheduler's log: structured klog, the printf messages before it, or JSON."""

import re
from typing import Any

import msgspec

from pipeline.sources.files.framing.envelopes import KLOG_HEADER
from pipeline.sources.files.framing.record import InputRecord
from pipeline.sources.files.times import checked, read_time
from streams.timestamps import SECOND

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
    message: str
    values: dict[str, Any]
    file: str = ""
    time: int | None = None
    wall: WallClock | None = None  # klog's own, with no year and no zone


def parse_line(record: InputRecord) -> Line | None:
    """None for the rest of a value that spans lines, or a trace. Raises ValueError for a damaged line."""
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
    """Takes a reference, or a queued pod."""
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
