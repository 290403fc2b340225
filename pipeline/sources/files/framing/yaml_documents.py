"""YAML documents and lists as JSON records.

The text is cut at documents and list items before it is parsed, so that memory stays flat and damage stays local.
Values are built from the parser's events, because PyYAML's own loader has no limit on nesting or aliases, is several
times slower, and turns timestamps and labels such as `on` into other types.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import yaml

from pipeline.sources.files.framing.lines import line_records
from pipeline.sources.files.framing.record import (
    LOGS_END,
    LOGS_START,
    MAX_RECORD_BYTES,
    WRAPPER_KEYS,
    FramingLimitError,
    InputRecord,
)
from pipeline.sources.objects import MAX_DEPTH, MAX_ENTRIES, MAX_OBJECT_BYTES, TOO_MANY_ENTRIES

_ALIAS_EXPANSION = 20  # times the text read, after the first MAX_OBJECT_BYTES
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_KEY = re.compile(rb"""(?!(?:error|warning|note|bash|zsh|sh):)["']?[a-z@][\w.-]*["']?:(?:\s|$)""")
_ITEM = re.compile(rb" *-(?: |$)")
_WRAPPER = re.compile(rb"(%b):\s*(\[\])?$" % "|".join(WRAPPER_KEYS).encode())
_DOCUMENT_MARK = re.compile(rb"(?:---|\.\.\.)(?:\s|$)")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,30})(\.\d{1,30})?")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_WORDS |= {spelling: _WORDS[word] for word in _WORDS for spelling in (word.title(), word.upper())}
_NO_KEY = object()


def starts_yaml(line: bytes) -> bool:
    return bool(_KEY.match(line.removeprefix(b"- ")))


@dataclass(slots=True)
class _Open:
    value: Any
    anchor: str | None
    size_before: int
    key: Any = _NO_KEY


class _Builder:
    """Its anchors outlive one piece of text, since a list's items may share them."""

    def __init__(self) -> None:
        self.anchors: dict[str, tuple[Any, int]] = {}
        self._allowance = MAX_OBJECT_BYTES

    def build(self, text: bytes, line: int) -> Any:
        self._allowance += _ALIAS_EXPANSION * len(text)
        stack = [_Open([], None, 0)]
        size = 0
        event: Any
        for count, event in enumerate(yaml.parse(text, _LOADER)):
            if count > 2 * MAX_ENTRIES:  # a key and a value each
                raise FramingLimitError(line, TOO_MANY_ENTRIES)
            kind = type(event)
            value: Any
            if kind is yaml.ScalarEvent:
                value = _scalar(event.value) if event.implicit[0] else event.value
                size += len(event.value) + 4
                if event.anchor:
                    self.anchors[event.anchor] = value, len(event.value) + 4
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                stack.append(_Open({} if kind is yaml.MappingStartEvent else [], event.anchor, size))
                size += 4
                if len(stack) > MAX_DEPTH + 2:
                    raise FramingLimitError(line, f"an object is nested deeper than {MAX_DEPTH} levels")
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                closed = stack.pop()
                value = closed.value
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
            _put(stack[-1], value)
        return next(iter(stack[0].value), None)


def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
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

    def records(self, lines: Iterator[InputRecord]) -> Iterator[InputRecord]:
        for line in lines:
            text = line.data
            if self._item_start and text.startswith(self._item_start) and _ITEM.match(text):
                yield from self._end_item()
                self._item.append(line)
            elif self._item and text[:1] in b" \t":
                self._item.append(line)
            elif _DOCUMENT_MARK.match(text):
                yield from self._end_document()
            elif not self._item_start and (self._in_list or not self._fields) and (dash := _ITEM.match(text)):
                self._item_start = dash[0].rstrip()
                self._item.append(line)
            elif text[:1] in b" \t" or _ITEM.match(text):
                self._fields.append(line)
            elif _KEY.match(text):
                yield from self._end_item()
                yield from self._field(line)
            elif text.startswith(LOGS_START):
                yield from self._end_document()
                next((line for line in lines if LOGS_END in line.data), None)
            elif not text.startswith(b"#"):
                yield InputRecord(line.line, text)
            self._size += len(text)
            if self._size > MAX_RECORD_BYTES:
                raise FramingLimitError(line.line)
            if len(self._fields) + len(self._item) > MAX_ENTRIES:
                raise FramingLimitError(line.line, TOO_MANY_ENTRIES)
        yield from self._end_document(is_last=True)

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
            record = self._parsed(lines, is_last, is_item=True)
            if self._wrapper == b"items":
                kind = next((field.data[5:] for field in self._fields if field.data.startswith(b"kind:")), b"")
                record.list_kind = kind.strip(b" \"'").decode()
            yield record

    def _end_document(self, is_last: bool = False) -> Iterator[InputRecord]:
        # kubectl prints a list's kind after its items. Cut YAML is mostly still valid, so only that shows the cut.
        has_kind = any(field.data.startswith(b"kind:") for field in self._fields)
        if is_last and self._item and self._wrapper == b"items" and not has_kind:
            yield InputRecord(self._item[-1].line, b"", is_last=True)
            return
        yield from self._end_item(is_last)
        if self._fields and self._wrapper in (None, b"items"):
            record = self._parsed(self._fields, is_last)
            record.ends_list = self._wrapper is not None
            yield record
        self._fields, self._wrapper, self._in_list, self._item_start, self._size = [], None, False, None, 0
        self._builder.anchors.clear()

    def _parsed(self, lines: list[InputRecord], is_last: bool, is_item: bool = False) -> InputRecord:
        first = lines[0].line
        parts: list[bytes] = []
        previous = first
        for line in lines:  # blank lines count within a block scalar
            parts += (b"\n" * min(line.line - previous, 100), line.data)
            previous = line.line
        text = b"".join(parts) + b"\n"
        try:
            value = self._builder.build(text, first)
            return InputRecord(first, msgspec.json.encode(value[0] if is_item else value))
        except FramingLimitError:
            raise
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            # libyaml scans ahead, and may meet its own limit before it yields an event.
            if isinstance(error, RecursionError) or "nesting depth" in str(getattr(error, "problem", "")):
                raise FramingLimitError(first, f"an object is nested deeper than {MAX_DEPTH} levels") from None
            return InputRecord(first, text, is_last)


def yaml_records(chunks: Iterable[bytes], first_line: int) -> Iterator[InputRecord]:
    return _YamlSplitter().records(line_records(chunks, first_line))
