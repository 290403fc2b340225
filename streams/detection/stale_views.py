"""Looks for changes that the scheduler must have missed, to have rejected a pod that fits in the words it used."""

from contextlib import ExitStack

from streams.detection.accounting import blame_for
from streams.detection.context import Context
from streams.detection.past_states import bearing_on, changes_since, is_binding, unseen
from streams.fit import Filters, Subject, filters_for, first_objector, kinds_read
from streams.fit.node_resources_fit import POD_SLOTS, NodeResourcesFit
from streams.kinds.pod import Pod
from streams.state import Change
from streams.state.cluster import ASSUMPTION, NO_LOAD

# So many nodes, each with a missed change of its own, leave no doubt about the rest.
_ENOUGH_NODES = 25


class StaleView:
    """One search, for one rejected pod in the present state."""

    def __init__(self, context: Context, pod: Pod, before: int) -> None:
        """Only changes from before that time are suspected."""
        self._context = context
        self._state = context.state
        self._pod = pod
        self._before = before
        self._blamed = blame_for(context, pod)

    def fitting_nodes(self) -> list[str]:
        filters = self._filters()
        return [name for name, node in sorted(self._state.nodes.items()) if not first_objector(filters, node)]

    def missed_changes(self) -> list[tuple[Change, str]]:
        """Each with a node that it explains. Empty unless they explain every node that the pod fits."""
        found: list[tuple[Change, str]] = []
        with ExitStack() as undoing:
            for _ in range(_ENOUGH_NODES):
                fitting = self.fitting_nodes()
                if not fitting:
                    return found if self._blamed.nodes in (None, len(self._state.nodes)) else []
                changes = self._explaining(fitting[0])
                if not changes:
                    return []
                for change in changes:
                    undoing.enter_context(unseen(self._state, change))
                    found.append((change, fitting[0]))
        return found

    def _filters(self) -> Filters:
        return filters_for(Subject(self._pod, self._state, self._context.setup))

    def _explaining(self, node: str) -> list[Change]:
        """The latest change that explains it alone, or else the fewest of the latest pods' changes that do together."""
        filters = self._filters()
        history = list(bearing_on(changes_since(self._context, 0, kinds_read(filters)), self._pod, filters, node))
        old = [change for change in history if self._may_be_missed(change)]
        last_binding = next((change.time for change in history if is_binding(change) and _node(change.new) == node), 0)
        for change in old:
            with unseen(self._state, change):
                if self._is_refused(node) and not (change.time < last_binding and self._is_overfull(node)):
                    return [change]
        together: list[Change] = []
        with ExitStack() as undoing:
            for change in (each for each in old if _node(each.old) == node and not _node(each.new)):
                undoing.enter_context(unseen(self._state, change))
                if change.time < last_binding and self._is_overfull(node):
                    break
                together.insert(0, change)
                if self._is_refused(node):
                    return together
        return []

    def _may_be_missed(self, change: Change) -> bool:
        """A scheduler lists everything when it starts, and knows of its own decisions without any watch."""
        is_own = change.kind == ASSUMPTION or is_binding(change)
        is_itself = isinstance(change.old, Pod) and change.old.uid == self._pod.uid
        return self._context.leadership.elected < change.time <= self._before and not (is_own or is_itself)

    def _is_refused(self, name: str) -> bool:
        """Whether the pod is now kept off the node in a way that the message gives."""
        node, message = self._state.nodes.get(name), self._pod.rejection or ""
        if node is None:
            return self._blamed.nodes is not None and self._blamed.nodes <= len(self._state.nodes)
        for each in self._filters():
            obstacles = each.obstacles(node) if each.name in self._blamed.filters else ()
            if isinstance(each, NodeResourcesFit):
                obstacles = [resource for resource in obstacles if _words_for(resource) in message]
            if any(each.describe(obstacle, node).doubt is None for obstacle in obstacles):
                return True
        return False

    def _is_overfull(self, name: str) -> bool:
        """A scheduler with this view could not have bound the pods that it has bound there since."""
        node, requested = self._state.nodes.get(name), self._state.loads.get(name, NO_LOAD).requested
        return node is None or any(requested.get(resource, 0) > total for resource, total in node.allocatable.items())


def _node(pod: object) -> str:
    return pod.node if isinstance(pod, Pod) and not pod.finished else ""


def _words_for(resource: str) -> str:
    return "Too many pods" if resource == POD_SLOTS else f"Insufficient {resource}"
