"""Turns changes of findings into messages: one for each cause, and `resolved` only for what has fired."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Final, Literal

import msgspec

from streams.findings import Finding

Status = Literal["firing", "resolved"]
LABEL_NAMES: Final = ("alertname", "cluster", "kind", "severity", "cause", "policy", "reason", "namespace")


class Group(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the findings of one alert share. It never changes while they come and go."""

    cluster: str
    kind: str
    severity: str
    cause: str = ""
    policy: str = ""
    reason: str = ""
    namespace: str = ""

    @property
    def has_one_cause(self) -> bool:
        return bool(self.cause or self.policy)


def group_of(finding: Finding) -> Group:
    common = finding.cluster, finding.kind, finding.severity
    if finding.cause:
        return Group(*common, cause=finding.cause)
    if finding.policy:
        return Group(*common, policy=finding.policy)
    return Group(*common, reason=finding.reason or "", namespace=finding.namespace)


class Alert(msgspec.Struct, frozen=True):
    """A group as one sink knows it, from its first finding until its last is resolved."""

    group: Group
    started_at: str
    open: dict[str, Finding]
    total: int  # resolved findings too


@dataclass(frozen=True)
class Message:
    status: Status
    findings: tuple[Finding, ...]
    alert: Alert  # as it stands once this message is sent


def merge(changes: Iterable[Finding]) -> list[list[Finding]]:
    """Runs of one group and one status, ordered so that each finding fires before it resolves."""
    runs: list[list[Finding]] = []
    merging: dict[tuple[Group, bool], list[Finding]] = {}
    resolved: set[str] = set()
    for finding in changes:
        key = group_of(finding), finding.resolved_at is None
        if finding.resolved_at is not None:
            resolved.add(finding.id)
            merging[key] = merging.pop(key, [])  # a run of resolutions stands where its last one does
        elif finding.id in resolved:  # it is open again, and must not overtake its own resolution
            runs += merging.values()
            merging, resolved = {}, set()
        merging.setdefault(key, []).append(finding)
    return [*runs, *merging.values()]


class FiringAlerts:
    """The alerts that are firing at one sink."""

    def __init__(self, alerts: Iterable[Alert] = ()) -> None:
        self.alerts = {alert.group: alert for alert in alerts}
        self._groups = {id: alert.group for alert in self.alerts.values() for id in alert.open}

    def messages(self, run: Sequence[Finding], wants: Callable[[Finding], bool]) -> list[Message]:
        """What a run from `merge` has to send to the sink. Nothing changes until a message is recorded."""
        if run[0].resolved_at is None:
            new = {finding.id: finding for finding in run if finding.id not in self._groups and wants(finding)}
            return [self._firing(tuple(new.values()))] if new else []
        # A resolution belongs to the alert that its firing joined, even if the finding has changed since.
        ended: dict[Group, dict[str, Finding]] = {}
        for finding in run:
            if group := self._groups.get(finding.id):
                ended.setdefault(group, {})[finding.id] = finding
        return [self._resolved(self.alerts[group], findings) for group, findings in ended.items()]

    def _firing(self, findings: tuple[Finding, ...]) -> Message:
        group = group_of(findings[0])
        before = self.alerts.get(group) or Alert(group, min(finding.since for finding in findings), {}, 0)
        new = {finding.id: msgspec.structs.replace(finding, evidence=()) for finding in findings}
        return Message("firing", findings, Alert(group, before.started_at, before.open | new, before.total + len(new)))

    @staticmethod
    def _resolved(before: Alert, ended: dict[str, Finding]) -> Message:
        left = {id: finding for id, finding in before.open.items() if id not in ended}
        return Message("resolved", tuple(ended.values()), msgspec.structs.replace(before, open=left))

    def record(self, message: Message) -> None:
        alert = message.alert
        for finding in message.findings:
            if message.status == "firing":
                self._groups[finding.id] = alert.group
            else:
                del self._groups[finding.id]
        if alert.open:
            self.alerts[alert.group] = alert
        else:
            del self.alerts[alert.group]

    def reword(self, latest: Iterable[Finding]) -> None:
        """Take the present summary and advice of the findings that are firing, as after a new diagnosis."""
        for finding in latest:
            if group := self._groups.get(finding.id):
                firing = self.alerts[group].open
                firing[finding.id] = msgspec.structs.replace(
                    firing[finding.id], summary=finding.summary, advice=finding.advice
                )

    def findings(self) -> list[Finding]:
        return [finding for alert in self.alerts.values() for finding in alert.open.values()]
