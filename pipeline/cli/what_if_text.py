"""Prints the outcome of `what-if`. The table form puts the harm that the changes do first."""

from collections.abc import Iterator, Sequence

from pipeline.output.formats import Format, print_json, print_rows
from pipeline.output.tables import print_paragraph, print_table
from streams.model import Outcome, Unplaced
from streams.wording import abridged, counted

_CSV_COLUMNS = ("pod", "outcome", "node", "budget", "diagnosis", "was_pending", "pool")


def print_outcome(outcome: Outcome, output: Format) -> None:
    if output == Format.JSON:
        print_json(outcome)
    elif output == Format.CSV:
        print_rows(_CSV_COLUMNS, _csv_rows(outcome), output)
    else:
        _print_table_form(outcome)


def _csv_rows(outcome: Outcome) -> Iterator[tuple[object, ...]]:
    yield from ((each.pod, "placed", each.node, "", "", each.was_pending, "") for each in outcome.placed)
    yield from ((each.pod, "needs_node", "", "", "", "", each.pool) for each in outcome.needs_node)
    yield from ((each.pod, "stranded", "", "", each.diagnosis, each.was_pending, "") for each in outcome.stranded)
    yield from ((each.pod, "blocked", "", each.budget, "", False, "") for each in outcome.blocked)
    yield from ((each.pod, "unknown", "", "", each.diagnosis, each.was_pending, "") for each in outcome.unknown)


def _print_table_form(outcome: Outcome) -> None:
    stranded = [each for each in outcome.stranded if not each.was_pending]
    still_pending = [each.pod for each in outcome.stranded if each.was_pending]
    needing = f" {len(outcome.needs_node):,} would need a new node," if outcome.needs_node else ""
    counts = f"{counted(len(outcome.placed), 'pod')} would be placed,{needing} {len(stranded):,} stranded"
    unknown = f"; {len(outcome.unknown):,} cannot be judged" if outcome.unknown else ""
    print_paragraph(f"{counts} and {len(outcome.blocked):,} blocked{unknown}.", "bold")
    if outcome.context:
        print_paragraph(f"Context: {outcome.context}.")
    for note in outcome.notes:
        print_paragraph(note)
    if outcome.blocked:
        print("\nBlocked:")
    for each in outcome.blocked:
        print_paragraph(f"{each.pod}, by the disruption budget {each.budget}", margin="  ")
    _print_diagnoses("Stranded:", stranded)
    _print_diagnoses("Unknown:", outcome.unknown)
    by_pool: dict[str, list[str]] = {}
    for waiting in outcome.needs_node:
        by_pool.setdefault(waiting.pool, []).append(waiting.pod)
    print(end="\nWaiting for a new node:\n" if by_pool else "")
    for pool, pods in sorted(by_pool.items()):
        print_paragraph(f"from NodePool {pool}: {abridged(pods)}", margin="  ")
    if outcome.placed:
        print()
        rows = [(each.pod, each.node, "yes" if each.was_pending else "") for each in outcome.placed]
        print_table(("POD", "NODE", "WAS PENDING"), rows)
    if still_pending:
        print()
        print_paragraph(f"Pending before, and still pending: {abridged(still_pending)}.")


def _print_diagnoses(title: str, pods: Sequence[Unplaced]) -> None:
    alike: dict[str, list[Unplaced]] = {}
    for each in pods:
        alike.setdefault(each.same_as or each.pod, []).append(each)
    if alike:
        print(f"\n{title}")
    for first, *others in alike.values():
        likewise = f" Likewise {abridged([each.pod for each in others])}." if others else ""
        print_paragraph(first.diagnosis + likewise, margin="  ")
