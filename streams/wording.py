"""Phrases that findings and every kind of output share."""

from collections.abc import Sequence


def abridged(names: Sequence[str], shown: int = 3) -> str:
    """Such as "a, b, c and 498 more"."""
    listed = ", ".join(names[:shown])
    return f"{listed} and {len(names) - shown:,} more" if len(names) > shown else listed


def truncated(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
