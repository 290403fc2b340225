"""Knows whether each of a set of pending pods fits some node.

Rechecking every pod at every change cannot keep up. Here a change rechecks only the shapes that it can affect, on only
the nodes where it can. Freed room is not even looked at until it is settled: in a busy cluster it suits hundreds of
shapes, and is taken again within milliseconds. The same goes for a place that affinity or spread has freed. The
property tests hold all this against the plain recomputation.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from weakref import WeakValueDictionary

from streams.events import METRIC
from streams.fit.devices.demand import device_resources
from streams.fit.repellers import Repellers, may_select
from streams.fit.shape import Eligible, Shape, present_shape_key
from streams.fit.shape_indexes import ShapesBySize, ShapesByWitness
from streams.fit.sieve import static_rules
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.kinds.pod_rules import PodTerm
from streams.state import Change, ClusterState
from streams.state.cluster import ASSUMPTION, Assumption
from streams.state.indexes import LabelIndex, MultiMap, SelectorIndex
from streams.state.setup import Setup
from streams.state.visibility import metric_kind

# A pod's hold on a node: the pod, the node, and whether it is placed there rather than nominated.
Hold = tuple[Pod, str, bool]


def _hold(pod: object, assumption: object) -> Hold | None:
    if not isinstance(pod, Pod) or pod.finished:
        return None
    node = pod.node or (assumption.node if isinstance(assumption, Assumption) else "")
    return (pod, node, True) if node else (pod, pod.nominated, False) if pod.nominated else None


def holds_of(state: ClusterState, change: Change) -> tuple[Hold | None, Hold | None]:
    """Before and after a change to a pod or to its assumption."""
    old, new = change.old, change.new
    if change.kind == ASSUMPTION:
        pod = state.pods.get(change.key)
        return _hold(pod, old), _hold(pod, new)
    assumption = state.assumptions.get(change.key)
    return _hold(old, assumption), _hold(new, assumption)


class FitTracker:
    def __init__(self, state: ClusterState, setup: Setup, on_error: Callable[[str], None]) -> None:
        self.shape_of: dict[str, Shape] = {}
        self._state = state
        self._setup = setup
        self._on_error = on_error
        self._shapes: dict[Hashable, Shape] = {}
        self._eligible: WeakValueDictionary[Hashable, Eligible] = WeakValueDictionary()
        self._by_size = ShapesBySize(state)
        self._by_witness = ShapesByWitness(state)
        self._by_selector: SelectorIndex[Shape] = SelectorIndex()
        self._by_repeller: MultiMap[PodTerm, Shape] = MultiMap()
        self._repellers: Repellers  # made with the first shape
        self._members: LabelIndex[str] = LabelIndex()
        self._by_claim: MultiMap[str, Shape] = MultiMap()
        self._flipped: dict[Shape, None] = {}
        self._touched: dict[Shape, bool] = {}  # each with whether it is new
        # Nodes that may have become free: when last, and whether by more than a placed pod's leaving.
        self._unsettled: dict[str, tuple[int, bool]] = {}
        self._uncounted: dict[Shape, None] = {}  # they fitted nowhere, and then a pod that they count came or went
        self.unsettled_since: int | None = None

    @property
    def shapes(self) -> Iterable[Shape]:
        return self._shapes.values()

    def track(self, pod: Pod) -> Shape:
        if not self._shapes:
            self._repellers = Repellers(self._state)
        repellers = self._repellers.of(pod)
        shape = self._shapes.get(present_shape_key(pod, self._state, repellers))
        if shape is None or pod.key not in shape.members:
            self.forget(pod.key)
            shape = self.shape_of[pod.key] = shape or self._new_shape(pod, repellers)
            self._touched.setdefault(shape, not shape.members)
            shape.members[pod.key] = None
        else:  # a label that nothing reads yet may have changed
            self._members.remove(pod.key)
            if shape.pod.key == pod.key:
                shape.pod = pod
        self._members.add(pod.labels, pod.key)
        return shape

    def forget(self, key: str) -> None:
        shape = self.shape_of.pop(key, None)
        if shape is None:
            return
        del shape.members[key]
        self._members.remove(key)
        if self._touched.setdefault(shape, False) and not shape.members:
            del self._touched[shape]
        if shape.members and key == shape.pod.key:  # its claims and its nomination would go on counting as the shape's
            shape.pod = self._state.pods[next(iter(shape.members))]
        if not shape.members:
            del self._shapes[shape.key]
            self._by_size.remove(shape)
            if shape.witness is not None:
                self._by_witness.remove(shape, shape.witness)
            self._uncounted.pop(shape, None)
            self._by_selector.remove(shape)
            for term in shape.repellers:
                self._by_repeller.discard(term, shape)
            for claim in shape.pod.claims:
                self._by_claim.discard(claim, shape)
            if not self._shapes:  # with no shape, changes are not followed
                self._eligible.clear()

    def update(self, change: Change) -> None:
        """Call it once the state has the change."""
        if not self._shapes:
            return
        if change.kind in ("Pod", ASSUMPTION):
            if isinstance(change.new, Pod) and change.new.rules.anti_affinity:
                self._set_apart(self._repellers.add(change.new))
            self._pod_moved(*holds_of(self._state, change), change.time)
        elif change.kind == "Node":
            self._node_changed(change)
        elif change.kind == "DeviceClass":  # it may stand behind a resource of any pod
            for shape in list(self._shapes.values()):
                self._recheck(shape, shape.restart, ())
                self._by_size.remove(shape)
                self._by_size.add(shape)
        else:
            if change.kind == "ResourceClaim":
                self._regroup(self._state.devices.users_of(change.old, change.new))
            self._other_changed(change)

    def settle(self) -> None:
        unsettled, self._unsettled, self.unsettled_since = self._unsettled, {}, None
        for shape in list(self._uncounted):
            self._recount(shape)
        for name, (_, is_thorough) in unsettled.items():
            for shape in self._hopeful(name, is_thorough):
                self._recheck(shape, shape.retry, (name,))

    def settle_for(self, shape: Shape) -> None:
        if shape in self._uncounted:
            self._recount(shape)
        if self._unsettled and shape.witness is None:
            self._recheck(shape, shape.retry, self._unsettled)

    def has_fresh_room(self, since: int) -> bool:
        """Whether a node that was freed since then might suit a shape that fits nowhere."""
        fresh = ((name, is_thorough) for name, (time, is_thorough) in self._unsettled.items() if time >= since)
        return any(any(self._hopeful(*each)) for each in fresh)

    def has_room_for_any(self, name: str) -> bool:
        """Whether the node has room for a shape that is eligible for it. What is settled makes no difference."""
        node = self._state.nodes.get(name)
        return node is not None and any(self._by_size.with_room_on(node))

    def take_touched(self) -> dict[Shape, None]:
        """The shapes that were made or rechecked since the last call, or that gained or lost a pod."""
        touched, self._touched = self._touched, {}
        return dict.fromkeys(touched)

    def take_flipped(self) -> list[str]:
        """The pods that may have begun or ceased to fit since the last call."""
        if not self._flipped:
            return []
        flipped, self._flipped = self._flipped, {}
        return sorted(key for shape in flipped for key in shape.members)

    def relatives_of(self, pod: Pod) -> dict[Shape, None]:
        """The shapes to which the pod may matter wherever it is."""
        related = dict.fromkeys(self._by_selector.candidates(pod.labels))
        for term in pod.rules.anti_affinity:
            related.update(self._by_repeller.get(term, {}))
        for claim in pod.claims:
            related.update(self._by_claim.get(claim, {}))
        if self._may_hold_devices_unseen(pod):
            sharers = (key for named in pod.device_claims for key in self._state.devices.claim_users.get(named.key, ()))
            related.update((self.shape_of[key], None) for key in sharers if key in self.shape_of)
            if self._state.devices.has_remote_devices:
                related.update((shape, None) for shape in self._shapes.values() if "ResourceClaim" in shape.reads)
        return related

    def _may_hold_devices_unseen(self, pod: Pod) -> bool:
        """As an assumed pod does, until its claims show them."""
        return not pod.node and bool(pod.device_claims or device_resources(pod, self._state, self._setup.behaviour))

    def _set_apart(self, new_terms: list[PodTerm]) -> None:
        """A new selector may tell pods apart by a label that nothing has read so far."""
        for term in new_terms:
            candidates = sorted(self._members.candidates(term.selector))
            self._regroup(key for key in candidates if may_select(term, self._state.pods[key]))

    def _regroup(self, keys: Iterable[str]) -> None:
        """For pods that may no longer be like the others of their shape."""
        for key in keys:
            if (old := self.shape_of.get(key)) and (new := self.track(self._state.pods[key])) is not old:
                self.settle_for(new)
                self._flipped[new] = None

    def _new_shape(self, pod: Pod, repellers: frozenset[PodTerm]) -> Shape:
        shape = Shape(pod, self._state, self._setup, repellers)
        rules, nodes = pod.rules, self._state.nodes
        eligible = self._eligible.get(static_rules(pod))
        if eligible is None:
            checks_affinity = any(each.name == "NodeAffinity" for each in shape.filters)
            named = rules.node_affinity.named_nodes() if rules.node_affinity and checks_affinity else None
            candidates = nodes.values() if named is None else [nodes[name] for name in sorted(named) if name in nodes]
            eligible = self._eligible[static_rules(pod)] = Eligible(shape.filters, candidates)
        shape.eligible = eligible
        shape.search()
        self._shapes[shape.key] = shape
        self._by_size.add(shape)
        if shape.witness is not None:
            self._by_witness.add(shape, shape.witness)
        for each in shape.filters:
            for selector in each.pod_selectors():
                self._by_selector.add(selector, shape)
        for term in repellers:
            self._by_repeller.add(term, shape)
        for claim in pod.claims:
            self._by_claim.add(claim, shape)
        return shape

    def _recheck(self, shape: Shape, look: Callable[[Iterable[str]], None], at: Iterable[str]) -> None:
        """A shape that fits is confirmed. For one that does not, `look` is given `at`."""
        fitted = shape.witness is not None
        if shape.witness is not None:
            self._by_witness.remove(shape, shape.witness)
        self._touched.setdefault(shape, False)
        try:
            if fitted:
                shape.confirm()
            else:
                look(at)
        except Exception:
            shape.witness = None
            for key in shape.members:
                self._on_error(key)
        if shape.witness is not None:
            self._by_witness.add(shape, shape.witness)
        if fitted != (shape.witness is not None):
            self._flipped[shape] = None

    def _recount(self, shape: Shape) -> None:
        self._uncounted.pop(shape, None)
        self._recheck(shape, shape.reconsider, _counting_pods(shape))

    def _note_freed(self, name: str, time: int, is_thorough: bool) -> None:
        self._unsettled[name] = (time, is_thorough or self._unsettled.get(name, (time, False))[1])
        if self.unsettled_since is None:
            self.unsettled_since = time

    def _pod_moved(self, before: Hold | None, after: Hold | None, time: int) -> None:
        if before and after and before[1:] == after[1:] and _looks_the_same(before[0], after[0]):
            return
        if before and not (before[2] and after and after[1:] == before[1:] and _takes_as_much(before[0], after[0])):
            self._note_freed(before[1], time, is_thorough=not before[2] or self._may_hold_devices_unseen(before[0]))
        for pod, node, is_placed in filter(None, (before, after)):
            related = self.relatives_of(pod) if is_placed else {}
            related.update(dict.fromkeys(self._by_witness.at_risk_on(node)))
            for shape in related:
                if shape.blocked and shape.counts_pods:
                    self._uncounted[shape] = None
                    if self.unsettled_since is None:
                        self.unsettled_since = time
                elif shape.blocked or shape.witness is not None:
                    self._recount(shape)

    def _hopeful(self, name: str, is_thorough: bool) -> Iterator[Shape]:
        node = self._state.nodes.get(name)
        if node is None:
            return
        for shape in self._by_size.with_room_on(node):
            if shape.witness is None and not shape.is_walled and (is_thorough or not shape.is_blocked_from_afar(name)):
                yield shape

    def _node_changed(self, change: Change) -> None:
        old, new = change.old, self._state.nodes.get(change.key)
        for eligible in list(self._eligible.values()):
            eligible.update(change.key, new)
        self._note_freed(change.key, change.time, is_thorough=True)
        # Labels and taints decide which domain a node's pods are in, and whether the domain counts.
        redraws_domains = not (isinstance(old, Node) and new and (old.labels, old.taints) == (new.labels, new.taints))
        for shape in list(self._shapes.values()):
            if shape.witness == change.key or (redraws_domains and (shape.blocked or shape.witness is not None)):
                self._recount(shape)

    def _nodes_with_changed_devices(self, change: Change, users: list[str]) -> set[str] | None:
        """None where the change is not to devices, or may matter on any node."""
        devices, assumptions = self._state.devices, self._state.assumptions
        nodes = devices.nodes_reached(change.old, change.new)
        # An assumed pod that is taken to hold a device may now be taken to hold another.
        if not nodes or (assumptions and devices.has_remote_devices):
            return None
        return nodes | {assumptions[key].node for key in users if key in assumptions}

    def _other_changed(self, change: Change) -> None:
        kind = metric_kind(change.key) if change.kind == METRIC else change.kind
        users = self._state.devices.users_of(change.old, change.new)
        nodes = self._nodes_with_changed_devices(change, users)
        for shape in list(self._shapes.values()):
            if kind in shape.reads:
                deciding = shape.filters if shape.witness is not None else shape.blockers
                if concerned := [each.name for each in deciding if kind in each.reads and each.concerns(change)]:
                    if nodes and not shape.is_walled and shape.pod.key not in users:
                        self._recheck(shape, shape.retry, nodes)
                    else:
                        self._recheck(shape, shape.reconsider, concerned)


def _counting_pods(shape: Shape) -> list[str]:
    return [each.name for each in shape.filters if "Pod" in each.reads]


def _takes_as_much(old: Pod, new: Pod) -> bool:
    return old.footprint is new.footprint and old.claims == new.claims and old.disks == new.disks


def _looks_the_same(old: Pod, new: Pod) -> bool:
    alike = old.identity is new.identity and old.rules is new.rules and old.terminating == new.terminating
    return alike and _takes_as_much(old, new)
