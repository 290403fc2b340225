"""What can be done to a node in a fork."""

from itertools import count
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from streams.api.devices.resource_slice import ResourceSlice, SliceSpec
from streams.api.node import HOSTNAME, Node, Taint
from streams.api.node_lifecycle import is_lifecycle_taint
from streams.api.pod import Pod, belongs_to_its_node
from streams.cache.cluster import ClusterState, Fork
from streams.plugins.node_unschedulable import CORDON_TAINT

T = TypeVar("T")


def pods_on(cluster: ClusterState, node: str) -> list[Pod]:
    return [pod for _, pod in sorted(cluster.node_info(node).pods.items())]


def cordoned(node: Node) -> Node:
    return replace(node, unschedulable=True, taints=tuple(dict.fromkeys((*node.taints, CORDON_TAINT))))


def uncordoned(node: Node) -> Node:
    return replace(without_taints(node, CORDON_TAINT), unschedulable=False)


def without_taints(node: Node, *taints: Taint) -> Node:
    return replace(node, taints=tuple(taint for taint in node.taints if taint not in taints))


def with_change_undone(node: Node, before: Node, after: Node) -> Node:
    """Return the node as it would be without the change from `before` to `after`.

    Later changes to other fields stay.
    """
    taints = [taint for taint in node.taints if taint in before.taints or taint not in after.taints]
    taints += [taint for taint in before.taints if taint not in after.taints and taint not in taints]
    undone = replace(
        node,
        taints=tuple(taints),
        labels=_with_entries_undone(node.labels, before.labels, after.labels),
        allocatable=_with_entries_undone(node.allocatable, before.allocatable, after.allocatable),
    )
    if before.unschedulable == after.unschedulable and (CORDON_TAINT in before.taints) == (
        CORDON_TAINT in after.taints
    ):
        return undone
    # The node controller follows a cordon with its taint, so either of the two changes stands for both.
    is_cordon = after.unschedulable if before.unschedulable != after.unschedulable else CORDON_TAINT in after.taints
    return uncordoned(undone) if is_cordon else cordoned(undone)


def _with_entries_undone(now: dict[str, T], before: dict[str, T], after: dict[str, T]) -> dict[str, T]:
    if before == after:
        return now
    changed = {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
    kept = {key: value for key, value in now.items() if key not in changed}
    return kept | {key: value for key, value in before.items() if key in changed}


def add_node_like(fork: Fork, model: Node) -> Node:
    """Add a healthy copy of the node, with its DaemonSet pods, its storage drivers and its devices."""
    cluster = fork.cluster
    name = next(name for number in count(1) if (name := f"{model.key}-new-{number}") not in cluster.nodes)
    labels = {key: name if value == model.key or key == HOSTNAME else value for key, value in model.labels.items()}
    taints = tuple(taint for taint in model.taints if not is_lifecycle_taint(taint))
    node = replace(model, key=name, uid=name, labels=labels, taints=taints, unschedulable=False, faults=())
    fork.put_node(node)
    for pod in pods_on(cluster, model.key):
        if belongs_to_its_node(pod) and not pod.terminating:
            fork.put_pod(replace(pod, key=f"{pod.key}-{name}", uid=f"{pod.uid}-{name}", node=name))
    if csi_node := cluster.csi_nodes.get(model.key):
        fork.put("CSINode", name, replace(csi_node, key=name))
    for key, resource_slice in sorted(cluster.tables["ResourceSlice"].items()):
        spec = (
            msgspec.json.decode(resource_slice.spec.source) if model.key.encode() in resource_slice.spec.source else {}
        )
        if spec.get("nodeName") == model.key:
            spec |= {"nodeName": name, "pool": spec["pool"] | {"name": f"{spec['pool']['name']}-{name}"}}
            copy = ResourceSlice(f"{key}-{name}", name, SliceSpec.of(msgspec.json.encode(spec)))
            fork.put("ResourceSlice", copy.key, copy)
    return node
