"""Sums up what a timeline does not list, in entries that stand where it happened."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from pipeline.replay.scope import TimelineScope
from pipeline.replay.timeline import Entry, Topic
from streams.timestamps import SECOND, format_clock, format_time
from streams.wording import counted

_SUMMARIES = 20  # in a whole timeline, unless listed entries part them
SHORTEST_SUMMARY = 10 * SECOND
_NOUNS: dict[Topic, str] = {
    "bound": "binding",
    "rejected": "failed attempt",
    "change": "change",
    "verdict": "new verdict",
    "finding": "finding",
    "resolved": "resolved finding",
    "gap": "gap",
    "scheduler": "other scheduler step",
}


def summaries(omitted: Iterable[tuple[int, Topic]], scope: TimelineScope, subject: str, lead: str) -> Iterator[Entry]:
    """`omitted` is in the order of time."""
    step = max(SHORTEST_SUMMARY, (scope.until - scope.since) // _SUMMARIES) + 1
    for _, group in groupby(omitted, lambda each: (each[0] - scope.since) // step):
        times, topics = zip(*group, strict=True)
        tally = Counter(topics)
        parts = ", ".join(counted(tally[topic], noun) for topic, noun in _NOUNS.items() if topic in tally)
        first, last = (format_clock(time).removesuffix(" UTC") for time in (times[0], times[-1]))
        text = f"{lead} {f'at {first}' if first == last else f'from {first} to {last}'}: {parts}"
        yield Entry(format_time(times[0]), "omitted", subject, text, until=format_time(times[-1]), omits=dict(tally))
