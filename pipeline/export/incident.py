"""Finds the narrowest excerpt of a history that still gives a finding, and raises no alarm of its own."""

import logging
from dataclasses import dataclass

from msgspec.structs import replace

from pipeline.errors import UserError
from pipeline.export.excerpt import Excerpt
from pipeline.export.intervals import stretches_of
from pipeline.export.judge import findings_of, substance
from pipeline.export.scope import Scope, scopes
from pipeline.export.survey import Survey
from pipeline.store.read.history import History
from streams.events import Event
from streams.findings import AUTOSCALER_DOWN, STUCK_SCALE_UP, Finding
from streams.timestamps import format_time, parse_time

logger = logging.getLogger(__name__)
# These are looked for every few seconds, at moments that all the cluster's other pending pods set.
_POLLED = ("stalled-workload", STUCK_SCALE_UP, AUTOSCALER_DOWN)


@dataclass(frozen=True)
class Incident:
    """A finding, with events that give it again."""

    finding: Finding  # as the events give it
    events: list[Event]


def extract(history: History, finding: Finding) -> Incident:
    cut = history.manifest(finding.cluster).cut
    lost_start = f"retention has dropped the history before {format_time(cut.time)}" if cut else ""
    begins_before_cut = cut is not None and parse_time(finding.since) <= cut.time
    # A policy's past outlives the log. The change behind any other finding does not.
    if cut and (parse_time(finding.detected_at) <= cut.time or (begins_before_cut and finding.kind == "requeue-miss")):
        raise UserError(f"finding {finding.id} cannot be exported: {lost_start}")

    # A writer may resolve the finding at any moment, so its state must be no older than the span.
    first, last = history.span(finding.cluster)
    stored = history.findings(finding.cluster)
    finding = next((each for each in stored if each.id == finding.id), finding)
    last = max(last, parse_time(finding.resolved_at or finding.detected_at))
    episodes = [*_earlier_misses(finding, stored), finding]
    survey = Survey(
        history, episodes, stretches_of(episodes, _grace(history, finding), first if cut else first - 1, last)
    )
    real = {(each.kind, each.pod) for each in stored}
    tried: Scope | None = None
    for scope in scopes(survey):
        if scope == tried:
            continue
        tried, events = scope, Excerpt(history, survey, scope).events()
        found = findings_of(finding.cluster, events)
        again = next((each for each in found if each.id == finding.id), None)
        if again is None or any(each.severity != "info" and (each.kind, each.pod) not in real for each in found):
            continue
        if substance(again) == substance(finding):
            return Incident(again, events)
        if begins_before_cut and substance(replace(again, since=finding.since)) == substance(finding):
            logger.warning("warning: %s, so the exported finding has a later `since`", lost_start)
            return Incident(again, events)
        if finding.kind in _POLLED and substance(replace(again, detected_at=finding.detected_at)) == substance(finding):
            logger.warning(
                "warning: the exported finding is detected at %s, not %s", again.detected_at, finding.detected_at
            )
            return Incident(again, events)
    why = lost_start or "it may be from another release, which `replay --recheck` shows"
    raise UserError(f"folding the stored events again does not give finding {finding.id}: {why}")


def _earlier_misses(finding: Finding, stored: list[Finding]) -> list[Finding]:
    """The id of a pod's second miss says that it is the second."""
    return [
        each
        for each in stored
        if each.kind == finding.kind == "requeue-miss"
        and each.pod_uid == finding.pod_uid
        and each.detected_at < finding.detected_at
    ]


def _grace(history: History, finding: Finding) -> int:
    return history.processor_at(finding.cluster, parse_time(finding.detected_at), detect=False).cluster.setup.grace
