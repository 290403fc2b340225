"""Gives every node with every reason, and says where the answer cannot be trusted."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from streams.events import METRIC
from streams.fit import Filters, Subject, filters_for, kinds_read
from streams.fit.devices.allocation import release
from streams.fit.filter import Filter
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.state import ClusterState
from streams.state.setup import Setup
from streams.state.visibility import Visibility
from streams.verdicts import FITS, NO_FIT, UNKNOWN, Doubt, NodeVerdict, Reason, Verdict

_BLIND_SPOT = "BlindSpot"


@contextmanager
def lifted(pod: Pod, state: ClusterState, setup: Setup) -> Iterator[Subject]:
    """The pod as it was before it had a node and devices, in a state that does not hold it."""
    is_placed = bool(state.node_of(pod))
    claims = release(pod, state) if is_placed else {}
    with state.without("Pod", *([pod.key] if is_placed else [])), state.supposing("ResourceClaim", claims):
        yield Subject(replace(pod, node="", finished=False), state, setup)


class Judge:
    """Gives one pod's verdict for each node, with doubts where a filter reads a kind that cannot be seen."""

    def __init__(self, subject: Subject, visibility: Visibility, doubts: Iterable[Reason] = ()) -> None:
        """`doubts` hold for every node, whatever the filters say."""
        self._visibility = visibility
        self._filters: Filters = filters_for(subject)
        blind = {kind: why for kind in sorted(kinds_read(self._filters)) if (why := visibility.why_blind(kind))}
        self._unsure = {each.name for each in self._filters if not blind.keys().isdisjoint(each.reads)}
        self._unsure |= {
            each.name
            for each in self._filters
            if not each.static and not each.local and visibility.partial & set(each.reads)
        }
        self._general = tuple(doubts)
        self.blind_spots = tuple(
            Reason(
                _BLIND_SPOT, f"{kind} cannot be seen: {why}", doubt="no-metrics" if kind.startswith(METRIC) else "blind"
            )
            for kind, why in blind.items()
        )
        walled = any(each.may_doubt and each.objects_everywhere for each in self._filters)
        self.is_unsure_everywhere = bool(self._general or self.blind_spots or walled)

    def verdict_for(self, node: Node) -> NodeVerdict:
        reasons: list[Reason] = []
        is_refused = False
        for each in self._filters:
            for obstacle in each.obstacles(node):
                reason = each.describe(obstacle, node)
                if each.name in self._unsure or each.excusing_kinds or self._general:
                    reason = self._with_doubt(reason, each, obstacle, node)
                reasons.append(reason)
                is_refused |= reason.doubt is None
        if is_refused:
            return NodeVerdict(node.key, NO_FIT, tuple(reasons))
        reasons += [reason for reason in (*self._general, *self.blind_spots) if reason not in reasons]
        if self._visibility.may_hide_pods(node.key):
            reasons.append(Reason(_BLIND_SPOT, "may hold pods that the files do not show", doubt="blind"))
        return NodeVerdict(node.key, UNKNOWN if reasons else FITS, tuple(reasons))

    def overall(self, nodes: Iterable[NodeVerdict]) -> Verdict:
        """Stops at the first node that fits."""
        unsure = bool(self._general or self._visibility.why_blind("Node")) or "Node" in self._visibility.partial
        for node in nodes:
            if node.verdict == FITS:
                return FITS
            unsure |= node.verdict == UNKNOWN
        return UNKNOWN if unsure else NO_FIT

    def _with_doubt(self, reason: Reason, plugin: Filter[Any], obstacle: object, node: Node) -> Reason:
        unseen = self._visibility.first_unseen(plugin.excusing_kinds)
        if unseen and plugin.is_excusable(obstacle, node):
            return replace(reason, message=f"{reason.message}, unless a {unseen} provides it", doubt="blind")
        if self._general or plugin.name in self._unsure:
            return replace(reason, doubt=reason.doubt or self._doubt())
        return reason

    def _doubt(self) -> Doubt:
        return next((reason.doubt for reason in (*self._general, *self.blind_spots) if reason.doubt), "blind")
