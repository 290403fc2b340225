"""Intel's Telemetry Aware Scheduling."""

import msgspec
from msgspec import Raw, Struct, field

from streams.kinds.pod import Pod
from streams.policy.model import Condition, LabelRule, Policy, Threshold

_POD_LABEL = "telemetry-policy"
_VIOLATING = "violating"
_LABELING_PREFIX = "telemetry.aware.scheduling."
_STRATEGIES = ("dontschedule", "scheduleonmetric", "deschedule", "labeling")


class _Rule(Struct):
    metricname: str = ""
    operator: str = ""
    target: int = 0
    labels: list[str] | None = None

    def threshold(self) -> Threshold:
        return Threshold(self.metricname, self.operator, self.target)


class _Strategy(Struct, rename="camel"):
    rules: list[_Rule] | None = None
    logical_operator: str | None = None

    def condition(self) -> Condition | None:
        thresholds = tuple(rule.threshold() for rule in self.rules or ())
        return Condition(thresholds, self.logical_operator == "allOf") if thresholds else None


class _Spec(Struct):
    strategies: dict[str, _Strategy] | None = None


class _Policy(Struct):
    spec: _Spec = field(default_factory=_Spec)


def _labeling_rules(name: str, strategy: _Strategy) -> list[LabelRule]:
    whole = strategy.condition()
    return [
        LabelRule(
            f"{_LABELING_PREFIX}{name}/{label.partition('=')[0]}",
            label.partition("=")[2],
            whole if whole and whole.needs_all else Condition((rule.threshold(),)),
        )
        for rule in strategy.rules or ()
        for label in rule.labels or ()
    ]


class TelemetryAwareScheduling:
    kind = "TASPolicy"
    plugin = "TAS"
    rejection = "Node violates"
    resource = "telemetry/scheduling"

    def read(self, key: str, uid: str, raw: Raw) -> Policy:
        strategies = msgspec.json.decode(raw, type=_Policy).spec.strategies or {}
        dontschedule, ranking, deschedule, labeling = (strategies.get(name, _Strategy()) for name in _STRATEGIES)
        name = key.rpartition("/")[2]
        labels = _labeling_rules(name, labeling)
        if violating := deschedule.condition():
            labels.append(LabelRule(name, _VIOLATING, violating))
        ranks_by = ranking.rules[0].metricname if ranking.rules else ""
        unknown = tuple(sorted(strategies.keys() - _STRATEGIES))
        return Policy(key, uid, dontschedule.condition(), tuple(labels), ranks_by, unknown)

    def policy_named_by(self, pod: Pod) -> str | None:
        name = pod.identity.labels.get(_POD_LABEL)
        return f"{pod.namespace}/{name}" if name else None

    def policy_behind(self, key: str, value: str) -> str | None:
        if key.startswith(_LABELING_PREFIX):
            return key.removeprefix(_LABELING_PREFIX).partition("/")[0]
        return key if value == _VIOLATING and "/" not in key else None
