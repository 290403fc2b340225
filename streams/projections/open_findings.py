"""The open findings, and the changes to them that have not been collected yet."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from streams.api.pod import Pod
from streams.findings import Evidence, Finding, Severity, finding_id
from streams.projections.scheduler_log import Entry
from streams.timestamps import format_duration, format_time, parse_time

_NOTHING_TO_DO = "It is over, and nothing needs doing now."
_EVIDENCE_KEPT = 8  # of a finding that is renewed again and again


class Draft(NamedTuple):
    """A finding as a detector writes it, before it has an id and a time of detection."""

    kind: str
    severity: Severity
    trigger: str  # the object version that set it off
    since: int
    summary: str
    advice: str
    evidence: Sequence[Entry]
    node: str | None = None
    policy: str | None = None
    reason: str | None = None
    cause: str | None = None
    workload: str | None = None  # by default the pod's
    recap: str = ""  # the summary in the past tense, for when the finding has resolved
    follow_up: str = ""  # the advice for then; for a finding about a past decision, once its pod is gone
    muted: bool = False  # for a finding that has no pod to say so
    wait_cause: str | None = None

    def doubted(self, now: int, doubt: str | None) -> "Draft":
        """Return the draft as `info` with the doubt in its evidence, or as it is if there is no doubt."""
        if doubt is None:
            return self
        return self._replace(
            severity="info",
            summary=f"Not certain: {self.summary}",
            advice=f"Confirm it before you act, since {doubt}. {self.advice}",
            recap=self.recap and f"Not certain: {self.recap}",
            evidence=[*self.evidence, (now, f"This is not certain: {doubt}.")],
        )


class Closing(Struct, array_like=True):
    """The words that an open finding will have once it has resolved."""

    recap: str = ""
    follow_up: str = ""


class HeldFinding(Struct):
    """A warning that waits until a live source has proved its watches current up to `as_of`."""

    draft: Draft
    pod: Pod | None
    subject: str
    lingers: bool
    kinds: tuple[str, ...]
    as_of: int


class OpenFindings(Struct):
    cluster: str
    open: dict[str, Finding] = {}  # by slot: one per kind and subject, such as a pod's uid
    changes: list[Finding] = []
    closings: dict[str, Closing] = {}  # by slot
    held: dict[str, HeldFinding] = {}  # by slot

    def get(self, kind: str, subject: str) -> Finding | None:
        """Return the subject's open finding of that kind."""
        return self.open.get(slot_of(kind, subject))

    def is_open(self, kind: str, subject: str) -> bool:
        return slot_of(kind, subject) in self.open

    def is_reported(self, kind: str, subject: str) -> bool:
        """Return whether the subject has a warning of that kind, which is open or waits for the watches."""
        finding = self.get(kind, subject)
        return (finding is not None and finding.severity != "info") or slot_of(kind, subject) in self.held

    def held_draft(self, kind: str, subject: str) -> Draft | None:
        """Return the subject's warning of that kind that waits for the watches."""
        held = self.held.get(slot_of(kind, subject))
        return held.draft if held else None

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
            wait_cause=draft.wait_cause,
        )
        self.closings[slot_of(draft.kind, subject)] = Closing(draft.recap, draft.follow_up)
        self.changes.append(finding)

    def amend(self, now: int, slot: str, **fields: str | None) -> None:
        """Change fields of an open finding. Its evidence keeps the summary that it had."""
        finding = self.open[slot]
        earlier = Evidence(format_time(now), f"Until now it was: {finding.summary}")
        evidence = (*finding.evidence[:1], *finding.evidence[1:][-_EVIDENCE_KEPT:], earlier)
        self.open[slot] = replace(finding, evidence=evidence, **fields)
        self.changes.append(self.open[slot])

    def resolve(self, now: int, slot: str, ending: str, more: Iterable[Entry] = ()) -> None:
        """Resolve a finding whose fault is over. The summary says for how long it lasted and how it ended."""
        if finding := self.open.get(slot):
            closing, lasted = self.closings.get(slot, Closing()), format_duration(now - parse_time(finding.since))
            if closing.recap:
                summary = f"{closing.recap} That lasted {lasted}. {ending}"
            else:
                summary = f"This ended after {lasted}. {ending} It was reported as: {finding.summary}"
            self._close(now, slot, summary, closing.follow_up or _NOTHING_TO_DO, [*more, (now, ending)])

    def supersede(self, now: int, slot: str, kind: str) -> None:
        if finding := self.open.get(slot):
            ending = f"A firmer finding, {kind}, takes its place."
            self._close(now, slot, f"{finding.summary} {ending}", f"See the pod's {kind} finding.", [(now, ending)])

    def expire(self, now: int, slot: str, *, is_pod_gone: bool) -> None:
        """Close a finding that has no end to wait for. What it says of a pod that is still there remains true."""
        if finding := self.open.get(slot):
            closing = self.closings.get(slot, Closing())
            is_over = is_pod_gone or closing.recap
            advice = closing.follow_up if is_over and closing.follow_up else finding.advice
            ending = "Nothing more has happened, so the finding clears by itself."
            self._close(now, slot, closing.recap or finding.summary, advice, [(now, ending)])

    def _close(self, now: int, slot: str, summary: str, advice: str, entries: Iterable[Entry]) -> None:
        finding = self.open.pop(slot)
        self.closings.pop(slot, None)
        evidence = finding.evidence + _in_order(entries)
        self.changes.append(
            replace(finding, resolved_at=format_time(now), summary=summary, advice=advice, evidence=evidence)
        )


def slot_of(kind: str, subject: str) -> str:
    return f"{kind} {subject}"


def _in_order(entries: Iterable[Entry]) -> tuple[Evidence, ...]:
    return tuple(Evidence(format_time(time), text) for time, text in sorted(entries, key=lambda entry: entry[0]))
