"""Knows whether each of a set of pending pods fits some node.

Rechecking every pod at every change cannot keep up. Here a change rechecks only the classes that it can affect, on only
the nodes where it can. Freed room is not even looked at until it is settled: in a busy cluster it suits hundreds of
classes, and is taken again within milliseconds. The same goes for a place that affinity or spread has freed. The
property tests hold all this against the plain recomputation.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator

from streams.api.node import Node
from streams.api.pod import Pod
from streams.api.pod.spec import PodTerm
from streams.api.storage.persistent_volume import Volume
from streams.api.storage.persistent_volume_claim import Claim
from streams.cache.changes import ASSUMED_POD, AssumedPod, Change
from streams.cache.cluster import ClusterState
from streams.cache.indexes import LabelIndex, MultiMap, SelectorIndex
from streams.framework.hints import may_hold_unwritten_devices, may_select
from streams.framework.signature import current_signature
from streams.projections.pending_pods.anti_affinity_terms import ExistingAntiAffinityTerms
from streams.projections.pending_pods.equivalence_class import EquivalenceClass
from streams.projections.pending_pods.indexes import ClassesByFeasibleNode, ClassesByRequests

# A pod's hold on a node: the pod, the node, and whether it is placed there rather than nominated.
PodOnNode = tuple[Pod, str, bool]


def _pod_on_node(pod: object, assumed: object) -> PodOnNode | None:
    if not isinstance(pod, Pod) or pod.finished:
        return None
    node = pod.node or (assumed.node if isinstance(assumed, AssumedPod) else "")
    return (pod, node, True) if node else (pod, pod.nominated, False) if pod.nominated else None


def placements_of(cluster: ClusterState, change: Change) -> tuple[PodOnNode | None, PodOnNode | None]:
    """Return where a pod was counted before a change, and where it is after."""
    old, new = change.old, change.new
    if change.kind == ASSUMED_POD:
        pod = cluster.pods.get(change.key)
        return _pod_on_node(pod, old), _pod_on_node(pod, new)
    assumed = cluster.assumed_pods.get(change.key)
    return _pod_on_node(old, assumed), _pod_on_node(new, assumed)


def claim_users(cluster: ClusterState, change: Change) -> list[str]:
    """Return the pods that use the changed claim, or a claim of the changed pod or volume."""
    record = change.new or change.old
    if isinstance(record, Pod):
        if not (record.claims or record.device_claims):
            return []
        sharers = [key for named in record.device_claims for key in cluster.devices.claim_users.get(named.key, ())]
        return sorted({*sharers, *(key for claim in record.claims for key in cluster.claim_users.get(claim, ()))})
    claims = [change.key] if isinstance(record, Claim) else []
    if isinstance(record, Volume):
        claims += cluster.bound_claims.get(change.key, ())
        claims += (volume.claim for volume in (change.old, change.new) if isinstance(volume, Volume))
    users = (key for claim in claims for key in cluster.claim_users.get(claim, ()))
    return sorted({*users, *cluster.devices.users_of(change.old, change.new)})


class FitTracker:
    """The equivalence classes of the tracked pods, with indexes from a change to the classes that it affects."""

    def __init__(self, cluster: ClusterState, on_error: Callable[[str], object]) -> None:
        self.class_of: dict[str, EquivalenceClass] = {}
        self._cluster = cluster
        self._on_error = on_error
        self._classes: dict[Hashable, EquivalenceClass] = {}
        self._by_size = ClassesByRequests(cluster)
        self._by_feasible_node = ClassesByFeasibleNode(cluster)
        self._by_selector: SelectorIndex[EquivalenceClass] = SelectorIndex()
        self._by_existing_term: MultiMap[PodTerm, EquivalenceClass] = MultiMap()
        self._anti_affinity: ExistingAntiAffinityTerms  # made with the first class
        self._members: LabelIndex[str] = LabelIndex()
        self._flipped: dict[EquivalenceClass, None] = {}
        self._touched: dict[EquivalenceClass, bool] = {}  # each with whether it is new
        # Nodes that may have become free: when last, and whether by more than a placed pod's leaving.
        self._unsettled: dict[str, tuple[int, bool]] = {}
        # Classes that fitted nowhere, and then a pod that they count came or went.
        self._uncounted: dict[EquivalenceClass, None] = {}
        self.unsettled_since: int | None = None

    @property
    def classes(self) -> Iterable[EquivalenceClass]:
        return self._classes.values()

    def track(self, pod: Pod) -> EquivalenceClass:
        """Put a pod into its equivalence class, and return that."""
        if not self._classes:
            self._anti_affinity = ExistingAntiAffinityTerms(self._cluster)
        existing_terms = self._anti_affinity.of(pod)
        pod_class = self._classes.get(current_signature(pod, self._cluster, existing_terms))
        if pod_class is None or pod.key not in pod_class.members:
            self.forget(pod.key)
            pod_class = self.class_of[pod.key] = pod_class or self._new_class(pod, existing_terms)
            self._touched.setdefault(pod_class, not pod_class.members)
            pod_class.members[pod.key] = None
        else:  # a label that nothing reads yet may have changed
            self._members.remove(pod.key)
            if pod_class.pod.key == pod.key:
                pod_class.pod = pod
        self._members.add(pod.labels, pod.key)
        return pod_class

    def forget(self, key: str) -> None:
        pod_class = self.class_of.pop(key, None)
        if pod_class is None:
            return
        del pod_class.members[key]
        self._members.remove(key)
        if self._touched.setdefault(pod_class, False) and not pod_class.members:
            del self._touched[pod_class]
        if pod_class.members and key == pod_class.pod.key:
            # Or its claims and its nomination would go on counting as the class's.
            pod_class.pod = self._cluster.pods[next(iter(pod_class.members))]
        if not pod_class.members:
            del self._classes[pod_class.key]
            self._by_size.remove(pod_class)
            if pod_class.feasible_node is not None:
                self._by_feasible_node.remove(pod_class, pod_class.feasible_node)
            self._uncounted.pop(pod_class, None)
            self._by_selector.remove(pod_class)
            for term in pod_class.existing_terms:
                self._by_existing_term.discard(term, pod_class)

    def update(self, change: Change) -> None:
        """Recheck the classes that a change can affect, once the cluster has it."""
        if not self._classes:
            return
        self._regroup(key for key in claim_users(self._cluster, change) if key != change.key or change.kind != "Pod")
        if change.kind in ("Pod", ASSUMED_POD):
            if isinstance(change.new, Pod) and change.new.spec.anti_affinity:
                self._set_apart(self._anti_affinity.add(change.new))
            self._pod_moved(*placements_of(self._cluster, change), change.time)
        elif change.kind == "Node":
            self._node_changed(change)
        elif change.kind == "DeviceClass":  # it may stand behind a resource of any pod
            for pod_class in list(self._classes.values()):
                self._recheck(pod_class, pod_class.restart, ())
                self._by_size.remove(pod_class)
                self._by_size.add(pod_class)
        else:
            self._other_changed(change)

    def settle(self) -> None:
        """Retry the unschedulable classes on the nodes that have been freed since the last call."""
        unsettled, self._unsettled, self.unsettled_since = self._unsettled, {}, None
        for pod_class in list(self._uncounted):
            self._recount(pod_class)
        for name, (_, is_thorough) in unsettled.items():
            for pod_class in self._classes_to_retry(name, is_thorough):
                self._recheck(pod_class, pod_class.retry, (name,))

    def settle_for(self, pod_class: EquivalenceClass) -> None:
        """Retry one class on the nodes that have been freed."""
        if pod_class in self._uncounted:
            self._recount(pod_class)
        if self._unsettled and pod_class.feasible_node is None:
            self._recheck(pod_class, pod_class.retry, self._unsettled)

    def has_fresh_room(self, since: int) -> bool:
        """Return whether a node that was freed since then might suit a class that fits nowhere."""
        fresh = ((name, is_thorough) for name, (time, is_thorough) in self._unsettled.items() if time >= since)
        return any(any(self._classes_to_retry(*change)) for change in fresh)

    def has_room_for_any(self, name: str) -> bool:
        """Return whether the node has room for a class that is eligible for it. What is settled makes no difference."""
        return any(self._by_size.with_room_on(name))

    def take_touched(self) -> dict[EquivalenceClass, None]:
        """Return the classes that were made or rechecked since the last call, or that gained or lost a pod."""
        touched, self._touched = self._touched, {}
        return dict.fromkeys(touched)

    def take_flipped(self) -> list[str]:
        """Return the pods that may have begun or ceased to fit since the last call."""
        if not self._flipped:
            return []
        flipped, self._flipped = self._flipped, {}
        return sorted(key for pod_class in flipped for key in pod_class.members)

    def classes_affected_by(self, pod: Pod) -> dict[EquivalenceClass, None]:
        """Return the classes to which the pod may matter wherever it is."""
        related = dict.fromkeys(self._by_selector.candidates(pod.labels))
        for term in pod.spec.anti_affinity:
            related.update(self._by_existing_term.get(term, {}))
        for claim in pod.claims:
            users = self._cluster.claim_users.get(claim, ())
            related.update((self.class_of[key], None) for key in users if key in self.class_of)
        if may_hold_unwritten_devices(pod, self._cluster):
            sharers = (
                key for named in pod.device_claims for key in self._cluster.devices.claim_users.get(named.key, ())
            )
            related.update((self.class_of[key], None) for key in sharers if key in self.class_of)
            if self._cluster.devices.has_remote_devices:
                related.update(
                    (pod_class, None) for pod_class in self._classes.values() if "ResourceClaim" in pod_class.reads
                )
        return related

    def _set_apart(self, new_terms: list[PodTerm]) -> None:
        """Split the classes whose pods a new selector tells apart, by a label that nothing has read so far."""
        for term in new_terms:
            candidates = sorted(self._members.candidates(term.selector))
            self._regroup(key for key in candidates if may_select(term, self._cluster.pods[key]))

    def _regroup(self, keys: Iterable[str]) -> None:
        """Move pods that may no longer be like the others of their class."""
        for key in keys:
            if (old := self.class_of.get(key)) and (new := self.track(self._cluster.pods[key])) is not old:
                self.settle_for(new)
                self._flipped[new] = None

    def _new_class(self, pod: Pod, existing_terms: frozenset[PodTerm]) -> EquivalenceClass:
        pod_class = EquivalenceClass(pod, self._cluster, existing_terms)
        pod_class.search()
        self._classes[pod_class.key] = pod_class
        self._by_size.add(pod_class)
        if pod_class.feasible_node is not None:
            self._by_feasible_node.add(pod_class, pod_class.feasible_node)
        for plugin in pod_class.filters:
            for selector in plugin.pod_selectors():
                self._by_selector.add(selector, pod_class)
        for term in existing_terms:
            self._by_existing_term.add(term, pod_class)
        return pod_class

    def _recheck(self, pod_class: EquivalenceClass, look: Callable[[Iterable[str]], None], at: Iterable[str]) -> None:
        """Confirm a class that fits. For one that does not, call `look` with `at`."""
        fitted = pod_class.feasible_node is not None
        if pod_class.feasible_node is not None:
            self._by_feasible_node.remove(pod_class, pod_class.feasible_node)
        self._touched.setdefault(pod_class, False)
        try:
            if fitted:
                pod_class.confirm()
            else:
                look(at)
        except Exception:
            pod_class.feasible_node = None
            for key in pod_class.members:
                self._on_error(key)
        if pod_class.feasible_node is not None:
            self._by_feasible_node.add(pod_class, pod_class.feasible_node)
        if fitted != (pod_class.feasible_node is not None):
            self._flipped[pod_class] = None

    def _recount(self, pod_class: EquivalenceClass) -> None:
        self._uncounted.pop(pod_class, None)
        self._recheck(pod_class, pod_class.reconsider, _counting_pods(pod_class))

    def _note_freed(self, name: str, time: int, is_thorough: bool) -> None:
        self._unsettled[name] = (time, is_thorough or self._unsettled.get(name, (time, False))[1])
        if self.unsettled_since is None:
            self.unsettled_since = time

    def _pod_moved(self, before: PodOnNode | None, after: PodOnNode | None, time: int) -> None:
        if before and after and before[1:] == after[1:] and _looks_the_same(before[0], after[0]):
            return
        if before and not (before[2] and after and after[1:] == before[1:] and _takes_as_much(before[0], after[0])):
            is_thorough = not before[2] or may_hold_unwritten_devices(before[0], self._cluster)
            self._note_freed(before[1], time, is_thorough)
        for pod, node, is_placed in filter(None, (before, after)):
            related = self.classes_affected_by(pod) if is_placed else {}
            related.update(dict.fromkeys(self._by_feasible_node.at_risk_on(node)))
            for pod_class in related:
                if pod_class.rejected and pod_class.counts_pods:
                    self._uncounted[pod_class] = None
                    if self.unsettled_since is None:
                        self.unsettled_since = time
                elif pod_class.rejected or pod_class.feasible_node is not None:
                    self._recount(pod_class)

    def _classes_to_retry(self, node: str, is_thorough: bool) -> Iterator[EquivalenceClass]:
        """Yield the unschedulable classes that may fit the node now that it has changed."""
        for pod_class in self._by_size.with_room_on(node):
            if pod_class.feasible_node is not None or pod_class.rejected_in_prefilter:
                continue
            if not is_thorough and pod_class.is_rejected_by_cross_node_plugin(node):
                continue  # freeing resources on this node cannot change that plugin's answer
            yield pod_class

    def _node_changed(self, change: Change) -> None:
        old, new = change.old, self._cluster.nodes.get(change.key)
        self._note_freed(change.key, change.time, is_thorough=True)
        # Labels and taints decide which domain a node's pods are in, and whether the domain counts.
        redraws_domains = not (isinstance(old, Node) and new and (old.labels, old.taints) == (new.labels, new.taints))
        for pod_class in list(self._classes.values()):
            if pod_class.feasible_node == change.key or (
                redraws_domains and (pod_class.rejected or pod_class.feasible_node is not None)
            ):
                self._recount(pod_class)

    def _nodes_with_changed_devices(self, change: Change, users: list[str]) -> set[str] | None:
        """Return the nodes whose devices have changed.

        None where the change is not to devices, or may matter on any node.
        """
        devices, assumed_pods = self._cluster.devices, self._cluster.assumed_pods
        nodes = devices.nodes_reached(change.old, change.new)
        # An assumed pod that is taken to hold a device may now be taken to hold another.
        if not nodes or (assumed_pods and devices.has_remote_devices):
            return None
        return nodes | {assumed_pods[key].node for key in users if key in assumed_pods}

    def _other_changed(self, change: Change) -> None:
        kind = change.watch
        users = self._cluster.devices.users_of(change.old, change.new)
        nodes = self._nodes_with_changed_devices(change, users)
        for pod_class in list(self._classes.values()):
            if kind in pod_class.reads:
                deciding = pod_class.filters if pod_class.feasible_node is not None else pod_class.unschedulable_plugins
                if affected := [
                    plugin.name for plugin in deciding if kind in plugin.reads and plugin.is_affected_by(change)
                ]:
                    if nodes and not pod_class.rejected_in_prefilter and pod_class.pod.key not in users:
                        self._devices_changed(pod_class, nodes, change.time)
                    else:
                        self._recheck(pod_class, pod_class.reconsider, affected)

    def _devices_changed(self, pod_class: EquivalenceClass, nodes: set[str], time: int) -> None:
        """Take in a change to these nodes' devices. A freed one is treated like freed room, and soon taken again."""
        if pod_class.feasible_node is None:
            for name in sorted(nodes):
                self._note_freed(name, time, is_thorough=True)
        elif pod_class.feasible_node in nodes:
            self._recheck(pod_class, pod_class.retry, nodes)


def _counting_pods(pod_class: EquivalenceClass) -> list[str]:
    return [plugin.name for plugin in pod_class.filters if "Pod" in plugin.reads]


def _takes_as_much(old: Pod, new: Pod) -> bool:
    return old.resources is new.resources and old.claims == new.claims and old.disks == new.disks


def _looks_the_same(old: Pod, new: Pod) -> bool:
    alike = (
        old.namespaced_labels is new.namespaced_labels and old.spec is new.spec and old.terminating == new.terminating
    )
    return alike and _takes_as_much(old, new)
