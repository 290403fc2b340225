"""Tells whether a leader still renews its Lease."""

import asyncio
import time
from datetime import datetime
from typing import NamedTuple

import msgspec

from pipeline.sources.cluster import probe
from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.resources import Resource
from streams.timestamps import SECOND, format_duration, from_datetime

_RENEWAL_SECONDS = 3.0  # a leader renews every 2


class LeaseHealth(NamedTuple):
    namespace: str
    holder: str
    lapse: str  # such as "for 5 min"; empty while it is renewed


class _LeaseSpec(msgspec.Struct, rename="camel"):
    holder_identity: str | None = None
    lease_duration_seconds: int = 15
    renew_time: datetime | None = None


class _Metadata(msgspec.Struct):
    namespace: str = ""


class _Lease(msgspec.Struct):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: _LeaseSpec = msgspec.field(default_factory=_LeaseSpec)


async def read_lease(api: Api, resource: Resource) -> LeaseHealth | None:
    """None if there is none. Raises ApiFailure."""
    lease = await _read_latest(api, resource)
    if lease is None:
        return None
    spec, lapse = lease.spec, ""
    age = time.time_ns() // 1000 - (from_datetime(spec.renew_time) if spec.renew_time else 0)
    if age > spec.lease_duration_seconds * SECOND:
        await asyncio.sleep(_RENEWAL_SECONDS)  # or our clock is ahead of the leader's
        if await _read_latest(api, resource) in (lease, None):
            lapse = f"for {format_duration(age)}" if spec.renew_time else "ever"
    return LeaseHealth(lease.metadata.namespace, spec.holder_identity or "no one, between leaders", lapse)


async def _read_latest(api: Api, resource: Resource) -> _Lease | None:
    """Return the Lease of that name that was renewed last, in whichever namespace."""
    leases = await probe.read_all(api, resource, _Lease)
    return max(
        leases, key=lambda lease: lease.spec.renew_time.timestamp() if lease.spec.renew_time else 0, default=None
    )
