"""Which sinks there are, and which findings each one gets."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from streams.findings import Finding, at_least


def namespace_of(finding: Finding) -> str:
    """The pod's namespace, else the policy's. A finding about the whole cluster has none."""
    return (finding.pod or finding.policy or "").rpartition("/")[0]


@dataclass(frozen=True)
class RoutingRule:
    """Matches a finding if each field that is given has a pattern that matches."""

    kind: tuple[str, ...] = ()
    severity: tuple[str, ...] = ()
    cluster: tuple[str, ...] = ()
    namespace: tuple[str, ...] = ()

    def matches(self, finding: Finding) -> bool:
        fields = (
            (self.kind, finding.kind),
            (self.severity, finding.severity),
            (self.cluster, finding.cluster),
            (self.namespace, namespace_of(finding)),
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
        return any(route.matches(finding) and (severe or route.severity) for route in self.routes)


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
