"""Intel's Telemetry Aware Scheduling."""

from typing import Any

import msgspec
from msgspec import Raw

from streams.kinds.fields import project
from streams.kinds.pod import Pod
from streams.kinds.policy import Policy
from streams.kinds.tas_policy import LABELING_PREFIX, TAS_POLICY, VIOLATING, spec_of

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
        name = pod.identity.labels.get(_POD_LABEL)
        return f"{pod.namespace}/{name}" if name else None

    def policy_behind(self, key: str, value: str) -> str | None:
        if key.startswith(LABELING_PREFIX):
            return key.removeprefix(LABELING_PREFIX).partition("/")[0]
        return key if value == VIOLATING and "/" not in key else None

    def metrics_named_in(self, policy: Raw) -> frozenset[str]:
        """A CRD without a schema lets any shape through, and one bad rule must not hide the others."""
        strategies = project(msgspec.json.decode(policy), TAS_POLICY.fields).get("spec", {}).get("strategies", {})
        rules = (rule for strategy in strategies.values() for rule in strategy.get("rules", ()))
        return frozenset(rule.get("metricname", "") for rule in rules) - {""}

    def spec_of(self, policy: Policy) -> dict[str, Any]:
        return spec_of(policy)
