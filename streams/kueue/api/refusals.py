"""Reads the message with which Kueue refuses a Workload. It has a clause for each flavor that was tried."""

import re
from functools import lru_cache
from typing import Final, Literal

from msgspec import Struct

LIMIT_RANGE: Final = "limit-range"
NAMESPACE: Final = "namespace"
QUOTA: Final = "quota"
FLAVOR: Final = "flavor"
PREEMPTION: Final = "preemption"

Objection = Literal["preemption", "limit-range", "namespace", "quota", "uncovered", "taint", "affinity", "unknown"]

# A message is named after the first of these that it holds.
_OBJECTIONS: dict[str, Objection] = {
    "Pending the preemption of": PREEMPTION,
    "didn't satisfy LimitRange constraints": LIMIT_RANGE,
    "requests must not exceed its limits": LIMIT_RANGE,
    "namespace doesn't match ClusterQueue selector": NAMESPACE,
    "insufficient quota for": QUOTA,
    "insufficient unused quota for": QUOTA,
    "unavailable in ClusterQueue": "uncovered",
    "no longer fits after processing another workload": QUOTA,
    "untolerated taint": "taint",
    "doesn't match node affinity": "affinity",
}
_TOPICS = {"uncovered": QUOTA, "taint": FLAVOR, "affinity": FLAVOR, "unknown": ""}
# A clause about quota goes on after a comma, with its amounts.
_CLAUSE_END = re.compile(r"[,;] (?!\S+ more needed|previously considered|request > )")
_FLAVOR_NAME = re.compile(r'\b[Ff]lavor "?([a-z0-9][a-z0-9.-]*)')
_RESOURCE_NAME = re.compile(r"(?:quota for|\bresource) (\S+) (?:in flavor|unavailable)")


class Clause(Struct, frozen=True, gc=False, array_like=True):
    """One objection of Kueue's. A clause that names no flavor or no resource may be about any."""

    objection: Objection
    flavor: str = ""
    resource: str = ""


def phrase_in(message: str) -> str:
    """Return the known phrase that the message holds, or an empty string."""
    return next((phrase for phrase in _OBJECTIONS if phrase in message), "")


def topic_of(message: str) -> str:
    """Return what the message is about, as the view `waits` names it, or an empty string."""
    objection = _objection_in(message)
    return _TOPICS.get(objection, objection)


@lru_cache(maxsize=1024)
def clauses_of(message: str) -> tuple[Clause, ...]:
    """Return the message's clauses, each once."""
    if (objection := _objection_in(message)) in (PREEMPTION, LIMIT_RANGE, NAMESPACE):
        return (Clause(objection),)
    return tuple(dict.fromkeys(map(_clause, _CLAUSE_END.split(message))))


def _objection_in(text: str) -> Objection:
    return _OBJECTIONS.get(phrase_in(text), "unknown")


def _clause(text: str) -> Clause:
    flavor, resource = _FLAVOR_NAME.search(text), _RESOURCE_NAME.search(text)
    return Clause(_objection_in(text), flavor[1] if flavor else "", resource[1] if resource else "")
