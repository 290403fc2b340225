"""What Kueue's kinds share: their group, their conditions, and the quotas of queues and cohorts."""

from dataclasses import replace
from typing import Final

from msgspec import Struct

from streams.api.fields import Fields, Schema
from streams.api.lease import LEASE
from streams.quantity import Quantity, format_amount, parse_amount

KUEUE_GROUP: Final = "kueue.x-k8s.io"
VERSIONS: Final = {"v1beta2": (1, 0), "v1beta1": (1, 0)}
ADMISSION_UNJUDGED: Final = "Kueue's admissions cannot be judged"

CONDITION_FIELDS: Final[Fields] = {
    "type": "constant",
    "status": "constant",
    "reason": "constant",
    "observedGeneration": int,
}
_LIMITS: Fields = dict.fromkeys(("nominalQuota", "borrowingLimit", "lendingLimit"), "quantity")
RESOURCE_GROUP_FIELDS: Final[Schema] = [
    {"coveredResources": ["resource"], "flavors": [{"name": "flavor", "resources": [{"name": "resource", **_LIMITS}]}]}
]

FlavorResource = tuple[str, str]


class StatusCondition(Struct, rename="camel"):
    type: str = ""
    status: str = ""
    reason: str | None = None
    message: str | None = None
    observed_generation: int | None = None
    last_transition_time: str | None = None

    def is_current(self, generation: int | None) -> bool:
        return self.observed_generation in (None, generation)


def condition_of(conditions: list[StatusCondition] | None, type: str) -> StatusCondition:
    """Return the condition of that type, with an empty status if there is none."""
    return next((condition for condition in conditions or () if condition.type == type), StatusCondition())


def why_inactive(stop_policy: str | None, conditions: list[StatusCondition] | None) -> str:
    """Return what keeps a queue from admitting, as words that follow its name. Empty if nothing does."""
    active = condition_of(conditions, "Active")
    if stop_policy not in (None, "None"):
        return f"is stopped, with the stopPolicy {stop_policy}"
    if active.status == "False":
        return f"is not active ({active.message or active.reason})"
    return "" if active.status == "True" else "has not been marked active by Kueue"


def is_unsettled(conditions: list[StatusCondition] | None, generation: int | None) -> bool:
    """Return whether Kueue has yet to acknowledge a queue's last edit."""
    return not condition_of(conditions, "Active").is_current(generation)


class Quota(Struct, frozen=True, gc=False, array_like=True):
    flavor: str
    resource: str
    nominal: int
    borrowing_limit: int | None = None
    lending_limit: int | None = None


class ResourceGroup(Struct, frozen=True, gc=False, array_like=True):
    """A pod set gets all these resources from one of the flavors, which are tried in order."""

    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class _ResourceQuota(Struct, rename="camel"):
    name: str
    nominal_quota: Quantity = 0
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None

    def quota(self, flavor: str) -> Quota:
        limits = (self.borrowing_limit, self.lending_limit)
        borrowing, lending = (None if limit is None else parse_amount(self.name, limit) for limit in limits)
        return Quota(flavor, self.name, parse_amount(self.name, self.nominal_quota), borrowing, lending)


class _FlavorQuotas(Struct):
    name: str
    resources: list[_ResourceQuota] = []


class _ResourceGroup(Struct, rename="camel"):
    covered_resources: tuple[str, ...] = ()
    flavors: list[_FlavorQuotas] = []


class QuotaSpec(Struct, rename="camel"):
    """The part of the spec that a ClusterQueue and a Cohort have alike."""

    resource_groups: list[_ResourceGroup] | None = None

    def groups(self) -> tuple[ResourceGroup, ...]:
        return tuple(
            ResourceGroup(group.covered_resources, tuple(flavor.name for flavor in group.flavors))
            for group in self.resource_groups or ()
        )

    def quotas(self) -> tuple[Quota, ...]:
        flavors = (flavor for group in self.resource_groups or () for flavor in group.flavors)
        return tuple(resource.quota(flavor.name) for flavor in flavors for resource in flavor.resources)


def quota_edits(old: tuple[Quota, ...], new: tuple[Quota, ...]) -> list[str]:
    before, after = ({(quota.flavor, quota.resource): quota for quota in quotas} for quotas in (old, new))
    edits = []
    for flavor, resource in before | after:
        was, now = (side.get((flavor, resource), Quota(flavor, resource, 0)) for side in (before, after))
        if was.nominal != now.nominal:
            amounts = f"from {format_amount(resource, was.nominal)} to {format_amount(resource, now.nominal)}"
            edits.append(f"had its quota of {resource} in flavor {flavor} changed {amounts}")
        elif was != now:
            edits.append(f"had its borrowing or lending limit for {resource} in flavor {flavor} changed")
    return edits


KUEUE_LEASE: Final = replace(
    LEASE,
    name="KueueLease",
    part_of=(LEASE.name, "c1f6bfd2.kueue.x-k8s.io"),
    only_with_group=KUEUE_GROUP,
    loss="a miss of Kueue's is only info until it decides on another Workload",
    optional=True,
    is_needed_for=lambda _lease, selection: bool(selection.keys["Workload"]),
)
