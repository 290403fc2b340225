"""A lane's states over time."""

from collections.abc import Iterable

from pipeline.replay.timeline import Span, State
from streams.findings import Finding
from streams.timestamps import format_time, parse_time


def end_of(finding: Finding, otherwise: int) -> int:
    return parse_time(finding.resolved_at) if finding.resolved_at else otherwise


class Track:
    def __init__(self) -> None:
        self._turns: list[tuple[int, State | None, str]] = []

    @classmethod
    def of(cls, spans: Iterable[Span]) -> "Track":
        track = cls()
        for span in spans:
            track.turn(parse_time(span.since), span.state, span.text)
            if span.until > span.since:
                track.turn(parse_time(span.until), None)
        return track

    def turn(self, time: int, state: State | None, text: str = "") -> None:
        """The state holds until the next turn. None leaves the lane empty."""
        if self._turns and self._turns[-1][0] >= time:
            time = self._turns.pop()[0]
        if not self._turns or self._turns[-1][1:] != (state, text):
            self._turns.append((time, state, text))

    def cover(self, since: int, until: int, state: State, text: str) -> None:
        """Sets the state for a stretch of time, replacing what was there."""
        after = [turn for turn in self._turns if turn[0] > until]
        resumed = next((turn[1:] for turn in reversed(self._turns) if turn[0] <= until), (None, ""))
        self._turns = [
            *(turn for turn in self._turns if turn[0] < since),
            (since, state, text),
            *([(until, *resumed)] if until > since else ()),
            *after,
        ]

    def overlay(self, other: "Track") -> None:
        """The other track's states replace these, wherever it has one."""
        layers = [(turn[0], layer, turn[1:]) for layer, each in enumerate((self, other)) for turn in each._turns]
        self._turns = []
        states: list[tuple[State | None, str]] = [(None, ""), (None, "")]
        for time, layer, state in sorted(layers, key=lambda each: each[:2]):
            states[layer] = state
            self.turn(time, *(states[1] if states[1][0] else states[0]))

    def spans(self, since: int, until: int) -> tuple[Span, ...]:
        turns, self._turns = self._turns, []
        for turn in turns:  # joins the like stretches that `cover` left side by side
            self.turn(*turn)
        ends = [*(turn[0] for turn in self._turns[1:]), until]
        return tuple(
            Span(format_time(max(time, since)), format_time(min(end, until)), state, text)
            for (time, state, text), end in zip(self._turns, ends, strict=False)
            if state and (max(time, since) < min(end, until) or (since == until and time <= since <= end))
        )
