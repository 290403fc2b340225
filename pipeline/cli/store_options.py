"""Flags of the commands that write or search a store."""

from typing import Annotated

from typer import Option

RetentionFlag = Annotated[
    list[str] | None,
    Option(
        "--retention",
        metavar="AGE|SIZE",
        help="Drop a cluster's events beyond this age or size, such as 30d or 10GB. Give it twice for both.",
    ),
]


def window(since: str | None, until: str | None) -> tuple[int | None, int | None]:
    from pipeline.errors import UserError
    from pipeline.values import moment

    start, end = moment(since, "--since"), moment(until, "--until")
    if start is not None and end is not None and start > end:
        raise UserError(f"--since {since} is later than --until {until}")
    return start, end
