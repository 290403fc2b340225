"""Looks for changes that the scheduler must have missed, to have rejected a pod that fits in the words it used."""

from streams.api.pod import Pod
from streams.cache.changes import ASSUMED_POD, Change
from streams.cache.cluster import ClusterState
from streams.cache.node_info import POD_SLOTS
from streams.framework.cycle import SchedulingCycle
from streams.framework.messages import message_of
from streams.framework.registry import filters_named
from streams.plugins.node_resources_fit import NodeResourcesFit

# So many nodes, each with a missed change of its own, leave no doubt about the rest.
_ENOUGH_NODES = 25


class MissedChanges:
    """One search, for one rejected pod in the present state."""

    def __init__(self, cluster: ClusterState, pod: Pod, after: int, before: int) -> None:
        """Suspect only the changes between these times. A scheduler lists everything when it is elected."""
        self._cluster = cluster
        self._pod = pod
        self._after, self._before = after, before
        self._message = message_of(pod, cluster)

    def find(self) -> list[tuple[Change, str]]:
        """Return the missed changes, each with a node that it explains. None unless they explain every feasible one."""
        found: list[tuple[Change, str]] = []
        with self._cluster.fork() as fork:
            for _ in range(_ENOUGH_NODES):
                node = SchedulingCycle(self._pod, self._cluster).find_feasible_node()
                if node is None:
                    return found if self._message.nodes in (None, len(self._cluster.nodes)) else []
                changes = self._explaining(node.key)
                if not changes:
                    return []
                for change in changes:
                    fork.undo(change, keep_successor=True)
                    found.append((change, node.key))
        return found

    def _explaining(self, node: str) -> list[Change]:
        """Return the latest change that explains the node alone, or else the fewest pods' departures that do."""
        history = list(SchedulingCycle(self._pod, self._cluster).changes_since(0, node))
        old = [change for change in history if self._may_be_missed(change)]
        last_binding = next((change.time for change in history if change.is_binding and _node(change.new) == node), 0)

        def is_impossible(change: Change) -> bool:
            # A scheduler with this view could not have bound the pods that it has bound there since.
            return change.time < last_binding and self._is_overfull(node)

        if alone := self._cluster.undo_each(old, lambda change: self._is_refused(node) and not is_impossible(change)):
            return [alone]
        together: list[Change] = []
        with self._cluster.fork() as fork:
            for change in (change for change in old if _node(change.old) == node and not _node(change.new)):
                fork.undo(change, keep_successor=True)
                if is_impossible(change):
                    break
                together.insert(0, change)
                if self._is_refused(node):
                    return together
        return []

    def _may_be_missed(self, change: Change) -> bool:
        """Return whether the change came by a watch. A scheduler knows of its own decisions without one."""
        is_own = change.kind == ASSUMED_POD or change.is_binding
        is_itself = isinstance(change.old, Pod) and change.old.uid == self._pod.uid
        return self._after < change.time <= self._before and not (is_own or is_itself)

    def _is_refused(self, name: str) -> bool:
        """Return whether the pod is now kept off the node in a way that the message gives."""
        node, message = self._cluster.nodes.get(name), self._pod.rejection or ""
        if node is None:
            return self._message.nodes is not None and self._message.nodes <= len(self._cluster.nodes)
        status = SchedulingCycle(self._pod, self._cluster, filters_named(self._message.unschedulable_plugins)).filter(
            node
        )
        return any(
            not isinstance(plugin, NodeResourcesFit) or _words_for(obstacle) in message
            for plugin, obstacle in status.certain_obstacles()
        )

    def _is_overfull(self, name: str) -> bool:
        info = self._cluster.node_info(name)
        resources = info.allocatable.keys() - {POD_SLOTS}
        return name not in self._cluster.nodes or any(info.free(resource) < 0 for resource in resources)


def _node(pod: object) -> str:
    return pod.node if isinstance(pod, Pod) and not pod.finished else ""


def _words_for(resource: str) -> str:
    return "Too many pods" if resource == POD_SLOTS else f"Insufficient {resource}"
