"""Phrases that the terminal and the page share."""

from collections import Counter
from collections.abc import Iterable, Mapping

from pipeline.replay.timeline import Wait
from pipeline.wording import counted
from streams.timestamps import SECOND, format_duration
from streams.verdicts import FITS, UNKNOWN, Explanation
from streams.wording import abridged

NOTHING_LISTED = "Nothing is listed here: all that happened in this stretch was unrelated."


def wait_text(seconds: float) -> str:
    if 0 < seconds < 1:
        return f"{max(1, round(seconds * 1000))} ms"
    return f"{round(seconds, 1):g} s" if seconds < 10 else format_duration(round(seconds * SECOND))


def waits_by_cause(waits: Iterable[Wait]) -> dict[str, float]:
    """Seconds, most first."""
    seconds: dict[str, float] = {}
    for wait in waits:
        seconds[wait.cause] = seconds.get(wait.cause, 0) + wait.seconds
    return dict(sorted(seconds.items(), key=lambda each: -each[1]))


def causes_text(seconds: Mapping[str, float]) -> str:
    return ", ".join(f"{cause} {wait_text(length)}" for cause, length in seconds.items())


def left_out_sentence(left_out: Mapping[str, int]) -> str:
    if not left_out:
        return "Nothing was left out."
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in left_out.items())
    return f"Left out: {counted(sum(left_out.values()), 'unrelated change')} ({kinds})."


def headline(explanation: Explanation) -> str:
    """The verdict in a few words, with the nodes that fit or each node's first objection."""
    nodes = explanation.nodes
    if explanation.verdict == FITS:
        return f"Fits {abridged([each.node for each in nodes if each.verdict == FITS])}"
    if explanation.verdict == UNKNOWN:
        doubts = (each.reasons[-1].message for each in nodes if each.verdict == UNKNOWN)  # the general ones come last
        return f"Cannot be judged: {next(doubts, 'not every node can be seen')}"
    plugins = Counter(each.reasons[0].plugin for each in nodes).most_common()
    tally = [f"{plugin} ({count:,})" if len(plugins) > 1 else plugin for plugin, count in plugins]
    return f"Fits no node: {abridged(tally) or 'there is none'}"
