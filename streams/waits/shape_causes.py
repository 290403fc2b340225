"""Why a shape fits no node, from what the FitTracker knows of it.

A cause stays for as long as it is true, even if another comes to be true as well. So one node is enough to confirm it,
and a shape that waits for room is not looked at until its group's sums change.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from streams.detection.context import Context
from streams.fit import Filters
from streams.fit.filter import Filter
from streams.fit.node_resources_fit import NodeResourcesFit
from streams.fit.shape import Shape
from streams.fit.tracker import FitTracker
from streams.kinds.node import Node
from streams.quantity import is_extended
from streams.waits.causes import BLIND, QUEUE, CauseName, WaitCause
from streams.waits.room import Room, Supply, needs_of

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


class ShapeCauses:
    """A cache: a new one gives the same answers."""

    def __init__(self, context: Context, tracker: FitTracker) -> None:
        self.tracker = tracker
        self._context = context
        self._supply = Supply(context.state)
        self._room = Room(self._supply)
        self._is_new = True
        self._touched: set[str] = set()  # nodes, since the last update
        self._blocked: dict[Shape, None] = {}  # the shapes that may have a node with room
        self._examples: dict[Shape, dict[WaitCause, str]] = {}  # a node with room on which the cause was true
        self._unconfirmed: set[Shape] = set()  # those with a cause that no example stands for
        self._roomless: set[Shape] = set()  # at this update
        self._were_roomless: set[Shape] = set()  # at the one before, so only a touched node can have room
        self._answers: dict[tuple[Shape, WaitCause], WaitCause] = {}

    def update(self, nodes: set[str], kinds: set[str]) -> list[Shape]:
        """Takes in what was touched since the last call. Returns the shapes whose cause may have changed."""
        self._touched, self._answers = nodes, {}
        self._were_roomless, self._roomless = self._roomless, set()
        shapes = self.tracker.take_touched()
        self._supply.update(nodes, nodes_changed="Node" in kinds)
        if self._is_new or "Node" in kinds or "DeviceClass" in kinds:
            self._room.close()
            self._room = Room(self._supply)
            shapes.update(dict.fromkeys(self.tracker.shapes))
        if self._is_new or "DeviceClass" in kinds:  # it decides which resources a pod needs of a node
            self._were_roomless = set()
            shapes.update(_prepared(self.tracker.shapes))
        elif others := kinds - {"Pod", "Node"}:
            shapes.update(_prepared(shape for shape in self.tracker.shapes if not others.isdisjoint(shape.reads)))
        self._is_new = False
        for shape in shapes:
            self._room.count(shape)
            if shape.members and shape.blocked:
                self._blocked[shape] = None
            else:
                self._blocked.pop(shape, None)
                self._examples.pop(shape, None)
        regrouped = (shape for group in self._room.update(nodes) for shape in group.shapes)
        # The tracker touches a shape when a change bears on its filters, so what is left is its example's load.
        unconfirmed, self._unconfirmed = self._unconfirmed, set()
        blocked = (
            shape
            for shape in self._blocked
            if shape in unconfirmed or not nodes.isdisjoint(self._examples.get(shape, {}).values())
        )
        return list(dict.fromkeys(chain(shapes, blocked, regrouped)))

    def cause(self, shape: Shape, current: WaitCause) -> WaitCause:
        """For those of its pods whose cause has been `current`."""
        if (shape, current) not in self._answers:
            self._answers[shape, current] = self._cause(shape, current)
        return self._answers[shape, current]

    def _cause(self, shape: Shape, current: WaitCause) -> WaitCause:
        first_unseen, group = self._context.visibility.first_unseen, self._room.group_of[shape]
        if first_unseen(shape.reads):
            return BLIND
        if shape.witness is not None:
            return QUEUE
        if not group.nodes:
            may_be_excused = shape.eligible.nodes and any(first_unseen(each.excusing_kinds) for each in shape.filters)
            return BLIND if may_be_excused else WaitCause("no-node")
        if shape.blocked and (objection := self._objection(shape, current)):
            return objection
        if current.name == "constraint" and _is_ruled_out(shape, current.detail, group.nodes):
            self._blocked[shape] = None
            self._unconfirmed.add(shape)
            return current
        name: CauseName = "capacity" if group.short else "fragmentation"
        needs = needs_of(shape)
        resources = group.short or needs.keys()
        if current.name == name and current.detail in resources:
            return current
        lacking = {each: self._room.nodes_lacking(group, each, needs[each]) for each in sorted(resources)}
        return WaitCause(name, max(lacking, key=lambda each: (lacking[each], is_extended(each))))

    def _objection(self, shape: Shape, current: WaitCause) -> WaitCause | None:
        """None if no eligible node has room."""
        filters = [each for each in shape.prepare() if not each.static and not isinstance(each, NodeResourcesFit)]
        examples = self._examples.setdefault(shape, {})
        if current == _DOUBTED or (current.detail in CAUSE_BY_PLUGIN and current.name != "unknown"):
            example = [examples[current]] if current in examples else []
            for node in self._with_room(shape, chain(example, self._filed(shape))):
                if _is_true_on(node, current, filters):
                    examples[current] = node.key
                    return current
        self._unconfirmed.add(shape)
        by_name = {each.name: each for each in filters}
        # First a filter that is all that keeps the pod off some node, since lifting that would place it.
        for plugin, name in CAUSE_BY_PLUGIN.items():
            for node in self._with_room(shape, self._filed(shape, plugin)) if plugin in by_name else ():
                is_alone = not any(each.obstacles(node) for each in filters if each.name != plugin)
                if is_alone and _refuses(by_name[plugin], node):
                    return WaitCause(name, plugin)
        objectors: set[str] = set()
        for node in self._with_room(shape, self._filed(shape)):
            refusing = [each.name for each in filters if _refuses(each, node)]
            if not refusing:
                return _DOUBTED
            objectors.update(refusing)
        if not objectors:
            self._roomless.add(shape)
        return next((WaitCause(name, plugin) for plugin, name in CAUSE_BY_PLUGIN.items() if plugin in objectors), None)

    def _filed(self, shape: Shape, plugin: str = "") -> Iterable[str]:
        """Among these is every node with room that the plugin alone, or any filter, objects to."""
        if plugin and plugin not in shape.blocked:
            return ()
        if shape in self._were_roomless:
            return self._touched
        if shape.is_walled:
            return shape.eligible.nodes
        return shape.blocked[plugin] if plugin else chain.from_iterable(shape.blocked.values())

    @staticmethod
    def _with_room(shape: Shape, names: Iterable[str]) -> Iterator[Node]:
        resources = [each for each in shape.filters if isinstance(each, NodeResourcesFit)]
        for node in filter(shape.has_room, filter(None, map(shape.eligible.nodes.get, names))):
            if not any(each.obstacles(node) for each in resources):
                yield node


def _prepared(shapes: Iterable[Shape]) -> dict[Shape, None]:
    prepared = dict.fromkeys(shapes)
    for shape in prepared:
        shape.prepare()
    return prepared


def _is_ruled_out(shape: Shape, plugin: str, names: set[str]) -> bool:
    """Whether a constraint objects to all these nodes whatever their load, so that room on them would not help."""
    for each in shape.prepare():
        if each.name == plugin and not each.local:
            return all(each.obstacles(shape.eligible.nodes[name]) for name in each.may_pass(set(names)))
    return False


def _is_true_on(node: Node, cause: WaitCause, filters: Filters) -> bool:
    if cause == _DOUBTED:
        return not any(_refuses(each, node) for each in filters)
    return any(each.name == cause.detail and _refuses(each, node) for each in filters)


def _refuses(plugin: Filter[Any], node: Node) -> bool:
    """For certain."""
    obstacles = plugin.obstacles(node)
    if plugin.may_doubt:
        return any(plugin.describe(obstacle, node).doubt is None for obstacle in obstacles)
    return bool(obstacles)
