"""Polls the node metrics that policies name, where their engines read them: the custom metrics API."""

import asyncio
import math
import time
from collections import defaultdict
from contextlib import suppress
from urllib.parse import quote

import msgspec

from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.failures import UNREADABLE, UNSERVED, ApiFailure
from pipeline.sources.cluster.sequencer import Sequencer
from streams.events import (
    DELETED,
    GAP,
    LIST_BEGIN,
    LIST_END,
    METRIC,
    METRICS,
    OBJECT_TYPES,
    Event,
    Gap,
    MetricSample,
)
from streams.objects import ENGINE_BY_KIND

GROUP = "custom.metrics.k8s.io"
POLL_SECONDS = 5.0
# An engine can go on applying an edited or deleted policy, and only the old rules' metrics can show that.
RETIRED_SECONDS = 3600.0
MAX_METRICS = 64
_VERSIONS = ("v1beta1", "v1beta2")


class _Described(msgspec.Struct):
    name: str


class _Value(msgspec.Struct, rename="camel"):
    described_object: _Described
    value: str | int | float


class _Values(msgspec.Struct):
    items: list[_Value] | None


async def read_metric(api: Api, name: str) -> MetricSample:
    """Raises ApiFailure."""
    if name in (".", "..") or "/" in name or "%" in name:
        raise ApiFailure(UNREADABLE, "no metric can have this name")
    for version in _VERSIONS:
        try:
            path = f"/apis/{GROUP}/{version}/nodes/*/{quote(name, safe='')}"
            values = await api.get(path, _Values, patience=POLL_SECONDS)
        except ApiFailure as failure:
            if failure.reason != UNSERVED:
                raise
        else:
            return MetricSample({item.described_object.name: str(item.value) for item in values.items or ()})
    raise ApiFailure(UNSERVED, f"{GROUP} is not installed, or has no such node metric")


class MetricPoller:
    def __init__(self, api: Api, out: Sequencer) -> None:
        self._api, self._out = api, out
        self._by_policy: dict[str, dict[str, frozenset[str]]] = defaultdict(dict)  # by kind and uid
        self._seen_since_list: dict[str, set[str]] = defaultdict(set)
        self._last_named: dict[str, float] = {}
        self._gaps: dict[str, Gap] = {}
        self._not_before: dict[str, float] = {}
        self._new_metric = asyncio.Event()

    @property
    def named(self) -> set[str]:
        return {name for policies in self._by_policy.values() for names in policies.values() for name in names}

    @property
    def gaps(self) -> dict[str, Gap]:
        named = self.named
        return {name: gap for name, gap in self._gaps.items() if name in named}

    def see(self, event: Event) -> None:
        """Takes every watched event, and follows those of policies."""
        engine = ENGINE_BY_KIND.get(event.kind)
        if engine is None:
            return
        policies, seen = self._by_policy[event.kind], self._seen_since_list[event.kind]
        if event.type == DELETED:
            policies.pop(event.uid, None)
        elif event.type in OBJECT_TYPES:
            names = policies[event.uid] = engine.metrics_named_in(event.object)
            seen.add(event.uid)
            if not names <= self._last_named.keys():
                self._last_named |= dict.fromkeys(names, time.monotonic())
                self._new_metric.set()
        elif event.type == LIST_END:
            self._by_policy[event.kind] = {uid: names for uid, names in policies.items() if uid in seen}
        elif event.type == LIST_BEGIN:
            seen.clear()

    def repeat_gaps(self) -> None:
        for name, gap in self._gaps.items():
            self._out.mark(GAP, METRIC, gap, name)

    async def run(self) -> None:
        while True:
            self._new_metric.clear()
            started_at = time.monotonic()
            await self._out.room()
            await self.poll_all()
            with suppress(TimeoutError):
                async with asyncio.timeout(started_at + POLL_SECONDS - time.monotonic()):
                    await asyncio.sleep(min(1.0, POLL_SECONDS))
                    await self._new_metric.wait()

    async def poll_all(self) -> None:
        await asyncio.gather(*map(self._poll, self._due(time.monotonic())))

    def _due(self, now: float) -> list[str]:
        self._last_named |= dict.fromkeys(self.named, now)
        for name, named_at in list(self._last_named.items()):
            if now - named_at > RETIRED_SECONDS:
                self._out.mark(GAP, METRIC, Gap("retired", "no policy names it any more"), name)
                for table in (self._last_named, self._gaps, self._not_before):
                    table.pop(name, None)
        names = sorted(self._last_named, key=lambda name: -self._last_named[name])
        for name in names[MAX_METRICS:]:
            self._note(name, Gap("skipped", f"policies name more than {MAX_METRICS} metrics"))
        return [name for name in names[:MAX_METRICS] if now >= self._not_before.get(name, -math.inf)]

    async def _poll(self, name: str) -> None:
        try:
            sample = await read_metric(self._api, name)
        except ApiFailure as failure:
            self._not_before[name] = time.monotonic() + failure.retry_after
            self._note(name, Gap(failure.reason, failure.message))
        else:
            self._gaps.pop(name, None)
            self._out.mark(METRICS, METRIC, sample, name)

    def _note(self, name: str, gap: Gap) -> None:
        if name not in self._gaps or self._gaps[name].reason != gap.reason:
            self._gaps[name] = gap
            self._out.mark(GAP, METRIC, gap, name)
