"""The health of each cluster. It is read from the manifest alone, so that a large fleet's page is quick."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Final

from pipeline.errors import UserError
from pipeline.store.format.manifest import FindingCounts, Manifest, Summary
from pipeline.store.read.history import History
from streams.findings import SEVERITIES
from streams.timestamps import MINUTE

# A live source has a heartbeat every second, and its writer commits every few.
_LONGEST_QUIET = MINUTE
_LONG_WAIT = 2 * MINUTE  # as for a stalled workload

# Worst first, each with its class on the page.
STATES: Final = {
    "unreadable": "critical",
    "critical": "critical",
    "warning": "warning",
    "no longer watched": "lost",
    "blind": "blind",
    "stuck workloads": "unknown",
    "partly blind": "gap",
    "long wait": "",
    "recording": "ended",
    "no summary": "ended",
    "healthy": "fits",
}


def age_of(manifest: Manifest) -> int:
    """Return how long ago the cluster's newest event came."""
    return max(0, time.time_ns() // 1000 - manifest.end_time)


def is_watched(manifest: Manifest) -> bool:
    """Return whether the newest event stands for the present."""
    return manifest.origin == "live" and age_of(manifest) <= _LONGEST_QUIET


@dataclass(frozen=True)
class Health:
    cluster: str
    manifest: Manifest | None = None
    findings: FindingCounts = field(default_factory=FindingCounts)
    damage: str = ""  # why it cannot be read

    @property
    def summary(self) -> Summary | None:
        return self.manifest.summary if self.manifest else None

    @property
    def longest_wait(self) -> int:
        """The wait of the oldest pending pod, at the newest event."""
        since = self.summary and self.summary.pending_since
        return max(0, self.manifest.end_time - since) if self.manifest and since else 0

    @property
    def blind(self) -> dict[str, list[str]]:
        """The kinds that cannot be seen, by the reason."""
        kinds: dict[str, list[str]] = {}
        for kind, why in self.summary.blind.items() if self.summary else ():
            kinds.setdefault(why, []).append(kind)
        return kinds

    @cached_property
    def states(self) -> list[str]:
        """All that holds of the cluster, worst first. It is healthy only if it is seen, in full and now, to be so."""
        if self.manifest is None:
            return ["unreadable"]
        blind = self.summary.blind if self.summary else {}
        is_blind, is_live = "Pod" in blind or "Node" in blind, self.manifest.origin == "live"
        holds = {
            "critical": "critical" in self.findings.by_severity,
            "warning": "warning" in self.findings.by_severity,
            "no longer watched": is_live and not is_watched(self.manifest),
            "blind": is_blind,
            "stuck workloads": self.findings.stuck_workloads,
            "partly blind": blind and not is_blind,
            "long wait": self.longest_wait >= _LONG_WAIT and not self.findings.stuck_workloads,
            "recording": not is_live,
            "no summary": self.summary is None,
        }
        return [state for state in STATES if holds.get(state)] or ["healthy"]


def read_health(history: History, clusters: list[str]) -> list[Health]:
    """Return the health of each cluster, worst first."""
    return sorted((_health_of(history, cluster) for cluster in clusters), key=_rank)


def _health_of(history: History, cluster: str) -> Health:
    try:
        manifest = history.manifest(cluster)
        if manifest.summary:
            return Health(cluster, manifest, manifest.summary.findings)
        return Health(cluster, manifest, FindingCounts.of(history.findings(cluster, open_only=True)))
    except UserError as error:
        return Health(cluster, damage=str(error))


def _rank(health: Health) -> tuple[object, ...]:
    is_present = health.manifest is not None and is_watched(health.manifest)
    warnings = [-health.findings.by_severity.get(severity, 0) for severity in reversed(SEVERITIES[1:])]
    worst = list(STATES).index(health.states[0])
    return worst, not is_present, warnings, -health.findings.stuck_workloads, health.cluster
