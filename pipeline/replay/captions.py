"""Puts changes and findings into a timeline's words."""

from collections.abc import Iterator

from pipeline.replay.scope import TimelineScope
from pipeline.replay.timeline import Entry, Lane
from pipeline.replay.tracks import Track
from streams.detection.causes import cause_of
from streams.kinds.pod import Pod
from streams.state import Change
from streams.timestamps import format_clock, format_time, parse_time


def change_sentence(change: Change) -> str:
    if isinstance(change.old, Pod) and isinstance(change.new, Pod) and change.new.differs_only_in_ranking(change.old):
        return f"Pod {change.key} changed its status"
    text = cause_of(change).sentence.removesuffix(".")
    if change.old is None:
        place = f" on {change.new.node}" if isinstance(change.new, Pod) and change.new.node else ""
        return (f"{change.kind} {change.key} is first seen" if change.listed else text) + place
    return f"{text}, at some time before this list" if change.listed else text


def cause_lane(cause: str, entries: tuple[Entry, ...], scope: TimelineScope) -> Iterator[Lane]:
    key, track = cause.partition("/")[2], Track()
    for entry in entries:
        if entry.subject == cause and entry.topic == "change":
            what = entry.text.partition(f" {key} ")[2]
            track.turn(parse_time(entry.time), "absent" if what.startswith("was deleted") else "present", what)
    if spans := track.spans(scope.since, scope.until):
        yield Lane("cause", key, cause, spans)


def title(scope: TimelineScope) -> str:
    if scope.finding:
        return scope.finding.summary
    subject = f"pod {scope.pod}" if scope.pod else f"node {scope.node}" if scope.node else f"cluster {scope.cluster}"
    return f"The timeline of {scope.workload or subject}"


def finding_entries(scope: TimelineScope) -> Iterator[Entry]:
    since, until = format_time(scope.since), format_time(scope.until)
    for finding in scope.findings:
        named = f"Pod/{finding.pod}" if finding.pod else finding.workload
        subject = "scheduler" if finding.kind == "scheduler-down" else named or "other"
        if finding.detected_at <= until:
            is_earlier = finding.detected_at < since
            earlier = f" (open since {format_clock(parse_time(finding.detected_at))})" if is_earlier else ""
            text = f"{finding.kind}{earlier}: {finding.summary}"
            if scope.finding and finding.id == scope.finding.id:  # its sentence is the title
                text = f"schedaudit reported this finding{earlier}"
            time = max(finding.detected_at, since)
            yield Entry(time, "finding", subject, text, finding=finding.id, earlier=is_earlier)
        if finding.resolved_at and finding.resolved_at <= until:
            ending = finding.evidence[-1].text if finding.evidence else ""
            whose = f" of {finding.pod or named}" if named and not scope.pod else ""
            yield Entry(
                finding.resolved_at,
                "resolved",
                subject,
                f"The {finding.kind}{whose} ended. {ending}",
                finding=finding.id,
            )
