"""Sums the view `waits` over a window: by cause, namespace, workload or pool."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from string import Template
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from pipeline.store.format.catalog import read_definitions
from pipeline.store.format.engine import literal
from pipeline.store.read.history import History
from pipeline.store.read.query import QuerySession
from streams.timestamps import format_time

Grouping = Literal["cause", "namespace", "workload", "pool"]
_CAUSES_WITH_A_POOL = ("node-startup", "autoscaler-limit")
_WORST_SHOWN = 5


class WaitTotal(NamedTuple):
    """What one workload's pods waited with one cause and detail, and the longest stretch of that."""

    cause: str
    detail: str
    namespace: str
    workload: str
    seconds: float
    scale_up_seconds: float
    pods: list[int]  # hashes of their uids
    pod: str | None
    began: int
    ended: int

    @property
    def pool(self) -> str:
        """The autoscaler's pool that was waited for, or nothing."""
        return self.detail if self.cause in _CAUSES_WITH_A_POOL else ""

    @property
    def length(self) -> int:
        return self.ended - self.began

    @property
    def middle(self) -> int:
        return (self.began + self.ended) // 2


class WaitGroup(Struct, frozen=True):
    name: str
    seconds: float
    share: float  # of all that was waited in the window
    pods: int
    scale_up_seconds: float
    causes: dict[str, float]  # seconds, most first
    workloads: dict[str, float]  # the worst few


@cache
def _statement(name: str) -> str:
    return next(each.sql for each in read_definitions("waits") if each.name == name)


class WaitProfile:
    def __init__(
        self, history: History, cluster: str, namespace: str | None, since: int | None, until: int | None
    ) -> None:
        self.history = history
        self.cluster = cluster
        self.since = since
        self.until = until
        self._variables: dict[str, tuple[str, str | None]] = {
            "namespace": ("VARCHAR", namespace),
            "since": ("TIMESTAMPTZ", "-infinity" if since is None else format_time(since)),
            "until": ("TIMESTAMPTZ", "infinity" if until is None else format_time(until)),
        }

    @cached_property
    def totals(self) -> list[WaitTotal]:
        """Most first."""
        return [WaitTotal(*row) for row in self.query("totals")]

    def groups(self, by: Grouping) -> list[WaitGroup]:
        """Most first."""
        members: dict[str, list[WaitTotal]] = {}
        for total in self.totals:
            members.setdefault(getattr(total, by), []).append(total)
        overall = sum(total.seconds for total in self.totals)
        groups = (_group(name, totals, overall) for name, totals in members.items())
        return sorted(groups, key=lambda group: (-group.seconds, group.name))

    def query(self, name: str, **values: str) -> list[tuple[Any, ...]]:
        """Runs a statement of sql/waits, which reads the window's waits as `in_window`."""
        sql = Template(_statement(name)).substitute({key: literal(value) for key, value in values.items()})
        with QuerySession(self.history.store, cluster=self.cluster, variables=self._variables) as session:
            return session.run(f"WITH in_window AS ({_statement('window')}) FROM ({sql})").rows


def seconds_by(field: str, totals: Iterable[Any]) -> dict[str, float]:
    """Return the `seconds` of waits or totals, summed by one of their fields, most first."""
    sums: dict[str, float] = defaultdict(float)
    for total in totals:
        sums[getattr(total, field)] += total.seconds
    return {name: round(seconds, 3) for name, seconds in sorted(sums.items(), key=lambda each: -each[1])}


def _group(name: str, totals: list[WaitTotal], overall: float) -> WaitGroup:
    seconds = sum(total.seconds for total in totals)
    return WaitGroup(
        name,
        round(seconds, 3),
        round(seconds / overall, 4) if overall else 0,
        len({pod for total in totals for pod in total.pods}),
        round(sum(total.scale_up_seconds for total in totals), 3),
        seconds_by("cause", totals),
        dict(list(seconds_by("workload", totals).items())[:_WORST_SHOWN]),
    )
