"""Prints the answers of `why`. The table form leads with the diagnosis, and gives details for one pod only."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from pipeline.output.formats import Format, print_json_array, print_rows
from pipeline.output.tables import print_paragraph, print_table
from streams.timestamps import parse_time, to_datetime
from streams.verdicts import FITS, NO_FIT, Explanation, NodeVerdict, Reason, urgency
from streams.wording import counted, name_some

_CSV_COLUMNS = (
    *("pod", "at", "verdict", "node", "node_verdict", "plugin", "message", "fix"),
    *("workload", "diagnosis", "outlook", "cause"),
)
_MOST_REASONS = 6
_FOR_MORE = "`schedaudit why NAME` gives the remedies, and each node's reason."

TableRow = tuple[int, str, str, str]


def print_data(answers: Iterable[Explanation], context: str | None, output: Format) -> None:
    """Print JSON or CSV, an answer at a time, because every node of every pod can be more than fits in memory."""
    if output == Format.CSV:
        print_rows(_CSV_COLUMNS, (row for each in answers for row in _csv_rows(each)), output)
    else:
        print_json_array(replace(each, context=context) for each in answers)


def print_answer(answers: Iterable[Explanation], context: str | None) -> None:
    """Print the answer about one pod or workload: each diagnosis once, and then the details of the first pod."""
    groups = sorted(_grouped(answers), key=lambda group: urgency(group[0]) if group[0].pod else -1)
    for number, (answer, others) in enumerate(groups):
        print(end="\n" if number else "")
        print_paragraph(answer.diagnosis, "bold")
        if others:
            print_paragraph(f"The same holds for {name_some(others)}.")
        facts = {"Outlook": answer.outlook, "Cause of the wait": answer.cause, "Context": None if number else context}
        if any(facts.values()):
            print_paragraph(" ".join(f"{label}: {value}." for label, value in facts.items() if value))
        if len(answer.remedies) > 1:
            print("\nRemedies, each tried on the model:")
            for remedy in answer.remedies:
                print_paragraph(f"{remedy.text} (places {counted(remedy.frees, 'pod')})", margin="  ")
    if first := next((answer for answer, _ in groups if answer.nodes), None):
        _print_details(first)


def print_unbound_pods(answers: Iterable[Explanation], namespace: str | None, context: str | None) -> None:
    """Print each diagnosis once, with the pods that share it."""
    _print_list(_grouped_lines(answers), f"No pod{_place(namespace, context)} is unbound.", context)


def print_short_workloads(answers: Iterable[Explanation], namespace: str | None, context: str | None) -> None:
    """Print a diagnosis for each workload. Pods that have none share theirs."""
    brief = [replace(answer, nodes=()) for answer in answers]
    lines = [
        (it, it.diagnosis if it.diagnosis.startswith(it.workload) else f"{it.workload}: {it.diagnosis}")
        for it in brief
        if it.workload
    ]
    lines += _grouped_lines(it for it in brief if not it.workload)
    elsewhere = " -A looks at every namespace." if namespace else ""
    _print_list(lines, f"No workload{_place(namespace, context)} is short of running pods.{elsewhere}", context)


def _csv_rows(answer: Explanation) -> Iterator[tuple[str | None, ...]]:
    about_pod = (answer.pod, answer.at, answer.verdict)
    conclusion = (answer.workload, answer.diagnosis, answer.outlook, answer.cause)
    if not answer.nodes:
        yield (*about_pod, "", "", "", "", "", *conclusion)
    for node in answer.nodes:
        for reason in node.reasons or (Reason("", ""),):
            yield (*about_pod, node.node, node.verdict, reason.plugin, reason.message, reason.fix, *conclusion)


def _grouped(answers: Iterable[Explanation]) -> list[tuple[Explanation, list[str]]]:
    """Return the first answer with each diagnosis, and the other pods of which the same is said."""
    groups: dict[tuple[str | None, ...], tuple[Explanation, list[str]]] = {}
    others_by_pod: dict[str, list[str]] = {}
    for answer in answers:
        said = (answer.diagnosis.removeprefix(answer.pod), answer.outlook, answer.cause)
        if answer.same_as:
            others_by_pod[answer.same_as].append(answer.pod)
        elif said in groups:
            others_by_pod[answer.pod] = groups[said][1]
            groups[said][1].append(answer.pod)
        else:
            groups[said] = answer, others_by_pod.setdefault(answer.pod, [])
    return list(groups.values())


def _grouped_lines(answers: Iterable[Explanation]) -> list[tuple[Explanation, str]]:
    return [
        (answer, f"{answer.diagnosis} The same holds for {name_some(others)}." if others else answer.diagnosis)
        for answer, others in _grouped(answers)
    ]


def _place(namespace: str | None, context: str | None) -> str:
    return (f" in the namespace {namespace}" if namespace else "") + (f" of context {context}" if context else "")


def _print_list(lines: Sequence[tuple[Explanation, str]], if_none: str, context: str | None) -> None:
    """Print each text after its answer's outlook and cause. What will resolve by itself comes last."""
    for answer, text in sorted(lines, key=lambda line: urgency(line[0])):
        tag = ", ".join(dict.fromkeys(filter(None, (answer.outlook, answer.cause))))
        print_paragraph(f"[{tag}] {text}" if tag else text, indent="  ")
    if lines:
        print()
        print_paragraph(f"Context: {context}. {_FOR_MORE}" if context else _FOR_MORE, "dim")
    else:
        print_paragraph(if_none)


def _print_details(answer: Explanation) -> None:
    print()
    print_paragraph(_headline(answer))
    for note in filter(None, (*answer.notes, answer.ranking, answer.preemption)):
        print_paragraph(note)
    if said := answer.scheduler_message:
        said = said.partition(" preemption: ")[0].rstrip(",") if answer.preemption else said
        print_paragraph(f"The scheduler last said: {said}", "dim")
    rows = _rows(answer.nodes)
    print()
    print_table(("NODES", "PLUGIN", "REASON", "WHICH"), rows[:_MOST_REASONS])
    if len(rows) > _MOST_REASONS:
        print_paragraph(f"These are the first {_MOST_REASONS} of {len(rows):,}; -o csv and -o json give them all.")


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
