"""Steps back through the latest changes to find the one since which a pod has fitted without a break."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain

from streams.fit import Filters, Subject, filters_for, first_objector
from streams.fit.shape import Shape
from streams.fit.tracker import FitTracker, holds_of
from streams.kinds.pod import Pod
from streams.kinds.registry import NO_BEARING_ON_FIT
from streams.state import Change, ClusterState
from streams.state.cluster import ASSUMPTION
from streams.state.setup import Setup


class _Trail:
    """Pods that were alike at every step so far, and a node that they fitted."""

    def __init__(self, pod: Pod, shape: Shape | None, witness: str) -> None:
        self.pod = pod
        self.shape = shape  # None once the pod has been taken back to an earlier version of itself
        self.witness = witness
        self.counts_pods = shape is None or shape.counts_pods
        self.keys: list[str] = []

    def drop(self, key: str, state: ClusterState) -> None:
        self.keys.remove(key)
        if self.keys and key == self.pod.key:
            self.pod = state.pods[self.keys[0]]


def nodes_touched(change: Change) -> list[str]:
    if change.kind in ("Pod", ASSUMPTION):
        records = (change.old, change.new)
        return [
            name for each in records for name in (getattr(each, "node", ""), getattr(each, "nominated", "")) if name
        ]
    return [change.key] if change.kind == "Node" else []


def _pods_altered(change: Change, state: ClusterState) -> list[str]:
    return [change.key] if change.kind in ("Pod", ASSUMPTION) else state.devices.users_of(change.old, change.new)


def beginnings(
    tracker: FitTracker,
    state: ClusterState,
    setup: Setup,
    keys: Iterable[str],
    since: int,
    is_followed: Callable[[str], bool],
) -> dict[str, Change]:
    """For pods that were not known to fit until now.

    So any node that they fitted earlier is one that was touched, unless they count pods on other nodes.
    """
    by_shape: dict[Shape, _Trail] = {}
    for key in keys:
        shape = tracker.shape_of[key]
        by_shape.setdefault(shape, _Trail(state.pods[key], shape, shape.witness or "")).keys.append(key)
    trails, found = list(by_shape.values()), {}
    trail_of = {key: trail for trail in trails for key in trail.keys}
    touched = {name for change in state.recent if change.time >= since for name in nodes_touched(change)}
    touched.update(assumption.node for assumption in state.assumptions.values())
    with closing(state.step_back(since)) as undone:
        for change in undone:
            if change.kind in NO_BEARING_ON_FIT:
                continue
            affected = trails
            for key in _pods_altered(change, state):
                if own := trail_of.pop(key, None):
                    own.drop(key, state)
                    if is_followed(key):
                        trail_of[key] = _Trail(state.pods[key], None, own.witness)
                        trail_of[key].keys.append(key)
                        trails.append(trail_of[key])
                        touched.add(own.witness)
                    else:
                        found[key] = change
            if change.kind in ("Pod", ASSUMPTION):
                holds = [hold for hold in holds_of(state, change) if hold]
                related = {shape for pod, _, _ in holds for shape in tracker.relatives_of(pod)}
                nodes = [node for _, node, _ in holds]
                affected = [
                    each for each in trails if each.shape is None or each.shape in related or each.witness in nodes
                ]
            for trail in affected:
                if trail.keys and not _still_fits(trail, touched, state, setup):
                    for key in trail.keys:
                        found[key] = change
                        del trail_of[key]
                    trail.keys = []
            if not trail_of:
                break
            if affected:
                trails = [trail for trail in trails if trail.keys]
    return found


def _still_fits(trail: _Trail, touched: set[str], state: ClusterState, setup: Setup) -> bool:
    filters = filters_for(Subject(trail.pod, state, setup))
    for name in chain([trail.witness], _not_ruled_out(filters, state) if trail.counts_pods else touched):
        node = state.nodes.get(name)
        if node and (trail.shape is None or trail.shape.has_room(node)) and not first_objector(filters, node):
            trail.witness = name
            return True
    return False


def _not_ruled_out(filters: Filters, state: ClusterState) -> Iterator[str]:
    if not any(each.objects_everywhere for each in filters):
        names = set(state.nodes)
        for each in filters:
            names = each.may_pass(names)
        yield from names
