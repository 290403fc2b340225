"""The base of detectors whose fault is a condition of the cluster that has held for some time."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import ClassVar, TypeVar

from msgspec import Struct

from streams.api.pod import Pod
from streams.detectors.detector import Detector
from streams.detectors.evidence import Grounds
from streams.projections.open_findings import Draft


class Episode(Struct):
    since: int
    subject: str = ""  # its finding's, once it has been reported


class EpisodeState(Struct):
    episodes: dict[str, Episode] = {}


Episodes = TypeVar("Episodes", bound=EpisodeState)


class SustainedCondition(Detector[Episodes], ABC):
    """A subclass calls `review` for the keys that a change may concern. Time out of view does not count."""

    finding_kind: ClassVar[str]
    reads: ClassVar[tuple[str, ...]]  # the kinds that the condition depends on

    @property
    def timeout(self) -> int:
        """The time for which the condition must hold."""
        return self.context.setup.grace

    @abstractmethod
    def ending(self, key: str) -> str | None:
        """Return a sentence that says why the condition has ended, or None while it holds."""

    @abstractmethod
    def judge(self, key: str, episode: Episode) -> None:
        """Decide on a condition that has held for long enough: call `report`, or `set_timer` to be asked again."""

    def review(self, key: str) -> None:
        if ending := self.ending(key):
            self.end(key, ending)
        elif key not in self.state.episodes:
            self.state.episodes[key] = Episode(self.context.now)
            self.set_timer(self.context.now + self.timeout, key)

    def end(self, key: str, ending: str) -> None:
        episode = self.state.episodes.pop(key, None)
        if episode and episode.subject:
            self.reporter.resolve(self.finding_kind, episode.subject, ending)

    def report(self, key: str, draft: Draft, pod: Pod | None, subject: str, grounds: Grounds | None = None) -> None:
        self.state.episodes[key].subject = subject
        self.reporter.report(draft, pod, (grounds or Grounds())._replace(kinds=self.reads), subject=subject)

    def on_visible(self, kinds: Collection[str]) -> None:
        for key in self.state.episodes:
            self.set_timer(self.context.now, key)

    def on_timer(self, key: str) -> None:
        self.review(key)
        episode, watched = self.state.episodes.get(key), self.context.watches.clear_since(self.reads)
        if episode is None or watched is None or self.findings.is_reported(self.finding_kind, episode.subject):
            return
        due = max(episode.since, watched) + self.timeout
        if due > self.context.now:
            self.set_timer(due, key)
        else:
            self.judge(key, episode)
