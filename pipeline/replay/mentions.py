"""Finds the pods and nodes that a timeline's sentences name, so that the page can link to them."""

import re
from collections.abc import Collection, Iterator

from pipeline.replay.timeline import Timeline

_NAME = re.compile(r"[a-z0-9](?:[-a-z0-9./]*[a-z0-9])?", re.IGNORECASE)  # links.js has the same


def mentioned(timeline: Timeline, names: Collection[str]) -> tuple[str, ...]:
    words = {word for text in set(_texts(timeline)) for word in _NAME.findall(text)}
    return tuple(sorted(word for word in words if word in names))


def _texts(timeline: Timeline) -> Iterator[str]:
    yield timeline.title
    yield from (entry.text for entry in (*timeline.entries, *timeline.preemptions))
    yield from (lane.label for lane in timeline.lanes)
    yield from (workload.diagnosis for workload in timeline.workloads)
    for finding in timeline.findings:
        yield from (finding.summary, finding.advice, *(each.text for each in finding.evidence))
    for frame in timeline.frames:
        yield from (frame.headline, *(reason.message for answer in frame.changed for reason in answer.reasons))
    if timeline.overview:
        yield from (timeline.overview.diagnosis, timeline.overview.ranking or "")
