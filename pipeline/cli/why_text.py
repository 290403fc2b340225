"""Prints explanations. The table groups nodes by reason, and names the nearest misses."""

import sys
from collections.abc import Iterable, Iterator
from textwrap import indent

from pipeline.output.formats import Format, json_text, print_rows
from pipeline.output.tables import print_table, screen_width, styled, wrap
from pipeline.terminal import printable
from pipeline.wording import counted
from streams.fit.filter import name_some
from streams.timestamps import parse_time, to_datetime
from streams.verdicts import FITS, NO_FIT, Explanation, NodeVerdict, Reason

_NEAREST = 3
_CSV_COLUMNS = ("pod", "at", "verdict", "node", "node_verdict", "plugin", "message", "fix")


def print_explanations(explanations: Iterable[Explanation], output: Format) -> None:
    """One at a time, because every node of every pod can be more than fits in memory."""
    if output == Format.CSV:
        print_rows(_CSV_COLUMNS, (row for each in explanations for row in _csv_rows(each)), output)
        return
    count = 0
    for count, explanation in enumerate(explanations, 1):
        if output == Format.JSON:
            sys.stdout.write(("[\n" if count == 1 else ",\n") + indent(json_text(explanation, indent=0), "  "))
        else:
            print(end="\n" if count > 1 else "")
            _print_table_form(explanation)
    if output == Format.JSON:
        print("\n]" if count else "[]")
    elif not count:
        print("No pod is unbound.")


def _csv_rows(explanation: Explanation) -> Iterator[tuple[str, ...]]:
    for node in explanation.nodes:
        for reason in node.reasons or (Reason("", ""),):
            about_pod = (explanation.pod, explanation.at, explanation.verdict)
            yield (*about_pod, node.node, node.verdict, reason.plugin, reason.message, reason.fix)


def _say(text: str, style: str = "", margin: str = "") -> None:
    for line in wrap(printable(text), (screen_width() or 1 << 20) - len(margin)):
        print(margin + styled(line, style))


def _print_table_form(explanation: Explanation) -> None:
    nodes = explanation.nodes
    fitting = [node.node for node in nodes if node.verdict == FITS]
    total = counted(len(nodes), "node")
    headlines = {FITS: f"fits {len(fitting):,} of {total}", NO_FIT: f"fits none of {total}"}
    headline = headlines.get(explanation.verdict, f"cannot be judged on {total}")
    _say(f"{explanation.pod} {headline} at {to_datetime(parse_time(explanation.at)):%Y-%m-%d %H:%M:%S} UTC", "bold")
    for note in explanation.notes:
        _say(note)
    if explanation.scheduler_message:
        _say(f"The scheduler last said: {explanation.scheduler_message}", "dim")
    rows: list[tuple[int, str, str, str]] = [(len(fitting), "", "fits", name_some(fitting))] if fitting else []
    if nodes:
        print()
        print_table(("NODES", "PLUGIN", "REASON", "WHICH"), rows + _by_reason(nodes))
    nearest = sorted(filter(_can_be_mended, nodes), key=_distance)[:_NEAREST]
    if nearest and not fitting:
        print("\nNearest misses:")
        for node in nearest:
            _say(f"{node.node}: {', and '.join(reason.fix for reason in node.reasons)}", margin="  ")


def _by_reason(nodes: Iterable[NodeVerdict]) -> list[tuple[int, str, str, str]]:
    """What follows a message's first comma is particular to the node, such as how much is free."""
    groups: dict[tuple[str, str, bool], dict[str, str]] = {}
    for node in nodes:
        for reason in node.reasons:
            group = (reason.plugin, reason.message.partition(", ")[0], reason.doubt is not None)
            groups.setdefault(group, {})[node.node] = reason.message
    rows = []
    for (plugin, common, is_doubt), messages in groups.items():
        variants = set(messages.values())
        text = variants.pop() if len(variants) == 1 else common
        rows.append((len(messages), plugin, f"unknown: {text}" if is_doubt else text, name_some(messages)))
    return sorted(rows, key=lambda row: (-row[0], row))


def _can_be_mended(node: NodeVerdict) -> bool:
    return node.verdict == NO_FIT and all(reason.fix for reason in node.reasons)


def _distance(node: NodeVerdict) -> tuple[int, float, str]:
    return len(node.reasons), sum(reason.shortfall or 1 for reason in node.reasons), node.node
