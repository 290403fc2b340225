"""Takes a program's own log lines out of what runtimes and log services put around them."""

import re
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Raw

from pipeline.sources.files.containers.records import MAX_RECORD_BYTES, FramingLimitError, InputRecord
from pipeline.sources.files.times import checked, read_time

KLOG_HEADER = re.compile(rb"[IWEF](\d\d)(\d\d) (\d\d):(\d\d):(\d\d)\.(\d{6}) +\d+ ([\w.-]+):\d+\] ?")
# kubectl's --timestamps and --prefix, a CRI log file, CloudWatch's export to S3, `aws logs tail`, journald, stern.
PREFIXED_LINE = re.compile(rb'([^\s{"][^{"]{0,300}?[ \t])(?=\{ ?"|[IWEF]\d{4} \d\d:)')
TIMESTAMP = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)")
_CRI = re.compile(rb"(%b) std(?:out|err) ([FP])(?: |$)" % TIMESTAMP.pattern)
_COLOUR = re.compile(rb"\x1b\[[\d;]*[mK]")
_BARE = (b'{"kind":', b'{"ts":', b'{"protoPayload":')
_ABSENT = Raw()


class _Inner(msgspec.Struct):
    log: Raw = _ABSENT  # Azure's `properties`
    message: Raw = _ABSENT  # Google's `jsonPayload`


class _Envelope(msgspec.Struct):
    kind: Raw = _ABSENT
    msg: Raw = _ABSENT
    message: Raw = _ABSENT
    insights_message: Raw = msgspec.field(name="@message", default=_ABSENT)
    log: Raw = _ABSENT
    log_s: Raw = _ABSENT
    Message: Raw = _ABSENT
    textPayload: Raw = _ABSENT
    jsonPayload: _Inner | None = None
    properties: _Inner | str | None = None
    timestamp: int | float | str | None = None
    insights_time: int | float | str | None = msgspec.field(name="@timestamp", default=None)
    time: int | float | str | None = None
    TimeGenerated: str | None = None
    journal_message: Raw = msgspec.field(name="MESSAGE", default=_ABSENT)
    journal_time: str = msgspec.field(name="__REALTIME_TIMESTAMP", default="")  # in microseconds


class _Cell(msgspec.Struct):
    field: str
    value: Raw


_decode_envelope = msgspec.json.Decoder(_Envelope).decode
_decode_cells = msgspec.json.Decoder(list[_Cell]).decode


def unwrapped(records: Iterable[InputRecord]) -> Iterator[InputRecord]:
    """Yield the records without their envelopes. The parts into which a runtime cuts a long line are joined."""
    parts: list[bytes] = []
    size = 0
    for record in records:
        if not parts and record.data.startswith(_BARE):
            yield record
            continue
        continues = _unwrap(record)
        if continues or parts:
            parts.append(record.data)
            size += len(record.data)
            if size > MAX_RECORD_BYTES:
                raise FramingLimitError(record.line)
            if continues:
                continue
            record.data, parts, size = b"".join(parts), [], 0
        record.data = record.data.rstrip()
        yield record
    if parts:
        yield InputRecord(record.line, b"".join(parts), is_last=True)


def without_colour(line: bytes) -> bytes:
    return _COLOUR.sub(b"", line) if b"\x1b" in line else line


def _unwrap(record: InputRecord) -> bool:
    """Take the envelope or prefix off a record, in place. Returns whether the line goes on in the next record."""
    data = record.data = without_colour(record.data)
    if not data.startswith(b"{"):  # a line that was copied from a web page may have no-break spaces
        data = record.data = data.replace(b"\xc2\xa0", b" ")
    try:
        if cri := _CRI.match(data):
            record.time = read_time(cri[1].decode())
            continues = cri[2] == b"P"
            record.data = data[cri.end() :]
            return continues
        if data.lstrip().startswith((b"{", b"[")) and _open_envelope(record):
            return _docker_continues(data, record)
    except ValueError:
        pass  # the reader reports what is left of it
    if not KLOG_HEADER.match(data) and (prefix := PREFIXED_LINE.match(data)):
        record.data = data[prefix.end() :]
        if stamp := TIMESTAMP.search(prefix[1]):
            record.time = _time_or_none(stamp[0].decode())
    return False


def _docker_continues(outer: bytes, record: InputRecord) -> bool:
    return outer.startswith(b'{"log":') and len(record.data) >= 16_000 and not record.data.endswith(b"\n")


def _open_envelope(record: InputRecord) -> bool:
    """Replace the record's data with the message inside it, and return whether it had one."""
    data = record.data
    try:
        if data.lstrip().startswith(b"["):  # a row of CloudWatch Logs Insights
            data = msgspec.json.encode({cell.field: cell.value for cell in _decode_cells(data)})
        outer = _decode_envelope(data)
    except RecursionError:
        return False
    if outer.kind or outer.msg:
        return False
    if outer.journal_time:
        _open_journal_entry(record, outer)
        return True
    contents = [outer.message, outer.insights_message, outer.log, outer.log_s, outer.Message, outer.textPayload]
    for inner in (outer.properties, outer.jsonPayload):
        if isinstance(inner, _Inner):
            contents += (inner.log, inner.message)
    content = bytes(next(filter(None, contents), b""))
    if not content:
        return False
    record.data = msgspec.json.decode(content, type=str).encode() if content.startswith(b'"') else content
    record.time = _time_or_none(outer.timestamp or outer.insights_time or outer.time or outer.TimeGenerated)
    record.wrapped = True
    return True


def _open_journal_entry(record: InputRecord, entry: _Envelope) -> None:
    """Replace the record's data with the message of a `journalctl -o json` entry.

    A message that is not printable comes as an array of bytes, and a long one as null.
    """
    message = msgspec.json.decode(entry.journal_message or b"null", type=str | list[int] | None)
    record.data = without_colour(message.encode() if isinstance(message, str) else bytes(message or ()))
    record.time = checked(int(entry.journal_time))
    record.wrapped = True


def _time_or_none(stamp: int | float | str | None) -> int | None:
    try:
        if isinstance(stamp, str) and not stamp.isdigit():
            return read_time(stamp)
        return checked(int(stamp) * 1000) if stamp else None
    except (ValueError, OverflowError):
        return None
