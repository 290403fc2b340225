"""What the code asks of a policy engine that acts as a scheduler extender, or by labelling nodes."""

from typing import Any, Final, Protocol

import msgspec
from msgspec import Raw

from streams.api.fields import project
from streams.api.pod import Pod
from streams.tas.api import LABELING_PREFIX, TAS_POLICY, VIOLATING, spec_of
from streams.tas.policy import Policy


class PolicyEngine(Protocol):
    kind: str  # of its policy objects, whose record is a Policy
    plugin: str  # its name in a verdict's reasons
    rejection: str  # its words in the scheduler's message
    resource: str  # the extended resource that makes the scheduler call it, and that no node has
    # The anonymizer keeps these, since the engine knows a label by them.
    label_keys: tuple[str, ...]
    label_values: tuple[str, ...]
    label_prefix: str  # of the keys of the form PREFIX + POLICY + "/" + NAME

    def policy_named_by(self, pod: Pod) -> str | None:
        """Return the key of the policy that the pod asks for."""

    def policy_behind(self, key: str, value: str) -> str | None:
        """Return the name of the policy that would have put this label on a node."""

    def metrics_named_in(self, policy: Raw) -> frozenset[str]:
        """Return the node metrics to poll for a policy object, which may be malformed."""

    def spec_of(self, policy: Policy) -> dict[str, Any]:
        """Return a spec that reads as this policy, for an export of a revision that the log no longer holds."""


_POD_LABEL = "telemetry-policy"


class TelemetryAwareScheduling:
    kind = TAS_POLICY.name
    plugin = "TAS"
    rejection = "Node violates"
    resource = "telemetry/scheduling"
    label_keys: tuple[str, ...] = (_POD_LABEL,)
    label_values: tuple[str, ...] = (VIOLATING,)
    label_prefix = LABELING_PREFIX

    def policy_named_by(self, pod: Pod) -> str | None:
        name = pod.namespaced_labels.labels.get(_POD_LABEL)
        return f"{pod.namespace}/{name}" if name else None

    def policy_behind(self, key: str, value: str) -> str | None:
        if key.startswith(LABELING_PREFIX):
            return key.removeprefix(LABELING_PREFIX).partition("/")[0]
        return key if value == VIOLATING and "/" not in key else None

    def metrics_named_in(self, policy: Raw) -> frozenset[str]:
        """Return the node metrics that a policy's rules name.

        A CRD without a schema lets any shape through, and one bad rule must not hide the others.
        """
        strategies = project(msgspec.json.decode(policy), TAS_POLICY.fields).get("spec", {}).get("strategies", {})
        rules = (rule for strategy in strategies.values() for rule in strategy.get("rules", ()))
        return frozenset(rule.get("metricname", "") for rule in rules) - {""}

    def spec_of(self, policy: Policy) -> dict[str, Any]:
        return spec_of(policy)


ENGINES: Final[tuple[PolicyEngine, ...]] = (TelemetryAwareScheduling(),)
ENGINE_BY_KIND: Final = {engine.kind: engine for engine in ENGINES}
POLICY_KINDS: Final = frozenset(ENGINE_BY_KIND)


def named_policy(pod: Pod) -> tuple[PolicyEngine, str] | None:
    for engine in ENGINES:
        if key := engine.policy_named_by(pod):
            return engine, key
    return None


def enforced_policy(pod: Pod) -> tuple[PolicyEngine, str] | None:
    """Return the policy that the pod names, if the pod also makes the scheduler ask the engine."""
    named = named_policy(pod)
    return named if named and named[0].resource in pod.resources.requests else None
