"""Says what the audited files lack, and which command supplies it."""

import re
from collections.abc import Collection, Iterable
from typing import Any, Final, NamedTuple

from msgspec.structs import replace

from streams.api.node import Node
from streams.api.pod import Pod
from streams.cache.cluster import ClusterState
from streams.cache.watch_status import WatchStatus
from streams.explain.pools import is_about_equipment
from streams.framework.cycle import SchedulingCycle
from streams.framework.messages import message_of
from streams.framework.registry import FILTERS
from streams.framework.status import doubts_about_pod
from streams.plugins.interface import Filter
from streams.plugins.node_affinity import NodeAffinity
from streams.projections.context import Context
from streams.projections.pending_pods.rejections import check_message
from streams.registry import WATCHED_KINDS
from streams.verdicts import NO_FIT, UNKNOWN, Explanation, NodeVerdict, Reason, Verdict

DUMP_COMMAND: Final = "kubectl get pods,nodes,ns,pv,pvc,sc,csinodes --all-namespaces -o yaml"

_COUNT_PODS = frozenset(plugin.name for plugin in FILTERS if plugin.yields_to_preemption)
_NO_CLAIM = r'persistentvolumeclaim "[^"]*" not found'
# kubectl prints nothing for a kind that has no object. These are the scheduler's words where it has none to use.
_AGREES_WITH_NONE = {
    "PersistentVolumeClaim": _NO_CLAIM,
    "PersistentVolume": rf"{_NO_CLAIM}|unbound immediate|didn't find available persistent volumes",
    "StorageClass": rf"{_NO_CLAIM}|unbound immediate",
    "ResourceSlice": "cannot allocate all claims",
}


class DumpCheck(NamedTuple):
    """What the scheduler's message about a pod adds to a dump."""

    verdict: Verdict | None  # in the place of the model's, which stands if this is None
    text: str

    @property
    def reason(self) -> Reason:
        return Reason("Scheduler", self.text, doubt="blind" if self.verdict == UNKNOWN else None)


def command_for(kinds: Iterable[str]) -> str:
    watched = [WATCHED_KINDS[kind] for kind in kinds]
    scope = " --all-namespaces" if any(kind.namespaced for kind in watched) else ""
    return f"kubectl get {','.join(kind.plural for kind in watched)}{scope} -o yaml"


def missing_input(cluster: ClusterState, watches: WatchStatus, kinds_read: Collection[str]) -> str | None:
    """Return what the input lacks for a pod that cannot be judged.

    `doctor` explains the blind spots of a live source.
    """
    absent = {kind for kind in kinds_read if kind in WATCHED_KINDS and kind not in watches.seen_since}
    if not cluster.nodes:
        absent.add("Node")
    partial = watches.partial.intersection({"Pod", "Node", *kinds_read}) - absent
    if watches.is_live or not (absent or partial):
        return None
    lacks = [f"hold no {' or '.join(sorted(absent))}"] if absent else []
    lacks += [f"may not show every {' and '.join(sorted(partial))}"] if partial else []
    command = command_for(sorted(absent | partial))
    return f"the files {', and '.join(lacks)}. Audit them again with the output of `{command}`."


def check_dump(context: Context, pod: Pod) -> DumpCheck | None:
    """Compare a dump with the scheduler's last message about a pending pod. Return None if that adds nothing.

    A dump does not say whether it was filtered, nor whether an absent kind was asked for. The message can tell.
    """
    cluster, watches = context.cluster, context.watches
    is_dump = not watches.is_live and watches.seen_since.get("Pod") == context.now
    if not (is_dump and pod.rejection and cluster.nodes and pod.is_pending) or pod.nominated or cluster.node_of(pod):
        return None
    if doubts_about_pod(pod, cluster) or check_message(cluster, pod).problem:
        return None
    cycle, blamed = SchedulingCycle(pod, cluster), message_of(pod, cluster)
    filters = cycle.filters
    if absent := sorted(cycle.reads.intersection(WATCHED_KINDS) - watches.seen_since.keys()):
        return _confirm_absence(cluster, pod, absent)
    shown = len(cluster.nodes)
    counted = shown if blamed.nodes is None else blamed.nodes
    if node := cycle.find_feasible_node():
        if counted < shown or blamed.unschedulable_plugins.isdisjoint(_COUNT_PODS):  # a new or edited node explains it
            return None
        return DumpCheck(
            UNKNOWN,
            f"the files show nothing that keeps it off {node.key}, but the scheduler rejected it. Either room was "
            f"freed since, or pods are missing from the files; `{command_for(['Pod', 'Node'])}` gives them all",
        )
    if counted <= shown or any(plugin.rejects_every_node for plugin in filters):
        return None
    command = command_for(["Pod", "Node"])
    text = f"the scheduler counted {counted:,} nodes and the files show {shown:,}; `{command}` gives them all"
    # What keeps it off a node that it is meant for is true anyway. That there is no such node may not be.
    return DumpCheck(
        None if any(_is_meant_for(pod, filters, node) for node in cluster.nodes.values()) else UNKNOWN, text
    )


def with_dump_check(context: Context, explanation: Explanation) -> Explanation:
    """Return the explanation with the verdicts that `check_dump` corrects."""
    check = check_dump(context, context.cluster.pods[explanation.pod])
    if check is None or check.verdict is None:
        return explanation
    nodes = tuple(
        node if node.verdict == NO_FIT else NodeVerdict(node.node, check.verdict, (check.reason,))
        for node in explanation.nodes
    )
    return replace(explanation, verdict=check.verdict, nodes=nodes, ranking=None)


def _is_meant_for(pod: Pod, filters: list[Filter[Any]], node: Node) -> bool:
    if any(amount and not node.allocatable.get(name) for name, amount in pod.resources.requests.items()):
        return False
    reasons = (reason for plugin in filters for reason in plugin.reasons(node))
    return not any(reason.plugin == NodeAffinity.name or is_about_equipment(reason) for reason in reasons)


def _confirm_absence(cluster: ClusterState, pod: Pod, absent: list[str]) -> DumpCheck | None:
    if not all(
        kind in _AGREES_WITH_NONE and re.search(_AGREES_WITH_NONE[kind], pod.rejection or "") for kind in absent
    ):
        return None
    facts = []
    for key in pod.claims:
        claim = cluster.claims.get(key)
        if claim is None:
            facts.append(f"the claim {key} does not exist")
        elif not claim.is_bound:
            wants = f"asks for the class {claim.storage_class}" if claim.storage_class else "names no class"
            facts.append(f"the claim {key} is Pending and {wants}")
    return DumpCheck(NO_FIT, ", and ".join([*facts[:2], f"the files show no {' and no '.join(absent)}"]))
