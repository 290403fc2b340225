"""The open findings, and the changes to them that have not been collected yet."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from streams.detection.journal import Entry
from streams.findings import Evidence, Finding, Severity, finding_id
from streams.kinds.pod import Pod
from streams.timestamps import format_time


class Draft(NamedTuple):
    """What a detector has to say."""

    kind: str
    severity: Severity
    trigger: str  # the object version that set it off
    since: int
    summary: str
    advice: str
    evidence: Iterable[Entry]
    node: str | None = None
    policy: str | None = None
    reason: str | None = None
    cause: str | None = None
    workload: str | None = None  # by default the pod's


class OpenFindings(Struct):
    cluster: str
    open: dict[str, Finding] = {}  # by slot: there is at most one per kind and subject
    changes: list[Finding] = []

    def get(self, slot: str) -> Finding | None:
        return self.open.get(slot)

    def raise_finding(self, now: int, subject: str, draft: Draft, pod: Pod | str | None, muted: bool) -> None:
        finding = self.open[slot_of(draft.kind, subject)] = Finding(
            id=finding_id(self.cluster, draft.kind, subject, draft.trigger),
            kind=draft.kind,
            severity=draft.severity,
            cluster=self.cluster,
            pod=pod.key if isinstance(pod, Pod) else pod,
            node=draft.node,
            policy=draft.policy,
            reason=draft.reason,
            cause=draft.cause,
            since=format_time(draft.since),
            detected_at=format_time(now),
            summary=draft.summary,
            advice=draft.advice,
            evidence=_in_order(draft.evidence),
            pod_uid=pod.uid if isinstance(pod, Pod) else None,
            muted=muted,
            workload=draft.workload,
        )
        self.changes.append(finding)

    def resolve(self, now: int, slot: str, ending: str, more: Iterable[Entry] = ()) -> None:
        finding = self.open.pop(slot, None)
        if finding:
            evidence = finding.evidence + _in_order([*more, (now, ending)])
            self.changes.append(replace(finding, resolved_at=format_time(now), evidence=evidence))


def slot_of(kind: str, subject: str) -> str:
    return f"{kind} {subject}"


def _in_order(entries: Iterable[Entry]) -> tuple[Evidence, ...]:
    return tuple(Evidence(format_time(time), text) for time, text in sorted(entries, key=lambda entry: entry[0]))
