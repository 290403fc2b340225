"""Finds, for `what-if`, the pool that would start a node for each pod that fits none."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace

from streams.api.node import ZONE
from streams.api.pod import Pod
from streams.autoscalers.scale_up import is_beyond_help
from streams.cache.cluster import Fork
from streams.framework.binding import is_queued
from streams.karpenter import words
from streams.karpenter.admission import ALIASES, Need, PodNeeds
from streams.karpenter.api import NODE_CLAIM, NODE_POOL, NodePool
from streams.karpenter.new_nodes import STARTUP_LIMIT
from streams.karpenter.node_pools import NodePools
from streams.karpenter.provisioner import Provisioner
from streams.link import Link
from streams.projections.context import Context
from streams.quantity import format_amount
from streams.selectors import Requirement, Selector
from streams.timestamps import format_clock
from streams.verdicts import RESOLVING, UNKNOWN


class NewNodePlan(NamedTuple):
    pools: dict[str, str]  # by pod, the pool that would serve it
    refusals: dict[str, Link]  # by pod, why none would. The outlook is unknown where that is not certain.


def zones_lost_by(selector: Selector) -> Sequence[str]:
    """Return the zones that a selector of nodes stands for, if it selects by zone alone."""
    is_by_zone = len(selector) == 1 and ALIASES.get(selector[0].key, selector[0].key) == ZONE
    return (selector[0].values or ()) if is_by_zone and selector[0].operator == "In" else ()


def forget_claims(fork: Fork, nodes: Collection[str], zones: Collection[str]) -> None:
    """Remove the claims of lost nodes and zones, which then count against no limit."""
    claims = fork.cluster.table(NODE_CLAIM).values()
    fork.remove(NODE_CLAIM.name, *[it.key for it in claims if it.node in nodes or it.labels.get(ZONE) in zones])


def plan_new_nodes(
    context: Context, pods: Iterable[Pod], lost_zones: Collection[str], known_to_fit: Mapping[str, str]
) -> NewNodePlan:
    """Share out what is left of the pools' limits. `known_to_fit` has the pool of each pod's earlier node."""
    cluster, plan = context.cluster, NewNodePlan({}, {})
    excluded = (
        [Need(Requirement(ZONE, "NotIn", tuple(sorted(lost_zones))), "the loss of the zone")] if lost_zones else []
    )
    provisioner = Provisioner(cluster, context.recent_events, context.now, excluded)
    planned: dict[str, Counter[str]] = defaultdict(Counter)
    doubt_about_startup = cache(lambda name: _doubt_about_startup(provisioner.pools, name, context.now))
    with cluster.fork() as fork:
        for pod in pods:
            found = provisioner.scale_up(pod) if is_queued(pod, cluster) and not is_beyond_help(pod, cluster) else None
            pool = cluster.table(NODE_POOL).get(found.pool) if found and found.stage in ("expected", "silent") else None
            link = found.link if found else None
            if pool:
                is_known_to_fit = known_to_fit.get(pod.key) == pool.key
                link = doubt_about_startup(pool.key)
                link = link or _doubt_about_size(provisioner.pools, pool, pod, planned[pool.key], is_known_to_fit)
                link = link or _take_place(fork, PodNeeds(pod, cluster, excluded), pool, pod)
            if found and (link is None or link.outlook == RESOLVING):
                plan.pools[pod.key] = found.pool
                if pool:
                    planned[pool.key].update(pod.resources.requests)
                    provisioner.pools.take(pool, pod.resources.requests)
            elif link:
                plan.refusals[pod.key] = link
    return plan


def _doubt_about_startup(pools: NodePools, pool: str, now: int) -> Link | None:
    """Return that the pool's next node may not come into service, if its last one has not."""
    claim = pools.unfinished_claim(pool, now - STARTUP_LIMIT)
    if claim is None:
        return None
    text = (
        f"may get no new node: NodePool {pool} admits it, but its NodeClaim {claim.key}, "
        f"created at {format_clock(claim.created)}, has not come into service."
    )
    return Link(text, outlook=UNKNOWN)


def _doubt_about_size(
    pools: NodePools, pool: NodePool, pod: Pod, planned: Counter[str], is_known_to_fit: bool
) -> Link | None:
    """Return why the pool may not serve the pod after all, going by the sizes of the nodes that it has."""
    requests = pod.resources.requests
    if not is_known_to_fit and (beyond := pools.beyond_largest(pool, requests)):
        text = (
            f"may get no new node: NodePool {pool.key} admits it, "
            f"but its largest node has {format_amount(*beyond)} {beyond[0]}."
        )
        return Link(text, outlook=UNKNOWN)
    for resource, left in pools.left(pool).items():
        sizes = ((it.capacity.get(resource, 0), it.allocatable.get(resource, 0)) for it in pools.claims[pool.key])
        capacity, room = min((size for size in sizes if size[1] >= max(requests.get(resource, 0), 1)), default=(0, 1))
        if ceil((planned[resource] + requests.get(resource, 0)) / room) * capacity > left + planned[resource]:
            text = (
                f"may get no new node: what is left of the {resource} limit of NodePool {pool.key} is less than one of "
                "its nodes."
            )
            return Link(text, outlook=UNKNOWN)
    return None


def _take_place(fork: Fork, needs: PodNeeds, pool: NodePool, pod: Pod) -> Link | None:
    """Put the pod on a new node, where the next pods' spread and affinity count it, or return why there is none."""
    if not pod.spec.has_topology_rules:
        return None
    node = needs.put_trial_node(fork, pool, f"new node for {pod.key}")
    if node is None:
        return words.constrained(pool)
    fork.put_pod(replace(pod, node=node.key))
    return None
