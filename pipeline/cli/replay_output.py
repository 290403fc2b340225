"""What `replay` prints and writes."""

import contextlib
import logging
from collections import Counter
from pathlib import Path

from pipeline.output.formats import Format, print_json, print_rows
from pipeline.replay.recheck import Difference, Recheck
from pipeline.replay.terminal import print_timeline
from pipeline.replay.timeline import Timeline
from pipeline.terminal import printable
from streams.wording import counted

logger = logging.getLogger(__name__)


def print_replay(timeline: Timeline, format: Format, speed: float | None) -> None:
    if format == Format.JSON:
        print_json(timeline)
    elif format == Format.CSV:
        rows = ((each.time, each.topic, each.subject, each.text, each.actor, each.diff) for each in timeline.entries)
        print_rows(("time", "topic", "subject", "text", "actor", "diff"), rows, format)
    else:
        print_timeline(timeline, speed)


def write_page(timeline: Timeline, path: Path) -> None:
    from pipeline.replay.page import render_page

    page = render_page(timeline).encode()
    if path.is_file():  # the umask covers only new files
        with contextlib.suppress(PermissionError):  # another user's file, or a volume with no modes
            path.chmod(0o600)
    path.write_bytes(page)
    logger.info("Wrote %s", printable(str(path)))


def print_recheck(result: Recheck, format: Format) -> None:
    if format == Format.JSON:
        print_json(result.differences)
    elif result.differences or format == Format.CSV:
        columns = ("change", "id", "cluster", "severity", "kind", "pod", "detail")
        print_rows(columns, map(_row, result.differences), format)
    tally = Counter(difference.change for difference in result.differences)
    summary = (
        f"Judged {counted(result.events, 'event')} again. Findings that appear: {tally['appears']}, "
        f"change: {tally['changes']}, go: {tally['goes']}, stay the same: {result.unchanged}."
    )
    if format == Format.TABLE:
        print(summary)
    else:
        logger.info("%s", summary)


def _row(difference: Difference) -> tuple[str | None, ...]:
    before, after = difference.before, difference.after
    finding = after or before
    assert finding
    moves = (f"{name}: {getattr(before, name)} → {getattr(after, name)}" for name in difference.fields)
    detail = "; ".join(moves) or finding.summary
    return difference.change, finding.id, finding.cluster, finding.severity, finding.kind, finding.pod or "", detail
