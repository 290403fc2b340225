"""Each policy's revisions with the time in which they held, and the latest samples of each metric."""

from msgspec import Struct

from streams.kinds.policy import Condition, Metric, Policy
from streams.timestamps import SECOND

# A sample says nothing about a time this much later. Polls are a few seconds apart.
SAMPLE_LIFE = 30 * SECOND
_REVISIONS_KEPT = 8
_DELETED_POLICIES_KEPT = 10_000


class Revision(Struct, frozen=True):
    since: int
    policy: Policy | None  # None from its deletion on
    version: str
    actor: str = ""


class PolicyHistory(Struct):
    revisions: dict[str, list[Revision]] = {}  # oldest first
    samples: dict[str, list[Metric]] = {}

    def note_revision(self, key: str, revision: Revision) -> None:
        self.revisions[key] = [*self.revisions.pop(key, [])[1 - _REVISIONS_KEPT :], revision]
        if revision.policy is None and len(self.revisions) > _DELETED_POLICIES_KEPT:
            del self.revisions[next(old for old, past in self.revisions.items() if past[-1].policy is None)]

    def note_sample(self, sample: Metric, keep: int) -> None:
        samples = self.samples.setdefault(sample.key, [])
        samples.append(sample)
        while len(samples) > 1 and samples[1].time <= sample.time - keep:
            del samples[0]

    def latest(self, key: str) -> Revision | None:
        return self.revisions[key][-1] if key in self.revisions else None

    def earlier(self, key: str) -> list[Policy]:
        """The revisions before the latest, newest first."""
        return [revision.policy for revision in reversed(self.revisions.get(key, [])[:-1]) if revision.policy]

    def in_force(self, key: str, since: int) -> list[Policy]:
        """Every revision that held at some time from `since` on."""
        found = []
        for revision in reversed(self.revisions.get(key, [])):
            if revision.policy:
                found.append(revision.policy)
            if revision.since <= since:
                break
        return found

    def outcomes(self, condition: Condition | None, node: str, since: int, until: int) -> set[bool | None]:
        """What the condition came to for the node during a stretch; None for a time that no sample covers."""
        if condition is None:
            return {False}
        series = [self.samples.get(metric, []) for metric in condition.metrics]
        moments = {since, until}
        for samples in series:
            moments.update(t for s in samples for t in (s.time - 1, s.time) if since < t < until)
        return {condition.holds(node, _samples_at(series, moment)) for moment in moments}


def _samples_at(series: list[list[Metric]], moment: int) -> dict[str, Metric]:
    return {s.key: s for samples in series for s in samples if s.time <= moment <= s.time + SAMPLE_LIFE}
