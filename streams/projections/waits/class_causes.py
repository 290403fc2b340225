"""Works out why an equivalence class fits no node, from what the FitTracker knows of it.

A cause stays for as long as it is true, even if another comes to be true as well. So one node is enough to confirm it,
and a class that waits for room is not looked at until its group's sums change.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from streams.api.node import Node
from streams.findings import CauseName
from streams.framework.cycle import SchedulingCycle
from streams.plugins.interface import Filter
from streams.plugins.node_resources_fit import NodeResourcesFit
from streams.projections.context import Context
from streams.projections.pending_pods.equivalence_class import EquivalenceClass
from streams.projections.pending_pods.tracker import FitTracker
from streams.projections.waits.causes import BLIND, QUEUE, WaitCause
from streams.projections.waits.free_resources import ResourceBalance, Supply, needs_of
from streams.quantity import is_extended
from streams.registry import WATCHED_KINDS

# In the order in which they are blamed. Any other filter only ever doubts.
CAUSE_BY_PLUGIN: dict[str, CauseName] = {
    "PodTopologySpread": "constraint",
    "InterPodAffinity": "constraint",
    "NodePorts": "constraint",
    "VolumeBinding": "volume",
    "VolumeZone": "volume",
    "VolumeRestrictions": "volume",
    "NodeVolumeLimits": "volume",
    "DynamicResources": "devices",
    "PolicyExtender": "policy",
}
_DOUBTED = WaitCause("unknown", "unmodelled")


class ClassCauses:
    """A cache: a new one gives the same answers."""

    def __init__(self, context: Context, tracker: FitTracker) -> None:
        self.tracker = tracker
        self._context = context
        self._supply = Supply(context.cluster)
        self._balance = ResourceBalance(self._supply)
        self._is_new = True
        self._touched: set[str] = set()  # nodes, since the last update
        self._blocked: dict[EquivalenceClass, None] = {}  # the classes that may have a node with room
        # For each cause of a class, a node with room on which it was true.
        self._examples: dict[EquivalenceClass, dict[WaitCause, str]] = {}
        self._unconfirmed: set[EquivalenceClass] = set()  # those with a cause that no example stands for
        self._roomless: set[EquivalenceClass] = set()  # at this update
        self._were_roomless: set[EquivalenceClass] = set()  # at the one before, so only a touched node can have room
        self._answers: dict[tuple[EquivalenceClass, WaitCause], WaitCause] = {}

    def update(self, nodes: set[str], kinds: set[str]) -> list[EquivalenceClass]:
        """Take in what was touched since the last call, and return the classes whose cause may have changed."""
        self._touched, self._answers = nodes, {}
        self._were_roomless, self._roomless = self._roomless, set()
        classes = self.tracker.take_touched()
        if "Node" in kinds:
            self._supply.update_nodes(nodes)
        if self._is_new or "Node" in kinds or "DeviceClass" in kinds:
            self._balance.close()
            self._balance = ResourceBalance(self._supply)
            classes.update(dict.fromkeys(self.tracker.classes))
        if self._is_new or "DeviceClass" in kinds:  # it decides which resources a pod needs of a node
            self._were_roomless = set()
            classes.update(_prepared(self.tracker.classes))
        elif others := kinds - {"Pod", "Node"}:
            readers = [pod_class for pod_class in self.tracker.classes if not others.isdisjoint(pod_class.reads)]
            # A metric's sample alters verdicts, but not which plugins apply nor what they read.
            classes.update(dict.fromkeys(readers) if others.isdisjoint(WATCHED_KINDS) else _prepared(readers))
        self._is_new = False
        for pod_class in classes:
            self._balance.count(pod_class)
            if pod_class.members and pod_class.rejected:
                self._blocked[pod_class] = None
            else:
                self._blocked.pop(pod_class, None)
                self._examples.pop(pod_class, None)
        regrouped = (pod_class for group in self._balance.update(nodes) for pod_class in group.classes)
        # The tracker touches a class when a change affects its filters, which leaves the pods on its example node.
        unconfirmed, self._unconfirmed = self._unconfirmed, set()
        blocked = (
            pod_class
            for pod_class in self._blocked
            if pod_class in unconfirmed or not nodes.isdisjoint(self._examples.get(pod_class, {}).values())
        )
        return list(dict.fromkeys(chain(classes, blocked, regrouped)))

    def cause(self, pod_class: EquivalenceClass, current: WaitCause) -> WaitCause:
        """Return the cause of the class's wait, for those of its pods whose cause has been `current`."""
        if (pod_class, current) not in self._answers:
            self._answers[pod_class, current] = self._cause(pod_class, current)
        return self._answers[pod_class, current]

    def _cause(self, pod_class: EquivalenceClass, current: WaitCause) -> WaitCause:
        first_unseen, group = self._context.watches.first_unseen, self._balance.group_of[pod_class]
        if first_unseen(pod_class.reads):
            return BLIND
        if pod_class.feasible_node is not None:
            return QUEUE
        if not group.nodes:
            may_be_excused = pod_class.eligible.names and any(
                first_unseen(plugin.excusing_kinds) for plugin in pod_class.filters
            )
            return BLIND if may_be_excused else WaitCause("no-node")
        if pod_class.rejected and (objection := self._rejection(pod_class, current)):
            return objection
        if current.name == "constraint" and _is_ruled_out(pod_class, current.detail, group.nodes):
            self._blocked[pod_class] = None
            self._unconfirmed.add(pod_class)
            return current
        name: CauseName = "capacity" if group.short else "fragmentation"
        needs = needs_of(pod_class)
        resources = group.short or needs.keys()
        if current.name == name and current.detail in resources:
            return current
        lacking = {
            resource: self._balance.nodes_lacking(group, resource, needs[resource]) for resource in sorted(resources)
        }
        return WaitCause(name, max(lacking, key=lambda resource: (lacking[resource], is_extended(resource))))

    def _rejection(self, pod_class: EquivalenceClass, current: WaitCause) -> WaitCause | None:
        """Return the cause that the filters give, or None if no eligible node has room."""
        cycle = pod_class.prepare()
        filters = [plugin for plugin in cycle.filters if not plugin.static and not isinstance(plugin, NodeResourcesFit)]
        examples = self._examples.setdefault(pod_class, {})
        if current == _DOUBTED or (current.detail in CAUSE_BY_PLUGIN and current.name != "unknown"):
            example = [examples[current]] if current in examples else []
            for node in self._with_room(pod_class, chain(example, self._rejected_nodes(pod_class))):
                if _is_true_on(node, current, cycle, filters):
                    examples[current] = node.key
                    return current
        self._unconfirmed.add(pod_class)
        by_name = {plugin.name: plugin for plugin in filters}
        # First a filter that is all that keeps the pod off some node, since lifting that would place it.
        for plugin, name in CAUSE_BY_PLUGIN.items():
            for node in (
                self._with_room(pod_class, self._rejected_nodes(pod_class, plugin)) if plugin in by_name else ()
            ):
                is_alone = not any(other.obstacles(node) for other in filters if other.name != plugin)
                if is_alone and cycle.surely_rejects(by_name[plugin], node):
                    return WaitCause(name, plugin)
        rejecting: set[str] = set()
        for node in self._with_room(pod_class, self._rejected_nodes(pod_class)):
            refusing = [plugin.name for plugin in filters if cycle.surely_rejects(plugin, node)]
            if not refusing:
                return _DOUBTED
            rejecting.update(refusing)
        if not rejecting:
            self._roomless.add(pod_class)
        return next((WaitCause(name, plugin) for plugin, name in CAUSE_BY_PLUGIN.items() if plugin in rejecting), None)

    def _rejected_nodes(self, pod_class: EquivalenceClass, plugin: str = "") -> Iterable[str]:
        """Return the nodes with room that the plugin alone, or any filter, rejects.

        Others may be among them, so filter again.
        """
        if plugin and plugin not in pod_class.rejected:
            return ()
        if pod_class in self._were_roomless:
            return self._touched
        if pod_class.rejected_in_prefilter:
            return pod_class.eligible.names
        return pod_class.rejected[plugin] if plugin else chain.from_iterable(pod_class.rejected.values())

    def _with_room(self, pod_class: EquivalenceClass, names: Iterable[str]) -> Iterator[Node]:
        """Yield those of the nodes that are eligible and that NodeResourcesFit passes."""
        resources, nodes = pod_class.cycle.plugin(NodeResourcesFit), self._context.cluster.nodes
        for name in filter(pod_class.has_room, names):
            if not (resources and resources.obstacles(nodes[name])):
                yield nodes[name]


def _prepared(classes: Iterable[EquivalenceClass]) -> dict[EquivalenceClass, None]:
    prepared = dict.fromkeys(classes)
    for pod_class in prepared:
        pod_class.prepare()
    return prepared


def _is_ruled_out(pod_class: EquivalenceClass, plugin: str, names: set[str]) -> bool:
    """Return whether a constraint rejects all these nodes, so that room on them would not help."""
    for other in pod_class.prepare().filters:
        if other.name == plugin and not other.local:
            return all(other.obstacles(other.cluster.nodes[name]) for name in other.pre_filter(set(names)))
    return False


def _is_true_on(node: Node, cause: WaitCause, cycle: SchedulingCycle, filters: list[Filter[Any]]) -> bool:
    if cause == _DOUBTED:
        return not any(cycle.surely_rejects(plugin, node) for plugin in filters)
    return any(plugin.name == cause.detail and cycle.surely_rejects(plugin, node) for plugin in filters)
