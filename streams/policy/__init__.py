"""Policy engines that steer pods from outside the scheduler."""

from typing import Final

from streams.kinds.pod import Pod
from streams.policy.engine import PolicyEngine
from streams.policy.tas import TelemetryAwareScheduling

ENGINES: Final[tuple[PolicyEngine, ...]] = (TelemetryAwareScheduling(),)
ENGINE_BY_KIND: Final = {engine.kind: engine for engine in ENGINES}
POLICY_KINDS: Final = frozenset(ENGINE_BY_KIND)


def named_policy(pod: Pod) -> tuple[PolicyEngine, str] | None:
    for engine in ENGINES:
        if key := engine.policy_named_by(pod):
            return engine, key
    return None


def enforced_policy(pod: Pod) -> tuple[PolicyEngine, str] | None:
    """The policy that the pod names, if the pod also makes the scheduler ask the engine."""
    named = named_policy(pod)
    return named if named and named[0].resource in pod.footprint.requests else None
