"""Findings for people to read."""

from collections import Counter
from collections.abc import Sequence

from pipeline.output.tables import print_paragraph, print_table, screen_width, styled, wrap
from pipeline.terminal import printable
from streams.findings import SEVERITIES, Finding
from streams.timestamps import format_duration, parse_time
from streams.verdicts import Coverage
from streams.versions import NEWEST, parse_version
from streams.wording import counted

_IN_FULL = 5  # a report shows up to this many warnings with their evidence
_NOTES_LISTED = 10  # with more info findings than this, it only counts them
_FOR_MORE = "`schedaudit findings --severity info` lists them all, and `findings ID` shows one's evidence."
_SHORT_ID = 8
_WIDEST_PROSE = 120
_SEVERITY_STYLES = {"critical": "red", "warning": "yellow", "info": ""}


def print_report(findings: Sequence[Finding]) -> None:
    """Print a few warnings in full, and the rest as a list. Many info findings are only counted."""
    serious = [finding for finding in findings if finding.severity != "info"]
    in_full = serious if len(serious) <= _IN_FULL else []
    for finding in in_full:
        print_finding(finding)
        print()
    many_notes = len(findings) - len(serious) > _NOTES_LISTED
    listed = [finding for finding in (serious if many_notes else findings) if finding not in in_full]
    if listed:
        print_finding_list(listed)
        print()
    print_paragraph(_tally(findings) if findings else "No findings.")
    if len(in_full) < len(findings):
        print_paragraph(_FOR_MORE)


def print_overview(findings: Sequence[Finding]) -> None:
    """Print the list of findings, but only count the info ones where they would bury a warning."""
    serious = [finding for finding in findings if finding.severity != "info"]
    if serious and len(findings) - len(serious) > _NOTES_LISTED:
        print_finding_list(serious)
        print()
        print_paragraph(_tally(findings))
        print_paragraph(_FOR_MORE)
    else:
        print_finding_list(findings)


def _tally(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    tally = ", ".join(f"{counts[severity]} {severity}" for severity in reversed(SEVERITIES) if counts[severity])
    if counts["info"] > _NOTES_LISTED:
        kinds = Counter(finding.kind for finding in findings if finding.severity == "info")
        tally += f" ({', '.join(f'{count} {kind}' for kind, count in kinds.most_common())})"
    return f"{counted(len(findings), 'finding')}: {tally}."


def print_finding_list(findings: Sequence[Finding]) -> None:
    """Print a line for each finding. A narrow screen gets fewer columns."""
    if not findings:
        print("No findings.")
        return
    length = _SHORT_ID if len({finding.id[:_SHORT_ID] for finding in findings}) == len(findings) else None
    columns: dict[str, list[str]] = {
        "ID": [finding.id[:length] for finding in findings],
        "CLUSTER": [finding.cluster for finding in findings],
        "SEVERITY": [finding.severity for finding in findings],
        "KIND": [finding.kind for finding in findings],
        "SUBJECT": [printable(_subject(finding)) for finding in findings],
        "SINCE (UTC)": [_day_and_time(finding.since) for finding in findings],
        "LASTED": [_lasted(finding) or "open" for finding in findings],
        "CAUSE": [_cause(finding) for finding in findings],
    }
    if len(set(columns["CLUSTER"])) == 1:
        del columns["CLUSTER"]
    _narrow(columns, screen_width())
    print_table(list(columns), list(zip(*columns.values(), strict=True)))


def _narrow(columns: dict[str, list[str]], screen: int | None) -> None:
    """Gives up what matters least, until a line fits."""

    def excess() -> int:
        needed = sum(max(map(len, (name, *cells))) + 2 for name, cells in columns.items()) - 2
        return 0 if screen is None else needed - screen

    if excess() > 0:
        columns["SINCE (UTC)"] = [text[5:16] for text in columns["SINCE (UTC)"]]
        columns["LASTED"] = [text.replace("min", "m").replace(" ", "") for text in columns["LASTED"]]
    if excess() > 0:
        del columns["CAUSE"]
    if excess() > 0:
        del columns["SINCE (UTC)"]
    for name, least in (("CLUSTER", 12), ("SUBJECT", 16)):
        if name in columns and excess() > 0:
            width = max(max(map(len, columns[name])) - excess(), least)
            columns[name] = [_shortened(text, width) for text in columns[name]]


def _shortened(text: str, width: int) -> str:
    """A pod's name differs from its siblings' at the end, so the middle goes."""
    return text if len(text) <= width else f"{text[: (width - 1) // 2]}…{text[-(width // 2) :]}"


def print_finding(finding: Finding) -> None:
    width = min(screen_width() or _WIDEST_PROSE, _WIDEST_PROSE)
    title = printable(f"{finding.severity.upper()}  {finding.kind}  {_subject(finding)}".rstrip())
    print(styled(title, _SEVERITY_STYLES[finding.severity]))
    _print_wrapped("  ", finding.summary, width)
    print()
    lasted = _lasted(finding)
    facts = {
        "id": finding.id,
        "cluster": finding.cluster,
        "node": finding.node,
        "policy": finding.policy,
        "reason": finding.reason,
        "cause": ", since a change to ".join(filter(None, (finding.wait_cause, finding.cause))),
        "since": f"{_day_and_time(finding.since)} UTC",
        "detected": f"{_day_and_time(finding.detected_at)} UTC",
        "resolved": f"{_day_and_time(finding.resolved_at)} UTC, after {lasted}" if finding.resolved_at else "not yet",
        "alerts": "muted by an annotation" if finding.muted else None,
    }
    for label, value in facts.items():
        if value:
            _print_wrapped(f"  {label:<10}", value, width)
    print(f"\n  {styled('Evidence', 'bold')}")
    one_day = all(evidence.time[:10] == finding.since[:10] for evidence in finding.evidence)
    for evidence in finding.evidence:
        _print_wrapped(f"    {printable(_day_and_time(evidence.time)[11 if one_day else 0 :])}  ", evidence.text, width)
    print(f"\n  {styled('Advice', 'bold')}")
    _print_wrapped("    ", finding.advice, width)


def describe_coverage(coverage: Coverage) -> str:
    """How many pending pods could be judged, and why not the rest."""
    total = sum(coverage.pending.values())
    unknown, waiting = coverage.pending.get("unknown", 0), coverage.pending.get("waiting", 0)
    parts = [f"{total - unknown - waiting} of {counted(total, 'pending pod')} judged" if total else "no pod pending"]
    if waiting:
        parts.append(f"{waiting} gated, assumed or not yet tried")
    if unknown:
        doubts = ", ".join(f"{count} {doubt}" for doubt, count in sorted(coverage.unknown.items()) if count)
        parts.append(f"{unknown} unknown ({doubts})" if doubts else f"{unknown} unknown")
    blind: dict[str, list[str]] = {}
    for kind, why in coverage.blind.items():
        blind.setdefault(why, []).append(kind)
    parts += [f"cannot see {', '.join(kinds)} ({why})" for why, kinds in blind.items()]
    if coverage.unwatched and coverage.unknown.get("blind"):
        parts.append(f"not watched: {', '.join(coverage.unwatched)}")
    if (parse_version(coverage.kubernetes_version) or NEWEST) > NEWEST:
        parts.append(
            "Kubernetes {} is newer than the model, which ends at {}.{}".format(coverage.kubernetes_version, *NEWEST)
        )
    if not coverage.lease_seen:
        parts.append("the scheduler's Lease was not seen")
    if coverage.errors:
        parts.append(f"{counted(coverage.errors, 'error')} in reading objects or judging them")
    return printable("; ".join(parts))


def _print_wrapped(label: str, text: str, width: int) -> None:
    for line in wrap(printable(text), max(width - len(label), 20)):
        print(label + line)
        label = " " * len(label)


def _subject(finding: Finding) -> str:
    return finding.pod or finding.policy or finding.node or finding.workload or ""


def _cause(finding: Finding) -> str:
    reason = None if finding.reason == "pending" else finding.reason  # that a workload's pods are pending is no cause
    return finding.wait_cause or finding.cause or reason or ""


def _day_and_time(time: str) -> str:
    return time[:19].replace("T", " ")


def _lasted(finding: Finding) -> str | None:
    if finding.resolved_at is None:
        return None
    return format_duration(parse_time(finding.resolved_at) - parse_time(finding.since))
