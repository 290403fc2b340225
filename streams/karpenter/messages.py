"""Reads Karpenter's Events about a pod. Their wording is no API, so each pattern covers the forms since 0.32."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from streams.api.event import KARPENTER_FAILURE

_NOMINATION = re.compile(r"\b(?:nodeclaim|node)/([^\s,]+)")
_POOL = re.compile(r'nodepool:? "([^"]+)"|NodePool=([^\s,)]+)|karpenter\.sh/nodepool In \[([^\s\]]+)\]')
_LIMIT = re.compile(r"exceed limits for nodepool|node limits have been exhausted")
_INSTANCE_TYPE = re.compile(r"no instance type[^,(]*")
_EXPLAINED_IN_BRACKETS = re.compile(r"\((no instance type[^)]*)\)")
# Karpenter says these of every pool, or of a claim that is bound a second later. The model judges them for itself.
_JUDGED_HERE = re.compile(
    r"did not tolerate|incompatible (volume )?requirements|^key |known values|pvc|persistentvolume"
)


class Failure(NamedTuple):
    """One clause of a FailedScheduling Event."""

    topic: Literal["limit", "size", "other"]
    pool: str  # empty where the clause names none
    text: str


def is_only_a_simulation(message: str) -> bool:
    """Return whether the message is one that leaks from the simulation of a disruption, and that healthy pods get."""
    return message.startswith(f"{KARPENTER_FAILURE}would schedule against")


def nominated_names(message: str) -> list[str]:
    """Return the NodeClaim and the node that a Nominated Event names, as far as it does."""
    return _NOMINATION.findall(message)


@lru_cache(maxsize=1024)
def failures_in(message: str) -> tuple[Failure, ...]:
    """Return the clauses that tell of what cannot be seen from outside, such as the sizes of instance types."""
    return tuple(filter(None, map(_failure, message.removeprefix(KARPENTER_FAILURE).split("; "))))


def _failure(clause: str) -> Failure | None:
    named = _POOL.search(clause)
    pool = named[named.lastindex or 0] if named else ""
    if _LIMIT.search(clause):
        return Failure("limit", pool, clause)
    if about_types := _INSTANCE_TYPE.search(clause):
        explained = _EXPLAINED_IN_BRACKETS.search(clause)
        text = (explained[1] if explained else about_types[0]).strip()
        return Failure(
            "size" if text.endswith(("has enough resources", "had the required resources")) else "other", pool, text
        )
    return None if _JUDGED_HERE.search(clause) else Failure("other", pool, clause)
