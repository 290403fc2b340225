"""Works out whether Karpenter is starting a node for a pod, will start one, or why it will not.

Karpenter's own Event is up to five minutes old, and says "exceed limits" of every full pool, even one that the pod
could never use. So it is believed only about a pool that admits the pod, and only for what no object shows.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Final, NamedTuple

from msgspec.structs import replace

from streams.api.lease import Lease
from streams.api.pod import Pod, belongs_to_its_node
from streams.autoscalers.scale_up import DECISION_TIME, ScaleUp, rejected_since
from streams.cache.cluster import ClusterState
from streams.cache.node_info import POD_SLOTS
from streams.framework.daemon_sets import runs_on, total_requests
from streams.framework.signature import pod_signature
from streams.karpenter import words
from streams.karpenter.admission import Need, PodNeeds, with_aliases
from streams.karpenter.api import KARPENTER_LEASE, NODE_CLAIM, NodeClaim, NodePool
from streams.karpenter.messages import Failure, failures_in, nominated_names
from streams.karpenter.new_nodes import STARTUP_LIMIT, NewNode, NewNodes, last_word
from streams.karpenter.node_pools import NodePools
from streams.projections.recent_events import RecentEvents
from streams.timestamps import MINUTE, SECOND, time_or

OUTAGE_TIME: Final = 60 * SECOND
_CAPACITY_BACKOFF = 3 * MINUTE  # for which a provider leaves out an instance type that the cloud has run out of
_SETTLING = 10 * SECOND  # by when the pods that a node came for are on it


class _Admission(NamedTuple):
    """What holds for all pods of one signature."""

    pools: list[NodePool]  # that could start a node which the pod fits
    refusal: ScaleUp | None = None


class Provisioner:
    """Karpenter's answers for one state of the cluster, which must not change while it is in use."""

    def __init__(
        self, cluster: ClusterState, recent_events: RecentEvents, now: int, excluded: Sequence[Need] = ()
    ) -> None:
        """Prepare to answer. `excluded` keeps every pod off some new nodes, such as those of a zone that is lost."""
        self._excluded = excluded
        self._cluster = cluster
        self._events = recent_events
        self._now = now
        self._new_nodes = NewNodes(cluster, recent_events, now)
        self._admissions: dict[Hashable, _Admission] = {}
        self._starting: dict[str, ScaleUp] = {}
        self._too_small: dict[Hashable, list[tuple[NodeClaim, str]]] = {}  # by requests and pools

    def scale_up(self, pod: Pod) -> ScaleUp | None:
        """Return the answer for a pod that fits no node in service, or None if Karpenter has nothing to do with it."""
        new = self._new_nodes.node_for(pod)
        if belongs_to_its_node(pod):
            return self._on_its_way(new) if new else None
        pools, refusal = self._admission(pod)
        if too_small := self._came_too_small(pod, pools, new):
            return too_small
        # A node that has registered needs Karpenter no more.
        if new and ((new.claim is None or new.claim.node) or not self._down):
            return self._on_its_way(new)
        if not pools:
            return refusal
        obstacles = [self._obstacle(pod, pool) for pool in pools]
        if None not in obstacles:
            return min(filter(None, obstacles), key=lambda obstacle: obstacle.stage != "limit")
        return self._down or self._not_yet(pod, pools[obstacles.index(None)])

    @cached_property
    def pools(self) -> NodePools:
        return NodePools(self._cluster)

    def _on_its_way(self, new: NewNode) -> ScaleUp:
        if new.name not in self._starting:
            link = words.on_its_way(new, self._now, self.pools.usual_startup(new.pool))
            node = new.node.key if new.node else ""
            self._starting[new.name] = ScaleUp("starting", new.pool, link, node, ((new.name, new.created),))
        return self._starting[new.name]

    # Whether a pool admits the pod.

    def _admission(self, pod: Pod) -> _Admission:
        if pod_signature(pod) not in self._admissions:
            self._admissions[pod_signature(pod)] = self._admit(pod)
        return self._admissions[pod_signature(pod)]

    def _admit(self, pod: Pod) -> _Admission:
        cluster, pools = self._cluster, self.pools
        if not (pools.are_seen and (pools.all or pools.changes)):
            return _Admission([])
        needs = PodNeeds(pod, cluster, self._excluded)
        if needs.is_tied_to_a_node or pod.device_claims:
            return _Admission([])
        admitting = pools.admitting(needs)
        if not admitting:
            link = words.refused(pools, needs)
            return _Admission([], ScaleUp("refused", "", link) if link else None)
        if pod.spec.has_topology_rules:
            with cluster.fork() as fork:
                helpful = [pool for pool in admitting if needs.put_trial_node(fork, pool, f"new node of {pool.key}")]
            if not helpful:
                return _Admission([], ScaleUp("refused", "", words.constrained(admitting[0])))
            admitting = helpful
        return _Admission(admitting)

    # Whether a pool that admits the pod can start a node for it.

    def _obstacle(self, pod: Pod, pool: NodePool) -> ScaleUp | None:
        pools, requests, failure = self.pools, pod.resources.requests, self._failure(pod, pool)
        topic = failure.topic if failure else None
        if topic == "size":
            overhead = self._overhead(pool)
            beyond = pools.beyond_largest(pool, overhead + Counter(requests))
            # Types that exceed the limit are dropped first, so a pool that is nearly full has only small ones left.
            if beyond or not (pools.claims[pool.key] and pools.tight_limit(pool)):
                return ScaleUp("declined", pool.key, words.too_large(pool, requests, overhead, beyond))
        limit = pools.exhausted_limit(pool, requests) or (
            pools.tight_limit(pool) if topic in ("limit", "size") else None
        )
        if limit:
            return ScaleUp("limit", pool.key, words.at_limit(pool, limit, pools.left(pool)[limit]))
        if error := self._launch_errors.get(pool.key):
            return ScaleUp("limit", pool.key, words.cannot_launch(pool, error))
        return (
            ScaleUp("declined", pool.key, words.declined(pool, failure.text)) if failure and topic == "other" else None
        )

    def _failure(self, pod: Pod, pool: NodePool) -> Failure | None:
        """Return what Karpenter last said against the pool, unless the pool has been loosened since."""
        event = last_word(self._events, pod)
        if event is None or event.reason != "FailedScheduling" or event.last < self.pools.loosened_at(pool):
            return None
        failures = [failure for failure in failures_in(event.message) if failure.pool in (pool.key, "")]
        return min(failures, key=lambda failure: not failure.pool, default=None)

    def _overhead(self, pool: NodePool) -> Counter[str]:
        """Return what the DaemonSets that Karpenter expects take of each of the pool's nodes."""
        daemons = self._new_nodes.daemons
        overhead = total_requests(daemon for daemon in daemons if PodNeeds(daemon, self._cluster).is_admitted_by(pool))
        del overhead[POD_SLOTS]
        return overhead

    @cached_property
    def _launch_errors(self) -> dict[str, str]:
        """By pool, why the cloud did not launch its newest claim."""
        errors = {}
        for event in sorted(self._events.of_kind(NODE_CLAIM.name), key=attrgetter("last")):
            pool = event.subject.partition("/")[2].rpartition("-")[0]  # the claim was deleted at once
            is_superseded = any(claim.allocatable and claim.created > event.last for claim in self.pools.claims[pool])
            if self._now - event.last < _CAPACITY_BACKOFF and not is_superseded:
                errors[pool] = event.message.partition(" event: ")[2] or event.message
        for claim in self._cluster.table(NODE_CLAIM).values():
            step = claim.next_step
            if step and step.type == "Launched" and step.reason not in (None, "AwaitingReconciliation"):
                errors[claim.pool] = step.message or step.reason or ""
        return errors

    # Why it has not started one yet.

    @cached_property
    def _lease(self) -> Lease | None:
        """Karpenter's Lease, unless claims have been made without it, as after a move to a managed Karpenter."""
        leases = self._cluster.table(KARPENTER_LEASE).values()
        lease = max(leases, key=lambda lease: time_or(lease.renewed, 0), default=None)
        if lease is None or self._cluster.watches.why_blind(KARPENTER_LEASE.name):
            return None
        lapsed = time_or(lease.renewed, 0) + OUTAGE_TIME
        return None if any(claim.created > lapsed for claim in self._cluster.table(NODE_CLAIM).values()) else lease

    @cached_property
    def _down(self) -> ScaleUp | None:
        renewed = time_or(self._lease.renewed, self._now) if self._lease else self._now
        if self._lease and self._now - renewed >= OUTAGE_TIME:
            return ScaleUp("down", "", words.down(self._lease.key, renewed))
        return None

    def _not_yet(self, pod: Pod, pool: NodePool) -> ScaleUp:
        now, lease, rejected = self._now, self._lease, rejected_since(pod, self._now)
        chances = [rejected, self.pools.loosened_at(pool), time_or(lease.acquired, 0) if lease else 0]
        if now - rejected < STARTUP_LIMIT:  # other pods may just have taken the node that came for it
            chances.append(self._last_activity.get(pool.key, 0))
        has_lapsed = lease is not None and now - time_or(lease.renewed, now) > (lease.duration_seconds + 5) * SECOND
        if now - max(chances) < DECISION_TIME and not has_lapsed:
            return ScaleUp("expected", pool.key, words.expected(pool, self.pools.usual_startup(pool.key)))
        event = last_word(self._events, pod)
        names = (
            nominated_names(event.message)
            if event and event.reason == "Nominated" and event.last > max(chances)
            else ()
        )
        existing = next((name for name in names if name in self._cluster.nodes), None)
        return ScaleUp("silent", pool.key, words.silent(pool, existing, lease.key if lease and has_lapsed else None))

    @cached_property
    def _last_activity(self) -> dict[str, int]:
        """By pool, when one of its claims was last created, initialized or deleted."""
        changes = self._cluster.changes.since(self._now - DECISION_TIME, [NODE_CLAIM.name])
        times = [(change.time, change.old.pool) for change in changes if isinstance(change.old, NodeClaim)]
        times += ((max(it.created, it.initialized), it.pool) for it in self._cluster.table(NODE_CLAIM).values())
        return {pool: time for time, pool in sorted(times)}

    # Nodes that came for the pod in vain.

    @cached_property
    def _unused_claims(self) -> list[NodeClaim]:
        """The claims whose nodes are in service, and hold only the pods of DaemonSets."""
        cluster = self._cluster
        return [
            claim
            for _, claim in sorted(cluster.table(NODE_CLAIM).items())
            if 0 < claim.initialized <= self._now - _SETTLING
            and claim.node in cluster.nodes
            and all(map(belongs_to_its_node, cluster.node_info(claim.node).pods.values()))
        ]

    def _came_too_small(self, pod: Pod, pools: Sequence[NodePool], new: NewNode | None) -> ScaleUp | None:
        """Return the answer if nodes were launched with room for the pod, and DaemonSets then took that room."""
        names, created = frozenset(pool.key for pool in pools), time_or(pod.created, 0)
        if (pod.resources, names) not in self._too_small:
            self._too_small[pod.resources, names] = self._claims_too_small(pod, names)
        found = [pair for pair in self._too_small[pod.resources, names] if pair[0].created >= created]
        if not found:
            return None
        claim, resource = found[-1]
        if new and new.claim and new.claim.allocatable.get(resource, 0) > claim.allocatable[resource]:
            return None  # the next one is larger
        node = self._cluster.nodes[claim.node]
        expected = replace(node, labels=with_aliases(claim.labels))
        unexpected = {daemon.key for daemon in self._new_nodes.daemons if not runs_on(daemon, expected)}
        link = words.too_small(pod, claim, resource, self._cluster.node_info(node.key), unexpected)
        return ScaleUp("too-small", claim.pool, link, started=tuple((claim.key, claim.created) for claim, _ in found))

    def _claims_too_small(self, pod: Pod, pools: Collection[str]) -> list[tuple[NodeClaim, str]]:
        """Return the unused claims that were made for as much as the pod asks, each with the resource that it lacks."""
        return [
            (claim, resource)
            for claim in (self._unused_claims if pools else ())
            if claim.pool in pools
            and all(amount <= claim.requests.get(resource, 0) for resource, amount in pod.resources.requests.items())
            and (resource := self._taken_by_daemons(pod, claim))
        ]

    def _taken_by_daemons(self, pod: Pod, claim: NodeClaim) -> str | None:
        """Return a resource of which the claim's node has enough for the pod, but not beside its DaemonSets."""
        info = self._cluster.node_info(claim.node)
        short = [name for name, amount in pod.resources.requests.items() if amount > info.free(name)]
        would_fit = all(
            pod.resources.requests[name] <= min(info.allocatable.get(name, 0), claim.allocatable.get(name, 0))
            for name in short
        )
        return short[0] if short and would_fit else None
