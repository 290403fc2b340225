"""ClusterQueues, which hold the quota."""

from collections.abc import Iterator
from typing import Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.fields import LABEL_SELECTOR
from streams.api.kind import Kind, Reference
from streams.api.record import Metadata, Record
from streams.kueue.api import common as api
from streams.kueue.api.cohort import move_between_cohorts
from streams.quantity import Quantity, parse_amount
from streams.selectors import LabelSelector, Selector, describe, to_selector


class ClusterQueue(Record, frozen=True):
    parent: str  # its cohort
    groups: tuple[api.ResourceGroup, ...]
    quotas: tuple[api.Quota, ...]
    namespaces: Selector | None
    inactive: str  # why it admits nothing
    is_terminating: bool
    is_unsettled: bool
    is_strict: bool  # StrictFIFO: only its first workload is tried
    orders_by_usage: bool
    avoids_borrowing: bool  # a later flavor is preferred to borrowing
    prefers_preemption: bool  # to borrowing
    reported_usage: tuple[tuple[str, str, int], ...] = ()  # by flavor and resource, as Kueue counts it

    fields_ignored_by_filters = ("reported_usage",)


class _Fungibility(Struct, rename="camel"):
    when_can_borrow: str | None = None
    preference: str | None = None


class _Scope(Struct, rename="camel"):
    admission_mode: str = ""


class _Spec(api.QuotaSpec, rename="camel"):
    cohort_name: str | None = None
    cohort: str | None = None  # v1beta1
    namespace_selector: LabelSelector | None = None
    queueing_strategy: str | None = None
    stop_policy: str | None = None
    flavor_fungibility: _Fungibility | None = None
    admission_scope: _Scope | None = None


class _ResourceUsage(Struct):
    name: str
    total: Quantity = 0


class _FlavorUsage(Struct):
    name: str
    resources: list[_ResourceUsage] = []


class _Status(Struct, rename="camel"):
    conditions: list[api.StatusCondition] | None = None
    flavors_reservation: list[_FlavorUsage] | None = None


class _Queue(Struct):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def _read(key: str, uid: str, raw: Raw) -> ClusterQueue:
    queue = msgspec.json.decode(raw, type=_Queue)
    metadata, spec, status = queue.metadata, queue.spec, queue.status
    fungibility = spec.flavor_fungibility or _Fungibility()
    inactive = api.why_inactive(spec.stop_policy, status.conditions)
    return ClusterQueue(
        key,
        uid,
        parent=spec.cohort_name or spec.cohort or "",
        groups=spec.groups(),
        quotas=spec.quotas(),
        namespaces=to_selector(spec.namespace_selector),
        inactive="is being deleted" if metadata.deletion_timestamp else inactive,
        is_terminating=bool(metadata.deletion_timestamp),
        is_unsettled=api.is_unsettled(status.conditions, metadata.generation),
        is_strict=spec.queueing_strategy == "StrictFIFO",
        orders_by_usage=(spec.admission_scope or _Scope()).admission_mode == "UsageBasedAdmissionFairSharing",
        avoids_borrowing=fungibility.when_can_borrow == "TryNextFlavor",
        prefers_preemption=fungibility.preference == "PreemptionOverBorrowing",
        reported_usage=tuple(
            (flavor.name, resource.name, parse_amount(resource.name, resource.total))
            for flavor in status.flavors_reservation or ()
            for resource in flavor.resources
        ),
    )


def _edits(old: ClusterQueue, new: ClusterQueue) -> Iterator[str]:
    yield from api.quota_edits(old.quotas, new.quotas)
    yield from move_between_cohorts(old.parent, new.parent)
    if old.namespaces != new.namespaces:
        yield f"came to take the namespaces that match {describe(new.namespaces)}"
    if old.is_strict != new.is_strict:
        yield f"became {'StrictFIFO' if new.is_strict else 'BestEffortFIFO'}"
    if old.inactive != new.inactive:
        yield new.inactive or "became active"


def _references(queue: ClusterQueue) -> Iterator[Reference]:
    yield from (("ResourceFlavor", flavor) for group in queue.groups for flavor in group.flavors)
    if queue.parent:
        yield "Cohort", queue.parent


CLUSTER_QUEUE: Final = Kind(
    name="ClusterQueue",
    group=api.KUEUE_GROUP,
    plural="clusterqueues",
    versions=api.VERSIONS,
    record=ClusterQueue,
    read=_read,
    edits=_edits,
    affects_fit=False,
    is_admission_policy=True,
    loss=api.ADMISSION_UNJUDGED,
    name_category="queue",
    fields={
        "spec": {
            "cohortName": "cohort",
            "cohort": "cohort",
            "resourceGroups": api.RESOURCE_GROUP_FIELDS,
            "namespaceSelector": LABEL_SELECTOR,
            "queueingStrategy": "constant",
            "stopPolicy": "constant",
            "flavorFungibility": {"whenCanBorrow": "constant", "preference": "constant"},
            "admissionScope": {"admissionMode": "constant"},
        },
        "status": {
            "conditions": [api.CONDITION_FIELDS],
            "flavorsReservation": [{"name": "flavor", "resources": [{"name": "resource", "total": "quantity"}]}],
        },
    },
    constants="""Active None Hold HoldAndDrain StrictFIFO BestEffortFIFO TryNextFlavor MayStopSearch Borrow
        PreemptionOverBorrowing BorrowingOverPreemption UsageBasedAdmissionFairSharing""",
    refers_to=_references,
    is_needed_for=lambda queue, selection: queue.parent in selection.keys["Cohort"],
)
