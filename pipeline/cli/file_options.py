"""Flags of the commands that read files."""

import re
from dataclasses import dataclass
from datetime import UTC, timedelta, timezone, tzinfo
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pipeline.cli.option_groups import OptionGroup
from pipeline.errors import UserError
from pipeline.values import moment

if TYPE_CHECKING:
    from pipeline.sources.files import ReadOptions
    from streams.settings import Config

Files = Annotated[
    list[str],
    Argument(
        metavar="FILE...",
        help="Watch recordings, audit logs, scheduler logs, kubectl output or exported incidents. "
        "A folder is read whole, and - is standard input.",
    ),
]


@dataclass(frozen=True)
class FileOptions(OptionGroup):
    at: Annotated[
        str | None, Option("--at", metavar="TIME", help="When a dump was taken. By default its newest timestamp.")
    ] = None
    log_year: Annotated[
        int | None,
        Option(
            "--log-year",
            metavar="YEAR",
            min=2000,
            max=2999,
            help="The year in which a klog text log begins. By default the other files tell.",
        ),
    ] = None
    log_zone: Annotated[
        str | None,
        Option(
            "--log-zone",
            metavar="ZONE",
            help="A klog text log's zone, such as +02:00 or Europe/Paris. By default the other files tell, else UTC.",
        ),
    ] = None

    def read_options(self, config: "Config") -> "ReadOptions":
        from pipeline.sources.files import ReadOptions

        zone = None if self.log_zone is None else _zone(self.log_zone)
        return ReadOptions(
            moment(self.at, "--at"), self.log_year, zone, config.scheduler.lease if config.scheduler else ""
        )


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
