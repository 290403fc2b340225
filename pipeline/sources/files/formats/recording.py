"""Reads watch recordings: a line for each watch event, with the time at which it arrived."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
from msgspec import Raw

from pipeline.sources.files.containers.records import InputRecord
from pipeline.sources.files.formats.bursts import ListFinder
from pipeline.sources.files.formats.control_events import Damage, damage, time_passed
from pipeline.sources.files.formats.holes import Hole
from pipeline.sources.files.report import UNREADABLE, BadLines
from pipeline.sources.files.times import read_time
from pipeline.sources.objects import Skip, Split, fields_event, parts_of, text_of
from pipeline.sources.redact_text import without_secrets
from pipeline.sources.relists import ListShortener
from streams.events import ADDED, DELETED, METRIC, METRICS, MODIFIED, Event, Gap, MetricSample, with_payload
from streams.objects import WATCHED_KINDS

CHANGES = frozenset({ADDED, MODIFIED, DELETED})
_ERROR_REASONS = {401: "unauthorized", 403: "forbidden", 410: "expired"}
# The line's or the object's own kind, not that of an owner: it stands before the metadata.
_OWN_KIND = re.compile(rb'(?:"object"\s*:\s*|\A\s*)\{\s*(?:"apiVersion"\s*:\s*"[^"]*",\s*)?"kind"\s*:\s*"(\w+)"')
_LEADING_TIME = re.compile(rb'\{"time": ?"([^"\\]+)"')
_YAML_KIND = re.compile(rb"^(?:- |  )?kind: (\w+)$", re.MULTILINE)
_RECORD_LIKE = re.compile(rb'\A\s*\{|"\s*:\s*["{\[\d]|[}\]]{2}|\0|^[ -]*(?:metadata|kind|apiVersion):', re.MULTILINE)


class _RecordedLine(msgspec.Struct, gc=False):
    time: str
    type: str
    object: dict[str, Split]
    kind: str | None = None


class _Stamp(msgspec.Struct):
    time: str


class _Named(msgspec.Struct):
    name: str = ""
    kind: str = "Node"


class _MetricValue(msgspec.Struct):
    describedObject: _Named
    value: str | int | float
    metricName: str = ""  # v1beta1
    metric: _Named | None = None  # v1beta2


_decode_line = msgspec.json.Decoder(_RecordedLine).decode


def line_time(data: bytes) -> int:
    """Return a line's time. Where that is its first field, the object is not decoded."""
    leading = _LEADING_TIME.match(data) if data.endswith(b"}") else None
    return read_time(leading[1].decode() if leading else msgspec.json.decode(data, type=_Stamp).time)


def read_recording(
    records: Iterable[InputRecord], holes: Sequence[Hole], gaps: Iterable[Event], bad_lines: BadLines, lease: str
) -> Iterator[Event | Damage]:
    """Yield the events of the records, and the given gaps among them. Both are in order of time."""
    shortener, gaps_ahead = ListShortener(), deque(gaps)
    for item in _with_list_bounds(records, holes, bad_lines, lease, shortener.is_unchanged):
        if isinstance(item, Damage):
            yield Damage(msgspec.structs.replace(item.gap, at_source=item.gap.lost), item.kinds)
            continue
        while gaps_ahead and gaps_ahead[0].time <= item.time:
            yield from shortener.take(gaps_ahead.popleft())
        yield from shortener.take(item)


def _with_list_bounds(
    records: Iterable[InputRecord], holes: Sequence[Hole], bad_lines: BadLines, lease: str, skip: Skip
) -> Iterator[Event | Damage]:
    holes_ahead = sorted(holes, reverse=True)
    bursts: ListFinder | None = None
    unsettled = True
    time = last_event = 0  # of the last line, and of the last event
    for record in records:
        try:
            line = _decode_line(record.data)
            time = max(time, record.time or read_time(line.time))
            if bursts and holes_ahead and time >= holes_ahead[-1].end:
                _note_hole(bursts, holes_ahead.pop(), line, last_event)
                unsettled = True
            if not unsettled and line.type in CHANGES:
                if event := fields_event(time, line.type, line.object, lease=lease):
                    last_event = time
                    yield event
                continue
            bursts = bursts or ListFinder(time)
            _take(bursts, time, line, lease, skip)
        except UNREADABLE as error:
            if not bad_lines.note(record, error):
                continue
            if bursts is None:
                yield salvage(record)
                continue
            bursts.other(time, salvage(record))
        unsettled = bursts.unsettled
        ready = bursts.take_ready()
        last_event = _last_time(ready, last_event)
        yield from ready
    if bursts:
        bursts.finish()
        ready = bursts.take_ready()
        yield from ready
        if _last_time(ready, last_event) < time:
            yield time_passed(time)
    bad_lines.finish()


def looks_like_record(record: InputRecord) -> bool:
    return bool(_RECORD_LIKE.search(record.data))


def salvage(record: InputRecord) -> Damage:
    """Return the damage that an unreadable line stands for, narrowed to one kind if the line still shows it."""
    kinds = {kind.decode() for kind in _OWN_KIND.findall(record.data) or _YAML_KIND.findall(record.data)}
    # Two lines that ran together may hide a second kind.
    if len(kinds) != 1 or record.data.count(b'"object"') > 1 or b"\0" in record.data:
        return damage(record.line, lost=looks_like_record(record))
    kind = kinds.pop().removesuffix("List")
    if kind in WATCHED_KINDS:
        return damage(record.line, lost=True, kind=kind)
    return damage(record.line, lost=kind in ("", "Status") or kind.strip().title() in WATCHED_KINDS)


def gap_of(status: Mapping[str, Raw | Split]) -> Gap:
    code = msgspec.json.decode(msgspec.json.encode(status.get("code")), type=int | None)
    message = text_of(status.get("message")) or ""
    return Gap(_ERROR_REASONS.get(code or 0, "disconnected"), without_secrets(message)[:300], lost=True)


def _last_time(items: list[Event | Damage], otherwise: int) -> int:
    for item in reversed(items):
        if isinstance(item, Event):
            return item.time
    return otherwise


def _note_hole(bursts: ListFinder, hole: Hole, line: _RecordedLine, last_event: int) -> None:
    """Tell the list finder of a hole, which `line` is the first to follow."""
    if last_event < hole.start:
        bursts.other(hole.start, time_passed(hole.start))
    if line.type == ADDED and 0 < _created(line) < hole.start:  # a second recording begins, with lists of its own
        bursts.error(hole.start, "", hole.gap)
    else:
        bursts.hole(hole.start, hole.gap)


def _created(line: _RecordedLine) -> int:
    created = text_of(parts_of(line.object.get("metadata", {})).get("creationTimestamp"))
    return read_time(created) if created else 0


def _take(bursts: ListFinder, time: int, line: _RecordedLine, lease: str, skip: Skip) -> None:
    kind = text_of(line.object.get("kind")) or line.kind or ""
    if line.type == ADDED:
        created = _created(line)
        bursts.added(time, kind, created, fields_event(time, ADDED, line.object, kind, lease=lease, skip=skip))
    elif line.type in CHANGES:
        bursts.changed(time, kind, False, fields_event(time, line.type, line.object, kind, lease=lease))
    elif line.type == "BOOKMARK":
        bursts.changed(time, kind, True, None)
    elif line.type == "ERROR":
        bursts.error(time, line.kind or "", gap_of(line.object))
    elif line.type == "POLLED":
        for sample in _samples(time, line.object):
            bursts.other(time, sample)
    else:
        raise ValueError("a line has an unknown type")


def _samples(time: int, reply: dict[str, Split]) -> list[Event]:
    values: dict[str, dict[str, str]] = defaultdict(dict)
    for item in msgspec.json.decode(msgspec.json.encode(reply.get("items")), type=list[_MetricValue] | None) or ():
        name = item.metric.name if item.metric else item.metricName
        if name and item.describedObject.kind == "Node":
            values[name][item.describedObject.name] = str(item.value)
    return [with_payload(time, METRICS, MetricSample(nodes), METRIC, name=name) for name, nodes in values.items()]
