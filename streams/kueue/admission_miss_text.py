"""Puts an admission miss into words."""

from typing import Final

from msgspec import Struct

from streams.kueue.api.cluster_queue import ClusterQueue
from streams.kueue.api.workload import KUEUE_WORKLOAD, KueueWorkload
from streams.kueue.model.last_refusal import UnexplainedClause
from streams.projections.causes import Cause
from streams.projections.open_findings import Draft
from streams.projections.scheduler_log import Entry
from streams.timestamps import format_clock

KIND: Final = "admission-miss"


# By the kind of the cause.
_KNOWN_BUGS = {
    "ResourceFlavor": "Kueue 0.17 retries nothing when a flavor is edited; 0.19.2 does (kubernetes-sigs/kueue#13647).",
    "LimitRange": "Kueue 0.17 retries nothing when a LimitRange is loosened or deleted (kubernetes-sigs/kueue#14965).",
}


class RefusalTime(Struct):
    """The time at which a Workload's present refusal was first seen."""

    time: int
    is_listed: bool  # so it is older than that
    unexplained: list[UnexplainedClause] | None = None  # None until it has been compared with the model


class Opportunity(Struct):
    """An interval in which a refused Workload is admissible."""

    since: int
    quiet_since: int  # Kueue has had nothing to do before it since then
    cause: Cause | None
    awaits_activity: bool = False  # of Kueue's, which would show that it is running


def draft_admission_miss(
    workload: KueueWorkload,
    queue: ClusterQueue,
    refusal: RefusalTime,
    opportunity: Opportunity,
    now: int,
    activity: Entry | None,
) -> Draft:
    """Return the finding. `activity` is the last sign since the change that Kueue is running."""
    cause, clock = opportunity.cause, format_clock(opportunity.since)
    when = f"{clock}, when {cause.clause}" if cause else f"{clock} or earlier"
    name = f"Workload {workload.key}"
    advice = f"Restart Kueue, or edit the spec of ClusterQueue {queue.key}, to have the Workload tried again."
    evidence = [
        (refusal.time, f"Kueue {'had ' * refusal.is_listed}refused it: {workload.refusal}"),
        *([(cause.time, cause.sentence)] if cause else []),
        (now, f"It is admissible in ClusterQueue {queue.key}, and the refusal stands."),
    ]
    if activity:
        evidence.append(activity)
    else:
        advice = f"Check that Kueue is running. If it is: {advice}"
    known_bug = _KNOWN_BUGS.get(cause.name.partition("/")[0]) if cause else None
    return Draft(
        KIND,
        "warning",
        cause.trigger if cause else "listed",
        opportunity.since,
        f"{name} has been admissible since {when}, but Kueue has not tried it again.",
        f"{advice} No timer will retry it. {known_bug or 'Please report this to Kueue.'}",
        evidence,
        cause=cause.name if cause else None,
        workload=f"{KUEUE_WORKLOAD.name}/{workload.key}",
        recap=f"{name} was admissible from {when}, but Kueue did not try it again.",
        follow_up=known_bug or "",
        muted=workload.muted,
    )
