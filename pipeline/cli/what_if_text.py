"""Prints the outcome of `what-if`. The table form puts the harm that the changes do first."""

from collections.abc import Iterator, Sequence

from pipeline.output.formats import Format, print_json, print_rows
from pipeline.output.tables import print_paragraph, print_table
from streams.model import Outcome, Unplaced
from streams.wording import abridged, counted

_CSV_COLUMNS = ("pod", "outcome", "node", "budget", "diagnosis", "was_pending")


def print_outcome(outcome: Outcome, output: Format) -> None:
    if output == Format.JSON:
        print_json(outcome)
    elif output == Format.CSV:
        print_rows(_CSV_COLUMNS, _csv_rows(outcome), output)
    else:
        _print_table_form(outcome)


def _csv_rows(outcome: Outcome) -> Iterator[tuple[object, ...]]:
    yield from ((each.pod, "placed", each.node, "", "", each.was_pending) for each in outcome.placed)
    yield from ((each.pod, "stranded", "", "", each.diagnosis, each.was_pending) for each in outcome.stranded)
    yield from ((each.pod, "blocked", "", each.budget, "", False) for each in outcome.blocked)
    yield from ((each.pod, "unknown", "", "", each.diagnosis, each.was_pending) for each in outcome.unknown)


def _print_table_form(outcome: Outcome) -> None:
    stranded = [each for each in outcome.stranded if not each.was_pending]
    still_pending = [each.pod for each in outcome.stranded if each.was_pending]
    counts = f"{counted(len(outcome.placed), 'pod')} would be placed, {len(stranded):,} stranded"
    unknown = f"; {len(outcome.unknown):,} cannot be judged" if outcome.unknown else ""
    print_paragraph(f"{counts} and {len(outcome.blocked):,} blocked{unknown}.", "bold")
    for note in outcome.notes:
        print_paragraph(note)
    if outcome.blocked:
        print("\nBlocked:")
    for each in outcome.blocked:
        print_paragraph(f"{each.pod}, by the disruption budget {each.budget}", margin="  ")
    _print_diagnoses("Stranded:", stranded)
    _print_diagnoses("Unknown:", outcome.unknown)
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
