"""Karpenter's kinds: NodePools say what nodes may be started, and a NodeClaim tells how one's start is going."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.fields import AMOUNTS, LABELS, REQUESTS, REQUIREMENTS, TAINT, Fields
from streams.api.kind import Kind
from streams.api.lease import LEASE
from streams.api.node import Taint
from streams.api.node_lifecycle import NODE_POOL_LABEL
from streams.api.record import Condition, Metadata, Record
from streams.quantity import Quantity, format_amount, parse_amount
from streams.selectors import Requirement, Selector, describe, from_labels
from streams.timestamps import time_or

KARPENTER_GROUP: Final = "karpenter.sh"
_VERSIONS: Final = {"v1": (1, 0), "v1beta1": (1, 0)}


class NodePool(Record, frozen=True):
    requirements: Selector  # with the template's labels, and the pool's own label
    taints: tuple[Taint, ...]
    startup_taints: tuple[Taint, ...]
    limits: dict[str, int]
    weight: int
    is_static: bool  # it keeps a fixed number of nodes, and starts none for a pod
    terminating: bool
    fault: Condition | None  # why it is not Ready
    in_use: dict[str, int]  # what its status holds against the limits

    fields_ignored_by_filters = ("in_use",)


class NodeClaim(Record, frozen=True):
    pool: str
    created: int
    labels: dict[str, str]
    taints: tuple[Taint, ...]
    startup_taints: tuple[Taint, ...]
    requests: dict[str, int]  # of the pods that it was made for, and of the DaemonSets that Karpenter expects
    capacity: dict[str, int]  # empty until it is launched
    allocatable: dict[str, int]
    provider_id: str
    node: str  # empty until it has registered
    next_step: Condition | None  # the first of Launched, Registered and Initialized that is not True
    initialized: int = 0
    terminating: bool = False


class _Requests(Struct):
    requests: dict[str, Quantity] | None = None


class _ClaimSpec(Struct, rename="camel"):
    requirements: Selector | None = None
    taints: list[Taint] | None = None
    startup_taints: list[Taint] | None = None
    resources: _Requests = field(default_factory=_Requests)


class _Status(Struct, rename="camel"):
    conditions: list[Condition] | None = None
    resources: dict[str, Quantity] | None = None
    capacity: dict[str, Quantity] | None = None
    allocatable: dict[str, Quantity] | None = None
    provider_id: str = field(default="", name="providerID")
    node_name: str = ""


class _Claim(Struct):
    metadata: Metadata = field(default_factory=Metadata)
    spec: _ClaimSpec = field(default_factory=_ClaimSpec)
    status: _Status = field(default_factory=_Status)


class _PoolSpec(Struct):
    template: _Claim = field(default_factory=_Claim)
    limits: dict[str, Quantity] | None = None
    weight: int | None = None
    replicas: int | None = None


class _Pool(Struct):
    metadata: Metadata
    spec: _PoolSpec = field(default_factory=_PoolSpec)
    status: _Status = field(default_factory=_Status)


def _amounts(quantities: dict[str, Quantity] | None) -> dict[str, int]:
    return {resource: parse_amount(resource, quantity) for resource, quantity in (quantities or {}).items()}


def _hard(taints: list[Taint] | None) -> tuple[Taint, ...]:
    return tuple(taint for taint in taints or () if taint.effect != "PreferNoSchedule")


def _as_in_a_selector(requirement: Requirement) -> Requirement:
    """Return the requirement without the operators Gte and Lte, which only a pool may use."""
    if requirement.operator not in ("Gte", "Lte") or not requirement.values:
        return requirement
    bound = int(requirement.values[0]) + (-1 if requirement.operator == "Gte" else 1)
    return Requirement(requirement.key, requirement.operator[:2], (str(bound),))


def _read_pool(key: str, uid: str, raw: Raw) -> NodePool:
    pool = msgspec.json.decode(raw, type=_Pool)
    template = pool.spec.template
    labels = (template.metadata.labels or {}) | {NODE_POOL_LABEL: key}
    failed = [condition for condition in pool.status.conditions or () if condition.status == "False"]
    # Ready only sums the others up, so one of those says more.
    faults = sorted((it for it in failed if it.type != "NodeRegistrationHealthy"), key=lambda it: it.type == "Ready")
    return NodePool(
        key,
        uid,
        (*from_labels(labels), *map(_as_in_a_selector, template.spec.requirements or ())),
        _hard(template.spec.taints),
        _hard(template.spec.startup_taints),
        _amounts(pool.spec.limits),
        pool.spec.weight or 0,
        pool.spec.replicas is not None,
        pool.metadata.deletion_timestamp is not None,
        next(iter(faults), None),
        _amounts(pool.status.resources),
    )


def _read_claim(key: str, uid: str, raw: Raw) -> NodeClaim:
    claim = msgspec.json.decode(raw, type=_Claim)
    labels, status = claim.metadata.labels or {}, claim.status
    conditions = {condition.type: condition for condition in status.conditions or ()}
    steps = [conditions.get(name, Condition(name)) for name in ("Launched", "Registered", "Initialized")]
    is_initialized = steps[-1].status == "True"
    return NodeClaim(
        key,
        uid,
        labels.get(NODE_POOL_LABEL, ""),
        time_or(claim.metadata.creation_timestamp or "", 0),
        labels,
        _hard(claim.spec.taints),
        _hard(claim.spec.startup_taints),
        _amounts(claim.spec.resources.requests),
        _amounts(status.capacity),
        _amounts(status.allocatable),
        status.provider_id,
        status.node_name,
        None if is_initialized else next(step for step in steps if step.status != "True"),
        time_or(steps[-1].since or "", 0) if is_initialized else 0,
        claim.metadata.deletion_timestamp is not None,
    )


def _pool_edits(old: NodePool, new: NodePool) -> Iterator[str]:
    if dropped := tuple(requirement for requirement in old.requirements if requirement not in new.requirements):
        yield f"lost the requirement {describe(dropped)}"
    if added := tuple(requirement for requirement in new.requirements if requirement not in old.requirements):
        yield f"got the requirement {describe(added)}"
    yield from (f"got the taint {taint}" for taint in new.taints if taint not in old.taints)
    yield from (f"lost the taint {taint}" for taint in old.taints if taint not in new.taints)
    for resource in sorted(old.limits.keys() | new.limits.keys()):
        if resource not in new.limits:
            yield f"lost its {resource} limit"
        elif old.limits.get(resource) != new.limits[resource]:
            yield f"had its {resource} limit set to {format_amount(resource, new.limits[resource])}"
    if bool(old.fault) != bool(new.fault):
        yield "stopped being Ready" if new.fault else "became Ready"
    if new.terminating and not old.terminating:
        yield "was deleted"


def _claim_edits(old: NodeClaim, new: NodeClaim) -> Iterator[str]:
    if old.next_step and (new.next_step is None or new.next_step.type != old.next_step.type):
        yield f"was {old.next_step.type.lower() if new.next_step else 'initialized'}"
    if new.terminating and not old.terminating:
        yield "began to terminate"


_CLAIM_SPEC: Fields = {"requirements": REQUIREMENTS, "taints": [TAINT], "startupTaints": [TAINT], "resources": REQUESTS}
_CONDITIONS: Fields = {
    "conditions": [{"type": "constant", "status": "constant", "reason": "constant", "lastTransitionTime": "time"}]
}

NODE_POOL: Final = Kind(
    name="NodePool",
    group=KARPENTER_GROUP,
    plural="nodepools",
    versions=_VERSIONS,
    record=NodePool,
    read=_read_pool,
    edits=_pool_edits,
    affects_fit=False,
    is_admission_policy=True,
    loss="`why` cannot tell whether Karpenter can start a node for a pod",
    name_category="pool",
    fields={
        "spec": {
            "template": {"metadata": {"labels": LABELS}, "spec": _CLAIM_SPEC},
            "limits": AMOUNTS,
            "weight": int,
            "replicas": int,
        },
        "status": {**_CONDITIONS, "resources": AMOUNTS},
    },
    constants="NodeClassReady ValidationSucceeded NodeRegistrationHealthy Gte Lte",
    is_needed_for=lambda _pool, _selection: True,
)
NODE_CLAIM: Final = Kind(
    name="NodeClaim",
    group=KARPENTER_GROUP,
    plural="nodeclaims",
    versions=_VERSIONS,
    record=NodeClaim,
    read=_read_claim,
    edits=_claim_edits,
    affects_fit=False,
    loss="a node that Karpenter starts is known only once it has registered",
    name_category="node-claim",
    fields={
        "spec": _CLAIM_SPEC,
        "status": {
            **_CONDITIONS,
            "capacity": AMOUNTS,
            "allocatable": AMOUNTS,
            "providerID": "address",
            "nodeName": "node",
        },
    },
    constants="""Launched Registered AwaitingReconciliation LaunchFailed NodeNotFound NodeNotReady StartupTaintsExist
        KnownEphemeralTaintsExist ResourceNotRegistered""",
    is_needed_for=lambda claim, selection: (
        selection.has_rejected_pods and (claim.next_step is not None or claim.node in selection.keys["Node"])
    ),
)
KARPENTER_LEASE: Final = replace(
    LEASE,
    name="KarpenterLease",
    part_of=(LEASE.name, "karpenter-leader-election"),
    only_with_group=KARPENTER_GROUP,
    loss="an outage of Karpenter is neither reported nor ruled out",
    optional=True,
)
