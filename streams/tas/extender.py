"""A policy engine's extender rejects the nodes that violate the pod's policy. With no such policy it is skipped."""

import re

from streams.api.node import Node
from streams.cache.changes import Change
from streams.events import METRIC, metric_kind
from streams.plugins.interface import CycleState, Filter
from streams.quantity import parse_quantity
from streams.tas.engine import ENGINES, enforced_policy
from streams.tas.policy import Condition, Metric
from streams.verdicts import Reason


def readings(condition: Condition, node: str, metrics: dict[str, Metric]) -> str:
    values = {name: metrics[name].values.get(node) for name in condition.metrics if name in metrics}
    return ", ".join(
        f"{name} is {float(parse_quantity(value)):g}" for name, value in values.items() if value is not None
    )


class PolicyExtender(Filter[bool | None]):
    name = "PolicyExtender"
    phrases = tuple(re.escape(engine.rejection) for engine in ENGINES)

    @classmethod
    def applies(cls, state: CycleState) -> bool:
        return enforced_policy(state.pod) is not None

    def __init__(self, state: CycleState) -> None:
        super().__init__(state)
        enforced = enforced_policy(self.pod)
        assert enforced
        self._engine, self._key = enforced
        policy = self.cluster.tables[self._engine.kind].get(self._key)
        self._forbids = policy.forbids if policy else None
        self._metrics = self._forbids.metrics if self._forbids else []
        self.reads = ("Node", self._engine.kind, *map(metric_kind, self._metrics))

    def obstacles(self, node: Node) -> tuple[bool | None, ...]:
        violates = self._forbids.holds(node.key, self.cluster.metrics) if self._forbids else False
        return () if violates is False else (violates,)

    def describe(self, obstacle: bool | None, node: Node) -> Reason:
        assert self._forbids
        if obstacle is None:
            missing = ", ".join(name for name in self._metrics if name not in self.cluster.metrics)
            return Reason(
                self._engine.plugin,
                f"the policy {self._key} needs {missing}, of which there is no sample",
                doubt="no-metrics",
            )
        fix = f"wait for the metric, or relax the policy ({readings(self._forbids, node.key, self.cluster.metrics)})"
        return Reason(self._engine.plugin, f"violates the policy {self._key}: {self._forbids}", fix)

    def pre_filter(self, names: set[str]) -> set[str]:
        return names - self._forbids.violators(self.cluster.metrics) if self._forbids else names

    def is_affected_by(self, change: Change) -> bool:
        return change.key in self._metrics if change.kind == METRIC else change.key == self._key
