"""Which API groups the server has. One request tells every kind that is not installed that it still is not."""

import asyncio
import math
import time

import msgspec

from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.failures import FORBIDDEN, ApiFailure
from pipeline.sources.cluster.resources import Resource

_FRESH_SECONDS = 1.0


class _Group(msgspec.Struct):
    name: str


class _Groups(msgspec.Struct):
    groups: list[_Group] | None = None


class ServedGroups:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._lock = asyncio.Lock()
        self._names: set[str] = set()
        self._asked_at = -math.inf

    async def absent_at(self, resource: Resource) -> float | None:
        """A recent moment, in monotonic time, at which the kind's group was not served. Raises ApiFailure."""
        async with self._lock:
            if (now := time.monotonic()) - self._asked_at > _FRESH_SECONDS:
                try:
                    found = await self._api.get("/apis", _Groups)
                except ApiFailure as failure:
                    if failure.reason == FORBIDDEN:
                        return None
                    raise
                self._names, self._asked_at = {"", *(group.name for group in found.groups or ())}, now
        return None if (resource.kind.only_with_group or resource.kind.group) in self._names else self._asked_at
