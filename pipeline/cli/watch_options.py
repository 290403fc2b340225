"""Flags of the commands that watch a cluster."""

from typing import Annotated

from typer import Option

from pipeline.errors import UserError

DEFAULT_RELIST = "6h"
DEFAULT_STATUS = "5m"

RelistEvery = Annotated[
    str, Option("--relist-every", metavar="DURATION", help="How often to list everything again, beside the watches.")
]
StatusEvery = Annotated[
    str, Option("--status-every", metavar="DURATION", help="How often to say what can be seen and judged.")
]


def interval_seconds(text: str, flag: str) -> float:
    from pipeline.values import duration_seconds

    seconds = duration_seconds(text, flag)
    if seconds < 1:
        raise UserError(f"{flag} must be at least 1s")
    return seconds


def relist_seconds(text: str) -> float:
    return interval_seconds(text, "--relist-every")
