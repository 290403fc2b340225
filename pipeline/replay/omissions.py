"""Sums up what a timeline does not list, in entries that stand where it happened."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import Literal, get_args

from pipeline.replay.scope import TimelineScope
from pipeline.replay.timeline import Entry, Topic
from pipeline.wording import counted
from streams.kinds.pod import Pod
from streams.timestamps import SECOND, format_clock, format_time

_SUMMARIES = 20  # in a whole timeline, unless listed entries part them
_SHORTEST = 10 * SECOND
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

Source = Literal["log", "event", "condition"]  # the fullest first


class DecisionTally:
    """Every binding and failed attempt. As in the view `attempts`, only the fullest source of a message counts."""

    def __init__(self) -> None:
        self._bindings: list[tuple[int, str]] = []
        self._attempts: dict[tuple[str, str], dict[Source, list[int]]] = {}  # by pod and message

    def see_pod(self, time: int, old: Pod, new: Pod) -> None:
        if new.node and not old.node:
            self._bindings.append((time, new.key))
        elif new.rejection is not None and new.rejection != old.rejection:
            self.add_attempt(time, new.key, new.rejection, "condition")

    def add_attempt(self, time: int, pod: str, message: str, source: Source) -> None:
        self._attempts.setdefault((pod, message.rstrip(". ")), {}).setdefault(source, []).append(time)

    def except_for(self, pods: Collection[str]) -> list[tuple[int, Topic]]:
        found: list[tuple[int, Topic]] = [(time, "bound") for time, pod in self._bindings if pod not in pods]
        for (pod, _), times in self._attempts.items():
            if pod not in pods:
                found += ((time, "rejected") for time in times[min(times, key=get_args(Source).index)])
        return sorted(found)


def summaries(omitted: Iterable[tuple[int, Topic]], scope: TimelineScope, subject: str, lead: str) -> Iterator[Entry]:
    """`omitted` is in the order of time."""
    step = max(_SHORTEST, (scope.until - scope.since) // _SUMMARIES) + 1
    for _, group in groupby(omitted, lambda each: (each[0] - scope.since) // step):
        times, topics = zip(*group, strict=True)
        tally = Counter(topics)
        parts = ", ".join(counted(tally[topic], noun) for topic, noun in _NOUNS.items() if topic in tally)
        first, last = (format_clock(time).removesuffix(" UTC") for time in (times[0], times[-1]))
        text = f"{lead} {f'at {first}' if first == last else f'from {first} to {last}'}: {parts}"
        yield Entry(format_time(times[0]), "omitted", subject, text, until=format_time(times[-1]), omits=dict(tally))
