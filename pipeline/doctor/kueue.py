"""Checks whether Kueue is installed and alive, and whether its ClusterQueues admit."""

from pipeline.doctor.check import Check
from pipeline.doctor.controllers import check_leader, read_records
from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.failures import ApiFailure
from streams.objects import CLUSTER_QUEUE, KUEUE_LEASE, UNREADABLE
from streams.wording import abridged

_LEASE = "kueue/lease"


async def check_kueue(api: Api) -> list[Check]:
    try:
        queues = await read_records(api, CLUSTER_QUEUE)
    except (ApiFailure, *UNREADABLE):
        return [Check("kueue", "skipped", "its ClusterQueues cannot be read")]
    if queues is None:
        return [Check("kueue", "ok", "not installed; it is picked up if it ever is")]
    check = Check("kueue", "ok", f"ClusterQueues: {len(queues)}")
    if inactive := [f"{each.key} {each.inactive}" for each in queues if each.inactive]:
        effect, fix = "their Workloads wait, and no miss is judged there", "See `kubectl describe clusterqueue NAME`."
        check = Check("kueue", "warning", f"{check.detail}, of which {abridged(inactive)}", effect, fix)
    fix = "Turn on Kueue's leader election, under its default resourceName."
    absent = Check(_LEASE, "warning", "Kueue has no Lease", KUEUE_LEASE.loss, fix)
    effect = "Kueue is down, so no Workload is admitted and no miss is judged"
    return [check, await check_leader(api, _LEASE, KUEUE_LEASE, effect, "Start Kueue.") or absent]
