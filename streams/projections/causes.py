"""Names a change, and says in words what it was."""

from itertools import islice

from msgspec import Struct

from streams.api.devices.resource_claim import ResourceClaim
from streams.api.namespace import Namespace
from streams.api.node import Node
from streams.api.pod import Pod
from streams.api.storage.csi_node import CSINode
from streams.cache.changes import ASSUMED_POD, AssumedPod, Change
from streams.events import METRIC
from streams.projections.scheduler_log import made_by
from streams.quantity import format_amount
from streams.registry import WATCHED_KINDS
from streams.selectors import Labels
from streams.tas.policy import Metric, Policy


class Cause(Struct, frozen=True):
    time: int
    name: str  # "Kind/name", "Kind/namespace/name" or "Metric/name"
    trigger: str
    what: str  # follows the name in a sentence, such as "was deleted"
    pattern: str  # the kind of change, such as "labels", by which known bugs are recognised
    node: str = ""
    actor: str = ""

    @property
    def clause(self) -> str:
        kind, _, name = self.name.partition("/")
        return f"{kind.lower() if kind in ('Pod', 'Node', 'Namespace', METRIC) else kind} {name} {self.what}"

    def change_for(self, pod: str) -> str:
        """Return the kind of change as a waiting pod sees it, such as "Node/labels" or "Pod/own-labels"."""
        return f"{self.name.partition('/')[0]}/{'own-' * (self.name == f'Pod/{pod}')}{self.pattern}"

    @property
    def sentence(self) -> str:
        return self.clause[0].upper() + self.clause[1:] + f"{made_by(self.actor)}."


def cause_of(change: Change) -> Cause:
    record = change.new or change.old
    assert record
    name = f"{change.kind}/{change.key}"
    if isinstance(change.old, AssumedPod) and change.old.claim:
        name = f"{change.old.claim_kind}/{change.old.claim}"
    elif change.kind == ASSUMED_POD:
        name = f"Pod/{change.key}"
    what, pattern = _describe(change)
    trigger = f"{name} {record.uid} {change.version if change.new else 'deleted'}"
    return Cause(change.time, name, trigger, what, pattern, next(iter(change.nodes), ""), change.actor)


def _describe(change: Change) -> tuple[str, str]:
    old, new = change.old, change.new
    if isinstance(old, AssumedPod):
        return f"no longer held {old.node or 'a node'} for pod {old.key}", "released"
    if isinstance(new, AssumedPod):
        return f"was given {new.node or 'a node'}", "added"
    if isinstance(new, Metric):
        return "changed", "metric"
    if isinstance(old, Pod):
        return _pod_change(old, new if isinstance(new, Pod) else None)
    if isinstance(old, ResourceClaim) and old.allocation and isinstance(new, ResourceClaim) and not new.allocation:
        return "gave up its devices", "released"
    if new is None:
        return "was deleted", "deleted"
    if old is None:
        return "joined" if isinstance(new, Node) else "was created", "added"
    if isinstance(old, Node) and isinstance(new, Node):
        return _node_change(old, new)
    if isinstance(old, Namespace) and isinstance(new, Namespace):
        return _label_change(old.labels, new.labels), "labels"
    if isinstance(old, CSINode) and isinstance(new, CSINode) and (limits := _new_limits(old, new)):
        return f"came to allow {limits}", "updated"
    if isinstance(new, Policy):
        return f"was edited, and now {new}", "updated"
    return " and ".join(islice(WATCHED_KINDS[change.kind].edits(old, new), 3)) or "changed", "updated"


def _pod_change(old: Pod, new: Pod | None) -> tuple[str, str]:
    if new is None:
        if old.node:
            return f"was deleted from {old.node}", "deleted"
        return f"was deleted while nominated for {old.nominated}" if old.nominated else "was deleted", "nominee-deleted"
    if new.refused and not old.finished:
        return f"was refused by the kubelet on {new.node} ({new.refused})", "deleted"
    if new.finished and not old.finished:
        return f"finished on {new.node}", "deleted"  # as the scheduler's watch sees it
    if new.node != old.node and old.nominated not in ("", new.node):
        return f"was bound to {new.node} while nominated for {old.nominated}", "nominee-bound"
    if new.node != old.node:
        return f"was bound to {new.node}", "added"
    if new.terminating and not old.terminating:
        return "began to terminate", "terminating"
    if new.preempted and not old.preempted:
        return "was marked as a victim of preemption", "updated"
    if new.deadline != old.deadline:
        return "had its grace period cut short", "updated"
    if new.nominated != old.nominated:
        return f"lost its nomination for {old.nominated}" if old.nominated else "was nominated", "nomination"
    whose = "nominee-" if new.nominated and not new.node else ""
    if new.labels != old.labels:
        return _label_change(old.labels, new.labels), f"{whose}labels"
    if new.spec.tolerations != old.spec.tolerations:
        return "changed its tolerations", "tolerations"
    if new.resources is not old.resources:
        return "changed its requests", f"{whose}resized"
    return "changed its status" if new.spec is old.spec else "changed its spec", "updated"


def _node_change(old: Node, new: Node) -> tuple[str, str]:
    lost = [taint for taint in old.taints if taint not in new.taints]
    parts = [f"lost the taint {taint}" for taint in lost]
    parts += [f"got the taint {taint}" for taint in new.taints if taint not in old.taints]
    if old.unschedulable != new.unschedulable:
        parts.append("was cordoned" if new.unschedulable else "was uncordoned")
    if old.labels != new.labels:
        parts.append(_label_change(old.labels, new.labels))
    parts += [
        f"came to offer {format_amount(resource, amount)} {resource}"
        for resource, amount in new.allocatable.items()
        if amount != old.allocatable.get(resource)
    ]
    parts += [f"declared the feature {name}" for name in new.declared_features if name not in old.declared_features]
    patterns = {
        "ready": any(taint.key == "node.kubernetes.io/not-ready" for taint in lost),
        "unschedulable": old.unschedulable != new.unschedulable,
        "taints": old.taints != new.taints,
        "labels": old.labels != new.labels,
        "allocatable": old.allocatable != new.allocatable,
        "declaredFeatures": old.declared_features != new.declared_features,
    }
    return " and ".join(parts[:3]) or "changed", next((name for name, holds in patterns.items() if holds), "updated")


def _new_limits(old: CSINode, new: CSINode) -> str:
    changed = {name: limit for name, limit in new.limits.items() if limit not in (None, old.limits.get(name))}
    return " and ".join(f"{limit} of {name}'s volumes" for name, limit in changed.items())


def _label_change(old: Labels, new: Labels) -> str:
    parts = [f"got the label {key}={value}" for key, value in new.items() if old.get(key) != value]
    parts += [f"lost the label {key}" for key in old if key not in new]
    return " and ".join(parts[:3]) or "changed"


def departure(old: Pod, new: Pod | None) -> str | None:
    """Return a sentence on how the pod stopped being pending, if it did."""
    if new is None or new.uid != old.uid:
        return "The pod was deleted."
    if new.node:
        return f"The pod was bound to {new.node}."
    return "The pod finished without a node." if new.finished else None
