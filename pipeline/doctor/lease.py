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
    holder: str
    lapse: str  # such as "for 5 min"; empty while it is renewed


class _LeaseSpec(msgspec.Struct, rename="camel"):
    holder_identity: str | None = None
    lease_duration_seconds: int = 15
    renew_time: datetime | None = None


class _Lease(msgspec.Struct):
    spec: _LeaseSpec = msgspec.field(default_factory=_LeaseSpec)


async def read_lease(api: Api, resource: Resource) -> LeaseHealth | None:
    """None if there is none. Raises ApiFailure."""
    lease = await probe.read_one(api, resource, _Lease)
    if lease is None:
        return None
    spec, lapse = lease.spec, ""
    age = time.time_ns() // 1000 - (from_datetime(spec.renew_time) if spec.renew_time else 0)
    if age > spec.lease_duration_seconds * SECOND:
        await asyncio.sleep(_RENEWAL_SECONDS)  # or our clock is ahead of the leader's
        if await probe.read_one(api, resource, _Lease) in (lease, None):
            lapse = f"for {format_duration(age)}" if spec.renew_time else "ever"
    return LeaseHealth(spec.holder_identity or "no one, between leaders", lapse)
