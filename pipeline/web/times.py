"""Reads a time as people type it, or copy it from a page."""

import re
from contextlib import suppress

from pipeline.errors import UserError
from pipeline.values import moment
from streams.timestamps import MINUTE, format_time, parse_time

_DAY = 24 * 60 * MINUTE
_SLACK = 60 * MINUTE  # a time that is rounded up can lie a little after the history's end
_CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?")
_UNIT = re.compile(r"(?<=\d)\s*(ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)\b\s*")


def read_time(text: str, name: str, span: tuple[int, int], near: int | None = None) -> int:
    """A time of day is taken within the history's `span`, on the day nearest to `near` or else to the span's end."""
    plain = text.lower().removesuffix("ago").removesuffix("utc").strip()
    with suppress(ValueError, UserError):
        if _CLOCK.fullmatch(clock := plain.removesuffix("z")):
            return _on_nearest_day(clock, span, span[1] if near is None else near)
        age = _UNIT.sub(lambda unit: "ms" if unit[1] == "ms" else unit[1][0], plain)
        if (time := moment(age.upper() if "-" in age else age, name)) is not None:
            return time
    raise UserError(
        f"{name} takes a time in UTC such as 05:50 or 2026-03-01 05:50:10, or an age such as 15 min, not {text!r}"
    )


def _on_nearest_day(clock: str, span: tuple[int, int], near: int) -> int:
    hours, _, rest = clock.partition(":")
    same_day = parse_time(f"{format_time(near)[:10]}T{hours:0>2}:{rest}")
    return min(
        (same_day - _DAY, same_day, same_day + _DAY),
        key=lambda time: (not span[0] - _SLACK <= time <= span[1] + _SLACK, abs(time - near)),
    )
