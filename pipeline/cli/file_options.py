"""Flags of the commands that read files."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pipeline.errors import UserError
from pipeline.values import moment

if TYPE_CHECKING:
    from pipeline.sources.files import ReadOptions

Files = Annotated[
    list[str],
    Argument(
        metavar="FILE...",
        help="Watch recordings, audit logs, scheduler logs, kubectl output or exported incidents. "
        "A folder is read whole, and - is standard input.",
    ),
]
At = Annotated[
    str | None, Option("--at", metavar="TIME", help="When a dump was taken. By default its newest timestamp.")
]
LogYear = Annotated[
    int | None,
    Option(
        "--log-year",
        metavar="YEAR",
        min=2000,
        max=2999,
        help="The year in which a klog text log begins. By default the other files tell.",
    ),
]
LogZone = Annotated[
    str | None,
    Option(
        "--log-zone",
        metavar="ZONE",
        help="A klog text log's zone, such as +02:00 or Europe/Paris. By default the other files tell, else UTC.",
    ),
]


def read_options(at: str | None = None, log_year: int | None = None, log_zone: str | None = None) -> "ReadOptions":
    from pipeline.sources.files import ReadOptions

    return ReadOptions(moment(at, "--at"), log_year, None if log_zone is None else _zone(log_zone))


def _zone(text: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    if text.upper() in ("UTC", "Z"):
        return UTC
    if offset := re.fullmatch(r"(?:UTC)?([+-])([01]?\d)(?::?([0-5]\d))?", text):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    try:
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        raise UserError(f"--log-zone takes an offset or a zone such as +02:00 or Europe/Paris, not {text!r}") from None
