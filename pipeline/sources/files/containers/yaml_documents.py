"""YAML documents and lists as JSON records.

Block style is cut at documents and list items before it is parsed, so that memory stays flat and damage stays local.
Flow style, such as kubectl's `-o kyaml`, is streamed through the parser.
Values are built from the parser's events, because PyYAML's own loader has no limit on nesting or aliases, is several
times slower, and turns timestamps and labels such as `on` into other types.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Final

import msgspec
import yaml

from pipeline.sources.files.containers.records import (
    CODE_FENCE,
    LOGS_END,
    LOGS_START,
    MAX_RECORD_BYTES,
    PROMPT,
    WRAPPER_KEYS,
    FramingLimitError,
    InputRecord,
    line_records,
)
from pipeline.sources.objects import MAX_DEPTH, MAX_ENTRIES, MAX_OBJECT_BYTES, TOO_MANY_ENTRIES

_ALIAS_EXPANSION = 20  # times the text read, after the first MAX_OBJECT_BYTES
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_KEY = re.compile(rb"""(?!(?:error|warning|note|bash|zsh|sh):)["']?[a-z@][\w.-]*["']?:(?:\s|$)""")
_ITEM = re.compile(rb" *-(?: |$)")
_FLOW = re.compile(rb"\{|\[\s*(?:\{|$)")
_CONTINUATION = b" \t]}"  # of the line above
_WRAPPER = re.compile(rb"(%b):\s*(\[\])?$" % "|".join(WRAPPER_KEYS).encode())
_DOCUMENT_MARK = re.compile(rb"(?:---|\.\.\.)(?:\s|$)")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,30})(\.\d{1,30})?([eE][+-]\d{1,2})?")
# JSON would have a double quote at its first key.
FLOW_START: Final = re.compile(rb"""\s*(?:--- +)?(?:\[\s*)?\{(?:\s|#.*\n)*'?[A-Za-z][\w.-]*'?:\s""")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_WORDS |= {spelling: _WORDS[word] for word in _WORDS for spelling in (word.title(), word.upper())}
_NO_KEY = object()


def starts_yaml(line: bytes) -> bool:
    return bool(_KEY.match(line.removeprefix(b"- ").removeprefix(b"{")))


@dataclass(slots=True)
class _Open:
    value: Any
    anchor: str | None
    size_before: int
    line: int = 0
    key: Any = _NO_KEY


class _LineReader:
    """Gives lines to the parser as a file would, and keeps those of the record that is being parsed."""

    def __init__(self, lines: Iterable[InputRecord], first_line: int) -> None:
        self._lines = iter(lines)
        self._line = first_line
        self._size = 0
        self.text: list[bytes] = []

    def read(self, size: int = 1 << 14, /) -> bytes:
        start, enough = len(self.text), self._size + size
        while self._size < enough and (line := next(self._lines, None)):
            blank_lines = min(line.line - self._line, 100)  # they count within a block scalar
            self.text.append(b"\n" * blank_lines + line.data + b"\n")
            self._line = line.line + 1
            self._size += len(self.text[-1])
        if self._size > MAX_RECORD_BYTES:
            raise FramingLimitError(self._line)
        return b"".join(self.text[start:])

    def forget(self) -> None:
        self.text, self._size = [], 0


class _Builder:
    """Its anchors outlive one piece of text, since a list's items may share them."""

    def __init__(self) -> None:
        self.anchors: dict[str, tuple[Any, int]] = {}
        self._allowance = MAX_OBJECT_BYTES

    def records(self, reader: _LineReader, line: int) -> Iterator[InputRecord]:
        """Yield a document, or else each item of its list and then its other fields."""
        stack = [_Open([], None, 0)]
        size = count = 0
        wrapper = None
        event: Any
        for event in yaml.parse(reader, _LOADER):
            count += 1
            if count > 2 * MAX_ENTRIES:  # a key and a value each
                raise FramingLimitError(line, TOO_MANY_ENTRIES)
            kind = type(event)
            value: Any
            start = event.start_mark.line
            if kind is yaml.ScalarEvent:
                self._allowance += _ALIAS_EXPANSION * (len(event.value) + 2)
                value = _scalar(event.value) if event.implicit[0] else event.value
                size += len(event.value) + 4
                if event.anchor:
                    self.anchors[event.anchor] = value, len(event.value) + 4
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                stack.append(_Open({} if kind is yaml.MappingStartEvent else [], event.anchor, size, start))
                size += 4
                if len(stack) > MAX_DEPTH + 2:
                    raise FramingLimitError(line, f"an object is nested deeper than {MAX_DEPTH} levels")
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                closed = stack.pop()
                value, start = closed.value, closed.line
                if closed.anchor:
                    self.anchors[closed.anchor] = value, size - closed.size_before
            elif kind is yaml.AliasEvent:
                if event.anchor not in self.anchors:
                    raise ValueError("an alias has no anchor")
                value, expanded = self.anchors[event.anchor]
                size += expanded
                self._allowance -= expanded
                if size > MAX_OBJECT_BYTES or self._allowance < 0:
                    raise FramingLimitError(line, "YAML aliases expand beyond the limit")
            else:
                continue
            depth = len(stack)
            if depth > 3 or type(stack[-1].value) is not list:
                if depth == 2 and stack[1].key in WRAPPER_KEYS and value == []:
                    wrapper = stack[1].key
                _put(stack[-1], value)
            elif depth == 1:
                if not isinstance(value, list) and wrapper in (None, "items"):
                    yield InputRecord(line + start, msgspec.json.encode(value), ends_list=bool(wrapper))
            elif depth == 2 or stack[1].key in WRAPPER_KEYS:
                list_kind = str(stack[1].value.get("kind", "")) if stack[1].key == "items" else None
                yield InputRecord(line + start, msgspec.json.encode(value), list_kind=list_kind)
                size = count = 0
                reader.forget()
            else:
                _put(stack[-1], value)


def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if number := _NUMBER.fullmatch(text):
        if not (number[1] or number[2]):
            return int(text)
        # Go writes a large integer that has been through a float as 2e+09, and kubectl reads that as an integer.
        return int(value) if (value := float(text)).is_integer() else value
    return text


def _put(parent: _Open, value: Any) -> None:
    if type(parent.value) is list:
        parent.value.append(value)
    elif parent.key is _NO_KEY:
        if isinstance(value, dict | list):
            raise ValueError("a key is not text")
        parent.key = value if type(value) is str else msgspec.json.encode(value).decode()
    else:
        if parent.key == "<<":
            for merged in value if isinstance(value, list) else [value]:
                if isinstance(merged, dict):
                    parent.value = merged | parent.value
        else:
            parent.value[parent.key] = value
        parent.key = _NO_KEY


class _YamlSplitter:
    def __init__(self) -> None:
        self._builder = _Builder()
        self._fields: list[InputRecord] = []  # the document's lines outside its list
        self._item: list[InputRecord] = []
        self._size = 0
        self._wrapper: bytes | None = None  # the key of the document's list
        self._in_list = False
        self._item_start: bytes | None = None  # indentation and dash
        self._next_line: InputRecord | None = None  # read already, to find the end of a flow document

    def records(self, lines: Iterator[InputRecord]) -> Iterator[InputRecord]:
        while line := self._next_line or next(lines, None):
            text, self._next_line = line.data, None
            if self._item_start and text.startswith(self._item_start) and _ITEM.match(text):
                yield from self._end_item()
                self._item.append(line)
            elif self._item and text[:1] in _CONTINUATION:
                self._item.append(line)
            elif _ends_document(text):
                yield from self._end_document(is_last=not _DOCUMENT_MARK.match(text))
                if _FLOW.match(rest := text.removeprefix(b"---").lstrip()) and _DOCUMENT_MARK.match(text):
                    yield from self._flow_document(InputRecord(line.line, rest), lines)
            elif not (self._fields or self._item or self._wrapper) and _FLOW.match(text.lstrip()):
                yield from self._flow_document(line, lines)
            elif not self._item_start and (self._in_list or not self._fields) and (dash := _ITEM.match(text)):
                self._item_start = dash[0].rstrip()
                self._item.append(line)
            elif text[:1] in _CONTINUATION or _ITEM.match(text):
                self._fields.append(line)
            elif _KEY.match(text):
                yield from self._end_item()
                yield from self._field(line)
            elif text.startswith(LOGS_START):
                yield from self._end_document()
                next((line for line in lines if LOGS_END in line.data), None)
            elif not text.startswith(b"#"):
                yield InputRecord(line.line, text, problem="it is no field of a Kubernetes object")
            self._size += len(text)
            if self._size > MAX_RECORD_BYTES:
                raise FramingLimitError(line.line)
            if len(self._fields) + len(self._item) > MAX_ENTRIES:
                raise FramingLimitError(line.line, TOO_MANY_ENTRIES)
        yield from self._end_document(is_last=True)

    def _flow_document(self, first: InputRecord, lines: Iterator[InputRecord]) -> Iterator[InputRecord]:
        def rest() -> Iterator[InputRecord]:
            for line in lines:
                if _ends_document(line.data):
                    self._next_line = line
                    return
                yield line

        own_lines = chain([first], rest())
        for record in self._parsed(own_lines, first.line):
            record.is_last = bool(record.problem) and next(own_lines, None) is None and not self._next_line
            yield record
        deque(own_lines, maxlen=0)  # what follows damage

    def _field(self, line: InputRecord) -> Iterator[InputRecord]:
        # Outputs that were joined without `---` repeat their first key.
        if self._fields and line.data.partition(b":")[0] == self._fields[0].data.partition(b":")[0]:
            yield from self._end_document()
        wrapper = _WRAPPER.match(line.data)
        self._in_list, self._item_start = bool(wrapper), None
        if wrapper:
            self._wrapper = wrapper[1]
        else:
            self._fields.append(line)

    def _end_item(self, is_last: bool = False) -> Iterator[InputRecord]:
        if self._item:
            lines, self._item, self._size = self._item, [], 0
            kind = next((field.data[5:] for field in self._fields if field.data.startswith(b"kind:")), b"")
            for record in self._parsed(lines, lines[0].line, is_last):
                record.list_kind = kind.strip(b" \"'").decode() if self._wrapper == b"items" else None
                yield record

    def _end_document(self, is_last: bool = False) -> Iterator[InputRecord]:
        # kubectl prints a list's kind after its items. Cut YAML is mostly still valid, so only that shows the cut.
        has_kind = any(field.data.startswith(b"kind:") for field in self._fields)
        if is_last and self._item and self._wrapper == b"items" and not has_kind:
            yield InputRecord(self._item[-1].line, b"", is_last=True)
            self._item, self._fields = [], []
        yield from self._end_item(is_last)
        if self._fields and self._wrapper in (None, b"items"):
            for record in self._parsed(self._fields, self._fields[0].line, is_last):
                record.ends_list |= self._wrapper is not None
                yield record
        self._fields, self._wrapper, self._in_list, self._item_start, self._size = [], None, False, None, 0
        self._builder.anchors.clear()

    def _parsed(self, lines: Iterable[InputRecord], first: int, is_last: bool = False) -> Iterator[InputRecord]:
        reader = _LineReader(lines, first)
        try:
            yield from self._builder.records(reader, first)
        except FramingLimitError:
            raise
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            # Not the error's whole text, which may quote a secret.
            problem, mark = getattr(error, "problem", None) or "it is malformed", getattr(error, "problem_mark", None)
            # libyaml scans ahead, and may meet its own limit before it yields an event.
            if isinstance(error, RecursionError) or "nesting depth" in problem:
                raise FramingLimitError(first, f"an object is nested deeper than {MAX_DEPTH} levels") from None
            where = f" at line {first + mark.line}" if mark else ""
            yield InputRecord(first, b"".join(reader.text), is_last, problem=f"it is not valid YAML{where}: {problem}")


def _ends_document(line: bytes) -> bool:
    is_prompt = not (line.startswith(b"#") or _KEY.match(line)) and PROMPT.match(line)
    return bool(is_prompt or line.startswith(CODE_FENCE) or _DOCUMENT_MARK.match(line))


def yaml_records(chunks: Iterable[bytes], first_line: int) -> Iterator[InputRecord]:
    return _YamlSplitter().records(line_records(chunks, first_line))
