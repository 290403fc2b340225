"""The policies of Intel's Telemetry Aware Scheduling."""

from typing import Any, Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.fields import Keyed
from streams.api.kind import Kind
from streams.tas.policy import Condition, LabelRule, Policy, Threshold

VIOLATING: Final = "violating"
LABELING_PREFIX: Final = "telemetry.aware.scheduling."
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
            f"{LABELING_PREFIX}{name}/{label.partition('=')[0]}",
            label.partition("=")[2],
            whole if whole and whole.needs_all else Condition((rule.threshold(),)),
        )
        for rule in strategy.rules or ()
        for label in rule.labels or ()
    ]


def _read(key: str, uid: str, raw: Raw) -> Policy:
    strategies = msgspec.json.decode(raw, type=_Policy).spec.strategies or {}
    dontschedule, ranking, deschedule, labeling = (strategies.get(name, _Strategy()) for name in _STRATEGIES)
    name = key.rpartition("/")[2]
    labels = _labeling_rules(name, labeling)
    if violating := deschedule.condition():
        labels.append(LabelRule(name, VIOLATING, violating))
    ranks_by = ranking.rules[0].metricname if ranking.rules else ""
    unknown = tuple(sorted(strategies.keys() - _STRATEGIES))
    return Policy(key, uid, dontschedule.condition(), tuple(labels), ranks_by, unknown)


def _rule(threshold: Threshold) -> dict[str, Any]:
    return {"metricname": threshold.metric, "operator": threshold.operator, "target": threshold.target}


def _strategy(condition: Condition) -> dict[str, Any]:
    return {
        "rules": list(map(_rule, condition.thresholds)),
        "logicalOperator": "allOf" if condition.needs_all else "anyOf",
    }


def spec_of(policy: Policy) -> dict[str, Any]:
    """Return a spec that reads as this policy."""
    strategies: dict[str, Any] = {name: {} for name in policy.unknown_strategies}
    if policy.forbids:
        strategies["dontschedule"] = _strategy(policy.forbids)
    if policy.ranks_by:
        strategies["scheduleonmetric"] = {"rules": [{"metricname": policy.ranks_by}]}
    for label in policy.labels:
        if label.key == policy.name:
            strategies["deschedule"] = _strategy(label.condition)
            continue
        is_first = "labeling" not in strategies
        rules = strategies.setdefault("labeling", _strategy(label.condition))["rules"]
        if not (is_first or label.condition.needs_all):
            rules.append(_rule(label.condition.thresholds[0]))
        rules[-1].setdefault("labels", []).append(f"{label.key.partition('/')[2]}={label.value}")
    return {"strategies": strategies}


TAS_POLICY: Final = Kind(
    name="TASPolicy",
    group="telemetry.intel.com",
    plural="taspolicies",
    namespaced=True,
    versions={"v1alpha1": (1, 0)},
    record=Policy,
    read=_read,
    loss="stale and bypassed TAS policies go unnoticed",
    optional=False,
    blind_if_not_dumped=True,
    name_category="policy",
    fields={
        "spec": {
            "strategies": Keyed(
                "constant",
                {
                    "logicalOperator": "constant",
                    "rules": [{"metricname": "metric", "operator": "constant", "target": int, "labels": ["label"]}],
                },
            )
        }
    },
    constants=" ".join((*_STRATEGIES, "allOf anyOf Equals LessThan GreaterThan")),
)
