"""Policies that steer pods by node metrics, in a form that belongs to no engine, and those metrics."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import compress

from msgspec import Struct

from streams.api.record import Record
from streams.quantity import parse_quantity

_SIGNS = {"Equals": "=", "LessThan": "<", "GreaterThan": ">"}
_PLAIN_VALUES = re.compile(r"(?:[0-9]{1,19}+m?+(?: |$))++")


def _ratio(value: str) -> tuple[int, int]:
    """Return a value as a numerator and a denominator.

    Thousands of values come in every poll, nearly all whole or in thousandths, and a Fraction is slow to make.
    """
    digits = value.removesuffix("m")
    if digits.isdecimal() and digits.isascii() and len(digits) < 20:
        return int(digits), 1 if digits == value else 1000
    return parse_quantity(value).as_integer_ratio()


def check_values(values: Collection[str]) -> None:
    """Raise ValueError for a value that is no quantity."""
    text = " ".join(values)
    if text.count(" ") != len(values) - 1 or not _PLAIN_VALUES.fullmatch(text):
        for value in values:
            parse_quantity(value)


class Metric(Record, frozen=True):
    """The latest sample of one node metric."""

    values: dict[str, str]
    time: int

    def __hash__(self) -> int:
        return hash((self.key, self.time))


class Threshold(Struct, frozen=True):
    metric: str
    operator: str
    target: int

    def is_crossed(self, value: str | None) -> bool:
        if value is None:
            return False
        numerator, denominator = _ratio(value)
        excess = numerator - self.target * denominator
        return self.operator == ("GreaterThan" if excess > 0 else "LessThan" if excess else "Equals")

    def __str__(self) -> str:
        return f"{self.metric} {_SIGNS.get(self.operator, self.operator)} {self.target}"


@lru_cache(maxsize=64)
def _crossing(threshold: Threshold, metric: Metric | None) -> frozenset[str]:
    values = metric.values if metric else {}
    crossed = set(filter(threshold.is_crossed, set(values.values())))
    return frozenset(compress(values, map(crossed.__contains__, values.values())))


class Condition(Struct, frozen=True):
    """What makes a node a violator."""

    thresholds: tuple[Threshold, ...]
    needs_all: bool = False

    def holds(self, node: str, metrics: Mapping[str, Metric]) -> bool | None:
        """Return whether the condition holds, or None where it depends on a metric that has no sample."""
        crossed = [
            threshold.is_crossed(metrics[threshold.metric].values.get(node)) if threshold.metric in metrics else None
            for threshold in self.thresholds
        ]
        deciding = not self.needs_all
        if deciding in crossed:
            return deciding
        return None if None in crossed else self.needs_all

    def violators(self, metrics: Mapping[str, Metric]) -> frozenset[str]:
        """Return the nodes for which it certainly holds."""
        crossing = [_crossing(threshold, metrics.get(threshold.metric)) for threshold in self.thresholds]
        if len(crossing) == 1:
            return crossing[0]
        return crossing[0].intersection(*crossing[1:]) if self.needs_all else crossing[0].union(*crossing[1:])

    @property
    def metrics(self) -> list[str]:
        return sorted({threshold.metric for threshold in self.thresholds})

    def __str__(self) -> str:
        return (" and " if self.needs_all else " or ").join(map(str, self.thresholds))


class LabelRule(Struct, frozen=True):
    key: str
    value: str
    condition: Condition


class Policy(Record, frozen=True):
    forbids: Condition | None = None  # nodes that the engine rejects
    labels: tuple[LabelRule, ...] = ()  # labels that the engine puts on nodes
    ranks_by: str = ""  # a metric that only orders nodes
    unknown_strategies: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def metrics(self) -> set[str]:
        """The metrics on which its verdicts and labels depend."""
        conditions = [self.forbids, *(rule.condition for rule in self.labels)]
        return {name for condition in conditions if condition for name in condition.metrics}

    def __str__(self) -> str:
        parts = [f"forbids nodes with {self.forbids}"] if self.forbids else ["forbids no node"]
        parts += [f"sets {rule.key}={rule.value} where {rule.condition}" for rule in self.labels]
        parts += [f"has the unknown strategy {name}" for name in self.unknown_strategies]
        return ", ".join(parts)
