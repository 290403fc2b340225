"""Notices an API server whose watch cache has stalled or is behind.

Such a cache goes on sending bookmarks and ending rounds on time, so the watch looks quiet. Only a consistent read shows
the difference. A watch that reaches the read's version is proved current, and these show that it is not:

- A change that arrives long after a read whose version had passed it.
- An object whose version is newer than the watch's. The watch owes us that change.
- A read that takes about 3 s. Since Kubernetes 1.31 the server waits that long for its cache, and then asks etcd or
  refuses.
"""

import asyncio
import contextlib
import math
import time
from itertools import islice

from pipeline.sources.cluster import listing
from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.failures import THROTTLED, ApiFailure
from pipeline.sources.cluster.liveness import Liveness, Pace
from pipeline.sources.cluster.resources import Resource
from pipeline.sources.cluster.stream import version_of
from streams.events import DELETED, LIST_BEGIN, OBJECT_TYPES, Event, has_changes_only

CLOSELY_CHECKED = ("Pod", "Node", "Lease")  # nearly every finding waits for proof of these
CACHE_WAIT_SECONDS = 2.8
_PODS_A_CHECK = 4
_SLOW_READ = "slow read"


class CacheCheck:
    """Reads one kind now and then, and tells its Liveness which versions the watch has yet to reach."""

    def __init__(self, resource: Resource, api: Api, liveness: Liveness, pace: Pace) -> None:
        self._resource, self._api, self._liveness, self._pace = resource, api, liveness, pace
        self._is_pods = resource.kind.name == "Pod"
        self._rejected: dict[tuple[str, str], None] = {}  # namespace and name, the least recently read first

    @property
    def rounds_apart(self) -> int:
        return 1 if self._resource.kind.name in CLOSELY_CHECKED or self._liveness.is_awaiting else 2

    def see(self, event: Event) -> None:
        """Keeps the rejected pods, since a binding that goes unseen looks like a requeue miss."""
        if event.type == LIST_BEGIN and not has_changes_only(event):
            self._rejected.clear()
        elif self._is_pods and event.type in OBJECT_TYPES:
            if event.type != DELETED and b'"Unschedulable"' in bytes(event.object):
                self._rejected[event.namespace, event.name] = None
            else:
                self._rejected.pop((event.namespace, event.name), None)

    async def run_once(self, api_version: str) -> None:
        pods = list(islice(self._rejected, _PODS_A_CHECK))
        for pod in pods:
            self._rejected[pod] = self._rejected.pop(pod)
        named = (Resource(self._resource.kind, namespace, name) for namespace, name in pods)
        await asyncio.gather(self._time_a_read(api_version), *(self._read_pod(pod, api_version) for pod in named))

    async def _time_a_read(self, api_version: str) -> None:
        asked_at, version, pause = time.monotonic(), math.inf, 0.0
        try:
            version = (await self._read(self._resource, api_version)).version
            self._liveness.note_read(version, asked_at)
        except ApiFailure as failure:
            if failure.reason != THROTTLED:
                return  # the watch meets what lasts, and records it
            pause = failure.retry_after
        if time.monotonic() - asked_at >= CACHE_WAIT_SECONDS:
            self._liveness.expect(_SLOW_READ, version, asked_at)
        elif version != math.inf:
            self._liveness.forget(_SLOW_READ)
        await asyncio.sleep(pause)

    async def _read_pod(self, pod: Resource, api_version: str) -> None:
        with contextlib.suppress(ApiFailure):
            await self._read(pod, api_version)

    async def _read(self, resource: Resource, api_version: str) -> listing.Page:
        """A namespace that holds next to nothing keeps the read cheap, also where etcd serves it."""
        asked_at, path = time.monotonic(), resource.path(api_version, "kube-public")
        query = resource.query if resource.name else {**resource.query, "limit": 1}
        page = await self._api.get(path, listing.Page, query, patience=self._pace.patience)
        for item in page.items or ():
            with contextlib.suppress(ValueError, RecursionError):
                self._liveness.expect(resource, int(version_of(item)), asked_at)
        return page
