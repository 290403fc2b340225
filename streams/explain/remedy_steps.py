"""Steps that might take one obstacle out of a pod's way. None is trusted until it has been tried on the model."""

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from streams.api.node import HOSTNAME, Node, Taint
from streams.api.node_lifecycle import NODE_POOL_LABEL, is_being_removed, is_lifecycle_taint, is_startup_taint
from streams.api.pod import Pod, belongs_to_its_node
from streams.cache.cluster import Fork
from streams.explain import pod_edits as edit
from streams.explain.node_edits import add_node_like, uncordoned, without_taints
from streams.explain.obstacles import amount_held, emptiest_domains, free_amount, takers
from streams.explain.pools import NearMiss, Pools, Suitability
from streams.plugins.inter_pod_affinity import InterPodAffinity
from streams.plugins.node_affinity import NodeAffinity
from streams.plugins.node_resources_fit import NodeResourcesFit
from streams.plugins.node_unschedulable import CORDON_TAINT, NodeUnschedulable
from streams.plugins.node_volume_limits import NodeVolumeLimits
from streams.plugins.pod_topology_spread import PodTopologySpread
from streams.plugins.taint_toleration import TaintToleration
from streams.plugins.volume_binding import VolumeBinding
from streams.quantity import format_amount
from streams.selectors import Requirement
from streams.tas.engine import ENGINES, enforced_policy
from streams.verdicts import Reason
from streams.wording import name_some

_MOST_PODS_MOVED = 5
_DIVISIBLE = ("cpu", "memory", "ephemeral-storage")
_NODE_ROLE = "node-role.kubernetes.io/"
_ADD_ONS_TAINT = "CriticalAddonsOnly"
_SYSTEM_TAINTS = frozenset({_ADD_ONS_TAINT, f"{_NODE_ROLE}control-plane", f"{_NODE_ROLE}master"})


class Preference(IntEnum):
    """The order in which remedies are offered, best first."""

    UNDO = 0
    REOPEN = 1
    CORRECT = 2  # the pod's author very likely meant this
    ADD_NODE = 3
    MOVE_PODS = 4
    EDIT_POD = 5
    EDIT_NODE = 6


class RemedyStep(NamedTuple):
    text: str  # an imperative, in lower case
    preference: Preference
    edit_cluster: Callable[[Fork], object] | None = None
    edit_pod: Callable[[Pod], Pod] | None = None  # also applied to the pod's pending replicas


def steps_for(pools: Pools, node: Node, reason: Reason) -> list[RemedyStep]:
    find = _BY_PLUGIN.get(reason.plugin)
    steps = list(find(pools, node)) if find else []
    if reason.holders:
        one_is_enough = reason.plugin == NodeVolumeLimits.name
        steps += _moving(pools, reason.holders[:1] if one_is_enough else reason.holders, "")
    return steps


def _for_cordon(pools: Pools, node: Node) -> Iterator[RemedyStep]:
    if not is_being_removed(node):
        yield RemedyStep(f"uncordon {node.key}", Preference.REOPEN, _editing_node(node, uncordoned))


def _for_taints(pools: Pools, node: Node) -> Iterator[RemedyStep]:
    taints = [taint for taint in pools.untolerated(node) if not (node.unschedulable and taint == CORDON_TAINT)]
    if not taints or is_being_removed(node) or _would_crowd_the_system(pools, taints):
        return
    names = name_some(dict.fromkeys(map(str, taints)))
    removal = _editing_node(node, lambda current: without_taints(current, *taints))
    if all(map(is_lifecycle_taint, taints)):
        yield RemedyStep(f"bring {node.key} back into service, so that it loses {names}", Preference.REOPEN, removal)
        return
    yield RemedyStep(
        f"add a toleration for {names}", Preference.CORRECT, edit_pod=lambda pod: edit.tolerating(pod, taints)
    )
    if not any(taint.key in node.allocatable or taint.key.startswith(_NODE_ROLE) for taint in taints):
        yield RemedyStep(f"remove the taint {names} from {node.key}", Preference.EDIT_NODE, removal)


def _would_crowd_the_system(pools: Pools, taints: Sequence[Taint]) -> bool:
    """Return whether these taints keep a node for add-ons or the control plane, in a cluster that has other nodes.

    A pod that selects only such nodes was meant for them.
    """
    selected = (miss for miss in pools.candidates if miss.suitability is not Suitability.NOT_SELECTED)
    has_other_nodes = any(_SYSTEM_TAINTS.isdisjoint(taint.key for taint in miss.node.taints) for miss in selected)
    keys = {taint.key for taint in taints}
    return bool(keys & _SYSTEM_TAINTS) and (
        has_other_nodes or (_ADD_ONS_TAINT in keys and not pools.cycle.plugin(NodeAffinity))
    )


def _for_node_affinity(pools: Pools, node: Node) -> Iterator[RemedyStep]:
    spec = pools.cycle.pod.spec
    if belongs_to_its_node(pools.cycle.pod):
        return
    if unmet := [requirement for requirement in spec.node_selector if not requirement.matches(node.labels)]:
        kept = {
            requirement.key: requirement.values[0]
            for requirement in spec.node_selector
            if requirement.values and requirement not in unmet
        }
        text = f"correct or remove {name_some(map(str, unmet))} in its nodeSelector"
        yield RemedyStep(text, Preference.CORRECT, edit_pod=lambda pod: edit.with_spec(pod, nodeSelector=kept))
    elif spec.node_affinity:
        text = f"correct or remove {spec.node_affinity.nearest_unmet(node.key, node.labels)} in its node affinity"
        yield RemedyStep(text, Preference.CORRECT, edit_pod=lambda pod: edit.without_affinity(pod, "nodeAffinity"))


def _for_resources(pools: Pools, node: Node) -> Iterator[RemedyStep]:
    resources, pod = pools.cycle.plugin(NodeResourcesFit), pools.cycle.pod
    short = resources.obstacles(node) if resources else []
    if in_the_way := _pods_to_move(pools, node, short):
        keys = [other.key for other in in_the_way]
        yield from _moving(pools, keys, f" from {node.key}")
        highest = max(other.spec.priority for other in in_the_way)
        if belongs_to_its_node(pod) and highest >= pod.spec.priority:
            yield RemedyStep(
                f"give the DaemonSet a priority above {highest}, so that it preempts {name_some(keys)}",
                Preference.CORRECT,
                removing(keys).edit_cluster,
                lambda replica: edit.with_spec(replica, priority=highest + 1),
            )
    if len(short) == 1 and short[0] in _DIVISIBLE:
        resource, free = short[0], free_amount(pools, node, short[0])
        if 2 * free >= pools.needs[resource]:  # a deeper cut makes it another pod
            text = f"lower its request to {format_amount(resource, free)} {resource}"
            yield RemedyStep(
                text, Preference.EDIT_POD, edit_pod=lambda replica: edit.requesting(replica, resource, free)
            )


def _pods_to_move(pools: Pools, node: Node, resources: Sequence[str]) -> list[Pod]:
    """Return a few pods whose room is enough, or none. One replica is never moved for another."""
    pod = pools.cycle.pod
    chosen: list[Pod] = []
    for resource in resources:
        missing = pools.needs.get(resource, 1) - free_amount(pools, node, resource)
        missing -= sum(amount_held(other, resource) for other in chosen)
        movable = [other for other in takers(pools, node, resource) if _is_movable(other, pod) and other not in chosen]
        while missing > 0:
            if not movable:
                return []
            enough = [other for other in movable if amount_held(other, resource) >= missing]
            cheapest = min(enough, key=lambda other: (other.spec.priority, amount_held(other, resource)), default=None)
            chosen.append(cheapest or movable[0])
            movable.remove(chosen[-1])
            missing -= amount_held(chosen[-1], resource)
    return chosen if len(chosen) <= _MOST_PODS_MOVED else []


def _is_movable(other: Pod, pod: Pod) -> bool:
    is_replica = bool(pod.owner) and (other.namespace, other.owner) == (pod.namespace, pod.owner)
    return not (is_replica or belongs_to_its_node(other))


def _moving(pools: Pools, keys: Sequence[str], source: str) -> Iterator[RemedyStep]:
    others = [pools.cycle.cluster.pods.get(key) for key in keys]
    if len(keys) <= _MOST_PODS_MOVED and all(other and _is_movable(other, pools.cycle.pod) for other in others):
        leaving = all(other and other.terminating for other in others)
        text = f"wait for {name_some(keys)} to terminate" if leaving else f"remove {name_some(keys)}{source}"
        yield removing(keys, text, Preference.REOPEN if leaving else Preference.MOVE_PODS)


def _for_spread(pools: Pools, node: Node) -> Iterator[RemedyStep]:
    spread = pools.cycle.plugin(PodTopologySpread)
    balances = spread.obstacles(node) if spread else []
    if not balances:
        return
    balance = balances[0]
    key, domains = balance.spread.topology_key, len(balance.topology.members)

    def setting(name: str, value: object, preference: Preference) -> RemedyStep:
        text = f"set {name}: {value} on its spread constraint over {key}"
        return RemedyStep(text, preference, edit_pod=lambda pod: edit.with_spread(pod, key, **{name: value}))

    if key not in node.labels:
        labelling = _editing_node(node, lambda current: replace(current, labels=current.labels | {key: node.key}))
        yield RemedyStep(f"give the nodes the label {key}", Preference.CORRECT, labelling)
    if domains < balance.spread.min_domains:
        yield setting("minDomains", domains, Preference.EDIT_POD)
    if not balance.spread.honours_taints:
        yield setting("nodeTaintsPolicy", "Honor", Preference.CORRECT)
    if not balance.spread.honours_affinity:
        yield setting("nodeAffinityPolicy", "Honor", Preference.CORRECT)
    yield setting("whenUnsatisfiable", "ScheduleAnyway", Preference.EDIT_POD)


def _for_pod_affinity(pools: Pools, node: Node) -> Iterator[RemedyStep]:
    spec = pools.cycle.pod.spec
    for which, terms in (("podAffinity", spec.affinity), ("podAntiAffinity", spec.anti_affinity)):
        if terms:
            yield _preferring(which)


def _preferring(which: str) -> RemedyStep:
    text = f"make its {which} preferred in place of required"
    return RemedyStep(text, Preference.EDIT_POD, edit_pod=lambda pod: edit.without_affinity(pod, which))


def _for_claims(pools: Pools, node: Node) -> Iterator[RemedyStep]:
    cluster, pod = pools.cycle.cluster, pools.cycle.pod
    if missing := [key for key in pod.claims if key not in cluster.claims]:
        text = f"create the claim {name_some(missing)}"
    elif missing := [key for key in pod.claims if not cluster.claims[key].is_bound]:
        text = f"provide a volume for the claim {name_some(missing)}"
    else:
        return
    others = tuple(key for key in pod.claims if key not in missing)
    yield RemedyStep(text, Preference.CORRECT, edit_pod=lambda replica: replace(replica, claims=others))


def _for_policy(pools: Pools, node: Node) -> Iterator[RemedyStep]:
    if enforced := enforced_policy(pools.cycle.pod):
        kind, key = enforced[0].kind, enforced[1]
        yield RemedyStep(f"relax the policy {key}", Preference.EDIT_NODE, lambda fork: fork.put(kind, key, None))


def adding_a_node(pools: Pools, model: NearMiss) -> RemedyStep | None:
    """Return the step that adds a node like the model, with the labels and the size that the pod asks for."""
    pod, node = pools.cycle.pod, model.node
    labels = {
        requirement.key: requirement.values[0]
        for requirement in _wanted_labels(pools)
        if requirement.values and not requirement.matches(node.labels)
    }
    if belongs_to_its_node(pod) or HOSTNAME in labels or model.suitability is Suitability.TAINTED:
        return None
    # Nobody adds one of Karpenter's nodes by hand, and a new node would keep the same startup taint.
    if NODE_POOL_LABEL in node.labels or any(map(is_startup_taint, node.taints)):
        return None
    sizes = {resource: pools.needs[resource] for resource in pools.oversized(node)}
    differences = [f"{key}={value}" for key, value in labels.items()]
    differences += [f"room for {format_amount(name, amount)} {name}" for name, amount in sizes.items()]

    def add(fork: Fork) -> None:
        new = add_node_like(fork, node)
        held = fork.cluster.node_info(new.key).requested
        grown = {name: amount + held.get(name, 0) for name, amount in sizes.items()}
        fork.put_node(replace(new, labels=new.labels | labels, allocatable=new.allocatable | grown))

    with_what = f", but with {' and '.join(differences)}" if differences else ""
    return RemedyStep(f"add a node like {node.key}{with_what}", Preference.ADD_NODE, add)


def _wanted_labels(pools: Pools) -> list[Requirement]:
    """Return what the pod's selectors, its volumes and its spread ask of a node's labels."""
    cluster, pod = pools.cycle.cluster, pools.cycle.pod
    volumes = (cluster.volumes.get(cluster.claims[key].volume) for key in pod.claims if key in cluster.claims)
    affinities = [pod.spec.node_affinity, *(volume.node_affinity for volume in volumes if volume)]
    wanted = list(pod.spec.node_selector)
    for affinity in affinities:
        wanted += (affinity.terms[0].match_expressions or ()) if affinity and affinity.terms else ()
    spread = pools.cycle.plugin(PodTopologySpread)
    for balance in spread.balances if spread else ():
        if balance.spread.topology_key != HOSTNAME:
            wanted.append(Requirement(balance.spread.topology_key, "In", tuple(emptiest_domains(balance))))
    return [requirement for requirement in wanted if requirement.operator == "In"]


def _editing_node(node: Node, change: Callable[[Node], Node]) -> Callable[[Fork], None]:
    return lambda fork: fork.put_node(change(fork.cluster.nodes[node.key]))


def removing(keys: Sequence[str], text: str = "", preference: Preference = Preference.MOVE_PODS) -> RemedyStep:
    """Return the step that takes these pods out of the cluster."""

    def remove(fork: Fork) -> None:
        for key in keys:
            fork.remove_pod(key)

    return RemedyStep(text, preference, remove)


_BY_PLUGIN: dict[str, Callable[[Pools, Node], Iterator[RemedyStep]]] = {
    NodeUnschedulable.name: _for_cordon,
    TaintToleration.name: _for_taints,
    NodeAffinity.name: _for_node_affinity,
    NodeResourcesFit.name: _for_resources,
    PodTopologySpread.name: _for_spread,
    InterPodAffinity.name: _for_pod_affinity,
    VolumeBinding.name: _for_claims,
    **dict.fromkeys((engine.plugin for engine in ENGINES), _for_policy),
}
