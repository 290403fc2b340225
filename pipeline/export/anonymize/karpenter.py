"""Writes Karpenter's messages anew, with only what the fold reads of them."""

from streams.objects import KARPENTER_FAILURE, Rewrite, failures_in, is_only_a_simulation, nominated_names

_NOMINATION = "Pod should schedule on: "
_CLAUSES = {
    "limit": "all available instance types exceed limits for nodepool",
    "size": "no instance type has enough resources",
}


def karpenter_message(message: str, rewrite: Rewrite) -> str | None:
    """Return the message under made-up names, or None if it is not one of Karpenter's about a pending pod."""
    if message.startswith(_NOMINATION):
        return _NOMINATION + ", ".join(f"node/{rewrite('word', name)}" for name in nominated_names(message))
    if is_only_a_simulation(message):
        return f"{KARPENTER_FAILURE}would schedule against a node that is starting"
    if not message.startswith(KARPENTER_FAILURE):
        return None
    clauses = [
        f"{_CLAUSES.get(failure.topic) or rewrite('reason', failure.text)}"
        + (f", (NodePool={rewrite('pool', failure.pool)})" if failure.pool else "")
        for failure in failures_in(message)
    ]
    return KARPENTER_FAILURE + "; ".join(clauses or ["incompatible requirements"])
