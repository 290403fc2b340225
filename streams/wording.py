"""Phrases that findings and every kind of output share."""

from collections.abc import Iterable, Sequence


def abridged(names: Sequence[str], shown: int = 3) -> str:
    """Return the first few items and a count of the rest, such as "a, b, c and 498 more"."""
    listed = ", ".join(names[:shown])
    return f"{listed} and {len(names) - shown:,} more" if len(names) > shown else listed


def truncated(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def name_some(keys: Iterable[str], limit: int = 3) -> str:
    return abridged(sorted(keys), limit)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def as_quote(message: str, limit: int = 300) -> str:
    """Return another program's message on one line, to end a sentence of ours."""
    return truncated(" ".join(message.split()), limit).rstrip(".: ") + "."


def listed(names: Sequence[str]) -> str:
    """Return the items in their order, such as "a and b" or "a, b, c and 2 more"."""
    return f"{', '.join(names[:-1])} and {names[-1]}" if 1 < len(names) <= 3 else abridged(names)
