"""The words that Slack's messages and Alertmanager's annotations share."""

from collections.abc import Iterable

from pipeline.terminal import printable
from streams.wording import abridged, truncated

_MOST_NAMED = 10


def shorten(text: str, limit: int) -> str:
    return truncated(printable(text), limit)


def some_of(names: Iterable[str | None]) -> str:
    return abridged(sorted({name for name in names if name}), _MOST_NAMED)
