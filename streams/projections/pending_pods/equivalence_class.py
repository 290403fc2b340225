"""Pods that the filters cannot tell apart, and what is known of where they fit."""

from collections.abc import Iterable
from typing import Any

from streams.api.pod import Pod
from streams.api.pod.spec import PodTerm
from streams.cache.cluster import ClusterState
from streams.framework.cycle import SchedulingCycle
from streams.framework.registry import FILTERS
from streams.framework.signature import current_signature
from streams.framework.status import Doubts
from streams.plugins.inter_pod_affinity import InterPodAffinity
from streams.plugins.interface import Filter
from streams.plugins.node_resources_fit import NodeResourcesFit
from streams.plugins.pod_topology_spread import PodTopologySpread
from streams.verdicts import FITS, NO_FIT, Verdict

_LOCAL = frozenset(plugin.name for plugin in FILTERS if plugin.local)
_BY_ROOM_OR_COUNT = (NodeResourcesFit, InterPodAffinity, PodTopologySpread)


class EquivalenceClass:
    """The pending pods that are scheduled alike.

    It holds a feasible node, or else the plugin that rejects each node with room.
    """

    def __init__(self, pod: Pod, cluster: ClusterState, existing_terms: frozenset[PodTerm]) -> None:
        self.pod = pod  # one of the members, which stands for all
        self.key = current_signature(pod, cluster, existing_terms)
        self.existing_terms = existing_terms  # other pods' anti-affinity terms that select it
        self.counts_pods = bool(existing_terms or pod.spec.affinity or pod.spec.anti_affinity or pod.spec.spread)
        self.members: dict[str, None] = {}
        self.feasible_node: str | None = None
        self.rejected: dict[str, set[str]] = {}  # nodes by the name of the first plugin that rejects them
        self.rejected_in_prefilter = False  # its one plugin rejects any node that there could be, so none is listed
        self._cluster = cluster
        self.eligible = self.prepare().eligible_nodes()

    def prepare(self) -> SchedulingCycle:
        """Start a scheduling cycle for the cluster as it is now, and return it."""
        self.cycle = cycle = SchedulingCycle(self.pod, self._cluster)
        self.filters, self.reads, self.needs = cycle.filters, cycle.reads, cycle.needs
        return cycle

    def certain_verdict(self) -> Verdict | None:
        """Return the verdict of its pods, once it is settled, or None where it would take a look at the nodes."""
        doubts = Doubts(self.cycle.state, self.reads, was_bound=False)
        if doubts.about_pod or not all(map(doubts.sees_all_of, self.filters)):
            return None
        if self.feasible_node is not None:
            return FITS
        return None if any(plugin.may_doubt for plugin in self.unschedulable_plugins) else NO_FIT

    def watched_since(self) -> int | None:
        """Return since when every watch that its verdict depends on has been in view. None while one is blind."""
        clear = self._cluster.watches.clear_since(self.prepare().reads)
        claims_clear = self._cluster.watches.clear_since(("PersistentVolumeClaim",))
        if clear is None or (claims_clear is not None and claims_clear <= clear):
            return clear
        # An assumed pod may be holding the room unseen.
        return claims_clear if any(pod.claims for pod in self._cluster.pending.values()) else clear

    @property
    def unschedulable_plugins(self) -> list[Filter[Any]]:
        return [plugin for plugin in self.filters if plugin.name in self.rejected] if self.rejected else []

    @property
    def needs_only_room(self) -> bool:
        """Whether a pod that it does not count can keep it off a node only by taking the room."""
        return all(
            isinstance(plugin, _BY_ROOM_OR_COUNT) for plugin in self.filters if plugin.local or "Pod" in plugin.reads
        )

    def has_room(self, node: str) -> bool:
        """Return whether the node is eligible and has the resources free. Nominated pods and pod slots are left out."""
        return node in self.eligible.names and self._cluster.node_infos[node].has_free(self.needs)

    def is_rejected_by_cross_node_plugin(self, name: str) -> bool:
        """Return whether the node was rejected by a plugin that counts pods on other nodes too."""
        for plugin, rejected in self.rejected.items():
            if name in rejected:
                return plugin not in _LOCAL
        return False

    def search(self) -> None:
        """Look for a feasible node among all eligible ones."""
        self.feasible_node, self.rejected, self.rejected_in_prefilter = None, {}, False
        names = self.eligible.names
        for plugin in self.prepare().filters:
            if plugin.rejects_every_node:
                self.rejected, self.rejected_in_prefilter = {plugin.name: set()}, True
                return
            if len(candidates := plugin.pre_filter(names)) < len(names):
                self.rejected[plugin.name], names = names - candidates, candidates
        self._try(names, self.cycle)

    def restart(self, _names: Iterable[str]) -> None:
        """Search anew for an unschedulable class, since what it needs of a node has changed."""
        self.search()

    def retry(self, names: Iterable[str]) -> None:
        """Try an unschedulable class again on nodes that may have become free."""
        if not self.rejected_in_prefilter:
            names = set(names)
            self.rejected = {
                plugin: rejected for plugin, rejected in self.rejected.items() if _without(rejected, names)
            }
            self._try(names, None)

    def reconsider(self, plugins: Iterable[str]) -> None:
        """Try an unschedulable class again where these plugins rejected it, since what they read has changed."""
        names = self.rejected.keys() & plugins
        affected = [plugin for plugin in self.prepare().filters if plugin.name in names] if names else []
        if not self.rejected_in_prefilter:
            self.retry([name for plugin in affected for name in plugin.pre_filter(self.rejected[plugin.name])])
        elif not all(plugin.rejects_every_node for plugin in affected):
            self.search()

    def confirm(self) -> None:
        """Check that a schedulable class still fits."""
        name = self.feasible_node or ""
        if not self.has_room(name) or self.prepare().run_filter_plugins(self._cluster.nodes[name]):
            self.search()

    def _try(self, names: Iterable[str], cycle: SchedulingCycle | None) -> None:
        """Look for a feasible node among these, and list each that has room under the plugin that rejects it."""
        for name in filter(self.has_room, names):
            cycle = cycle or self.prepare()
            plugin = cycle.run_filter_plugins(self._cluster.nodes[name])
            if plugin is None:
                self.feasible_node, self.rejected = name, {}
                return
            if not isinstance(plugin, NodeResourcesFit):
                self.rejected.setdefault(plugin.name, set()).add(name)


def _without(rejected: set[str], names: set[str]) -> set[str]:
    rejected -= names
    return rejected
