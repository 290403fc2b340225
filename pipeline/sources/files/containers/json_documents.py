"""Splits JSON in any layout into records: pretty-printed, joined, in an array or in a wrapper.

No document is held in memory whole.
"""

import re
from collections.abc import Generator, Iterable, Iterator

import msgspec

from pipeline.sources.files.containers.records import (
    LOGS_END,
    LOGS_START,
    MAX_RECORD_BYTES,
    WRAPPER_KEYS,
    FramingLimitError,
    InputRecord,
)
from pipeline.sources.objects import MAX_DEPTH, MAX_ENTRIES, TOO_MANY_ENTRIES

ARRAY_START = re.compile(rb"\[\s*(?:[{\]]|\Z)")
MAY_WRAP = re.compile(rb'"(?:%b)"\s*:\s*\[' % "|".join(WRAPPER_KEYS).encode())

_SPACE = re.compile(rb"\s*")
_SEPARATORS = re.compile(rb"[\s,]*")
_LINE_END = re.compile(rb"\n")
_LOGS_END = re.compile(re.escape(LOGS_END) + rb".*")
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_LOOKAHEAD = 1 << 16
_skip_value = msgspec.json.Decoder(msgspec.Raw).decode


class _Malformed(Exception):
    pass


class _CutOff(Exception):
    pass


class _JsonSplitter:
    def __init__(self, chunks: Iterable[bytes], first_line: int) -> None:
        self._chunks = iter(chunks)
        self._buffer = b""
        self._start = 0  # of the record being read; what lies before it may be dropped
        self._at = 0
        self._line = first_line  # of `_start`
        self._indent: bytes | None = b""  # before `_start` on its line, or None where there is more than space

    def records(self) -> Iterator[InputRecord]:
        while first := self._next_record():
            if first == b"]" or ARRAY_START.match(self._buffer, self._at):
                self._at += 1
            elif first == b"{":
                try:
                    yield from self._document()
                except (_Malformed, _CutOff) as error:
                    yield self._skip_damage(error)
            elif self._buffer.startswith(LOGS_START, self._at):
                self._skip_to(_LOGS_END, past=True)
            else:
                yield self._foreign_line()

    def _document(self) -> Iterator[InputRecord]:
        end = self._value_end()
        if end and not MAY_WRAP.search(self._buffer, self._at, end):
            self._at = end
            yield self._record()
            return
        fields: dict[str, msgspec.Raw] = {}
        wrapped = None
        entries = 0
        self._at += 1
        while self._peek(_SEPARATORS) != b"}":
            key = self._value()
            if not key.startswith(b'"') or self._peek() != b":":
                raise _Malformed
            self._at += 1
            name = key[1:-1].decode()
            if self._peek() == b"[" and name in WRAPPER_KEYS:
                wrapped = name
                kind = bytes(fields.get("kind", b"")).strip(b'"').decode()
                yield from self._elements(kind if name == "items" else None)
            else:
                fields[name] = msgspec.Raw(self._value())
            entries += 1
            if entries > MAX_ENTRIES:
                raise FramingLimitError(self._line, TOO_MANY_ENTRIES)
        self._at += 1
        if wrapped is None:
            yield self._record()
        elif wrapped == "items":
            yield InputRecord(self._line, msgspec.json.encode(fields), ends_list=True)

    def _elements(self, list_kind: str | None) -> Generator[InputRecord, None, None]:
        self._at += 1
        while (first := self._next_record()) != b"]":
            if not first:
                raise _CutOff
            if first not in b"{[" and self._indent is not None:
                yield self._foreign_line()
                continue
            try:
                self._value()
            except _Malformed as error:
                if self._indent is None:  # on one line, nothing shows where the next element starts
                    raise
                yield self._skip_damage(error, in_array=True)
            else:
                yield self._record(list_kind)
        self._at += 1

    def _record(self, list_kind: str | None = None) -> InputRecord:
        return InputRecord(self._line, self._buffer[self._start : self._at].rstrip(), list_kind=list_kind)

    def _foreign_line(self) -> InputRecord:
        record = InputRecord(self._line, self._buffer[self._at : self._at + _LOOKAHEAD].partition(b"\n")[0].rstrip())
        self._skip_to(_LINE_END)
        return record

    def _skip_damage(self, error: Exception, in_array: bool = False) -> InputRecord:
        """Return the damaged text as a record, and go on at the next line that, by its indentation, opens one."""
        indent = self._indent or b""
        closing = rb"|\n[ \t]{0,%d}\]" % max(0, len(indent) - 1) if in_array else b""
        resumption = re.compile(rb"\n%b\{%b" % (indent, closing))
        found = resumption.search(self._buffer, self._start)
        end = found.start() if found else len(self._buffer)
        data = self._buffer[self._start : min(end, self._start + _LOOKAHEAD)]
        record = InputRecord(self._line, data, is_last=isinstance(error, _CutOff) and not found)
        self._at = self._start
        self._skip_to(resumption)
        return record

    def _skip_to(self, pattern: re.Pattern[bytes], past: bool = False) -> None:
        while not (found := pattern.search(self._buffer, self._at)):
            self._at = max(self._at, len(self._buffer) - 1024)
            self._begin_record()
            if not self._read_more():
                self._at = len(self._buffer)
                return
        self._at = found.end() if past else found.start()

    def _next_record(self) -> bytes:
        """Move to the next record, and return its first byte. At the end of the file that is empty."""
        while True:
            self._at = _match_end(_SEPARATORS, self._buffer, self._at)
            self._begin_record()
            if len(self._buffer) - self._at >= _LOOKAHEAD or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def _begin_record(self) -> None:
        if self._at == self._start:
            return
        self._line += self._buffer.count(b"\n", self._start, self._at)
        line_start = self._buffer.rfind(b"\n", max(self._start, self._at - 256), self._at) + 1
        before = self._buffer[line_start : self._at] if line_start else None
        self._indent = None if before is None or before.strip() else before
        self._start = self._at

    def _peek(self, skipped: re.Pattern[bytes] = _SPACE) -> bytes:
        while (end := _match_end(skipped, self._buffer, self._at)) == len(self._buffer):
            if not self._read_more():
                raise _CutOff
        self._at = end
        return self._buffer[end : end + 1]

    def _value(self) -> bytes:
        self._peek()
        while not (end := self._value_end()):
            if not self._read_more():
                try:
                    _skip_value(self._buffer[self._at :])
                except msgspec.DecodeError:
                    raise _CutOff from None
                end = len(self._buffer)
                break
        value, self._at = self._buffer[self._at : end].rstrip(), end
        return value

    def _value_end(self) -> int:
        """Return where the next value ends, or zero if it is not yet known to end within the buffer.

        msgspec has no call that parses a prefix, but its complaint about what follows a value gives the position.
        """
        try:
            _skip_value(memoryview(self._buffer)[self._at :])
        except RecursionError:
            raise FramingLimitError(self._line, f"an object is nested deeper than {MAX_DEPTH} levels") from None
        except msgspec.DecodeError as error:
            if trailing := _TRAILING.search(str(error)):
                return self._at + int(trailing[1]) - 1
            # A number that the buffer's end cuts in two is reported as invalid, not as truncated.
            position = re.search(r"\(byte (\d+)\)", str(error))
            if position and self._at + int(position[1]) < len(self._buffer) - 1:
                raise _Malformed from None
        return 0

    def _read_more(self) -> bool:
        kept = self._buffer[self._start :]
        if len(kept) > MAX_RECORD_BYTES:
            raise FramingLimitError(self._line)
        added = []
        wanted = max(len(kept), 1)  # doubling keeps the scans of one large value linear
        while wanted > 0 and (chunk := next(self._chunks, b"")):
            added.append(chunk)
            wanted -= len(chunk)
        if added:
            self._buffer = b"".join([kept, *added])
            self._at, self._start = self._at - self._start, 0
        return bool(added)


def _match_end(pattern: re.Pattern[bytes], buffer: bytes, start: int) -> int:
    match = pattern.match(buffer, start)
    return match.end() if match else start


def json_records(chunks: Iterable[bytes], first_line: int) -> Iterator[InputRecord]:
    return _JsonSplitter(chunks, first_line).records()
