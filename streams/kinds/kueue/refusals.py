"""The phrases by which Kueue's refusals are recognised."""

from typing import Final

LIMIT_RANGE: Final = "limit-range"
NAMESPACE: Final = "namespace"
QUOTA: Final = "quota"
FLAVOR: Final = "flavor"
PREEMPTION: Final = "preemption"

# A message with a clause for each flavor is named after the first of these that it holds.
_TOPICS = {
    "Pending the preemption of": PREEMPTION,
    "didn't satisfy LimitRange constraints": LIMIT_RANGE,
    "requests must not exceed its limits": LIMIT_RANGE,
    "namespace doesn't match ClusterQueue selector": NAMESPACE,
    "insufficient quota for": QUOTA,
    "insufficient unused quota for": QUOTA,
    "unavailable in ClusterQueue": QUOTA,
    "no longer fits after processing another workload": QUOTA,
    "untolerated taint": FLAVOR,
    "doesn't match node affinity": FLAVOR,
}


def phrase_in(message: str) -> str:
    """Empty for a message that is not understood."""
    return next((phrase for phrase in _TOPICS if phrase in message), "")


def topic_of(message: str) -> str:
    return _TOPICS.get(phrase_in(message), "")
