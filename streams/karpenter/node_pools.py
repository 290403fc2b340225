"""The NodePools as they are now: which admit a pod, what is left of their limits, and what their nodes are like."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property
from statistics import median_low

from streams.cache.changes import Change
from streams.cache.cluster import ClusterState
from streams.karpenter.admission import PodNeeds
from streams.karpenter.api import NODE_CLAIM, NODE_POOL, NodeClaim, NodePool

_NODES = "nodes"  # as a key of the limits
_ALWAYS_TAKEN = ("cpu", "memory", _NODES)  # by any instance type


class NodePools:
    """The pools of one state of the cluster, in the order in which Karpenter tries them."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        pools = (pool for pool in cluster.table(NODE_POOL).values() if not (pool.is_static or pool.terminating))
        self.all = sorted(pools, key=lambda pool: (pool.weight, pool.key), reverse=True)
        self.claims: dict[str, list[NodeClaim]] = defaultdict(list)  # by pool
        for _, claim in sorted(cluster.table(NODE_CLAIM).items()):
            if not claim.terminating:
                self.claims[claim.pool].append(claim)
        self._left: dict[str, dict[str, int]] = {}
        self._largest: dict[tuple[str, str], NodeClaim | None] = {}
        self._usual: dict[str, int | None] = {}

    @property
    def are_seen(self) -> bool:
        return self._cluster.watches.first_unseen([NODE_POOL.name]) is None

    def admitting(self, needs: PodNeeds) -> list[NodePool]:
        return [pool for pool in self.all if not pool.fault and needs.is_admitted_by(pool)]

    def left(self, pool: NodePool) -> dict[str, int]:
        """Return what is left of each of the pool's limits."""
        if pool.key not in self._left:
            in_use = Counter(pool.in_use)
            if self._cluster.watches.first_unseen([NODE_CLAIM.name]) is None:  # the status lags behind the claims
                in_use = Counter({_NODES: len(self.claims[pool.key])})
                for claim in self.claims[pool.key]:
                    in_use.update(claim.capacity)
            self._left[pool.key] = {resource: limit - in_use[resource] for resource, limit in pool.limits.items()}
        return self._left[pool.key]

    def take(self, pool: NodePool, requests: Mapping[str, int]) -> None:
        """Count these requests against the pool's limits, as the least that nodes for them would take."""
        left = self.left(pool)
        for resource in left.keys() & requests.keys():
            left[resource] -= requests[resource]

    def exhausted_limit(self, pool: NodePool, requests: Mapping[str, int]) -> str | None:
        """Return a limit that certainly leaves no room for a node with these requests."""
        short = (
            resource
            for resource, left in self.left(pool).items()
            if left < max(requests.get(resource, 0), resource in _ALWAYS_TAKEN)
        )
        return next(short, None)

    def tight_limit(self, pool: NodePool) -> str | None:
        """Return a limit that may leave no room for any instance type, going by the pool's largest node."""
        for resource, left in sorted(self.left(pool).items(), key=lambda pair: pair[1] / (pool.limits[pair[0]] or 1)):
            largest = self.largest(pool, resource)
            if resource != _NODES and (largest is None or left < largest.capacity.get(resource, 0)):
                return resource
        return None

    def largest(self, pool: NodePool, resource: str) -> NodeClaim | None:
        """Return the pool's launched claim that has the most of a resource."""
        if (pool.key, resource) not in self._largest:
            launched = (claim for claim in self.claims[pool.key] if claim.allocatable)
            self._largest[pool.key, resource] = max(
                launched, key=lambda it: it.allocatable.get(resource, 0), default=None
            )
        return self._largest[pool.key, resource]

    def beyond_largest(self, pool: NodePool, requests: Mapping[str, int]) -> tuple[str, int] | None:
        """Return a resource of which no node of the pool has that much, with the most that one has."""
        for resource, amount in requests.items():
            largest = self.largest(pool, resource)
            if largest and amount > largest.allocatable.get(resource, 0):
                return resource, largest.allocatable.get(resource, 0)
        return None

    def unfinished_claim(self, pool: str, before: int) -> NodeClaim | None:
        """Return a claim from before that time which is not initialized, unless a later one of the pool is."""
        claims = self.claims[pool]
        last_good = max((claim.created for claim in claims if not claim.next_step), default=0)
        return next((claim for claim in claims if claim.next_step and last_good < claim.created <= before), None)

    def usual_startup(self, pool: str) -> int | None:
        """Return the median time that the pool's nodes took from their claim to being initialized."""
        if pool not in self._usual:
            times = [
                claim.initialized - claim.created for claim in self.claims[pool] if claim.initialized and claim.created
            ]
            self._usual[pool] = median_low(times) if times else None
        return self._usual[pool]

    def loosened_at(self, pool: NodePool) -> int:
        """Return when the pool was created, became Ready, or lost a rule or a limit. Zero if that was not seen."""
        return self._loosenings.get(pool.key, 0)

    @cached_property
    def changes(self) -> list[Change]:
        """The creations, edits and deletions of pools that were seen, newest first."""
        return [change for change in self._cluster.changes.since(0, [NODE_POOL.name]) if not change.is_first_sight]

    @cached_property
    def _loosenings(self) -> dict[str, int]:
        return {change.key: change.time for change in reversed(self.changes) if _is_loosening(change.old, change.new)}


def _is_loosening(old: object, new: object) -> bool:
    if not (isinstance(old, NodePool) and isinstance(new, NodePool)):
        return old is None
    has_lost_rule = not ({*old.requirements} <= {*new.requirements} and {*old.taints} <= {*new.taints})
    return has_lost_rule or old.limits != new.limits or bool(old.fault and not new.fault)
