"""Reads the objects and the Lease of a controller that a cluster may not have, such as Kueue or Karpenter."""

from typing import TypeVar

import msgspec

from pipeline.doctor.check import Check
from pipeline.doctor.lease import read_lease
from pipeline.sources.cluster import probe
from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.discovery import ServedGroups
from pipeline.sources.cluster.failures import ApiFailure
from pipeline.sources.cluster.resources import resource_of
from streams.objects import Kind, Lease, Record

R = TypeVar("R", bound=Record)


class _Name(msgspec.Struct):
    name: str


class _Named(msgspec.Struct):
    metadata: _Name


async def read_records(api: Api, kind: Kind[R]) -> list[R] | None:
    """Return a cluster-scoped kind's records, or None if it is not installed. Raises ApiFailure, or of UNREADABLE."""
    resource = resource_of(kind)
    assert kind.read
    # A role that lacks the kind is refused whether or not it is installed.
    if await ServedGroups(api).absent_at(resource) is not None or not await probe.can_watch(api, resource):
        return None
    listed = await probe.list_all(api, resource)
    return [kind.read(msgspec.json.decode(raw, type=_Named).metadata.name, "", raw) for raw in listed]


async def check_leader(api: Api, name: str, kind: Kind[Lease], effect: str, fix: str) -> Check | None:
    """Return the check of a Lease, or None if there is none. `effect` and `fix` are for one that has run out."""
    try:
        lease = await read_lease(api, resource_of(kind))
    except ApiFailure:
        return Check(name, "skipped", "it cannot be read", kind.loss)
    if lease and lease.lapse:
        return Check(name, "failed", f"it has not been renewed {lease.lapse}", effect, fix)
    return Check(name, "ok", f"it is held by {lease.holder}") if lease else None
