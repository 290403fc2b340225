"""Prints explanations. The table form leads with the diagnosis, and then groups the nodes by reason."""

from collections.abc import Iterable, Iterator, Sequence

from pipeline.output.formats import Format, print_json_array, print_rows
from pipeline.output.tables import print_paragraph, print_table
from streams.timestamps import parse_time, to_datetime
from streams.verdicts import FITS, NO_FIT, Explanation, NodeVerdict, Reason
from streams.wording import counted, name_some

_CSV_COLUMNS = ("pod", "at", "verdict", "node", "node_verdict", "plugin", "message", "fix", "workload", "diagnosis")

TableRow = tuple[int, str, str, str]


def print_explanations(explanations: Iterable[Explanation], output: Format) -> None:
    """One at a time, because every node of every pod can be more than fits in memory."""
    if output == Format.CSV:
        print_rows(_CSV_COLUMNS, (row for each in explanations for row in _csv_rows(each)), output)
    elif output == Format.JSON:
        print_json_array(explanations)
    else:
        _print_table_forms(explanations)


def _csv_rows(explanation: Explanation) -> Iterator[tuple[str | None, ...]]:
    about_pod = (explanation.pod, explanation.at, explanation.verdict)
    conclusion = (explanation.workload, explanation.diagnosis)
    if not explanation.nodes:
        yield (*about_pod, "", "", "", "", "", *conclusion)
    for node in explanation.nodes:
        for reason in node.reasons or (Reason("", ""),):
            yield (*about_pod, node.node, node.verdict, reason.plugin, reason.message, reason.fix, *conclusion)


def _print_table_forms(explanations: Iterable[Explanation]) -> None:
    """Print each explanation, but only name the replicas that have the same diagnosis as an earlier one."""
    alike: dict[str, list[str]] = {}
    is_first = True
    for explanation in explanations:
        if explanation.same_as:
            alike.setdefault(explanation.same_as, []).append(explanation.pod)
        else:
            print(end="" if is_first else "\n")
            _print_table_form(explanation)
            is_first = False
    print(end="\n" if alike else "")
    for first, others in sorted(alike.items()):
        print_paragraph(f"Pending for the same reason as {first}: {name_some(others)}.")
    if is_first:
        print("No pod is unbound.")


def _print_table_form(explanation: Explanation) -> None:
    print_paragraph(explanation.diagnosis, "bold")
    if not explanation.pod:
        return
    if len(explanation.remedies) > 1:
        print("\nRemedies, each tried on the model:")
        for remedy in explanation.remedies:
            print_paragraph(f"{remedy.text} (places {counted(remedy.frees, 'pod')})", margin="  ")
    print()
    print_paragraph(_headline(explanation))
    for note in filter(None, (*explanation.notes, explanation.ranking, explanation.preemption)):
        print_paragraph(note)
    if explanation.scheduler_message:
        print_paragraph(f"The scheduler last said: {explanation.scheduler_message}", "dim")
    if explanation.nodes:
        print()
        print_table(("NODES", "PLUGIN", "REASON", "WHICH"), _rows(explanation.nodes))


def _headline(explanation: Explanation) -> str:
    fitting = sum(node.verdict == FITS for node in explanation.nodes)
    total = counted(len(explanation.nodes), "node")
    headlines = {FITS: f"fits {fitting:,} of {total}", NO_FIT: f"fits none of {total}"}
    headline = headlines.get(explanation.verdict, f"cannot be judged on {total}")
    return f"{explanation.pod} {headline} at {to_datetime(parse_time(explanation.at)):%Y-%m-%d %H:%M:%S} UTC"


def _rows(nodes: Sequence[NodeVerdict]) -> list[TableRow]:
    fitting = [node.node for node in nodes if node.verdict == FITS]
    other_pools = [node.node for node in nodes if node.other_pool]
    rows = [(len(fitting), "", "fits", name_some(fitting))] if fitting else []
    rows += _by_reason(node for node in nodes if not node.other_pool)
    if other_pools:
        rows.append((len(other_pools), "", "in pools that it was not meant for", name_some(other_pools)))
    return rows


def _by_reason(nodes: Iterable[NodeVerdict]) -> list[TableRow]:
    """Return a row for each reason, with the nodes that have it."""
    groups: dict[tuple[str, str, bool], dict[str, str]] = {}
    for node in nodes:
        for reason in node.reasons:
            group = (reason.plugin, reason.summary or reason.message, reason.doubt is not None)
            groups.setdefault(group, {})[node.node] = reason.message
    rows = []
    for (plugin, common, is_doubt), messages in groups.items():
        variants = set(messages.values())
        text = variants.pop() if len(variants) == 1 else common
        rows.append((len(messages), plugin, f"unknown: {text}" if is_doubt else text, name_some(messages)))
    return sorted(rows, key=lambda row: (-row[0], row))
