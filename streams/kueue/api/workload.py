"""Kueue's Workloads. Each stands for a Job or its like, which has no pods until the Workload is admitted."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, Final, Literal

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from streams.api.fields import AMOUNTS, Keyed
from streams.api.kind import Kind, Reference
from streams.api.record import Metadata, Record, is_muted
from streams.api.selection import Selection
from streams.findings import MUTE_ANNOTATION
from streams.kueue.api import common as api
from streams.kueue.api.pod_set import SPEC_FIELDS, PodSet, template_of
from streams.kueue.api.refusals import PREEMPTION, Clause, clauses_of, topic_of
from streams.quantity import Quantity, parse_amount
from streams.timestamps import parse_time
from streams.wording import abridged, truncated

_GATE = "kueue.x-k8s.io/admission-gated-by"
_BOOST = "kueue.x-k8s.io/priority-boost"
_REPLACES = "kueue.x-k8s.io/workload-slice-replacement-for"
_ALLOWED_FLAVORS = "kueue.x-k8s.io/workload-allowed-resource-flavors"
_CONCURRENT_PARENT = "kueue.x-k8s.io/concurrent-admission-parent"
_TOPOLOGY_REQUESTS = ("required", "preferred", "unconstrained", "podSetGroupName", "podSetSliceRequiredTopology")
_LONGEST_MESSAGE = 1000

# Reasons of the condition QuotaReserved. From Kueue 0.20, finer ones take the place of "Pending" and "Waiting".
_REFUSED = (
    "Pending",
    "NoMatchingFlavor",
    "WaitingForQuota",
    "ExceedsMaxQuota",
    "TopologyPlacementFailed",
    "WaitingForPreemptedWorkloads",
    "Misconfigured",
)
_AWAITS_PODS_READY = ("Waiting", "WaitingForPodsReady")
_NOT_TRIED = ("PendingEvaluation", "Suspended", "OnHold", "AdmissionGated", "Deactivated")
# The queues themselves show whether they are missing or inactive, and the message may outlast that.
_ABOUT_A_QUEUE = re.compile(r"(Local|Cluster)Queue \S* (is|doesn't exist|not found)")

# "held" is out of the queue for now, and "reserved" has its quota and waits for admission checks.
Phase = Literal["queued", "held", "reserved", "admitted", "finished"]


class KueueWorkload(Record, frozen=True):
    phase: Phase
    local_queue: str  # its key
    owners: tuple[str, ...]  # each as "Kind/name"
    created: int
    priority: int = 0
    pod_sets: tuple[PodSet, ...] = ()  # until it has quota
    refusal: str | None = None  # Kueue's message, if it has tried this generation in vain
    hold: str = ""  # why it is held, as words that follow its name
    requeue_at: int = 0
    has_moved_in_queue: bool = False  # so its priority and age do not tell its place
    unmodelled: str = ""
    cluster_queue: str = ""  # in which it has quota
    usage: tuple[tuple[str, str, int], ...] = ()  # by flavor and resource
    awaited_checks: tuple[str, ...] = ()
    awaits_pods_ready: bool = False  # Kueue admits nothing until those that hold quota have their pods ready
    muted: bool = False
    is_wanted: bool = True  # it is active, and not being deleted
    clauses: tuple[Clause, ...] = ()  # of the whole refusal, however long
    lacks_ready_pods: bool = False  # though it holds quota
    uncharged: tuple[str, ...] = ()  # resources that it requests, and that Kueue was seen to leave out

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]

    @property
    def is_waiting(self) -> bool:
        return self.phase in ("queued", "held", "reserved")

    @property
    def is_preempting(self) -> bool:
        return topic_of(self.refusal or "") == PREEMPTION

    @property
    def unknown_clauses(self) -> list[Clause]:
        return [clause for clause in self.clauses if clause.objection == "unknown"]

    @property
    def place_in_queue(self) -> tuple[int, int, str]:
        return -self.priority, self.created, self.uid


class _Template(Struct):
    spec: dict[str, Any] = {}


class _PodSet(Struct, rename="camel"):
    name: str = "main"
    count: int = 1
    min_count: int | None = None
    template: _Template = field(default_factory=_Template)
    topology_request: dict[str, Any] | None = None


class _Spec(Struct, rename="camel"):
    pod_sets: list[_PodSet] = []
    queue_name: str = ""
    priority: int | None = None
    active: bool | None = None


class _Assignment(Struct, rename="camel"):
    name: str = "main"
    flavors: dict[str, str] = {}
    resource_usage: dict[str, Quantity] = {}
    count: int | None = None


class _Admission(Struct, rename="camel"):
    cluster_queue: str = ""
    pod_set_assignments: list[_Assignment] = []


class _Entry(Struct):
    """An entry in any of the status's lists by name."""

    name: str = ""
    count: int = 0
    state: str = ""
    resources: dict[str, Quantity] = {}


class _RequeueState(Struct, rename="camel"):
    requeue_at: str | None = None


class _Status(Struct, rename="camel"):
    conditions: list[api.StatusCondition] | None = None
    admission: _Admission | None = None
    admission_checks: list[_Entry] | None = None
    reclaimable_pods: list[_Entry] | None = None
    resource_requests: list[_Entry] | None = None
    requeue_state: _RequeueState | None = None


class _Metadata(Metadata, rename="camel"):
    creation_timestamp: str | None = None


class _Workload(Struct):
    metadata: _Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    def condition(self, type: str) -> api.StatusCondition:
        return api.condition_of(self.status.conditions, type)

    def unfinished_counts(self) -> dict[str, int]:
        done = {reclaimable.name: reclaimable.count for reclaimable in self.status.reclaimable_pods or ()}
        return {pod_set.name: max(0, pod_set.count - done.get(pod_set.name, 0)) for pod_set in self.spec.pod_sets}

    def checks(self, *states: str) -> tuple[str, ...]:
        return tuple(check.name for check in self.status.admission_checks or () if check.state in states)


_decode = Decoder(_Workload).decode


def _read(key: str, uid: str, raw: Raw) -> KueueWorkload:
    workload = _decode(raw)
    metadata, spec, status = workload.metadata, workload.spec, workload.status
    reserved = workload.condition("QuotaReserved")
    common: dict[str, Any] = {
        "local_queue": f"{key.partition('/')[0]}/{spec.queue_name}",
        "owners": tuple(f"{owner.kind}/{owner.name}" for owner in metadata.owner_references or ()),
        "created": parse_time(metadata.creation_timestamp) if metadata.creation_timestamp else 0,
        "priority": spec.priority or 0,
        "muted": is_muted(metadata.annotation(MUTE_ANNOTATION)),
        "is_wanted": spec.active is not False and not metadata.deletion_timestamp,
    }
    if status.admission:
        charged = {resource for assignment in status.admission.pod_set_assignments for resource in assignment.flavors}
        common["uncharged"] = _uncharged(workload, charged)
    if workload.condition("Finished").status == "True":
        return KueueWorkload(key, uid, "finished", **common)
    common["unmodelled"] = _unmodelled(workload)
    if reserved.status == "True" and status.admission:
        is_admitted = workload.condition("Admitted").status == "True"
        return KueueWorkload(
            key,
            uid,
            "admitted" if is_admitted else "reserved",
            cluster_queue=status.admission.cluster_queue,
            usage=_usage(status.admission, workload.unfinished_counts()),
            awaited_checks=workload.checks("Pending", "Retry", "Rejected"),
            lacks_ready_pods=workload.condition("PodsReady").status != "True",
            **common,
        )
    hold, requeue_at = _pod_on_node(workload), (status.requeue_state or _RequeueState()).requeue_at
    message, is_refused = reserved.message or "", _is_refusal(reserved) and reserved.is_current(metadata.generation)
    if is_refused and reserved.reason not in _REFUSED:
        common["unmodelled"] = f"Kueue gives the reason {reserved.reason}, which is not modelled"
    if is_refused and status.resource_requests:
        counted = {resource for entry in status.resource_requests for resource in entry.resources}
        common["uncharged"] = _uncharged(workload, counted)
    return KueueWorkload(
        key,
        uid,
        "held" if hold else "queued",
        pod_sets=tuple(_pod_sets(workload, is_refused)),
        refusal=truncated(message, _LONGEST_MESSAGE) if is_refused else None,
        clauses=clauses_of(message) if is_refused else (),
        hold=hold,
        requeue_at=parse_time(requeue_at) if requeue_at else 0,
        has_moved_in_queue=bool(workload.condition("Evicted").status or metadata.annotation(_BOOST)),
        awaits_pods_ready=not hold and reserved.reason in _AWAITS_PODS_READY,
        **common,
    )


def _is_refusal(reserved: api.StatusCondition) -> bool:
    is_other = reserved.reason in (*_AWAITS_PODS_READY, *_NOT_TRIED) or _ABOUT_A_QUEUE.match(reserved.message or "")
    return reserved.status == "False" and not is_other


def _uncharged(workload: _Workload, charged: Collection[str]) -> tuple[str, ...]:
    counts = workload.unfinished_counts()
    specs = (template_of(pod_set.template.spec).resources for pod_set in workload.spec.pod_sets if counts[pod_set.name])
    return tuple(sorted({name for spec in specs for name in spec.requested_names() if name not in charged}))


def _pod_on_node(workload: _Workload) -> str:
    requeued, failed = workload.condition("Requeued"), workload.checks("Retry", "Rejected")
    is_out = requeued.status == "False"
    # Kueue also takes a Workload out of its queue when it cannot count its device claims.
    was_evicted = workload.condition("Evicted").status == "True" and requeued.reason != "Inadmissible"
    said = truncated(": ".join(filter(None, (requeued.reason, requeued.message))), _LONGEST_MESSAGE)
    holds = {
        "is being deleted": workload.metadata.deletion_timestamp,
        "is deactivated, as its spec.active is false": workload.spec.active is False,
        f"is gated by {workload.metadata.annotation(_GATE)}": workload.metadata.annotation(_GATE),
        "is on hold": workload.condition("QuotaReserved").reason == "OnHold",
        f"has failed the admission check {abridged(failed)}": failed,
        f"was evicted ({requeued.reason}), and is not back in its queue yet": is_out and was_evicted,
        f"was taken out of its queue ({said})": is_out,
        "waits for replacement pods": workload.condition("WaitingForReplacementPods").status == "True",
    }
    return next((words for words, applies in holds.items() if applies), "")


def _unmodelled(workload: _Workload) -> str:
    if workload.metadata.annotation(_REPLACES):
        return "it replaces a slice of an elastic job"
    if workload.metadata.annotation(_ALLOWED_FLAVORS) or _CONCURRENT_PARENT in (workload.metadata.labels or {}):
        return "it takes part in concurrent admission"
    for pod_set in workload.spec.pod_sets:
        if any((pod_set.topology_request or {}).get(name) for name in _TOPOLOGY_REQUESTS):
            return "it asks for a topology"
        if pod_set.template.spec.get("resourceClaims"):
            return "it has device claims"
    return ""


def _pod_sets(workload: _Workload, is_refused: bool) -> Iterator[PodSet]:
    counts = workload.unfinished_counts()
    counted = {
        request.name: tuple(sorted((name, parse_amount(name, amount)) for name, amount in request.resources.items()))
        for request in workload.status.resource_requests or ()
        if is_refused
    }
    for pod_set in workload.spec.pod_sets:
        count = counts[pod_set.name]
        least = count if pod_set.min_count is None else min(count, pod_set.min_count)
        yield PodSet(pod_set.name, count, least, template_of(pod_set.template.spec), counted.get(pod_set.name))


def _usage(admission: _Admission, unfinished: dict[str, int]) -> tuple[tuple[str, str, int], ...]:
    usage: Counter[api.FlavorResource] = Counter()
    for assignment in admission.pod_set_assignments:
        for resource, flavor in assignment.flavors.items():
            amount = parse_amount(resource, assignment.resource_usage.get(resource, 0))
            if assignment.count and unfinished.get(assignment.name, assignment.count) < assignment.count:
                amount = amount // assignment.count * unfinished[assignment.name]
            usage[flavor, resource] += amount
    return tuple((*what, amount) for what, amount in sorted(usage.items()))


def _edits(old: KueueWorkload, new: KueueWorkload) -> Iterator[str]:
    if old.phase != new.phase:
        yield {
            "queued": "lost its quota" if old.cluster_queue else "returned to its queue",
            "held": new.hold,
            "reserved": f"was given quota in ClusterQueue {new.cluster_queue}",
            "admitted": f"was admitted by ClusterQueue {new.cluster_queue}",
            "finished": "finished",
        }[new.phase]
    elif old.usage != new.usage:
        yield "gave back some of its quota"
    elif new.refusal not in (None, old.refusal):
        yield f"was refused by Kueue: {new.refusal}"


def _references(workload: KueueWorkload) -> Iterator[Reference]:
    yield from (("Namespace", workload.namespace), ("LocalQueue", workload.local_queue))
    if workload.cluster_queue:
        yield "ClusterQueue", workload.cluster_queue


def _is_needed_for(workload: KueueWorkload, selection: Selection) -> bool:
    keys = selection.keys
    is_near = workload.local_queue in keys["LocalQueue"] or workload.cluster_queue in keys["ClusterQueue"]
    return workload.phase != "finished" and (is_near or (workload.awaits_pods_ready and bool(keys["Workload"])))


KUEUE_WORKLOAD: Final = Kind(
    name="Workload",
    group=api.KUEUE_GROUP,
    plural="workloads",
    namespaced=True,
    versions=api.VERSIONS,
    record=KueueWorkload,
    read=_read,
    edits=_edits,
    affects_fit=False,
    loss="a Job that waits for Kueue is only seen to be suspended",
    name_category="workload",
    annotations=dict.fromkeys((_GATE, _BOOST, _REPLACES, _ALLOWED_FLAVORS, MUTE_ANNOTATION), "flag"),
    fields={
        "spec": {
            "queueName": "queue",
            "priority": int,
            "active": bool,
            "podSets": [
                {
                    "name": "pod-set",
                    "count": int,
                    "minCount": int,
                    "template": {"spec": SPEC_FIELDS},
                    "topologyRequest": {**dict.fromkeys(_TOPOLOGY_REQUESTS, "key"), "unconstrained": bool},
                }
            ],
        },
        "status": {
            "conditions": [api.CONDITION_FIELDS | {"message": "kueue-message"}],
            "admission": {
                "clusterQueue": "queue",
                "podSetAssignments": [
                    {"name": "pod-set", "flavors": Keyed("resource", "flavor"), "resourceUsage": AMOUNTS, "count": int}
                ],
            },
            "admissionChecks": [{"name": "check", "state": "constant"}],
            "reclaimablePods": [{"name": "pod-set", "count": int}],
            "resourceRequests": [{"name": "pod-set", "resources": AMOUNTS}],
            "requeueState": {"requeueAt": "time"},
        },
    },
    constants=" ".join(
        (
            "QuotaReserved Admitted Finished Evicted Requeued PodsReady WaitingForReplacementPods",
            "Inadmissible Retry Rejected",
            *_REFUSED,
            *_AWAITS_PODS_READY,
            *_NOT_TRIED,
        )
    ),
    refers_to=_references,
    is_needed_for=_is_needed_for,
)
