"""Which sinks there are, and which findings each one gets."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from streams.findings import Finding, at_least

# It is always `info`, so a route that names it can only mean to have it sent.
_SENT_BY_NAME = "stalled-workload"


@dataclass(frozen=True)
class RoutingRule:
    """Matches a finding if each field that is given has a pattern that matches."""

    kind: tuple[str, ...] = ()
    severity: tuple[str, ...] = ()
    cluster: tuple[str, ...] = ()
    namespace: tuple[str, ...] = ()
    wait_cause: tuple[str, ...] = ()

    def matches(self, finding: Finding) -> bool:
        fields = (
            (self.kind, finding.kind),
            (self.severity, finding.severity),
            (self.cluster, finding.cluster),
            (self.namespace, finding.namespace),
            (self.wait_cause, finding.wait_cause or ""),
        )
        return all(any(fnmatchcase(value, each) for each in patterns) for patterns, value in fields if patterns)


@dataclass(frozen=True)
class Routing:
    least_severity: str = "warning"
    routes: tuple[RoutingRule, ...] = (RoutingRule(),)
    mutes: tuple[RoutingRule, ...] = ()

    def wants(self, finding: Finding) -> bool:
        if finding.muted or any(mute.matches(finding) for mute in self.mutes):
            return False
        severe = at_least(finding.severity, self.least_severity)
        by_name = finding.kind == _SENT_BY_NAME
        return any(
            route.matches(finding) and (severe or route.severity or (by_name and _SENT_BY_NAME in route.kind))
            for route in self.routes
        )


@dataclass(frozen=True)
class SinkSettings:
    name: str
    type: str
    url: str = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    secret: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    labels: dict[str, str] = field(default_factory=dict)
    external_url: str | None = None
    routing: Routing = Routing()

    def link(self, finding: Finding) -> str | None:
        return f"{self.external_url}/findings/{finding.id}" if self.external_url else None


@dataclass(frozen=True)
class AlertSettings:
    sinks: tuple[SinkSettings, ...] = ()
