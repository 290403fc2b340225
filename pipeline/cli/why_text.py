"""Prints explanations. The table form leads with the diagnosis, and then groups the nodes by reason."""

from collections.abc import Iterable, Iterator, Sequence

from pipeline.output.formats import Format, print_json_array, print_rows
from pipeline.output.tables import print_paragraph, print_table
from pipeline.wording import counted
from streams.fit.filter import name_some
from streams.timestamps import parse_time, to_datetime
from streams.verdicts import FITS, NO_FIT, Explanation, NodeVerdict, Reason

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
    """Replicas with one diagnosis are explained once."""
    alike: dict[tuple[str | None, str], list[str]] = {}
    for explanation in explanations:
        gist = explanation.diagnosis.removeprefix(explanation.pod) if explanation.workload else explanation.pod
        pods = alike.setdefault((explanation.workload, gist), [])
        pods.append(explanation.pod)
        if len(pods) == 1:
            print(end="\n" if len(alike) > 1 else "")
            _print_table_form(explanation)
    repeated = [pods for pods in alike.values() if len(pods) > 1]
    print(end="\n" if repeated else "")
    for first, *others in repeated:
        print_paragraph(f"Pending for the same reason as {first}: {name_some(others)}.")
    if not alike:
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
