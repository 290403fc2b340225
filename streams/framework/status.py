"""The filters' answer for a pod on a node, and whether it is certain. Nothing else decides that.

A node is `no-fit` only for an obstacle that is certain, and `fits` only if nothing unseen could be in the way.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from streams.api.node import Node
from streams.api.pod import Pod
from streams.cache.cluster import ClusterState
from streams.events import METRIC
from streams.framework.messages import message_of
from streams.plugins.inter_pod_affinity import InterPodAffinity
from streams.plugins.interface import CycleState, Filter
from streams.plugins.unmodelled import unmodelled_in
from streams.verdicts import FITS, NO_FIT, UNKNOWN, NodeVerdict, Reason, Verdict

_BLIND_SPOT = "BlindSpot"


def doubts_about_pod(pod: Pod, cluster: ClusterState, *, was_bound: bool = False) -> list[Reason]:
    """Return why no filter's answer for the pod can be trusted, if that is so."""
    if pod.key in cluster.failed:
        return [Reason("Error", "the pod could not be read or judged", doubt="error")]
    if unmodelled := unmodelled_in(pod, cluster.setup.behaviour):
        return [Reason("Unmodelled", unmodelled[0], doubt="unmodelled")]
    if not (was_bound or pod.node or cluster.setup.judges(pod.spec.scheduler)):
        message = f"the pod is for {pod.spec.scheduler}, whose rules are not known (see --scheduler-name)"
        return [Reason("OtherScheduler", message, doubt="other-scheduler")]
    return []


class Doubts:
    """What the watches and the model leave open about one pod, whose filters read these kinds."""

    def __init__(self, state: CycleState, reads: Collection[str], *, was_bound: bool) -> None:
        self._state = state
        self._reads = reads
        self._watches = watches = state.cluster.watches
        self.about_pod = doubts_about_pod(state.pod, state.cluster, was_bound=was_bound)
        self.blind_kinds = {kind: why for kind in sorted(reads) if (why := watches.why_blind(kind))}
        self.on_every_node = self.about_pod + [
            Reason(
                _BLIND_SPOT, f"{kind} cannot be seen: {why}", doubt="no-metrics" if kind.startswith(METRIC) else "blind"
            )
            for kind, why in self.blind_kinds.items()
        ]

    def sees_all_of(self, plugin: Filter[Any]) -> bool:
        """Return whether every object that the plugin reads can be seen."""
        return self._watches.first_unseen(("Pod", "Node", *plugin.reads, *plugin.excusing_kinds)) is None

    def is_certain(self, plugin: Filter[Any], obstacle: object, node: Node) -> bool:
        """Return whether the scheduler would surely meet this obstacle."""
        if self._is_hidden_from(plugin, obstacle) or self._unseen_provider(plugin, obstacle, node):
            return False
        return not plugin.may_doubt or plugin.describe(obstacle, node).doubt is None

    def describe(self, plugin: Filter[Any], obstacle: object, node: Node) -> Reason:
        """Return the obstacle in words, with its doubt if it is not certain."""
        reason = plugin.describe(obstacle, node)
        if unseen := self._unseen_provider(plugin, obstacle, node):
            return replace(reason, message=f"{reason.message}, unless a {unseen} provides it", doubt="blind")
        if reason.doubt is None and self._is_hidden_from(plugin, obstacle):
            return replace(reason, doubt=self.on_every_node[0].doubt if self.on_every_node else "blind")
        return reason

    def about_fit(self, node: Node) -> list[Reason]:
        """Return why the pod may not fit a node that no filter surely rejects."""
        watches, pod = self._watches, self._state.pod
        hidden = "cannot be listed" if watches.is_live else "the files do not show"
        if watches.may_hide_pods(node.key):
            message = f"the node may hold pods that {hidden}"
        elif unseen := watches.partial.intersection(self._reads):
            spec, blamed = pod.spec, message_of(pod, self._state.cluster).unschedulable_plugins
            if not (spec.affinity or spec.anti_affinity or spec.spread or InterPodAffinity.name in blamed):
                unseen -= {"Pod", "Node"}
            message = f"{min(unseen)} objects that {hidden} may be in the way" if unseen else ""
        else:
            message = ""
        return [*self.on_every_node, Reason(_BLIND_SPOT, message, doubt="blind")] if message else self.on_every_node

    def _is_hidden_from(self, plugin: Filter[Any], obstacle: object) -> bool:
        """Return whether something that cannot be seen may take the obstacle away."""
        if self.about_pod or (self.blind_kinds and not self.blind_kinds.keys().isdisjoint(plugin.reads)):
            return True
        if not (self._watches.partial and plugin.more_objects_may_lift(obstacle)):
            return False
        unseen = self._watches.partial.intersection(plugin.reads)
        return bool(unseen if plugin.is_cross_node else unseen - {"Pod", "Node"})

    def _unseen_provider(self, plugin: Filter[Any], obstacle: object, node: Node) -> str | None:
        """Return the kind of an unseen object that may provide what the node lacks."""
        unseen = self._watches.first_unseen(plugin.excusing_kinds) if plugin.excusing_kinds else None
        return unseen if unseen and plugin.is_excusable(obstacle, node) else None


class Status:
    """The answer of all filters for one node. Its reasons are built when asked for, from the cluster as it is then."""

    def __init__(self, node: Node, filters: Sequence[Filter[Any]], doubts: Doubts) -> None:
        self.node = node
        self._doubts = doubts
        self._obstacles = [(plugin, obstacle) for plugin in filters for obstacle in plugin.obstacles(node)]
        self.verdict: Verdict
        if any(self.certain_obstacles()):
            self.verdict = NO_FIT
        else:
            self.verdict = UNKNOWN if self._obstacles or doubts.about_fit(node) else FITS

    def certain_obstacles(self) -> Iterator[tuple[Filter[Any], Any]]:
        """Yield each obstacle that the scheduler would surely meet, with the plugin that finds it."""
        return (found for found in self._obstacles if self._doubts.is_certain(*found, self.node))

    @property
    def reasons(self) -> tuple[Reason, ...]:
        """Every obstacle in words. For an unknown verdict, the doubts follow."""
        reasons = [self._doubts.describe(plugin, obstacle, self.node) for plugin, obstacle in self._obstacles]
        if self.verdict == UNKNOWN:
            reasons += [doubt for doubt in self._doubts.about_fit(self.node) if doubt not in reasons]
        return tuple(reasons)

    @property
    def doubt(self) -> str | None:
        """Why the verdict is unknown, if it is."""
        return self.reasons[-1].message if self.verdict == UNKNOWN else None

    def described(self) -> NodeVerdict:
        return NodeVerdict(self.node.key, self.verdict, self.reasons)
