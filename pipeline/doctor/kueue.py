"""Checks whether Kueue is installed and alive, and whether its ClusterQueues admit."""

import msgspec

from pipeline.doctor.check import Check
from pipeline.doctor.lease import read_lease
from pipeline.sources.cluster import probe
from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.failures import ApiFailure
from pipeline.sources.cluster.resources import resource_of
from streams.objects import CLUSTER_QUEUE, KUEUE_LEASE, UNREADABLE
from streams.wording import abridged


class _Name(msgspec.Struct):
    name: str


class _Named(msgspec.Struct):
    metadata: _Name


async def check_kueue(api: Api) -> list[Check]:
    resource, read = resource_of(CLUSTER_QUEUE), CLUSTER_QUEUE.read
    assert read
    try:
        if not await probe.can_watch(api, resource):
            return [Check("kueue", "ok", "not installed; it is picked up if it ever is")]
        listed = await probe.list_all(api, resource)
        queues = [read(msgspec.json.decode(raw, type=_Named).metadata.name, "", raw) for raw in listed]
    except (ApiFailure, *UNREADABLE):
        return [Check("kueue", "skipped", "its ClusterQueues cannot be read")]
    check = Check("kueue", "ok", f"ClusterQueues: {len(queues)}")
    if inactive := [f"{each.key} {each.inactive}" for each in queues if each.inactive]:
        effect, fix = "their Workloads wait, and no miss is judged there", "See `kubectl describe clusterqueue NAME`."
        check = Check("kueue", "warning", f"{check.detail}, of which {abridged(inactive)}", effect, fix)
    return [check, await _check_lease(api)]


async def _check_lease(api: Api) -> Check:
    try:
        lease = await read_lease(api, resource_of(KUEUE_LEASE))
    except ApiFailure:
        return Check("kueue/lease", "skipped", "it cannot be read", KUEUE_LEASE.loss)
    if lease is None:
        fix = "Turn on Kueue's leader election, under its default resourceName."
        return Check("kueue/lease", "warning", "Kueue has no Lease", KUEUE_LEASE.loss, fix)
    if lease.lapse:
        effect = "Kueue is down, so no Workload is admitted and no miss is judged"
        return Check("kueue/lease", "failed", f"it has not been renewed {lease.lapse}", effect, "Start Kueue.")
    return Check("kueue/lease", "ok", f"it is held by {lease.holder}")
