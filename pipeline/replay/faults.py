"""Draws every finding above `info` as a fault, in the lane of what it is about."""

from collections.abc import Iterable
from typing import Final

from msgspec.structs import replace

from pipeline.replay.scope import OUTAGES, TimelineScope, is_about_binding
from pipeline.replay.timeline import Lane, State
from pipeline.replay.tracks import Track, end_of
from streams.findings import Finding
from streams.timestamps import format_duration, parse_time

_STATES: Final[dict[str, State]] = {"requeue-miss": "missed", "admission-miss": "missed"}
# By kind and reason, or else by kind. Any other finding is drawn under the name of its kind.
_WORDS: Final = {
    "requeue-miss": "{length} left waiting, though it fits {node}",
    "admission-miss": "{length} left waiting, though it is admissible",
    "never-tried": "{length} without an attempt",
    "stale-cache": "Rejected from a stale cache, though it fits {node}",
    "kubelet-rejection": "Refused by the kubelet on {node}",
    "stuck-preemption": "Its preemption is stuck",
    "stuck-volume": "Its claim is pinned to a node that is gone",
    "stuck-scale-up": "Its scale-up is stuck",
    "volume-overcommit": "More volumes than it can attach",
    "rollout-skew": "Its rollout left it past maxSkew",
    "bad-placement": "Bound where it does not fit",
    "policy-bypass": "Bound where its policy forbids",
    "stale-policy": "Steered by a stale policy",
    "stale-policy/kept-pending": "Kept waiting by a stale policy",
    "stale-policy/rejected": "Kept waiting by a stale policy",
    "label-keys": "Its label keys do not work",
    "label-keys/dropped": "Its label keys were dropped",
    "label-keys/drift": "Its selector still holds the old label",
    "label-keys/absent": "It lacks the label that its keys name",
}


def subject_of(finding: Finding) -> str:
    """Return the subject of the lane in which a finding belongs."""
    if finding.kind in OUTAGES:
        return OUTAGES[finding.kind]
    if finding.pod:
        return f"Pod/{finding.pod}"
    return finding.workload or (f"Node/{finding.node}" if finding.node else "other")


def with_faults(lanes: Iterable[Lane], scope: TimelineScope) -> list[Lane]:
    """Return the lanes with the faults drawn in. One that has no lane of its own goes with the other objects."""
    drawn = list(lanes)
    places = {lane.subject: index for index, lane in enumerate(drawn) if lane.kind != "metric"}
    for finding in sorted(scope.findings, key=lambda each: each == scope.finding):  # its own is drawn on top
        # A pod's own lane shows a wrong binding from the binding on.
        if finding.severity != "info" and not (scope.pod and is_about_binding(finding)):
            index = places[subject_of(finding) if subject_of(finding) in places else "other"]
            drawn[index] = _covered(drawn[index], finding, scope)
    return drawn


def _covered(lane: Lane, finding: Finding, scope: TimelineScope) -> Lane:
    # A policy may have been stale, and a cache too, for long before it held up this pod.
    began = parse_time(finding.detected_at if finding.kind == "stale-policy" else finding.since)
    since = max(began, parse_time(lane.spans[0].since)) if lane.kind == "pod" and lane.spans else began
    until = end_of(finding, scope.until)
    if since > until:
        return lane
    length = format_duration(until - began) + ("" if finding.resolved_at else " or more")
    words = _WORDS.get(f"{finding.kind}/{finding.reason}") or _WORDS.get(finding.kind, finding.kind)
    text = words.format(length=length, node=finding.node or "a node")
    if lane.subject != subject_of(finding):
        text = f"{finding.pod or finding.workload or finding.node}: {text}"
    track = Track.of(lane.spans)
    if finding.kind in OUTAGES:
        track.cover(since, until, "down", f"Down for {length}")
    else:
        track.cover(since, until, _STATES.get(finding.kind, "wrong"), text)
    return replace(lane, spans=track.spans(scope.since, scope.until))
