"""Cohorts, in which ClusterQueues lend each other quota. One that is only named exists too, with none of its own."""

from typing import Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.kind import Kind
from streams.api.record import Record
from streams.kueue.api import common as api


class Cohort(Record, frozen=True):
    parent: str
    quotas: tuple[api.Quota, ...]


class _Spec(api.QuotaSpec, rename="camel"):
    parent_name: str | None = None
    parent: str | None = None  # v1alpha1


class _Cohort(Struct):
    spec: _Spec = field(default_factory=_Spec)


def _read(key: str, uid: str, raw: Raw) -> Cohort:
    spec = msgspec.json.decode(raw, type=_Cohort).spec
    return Cohort(key, uid, spec.parent_name or spec.parent or "", spec.quotas())


def move_between_cohorts(old: str, new: str) -> list[str]:
    return [] if old == new else [f"joined the cohort {new}" if new else f"left the cohort {old}"]


COHORT: Final = Kind(
    name="Cohort",
    group=api.KUEUE_GROUP,
    plural="cohorts",
    versions={**api.VERSIONS, "v1alpha1": (1, 0)},  # Cohorts reached v1beta1 later than the other kinds
    record=Cohort,
    read=_read,
    edits=lambda old, new: [*api.quota_edits(old.quotas, new.quotas), *move_between_cohorts(old.parent, new.parent)],
    affects_fit=False,
    is_admission_policy=True,
    loss="Kueue's admissions to a queue in a cohort cannot be judged",
    name_category="cohort",
    fields={"spec": {"parentName": "cohort", "parent": "cohort", "resourceGroups": api.RESOURCE_GROUP_FIELDS}},
    refers_to=lambda cohort: [("Cohort", cohort.parent)] if cohort.parent else [],
    is_needed_for=lambda cohort, selection: cohort.parent in selection.keys["Cohort"],
)
