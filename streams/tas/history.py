"""Each policy's revisions with the time in which they held, and the latest samples of each metric."""

from msgspec import Struct

from streams.tas.engine import ENGINE_BY_KIND
from streams.tas.policy import Condition, Metric, Policy
from streams.timestamps import SECOND

# A sample says nothing about a time this much later. Polls are a few seconds apart.
SAMPLE_LIFE = 30 * SECOND
_REVISIONS_KEPT = 8
_DELETED_POLICIES_KEPT = 10_000


class Revision(Struct, frozen=True):
    """One version of a policy, or its deletion."""

    since: int
    policy: Policy | None  # None from its deletion on
    version: str
    actor: str = ""


class Revisions(Struct):
    """Those of one engine's policies."""

    by_key: dict[str, list[Revision]] = {}  # oldest first

    def note(self, key: str, revision: Revision) -> None:
        self.by_key[key] = [*self.by_key.pop(key, [])[1 - _REVISIONS_KEPT :], revision]
        if revision.policy is None and len(self.by_key) > _DELETED_POLICIES_KEPT:
            del self.by_key[next(old for old, past in self.by_key.items() if past[-1].policy is None)]

    def latest(self, key: str) -> Revision | None:
        return self.by_key[key][-1] if key in self.by_key else None

    def earlier(self, key: str) -> list[Policy]:
        """Return the revisions before the latest, newest first."""
        return [revision.policy for revision in reversed(self.by_key.get(key, [])[:-1]) if revision.policy]

    def in_force(self, key: str, since: int) -> list[Policy]:
        """Return every revision that held at some time from `since` on."""
        found = []
        for revision in reversed(self.by_key.get(key, [])):
            if revision.policy:
                found.append(revision.policy)
            if revision.since <= since:
                break
        return found


class PolicyHistory(Struct):
    samples: dict[str, list[Metric]] = {}
    by_kind: dict[str, Revisions] = {}

    def __post_init__(self) -> None:
        self.by_kind = {kind: self.by_kind.get(kind, Revisions()) for kind in ENGINE_BY_KIND}

    def of(self, kind: str) -> Revisions:
        """Return a policy's history. Engines are kept apart, since two may have policies of one name."""
        return self.by_kind[kind]

    def note_sample(self, sample: Metric, keep: int) -> None:
        samples = self.samples.setdefault(sample.key, [])
        samples.append(sample)
        while len(samples) > 1 and samples[1].time <= sample.time - keep:
            del samples[0]

    def outcomes(self, condition: Condition | None, node: str, since: int, until: int) -> set[bool | None]:
        """Return what the condition came to for the node during an interval; None for a time that no sample covers."""
        if condition is None:
            return {False}
        series = [self.samples.get(metric, []) for metric in condition.metrics]
        moments = {since, until}
        for samples in series:
            moments.update(t for s in samples for t in (s.time - 1, s.time) if since < t < until)
        return {condition.holds(node, _samples_at(series, moment)) for moment in moments}


def _samples_at(series: list[list[Metric]], moment: int) -> dict[str, Metric]:
    return {s.key: s for samples in series for s in samples if s.time <= moment <= s.time + SAMPLE_LIFE}
