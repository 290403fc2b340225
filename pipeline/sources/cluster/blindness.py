"""Says on stderr what cannot be seen, in one line for all the kinds that share a cause."""

import logging
from collections.abc import Mapping

from pipeline.terminal import printable
from streams.events import Gap
from streams.objects import REQUIRED_KINDS

log = logging.getLogger(__name__)


def describe(gaps: Mapping[str, Gap]) -> str:
    by_reason: dict[str, list[str]] = {}
    for name, gap in gaps.items():
        by_reason.setdefault(gap.reason, []).append(name)
    parts = []
    for reason, names in by_reason.items():
        subject = "any kind" if set(names) >= set(REQUIRED_KINDS) else ", ".join(names)
        parts.append(f"{subject} ({reason}: {gaps[names[0]].message})")
    return printable("; ".join(parts))


class BlindnessLog:
    """Speaks once a change has lasted two ticks, so that many watches that fail in turn make few lines."""

    def __init__(self) -> None:
        self._said: dict[str, str] = {}
        self._previous: dict[str, str] = {}

    def update(self, gaps: Mapping[str, Gap]) -> None:
        reasons = {name: gap.reason for name, gap in gaps.items()}
        settled, self._previous = reasons == self._previous, reasons
        if not settled or reasons == self._said:
            return
        if not reasons:
            log.info("can see everything again")
        else:
            log.warning("cannot see %s", describe(gaps))
        self._said = reasons
