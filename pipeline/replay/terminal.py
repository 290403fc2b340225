"""Prints a timeline, at once or in time."""

import sys
import time
from collections.abc import Callable, Iterator

from pipeline.explaining.wait_profile import seconds_by
from pipeline.output.tables import screen_width, styled, wrap
from pipeline.replay.captions import NOTHING_LISTED, causes_text, left_out_sentence
from pipeline.replay.timeline import Entry, FieldChange, Timeline
from pipeline.terminal import printable
from streams.timestamps import SECOND, format_duration, parse_time
from streams.wording import counted

_STYLES = {"rejected": "yellow", "scheduler": "dim", "verdict": "bold", "gap": "yellow", "finding": "red"}
_MARGIN = len("00:00:00.000  scheduler  ")
_LEAD_MARGIN = len("ranking  ")
_NOTABLE_PAUSE = 10 * SECOND
_NARROWEST = 20


def _say(text: str = "", style: str = "", lead: str = "", margin: int = 0, hang: int = 0) -> None:
    """A pipe gets each line whole, so that grep finds it."""
    width = screen_width()
    lines = wrap(printable(text), max(width - margin - hang, _NARROWEST)) if width else [printable(text)]
    for number, line in enumerate(lines):
        print(((" " * (margin + hang) if number else lead.ljust(margin)) + styled(line, style)).rstrip())


def print_timeline(timeline: Timeline, speed: float | None = None, sleep: Callable[[float], None] = time.sleep) -> None:
    if finding := timeline.finding:
        _say(f"{finding.severity} {finding.kind} {finding.id}", "red")
    _say(timeline.title, "bold")
    if finding:
        if finding.summary != timeline.title:
            _say(f"When it was reported, the diagnosis was: {finding.summary}")
        _say(finding.advice)
    _say()
    _say(f"Cluster {timeline.cluster}, from {timeline.since[:19]}Z to {timeline.until[:19]}Z", "dim")
    _print_lead(timeline)
    previous: Entry | None = None
    for entry in timeline.entries:
        pause = parse_time(entry.time) - parse_time(previous.time) if previous else 0
        if pause >= _NOTABLE_PAUSE:
            day = f", on {entry.time[:10]}" if previous and previous.time[:10] != entry.time[:10] else ""
            _say(f"… {format_duration(pause)} later{day}", "dim", margin=_MARGIN)
        if speed and pause:
            sys.stdout.flush()
            sleep(pause / SECOND / speed)
        when = "earlier" if entry.earlier else entry.time[11:23]
        _say(_sentence(entry), _STYLES.get(entry.topic, ""), f"{when:12}  {entry.topic}", _MARGIN)
        for change in entry.diff:
            for text, style in _diff_lines(change):
                _say(text, style, margin=_MARGIN + 2, hang=2)
        previous = entry
    if not timeline.entries:
        _say(NOTHING_LISTED)
    _say()
    for line in (left_out_sentence(timeline.left_out), *timeline.limits):
        _say(line, "dim")
    if timeline.limits:
        _say("--since and --until choose another stretch.", "dim")


def _print_lead(timeline: Timeline) -> None:
    for workload in timeline.workloads:
        waited = f": {counted(workload.pods, 'pod')} waited for {causes_text(workload.causes)}" if workload.pods else ""
        _say(workload.workload + waited, "bold", "stuck", _LEAD_MARGIN)
        if workload.diagnosis:
            _say(f"At {workload.at[11:19]}, {workload.diagnosis}", margin=_LEAD_MARGIN)
    if overview := timeline.overview:
        waited = causes_text(seconds_by("cause", overview.waits))
        for lead, text in (("outcome", overview.diagnosis), ("waited", waited), ("ranking", overview.ranking)):
            if text:
                _say(text, lead=lead, margin=_LEAD_MARGIN)
    if timeline.workloads or overview:
        _say()


def _sentence(entry: Entry) -> str:
    return entry.text + (f" (by {entry.actor})" if entry.actor else "") + ("  ← the cause" if entry.cause else "")


def _diff_lines(change: FieldChange) -> Iterator[tuple[str, str]]:
    if change.before is not None:
        yield f"- {change.path}: {change.before}", "dim"
    if change.after is not None:
        yield f"+ {change.path}: {change.after}", ""
    if change.before is None and change.after is None:
        yield f"  {change.path}", "dim"
