"""Checks whether Karpenter is installed and alive, and whether its NodePools are Ready."""

from pipeline.doctor.check import Check
from pipeline.doctor.controllers import check_leader, read_records
from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.failures import ApiFailure
from streams.objects import KARPENTER_LEASE, NODE_POOL, UNREADABLE
from streams.wording import abridged

_LEASE = "karpenter/lease"


async def check_karpenter(api: Api) -> list[Check]:
    try:
        pools = await read_records(api, NODE_POOL)
    except (ApiFailure, *UNREADABLE):
        return [Check("karpenter", "skipped", "its NodePools cannot be read")]
    if pools is None:
        return [Check("karpenter", "ok", "not installed; it is picked up if it ever is")]
    check = Check("karpenter", "ok", f"NodePools: {len(pools)}")
    if unready := [pool.key for pool in pools if pool.fault]:
        effect, fix = "Karpenter starts no node in them", "See `kubectl describe nodepool NAME`."
        check = Check("karpenter", "warning", f"{check.detail}; not Ready: {abridged(unready)}", effect, fix)
    if not pools:  # its CRDs may be left over
        return [check]
    absent = Check(_LEASE, "skipped", "Karpenter shows no Lease, as a managed one may not", KARPENTER_LEASE.loss)
    effect = "Karpenter is down, so no node is started, unless it runs with no leader election"
    fix = "Start Karpenter. If it does run, delete the leftover Lease."
    return [check, await check_leader(api, _LEASE, KARPENTER_LEASE, effect, fix) or absent]
