"""Finds the nodes that a pod fits among thousands, without asking every filter about each."""

from collections.abc import Hashable, Iterable, Iterator

from streams.fit import Filters, Subject, first_objector
from streams.fit.node_affinity import NodeAffinity
from streams.fit.node_resources_fit import NodeResourcesFit
from streams.kinds.node import Node
from streams.kinds.pod import Pod


def static_rules(pod: Pod) -> Hashable:
    """All that the static filters read of a pod."""
    rules = pod.rules
    return rules.scheduler, rules.tolerations, rules.node_selector, rules.node_affinity, rules.node_features


class Sieve:
    """For one pod in one state, like its filters. The cheap tests come first, and each works on many nodes at once."""

    def __init__(self, subject: Subject, filters: Filters, among: set[str] | None = None) -> None:
        """With `among`, a few nodes, the others are not looked at."""
        self._state = subject.state
        self._others = [each for each in filters if not each.static]
        self._needs = next((each.needs for each in filters if isinstance(each, NodeResourcesFit)), ())
        self.eligible, scope = _eligible(subject, [each for each in filters if each.static], among)
        # Hundreds of shapes wait for room on the same nodes, and one look at those serves them all.
        self._are_all_full = scope is not None and any(
            amount > self._state.free_room.ceiling(scope, self.eligible, resource) for resource, amount in self._needs
        )

    def fitting(self, order: Iterable[str] | None = None) -> Iterator[Node]:
        """The nodes to which no filter objects, in this order or by name."""
        is_hopeless = self._are_all_full or any(each.objects_everywhere for each in self._others)
        hopeful = set() if is_hopeless else self.eligible
        for each in self._others:
            hopeful = each.may_pass(hopeful) if hopeful else hopeful
        names = filter(hopeful.__contains__, order) if hopeful and order is not None else sorted(hopeful)
        return (node for node in self.with_room(names) if not first_objector(self._others, node))

    def with_room(self, names: Iterable[str]) -> Iterator[Node]:
        """Of these eligible nodes. A quick test, which leaves out nominated pods and the count of pods."""
        names = () if self._are_all_full else names
        for resource, amount in self._needs:
            names = self._state.free_room.having(names, resource, amount)
        return map(self._state.nodes.__getitem__, names)


def _eligible(subject: Subject, static: Filters, among: set[str] | None) -> tuple[set[str], Hashable | None]:
    """The nodes that pass the static filters, and the scope under which the state keeps them, unless they are few."""
    nodes, affinity = subject.state.nodes, subject.pod.rules.node_affinity

    def admits(node: Node) -> bool:
        return not first_objector(static, node)

    checks_affinity = any(isinstance(each, NodeAffinity) for each in static)
    named = affinity.named_nodes() if affinity and checks_affinity else None
    if (few := named if among is None else among) is not None:
        return {name for name in few if name in nodes and admits(nodes[name])}, None
    scope = (subject.setup, subject.pod.node, static_rules(subject.pod), *(each.name for each in static))
    return subject.state.node_sets.of(scope, admits), scope
