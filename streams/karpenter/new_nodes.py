"""The nodes that are on their way, as they will be once they are in service, and the pods that will get their room."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Final, NamedTuple

from msgspec.structs import replace

from streams.api.event import ObjectEvent
from streams.api.node import HOSTNAME, Node
from streams.api.node_lifecycle import NODE_POOL_LABEL, is_being_removed, is_lifecycle_taint
from streams.api.pod import Pod, belongs_to_its_node, named_nodes
from streams.cache.cluster import ClusterState
from streams.framework.binding import is_queued, place_pods
from streams.framework.cycle import SchedulingCycle
from streams.framework.daemon_sets import daemon_pods, daemon_set_of, runs_on, total_requests
from streams.karpenter.admission import with_aliases
from streams.karpenter.api import NODE_CLAIM, NODE_POOL, NodeClaim
from streams.karpenter.messages import nominated_names
from streams.projections.recent_events import RecentEvents
from streams.timestamps import MINUTE, time_or

# Karpenter deletes a claim that has not registered after 15 minutes, and waits for ever for one to initialize.
STARTUP_LIMIT: Final = 10 * MINUTE


class NewNode(NamedTuple):
    name: str  # its NodeClaim's, or the node's where claims cannot be seen
    pool: str
    created: int
    claim: NodeClaim | None
    node: Node | None  # as it is now, once it exists
    in_service: Node  # without its startup taints, and without the room that its DaemonSets will take


def _is_still_closed(new: NewNode) -> bool:
    """Return whether the node has yet to open to pods.

    It does so before it is marked as initialized, or without that.
    """
    node, will_be = new.node, new.in_service
    if node is None or (new.claim and not new.claim.node):
        return True
    lacks_resource = any(amount > 0 and not node.allocatable.get(name) for name, amount in will_be.allocatable.items())
    return lacks_resource or not {*node.taints} <= {*will_be.taints}


def _rounded_down(amount: int) -> int:
    """Return the amount with only its three highest bits."""
    dropped = max(amount.bit_length() - 3, 0)
    return amount >> dropped << dropped


class NewNodes:
    """The nodes to be, in one state of the cluster."""

    def __init__(self, cluster: ClusterState, recent_events: RecentEvents, now: int) -> None:
        self._cluster = cluster
        self._events = recent_events
        self._now = now

    def node_for(self, pod: Pod) -> NewNode | None:
        """Return the node that the pod waits for."""
        if not self._by_name:
            return None
        if belongs_to_its_node(pod):
            return next(filter(None, map(self._by_name.get, named_nodes(pod))), None)
        # Karpenter knows of things that a node to be does not show yet, such as the room for a volume.
        return self._shares.get(pod.key) or self._nominated(pod)

    def _nominated(self, pod: Pod) -> NewNode | None:
        """Return the node that the pod's newest Event names. An Event is never withdrawn, so it may be long gone."""
        event = last_word(self._events, pod)
        names = nominated_names(event.message) if event and event.reason == "Nominated" else ()
        return next(filter(None, map(self._by_name.get, names)), None)

    @cached_property
    def _by_name(self) -> dict[str, NewNode]:
        """The new nodes, each under its claim's name and under its node's."""
        return {
            name: new for new in filter(_is_still_closed, self._new_nodes()) for name in (new.name, new.in_service.key)
        }

    def _new_nodes(self) -> Iterator[NewNode]:
        cluster = self._cluster
        starting = [cluster.nodes[name] for name in sorted(cluster.starting_nodes)]
        by_provider_id = {node.provider_id: node for node in starting if node.provider_id}
        claims = cluster.table(NODE_CLAIM).values()
        for claim in claims:
            if claim.next_step and claim.allocatable and not claim.terminating:
                node = cluster.nodes.get(claim.node) or by_provider_id.get(claim.provider_id)
                yield NewNode(claim.key, claim.pool, claim.created, claim, node, self._from_claim(claim, node))
        sees_claims = cluster.watches.first_unseen([NODE_CLAIM.name]) is None and bool(
            claims or cluster.table(NODE_POOL)
        )
        claimed = {claim.provider_id for claim in claims if claim.provider_id}
        for node in starting:
            pool = node.labels.get(NODE_POOL_LABEL, "")
            if not ((pool and sees_claims) or node.provider_id in claimed or is_being_removed(node)):
                yield NewNode(node.key, pool, time_or(node.created, self._now), None, node, self._from_node(node, pool))

    def _from_claim(self, claim: NodeClaim, node: Node | None) -> Node:
        node = node or Node(claim.key, claim.uid, {}, (), False, {}, "")
        lasting = [taint for taint in node.taints if not (taint in claim.startup_taints or is_lifecycle_taint(taint))]
        return self._less_daemons(
            replace(
                node,
                labels=with_aliases({HOSTNAME: claim.key} | claim.labels | node.labels),
                taints=tuple(dict.fromkeys((*claim.taints, *lasting))),
                # A device plugin reports its resource only some time after the node has registered.
                allocatable=claim.allocatable | {name: amount for name, amount in node.allocatable.items() if amount},
            )
        )

    def _from_node(self, node: Node, pool: str) -> Node:
        """Return the node as it will be.

        A startup taint may have any key, but the pool's older nodes have lost theirs.
        """
        older = self._in_service_by_pool.get(pool)
        taints = [
            taint for taint in node.taints if not is_lifecycle_taint(taint) and (not older or taint in older.taints)
        ]
        return self._less_daemons(replace(node, taints=tuple(taints)))

    @cached_property
    def _in_service_by_pool(self) -> dict[str, Node]:
        nodes = (node for name, node in sorted(self._cluster.nodes.items()) if name not in self._cluster.starting_nodes)
        return {node.labels[NODE_POOL_LABEL]: node for node in nodes if NODE_POOL_LABEL in node.labels}

    @cached_property
    def daemons(self) -> list[Pod]:
        return daemon_pods(self._cluster)

    def _less_daemons(self, node: Node) -> Node:
        there = set(map(daemon_set_of, self._cluster.node_info(node.key).pods.values()))
        coming = total_requests(daemon for daemon in self.daemons if daemon.key not in there and runs_on(daemon, node))
        return replace(node, allocatable={name: amount - coming[name] for name, amount in node.allocatable.items()})

    @cached_property
    def _shares(self) -> dict[str, NewNode]:
        """By pod, the node that has room for it once the pods that are ahead of it have theirs."""
        cluster, by_name = self._cluster, self._by_name
        # A pod counts on a node that is overdue only if no other has room.
        nodes = sorted(
            {new.name: new for new in by_name.values()}.values(),
            key=lambda new: (self._now - new.created >= STARTUP_LIMIT, new.created, new.name),
        )
        names = [new.in_service.key for new in nodes]
        pods = [pod for pod in cluster.pending.values() if is_queued(pod, cluster) and not belongs_to_its_node(pod)]
        nominated = {pod.key: new.in_service.key for pod in pods if (new := self._nominated(pod))}
        # Room only shrinks, so a node that is too full for one pod is not tried again for pods of about that size.
        untried: dict[Hashable, dict[str, None]] = defaultdict(lambda: dict.fromkeys(names))

        def first_with_room(cycle: SchedulingCycle) -> Node | None:
            size = tuple((resource, _rounded_down(amount)) for resource, amount in cycle.needs)
            candidates, full, found = untried[size], [], None
            for name in candidates:
                if not cluster.node_info(name).has_free(size):
                    full.append(name)
                elif found := next(cycle.feasible_nodes([name]), None):
                    break
            for name in full:
                del candidates[name]
            return found

        with cluster.fork() as fork:
            for new in nodes:
                fork.put_node(new.in_service)
            placed = place_pods(
                fork,
                (pod for pod in pods if pod.key in nominated),
                lambda cycle: next(cycle.feasible_nodes([nominated[cycle.pod.key]]), None),
            )
            placed |= place_pods(fork, (pod for pod in pods if pod.key not in placed), first_with_room)
        return {key: by_name[name] for key, name in placed.items()}


def last_word(recent_events: RecentEvents, pod: Pod) -> ObjectEvent | None:
    """Return Karpenter's newest Event about the pod."""
    return next((it for it in recent_events.about("Pod", pod) if it.reason in ("Nominated", "FailedScheduling")), None)
