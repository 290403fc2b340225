"""The words for each of Karpenter's answers. Each text follows the pod's name."""

from collections.abc import Collection, Mapping

from streams.api.pod import Pod
from streams.cache.node_info import NodeInfo
from streams.framework.daemon_sets import daemon_set_of
from streams.karpenter.admission import PodNeeds, Refusal, requirements_on
from streams.karpenter.api import NodeClaim, NodePool
from streams.karpenter.new_nodes import STARTUP_LIMIT, NewNode
from streams.karpenter.node_pools import NodePools
from streams.link import Link
from streams.projections.causes import cause_of
from streams.quantity import format_amount
from streams.selectors import describe
from streams.timestamps import MINUTE, format_clock, format_duration, time_or
from streams.verdicts import RESOLVING, STUCK, UNKNOWN, Outlook
from streams.wording import as_quote, listed, truncated

_NO_NODE = "gets no new node"
# A start is overdue after this long, or half of it once the node has registered, unless the pool is always slow.
_SLOW = 3 * MINUTE


def _usually(usual: int | None) -> str:
    return f" The pool's nodes usually take {format_duration(usual)}." if usual else ""


def _stage(new: NewNode) -> str:
    """Return what a new node still lacks, such as "has not registered"."""
    step = new.claim.next_step if new.claim else None
    if step and step.type != "Initialized":
        return "is launched, and its node has not registered"
    node = new.node
    startup_taints = [taint for taint in node.taints if taint not in new.in_service.taints] if node else []
    if startup_taints:
        return f"has registered, and still has the startup taint {listed([str(taint) for taint in startup_taints])}"
    said = (
        f" ({truncated(step.message, 200)})"
        if step and step.message and step.reason != "AwaitingReconciliation"
        else ""
    )
    return f"has registered, and is not initialized{said}"


def on_its_way(new: NewNode, now: int, usual: int | None) -> Link:
    what = f"{'NodeClaim' if new.claim else 'the node'} {new.name}{f' of NodePool {new.pool}' if new.pool else ''}"
    age = now - new.created
    is_preparing_slowly = new.node is not None and now - time_or(new.node.created, now) > max(
        _SLOW // 2, 2 * (usual or 0)
    )
    if age < min(max(_SLOW, 3 * (usual or 0)), STARTUP_LIMIT) and not is_preparing_slowly:
        text = f"waits for a node that is on its way: {what} is {format_duration(max(age, 0))} old, {_stage(new)}."
        return Link(text + _usually(usual), outlook=RESOLVING)
    lead = "waits for a node that is broken" if age >= STARTUP_LIMIT else "waits for a node that is overdue"
    text = f"{lead}: {what}, created at {format_clock(new.created)}, {_stage(new)}.{_usually(usual)}"
    outlook: Outlook = STUCK if age >= STARTUP_LIMIT else UNKNOWN
    if new.claim and not new.claim.node:
        advice = (
            "Find out why the instance does not join: see its console log, its node role and its way to the API server"
        )
        return Link(text, advice, outlook)
    return Link(text, "Mend the agent that should prepare the node, since no timeout ends this", outlook)


def expected(pool: NodePool, usual: int | None) -> Link:
    text = f"waits for a new node: NodePool {pool.key} admits it, and Karpenter is about to start one."
    return Link(text + _usually(usual), outlook=RESOLVING)


def silent(pool: NodePool, existing_node: str | None, lapsed_lease: str | None) -> Link:
    if lapsed_lease:
        text = f"{_NO_NODE} for now: NodePool {pool.key} admits it, but Karpenter's Lease {lapsed_lease} has run out."
        return Link(text, "Check that Karpenter is running", UNKNOWN)
    if existing_node:
        text = f"{_NO_NODE}: Karpenter expects it to fit {existing_node}, and the scheduler does not."
        return Link(text, keeps_remedies=True)
    text = (
        f"has no node on its way: NodePool {pool.key} admits it, but Karpenter has started none for it, nor said why."
    )
    return Link(text, "Look for the pod in Karpenter's log", UNKNOWN)


def down(lease: str, renewed: int) -> Link:
    text = f"{_NO_NODE}: Karpenter is down, and has not renewed its Lease {lease} since {format_clock(renewed)}."
    return Link(text, "Get Karpenter running again")


def at_limit(pool: NodePool, resource: str, left: int) -> Link:
    limit = f"{format_amount(resource, pool.limits[resource])} {resource}"
    state = f"has only {format_amount(resource, left)} left of" if left > 0 else "is at"
    text = f"{_NO_NODE}: NodePool {pool.key} admits it, but {state} its limit of {limit}."
    return Link(text, f"Raise spec.limits.{resource} of NodePool {pool.key}")


def cannot_launch(pool: NodePool, error: str) -> Link:
    text = f"{_NO_NODE}: NodePool {pool.key} admits it, but the cloud does not launch its nodes: {as_quote(error)}"
    return Link(text, f"Mend that, or let NodePool {pool.key} use more instance types, zones or capacity types")


def too_large(
    pool: NodePool, requests: Mapping[str, int], overhead: Mapping[str, int], beyond: tuple[str, int] | None
) -> Link:
    """Return the words for a pod that no instance type holds. `beyond` is from `NodePools.beyond_largest`."""

    def amounts(of: Mapping[str, int]) -> str:
        resources = [beyond[0]] if beyond else sorted(requests)
        return listed([f"{format_amount(name, of[name])} {name}" for name in resources if of.get(name)])

    beside = f", beside {amounts(overhead)} for DaemonSets" if amounts(overhead) else ""
    text = (
        f"{_NO_NODE}: NodePool {pool.key} admits it, but has no instance type large enough for "
        f"{amounts(requests) or 'it'}{beside}."
    )
    if beyond:
        text += f" Its largest node has {format_amount(*beyond)} {beyond[0]}."
    return Link(text, f"Lower its request, or allow larger instance types in NodePool {pool.key}")


def declined(pool: NodePool, clause: str) -> Link:
    return Link(f"{_NO_NODE}: NodePool {pool.key} admits it, but Karpenter says: {as_quote(clause)}")


def too_small(pod: Pod, claim: NodeClaim, resource: str, info: NodeInfo, unexpected: Collection[str]) -> Link:
    """Return the words for a pod whose new nodes are too small. `unexpected` are DaemonSets that Karpenter left out."""
    daemons = sorted(info.pods.values(), key=lambda daemon: -daemon.resources.requests.get(resource, 0))
    names = [name for daemon in daemons if daemon.resources.requests.get(resource) and (name := daemon_set_of(daemon))]
    need, free = (format_amount(resource, max(it, 0)) for it in (pod.resources.requests[resource], info.free(resource)))
    text = (
        f"fits none of the nodes that NodePool {claim.pool} starts for it: it needs {need} {resource}, "
        f"and DaemonSets leave {free}."
    )
    if uncounted := [name for name in names if name in unexpected]:
        text += (
            f" Karpenter does not count {listed(uncounted)}, which selects a label that a node gets only after it "
            "boots."
        )
        return Link(
            text,
            f"Put that label in the template of NodePool {claim.pool}, so that Karpenter counts it, "
            "or lower the requests",
        )
    text += f" The largest are {listed(names)}." if names else ""
    return Link(text, f"Lower its request or theirs, or allow only larger instance types in NodePool {claim.pool}")


def constrained(pool: NodePool) -> Link:
    text = (
        f"{_NO_NODE}: NodePool {pool.key} admits it, but its spread or affinity rules out every node that it could "
        "start."
    )
    return Link(text, keeps_remedies=True)


def refused(pools: NodePools, needs: PodNeeds) -> Link | None:
    """Return why no pool admits a pod: the change since which none does, or else what the nearest has against it."""
    if broken := next((pool for pool in pools.all if pool.fault and needs.is_admitted_by(pool)), None):
        assert broken.fault
        said = as_quote(broken.fault.message or broken.fault.reason or broken.fault.type)
        text = f"{_NO_NODE}: NodePool {broken.key} admits it, but is not Ready: {said}"
        return Link(text, f"Mend NodePool {broken.key} or its node class")
    for change in pools.changes:
        if isinstance(change.old, NodePool) and not change.old.terminating and needs.is_admitted_by(change.old):
            text = (
                f"{_NO_NODE}: no NodePool has admitted it since {format_clock(change.time)}, "
                f"when {cause_of(change).clause}."
            )
            is_edit = isinstance(change.new, NodePool) and not change.new.terminating
            undo = "Undo that edit" if is_edit else f"Create NodePool {change.key} again"
            return Link(text, f"{undo}, or point the pod at another pool")
    nearest = min(pools.all, key=lambda pool: needs.refusal(pool).distance, default=None)
    return _nearest(nearest, needs.refusal(nearest)) if nearest else None


def _nearest(pool: NodePool, refusal: Refusal) -> Link:
    lead = f"{_NO_NODE}: no NodePool admits it. The nearest, {pool.key},"
    if not refusal.unmet:
        taints = listed([str(taint) for taint in refusal.taints])
        text = f"{lead} has the taint {taints}, which it does not tolerate."
        return Link(text, f"If it is meant for that pool, add a toleration for {taints}")
    if len(refusal.unmet[0]) > 1:
        clash = listed([f"{source} needs {requirement}" for requirement, source in refusal.unmet[0]])
        return Link(f"{_NO_NODE}: {clash}.")
    ((requirement, source),) = refusal.unmet[0]
    allowed = requirements_on(pool, requirement.key)
    has = f"allows only {describe(tuple(allowed))}" if allowed else f"does not set the label {requirement.key}"
    text = f"{lead} {has}, and {source} needs {requirement}."
    is_own = source in ("its nodeSelector", "its node affinity")
    return Link(text, f"Allow {requirement} in a NodePool{f', or correct {source}' if is_own else ''}")
