"""The base of detectors whose fault is a condition of the cluster that has held for some time."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import ClassVar, TypeVar

from msgspec import Struct

from streams.detection.detector import Detector
from streams.detection.evidence import Grounds
from streams.detection.open_findings import Draft
from streams.kinds.pod import Pod


class Episode(Struct):
    since: int
    subject: str = ""  # its finding's, once it has been reported


class EpisodeMemory(Struct):
    episodes: dict[str, Episode] = {}


Memory = TypeVar("Memory", bound=EpisodeMemory)


class LastingFault(Detector[Memory], ABC):
    """A subclass calls `review` for the keys that a change may concern. Time out of view does not count."""

    finding_kind: ClassVar[str]
    reads: ClassVar[tuple[str, ...]]  # the kinds that the condition depends on

    @property
    def patience(self) -> int:
        """For how long the condition must hold."""
        return self.context.setup.grace

    @abstractmethod
    def ending(self, key: str) -> str | None:
        """None while the condition holds. Otherwise a sentence that says why it does not."""

    @abstractmethod
    def judge(self, key: str, episode: Episode) -> None:
        """The condition has held for long enough. Calls `report`, or `wake_at` to be asked again."""

    def review(self, key: str) -> None:
        if ending := self.ending(key):
            self.end(key, ending)
        elif key not in self.memory.episodes:
            self.memory.episodes[key] = Episode(self.context.now)
            self.wake_at(self.context.now + self.patience, key)

    def end(self, key: str, ending: str) -> None:
        episode = self.memory.episodes.pop(key, None)
        if episode and episode.subject:
            self.context.resolve(self.finding_kind, episode.subject, ending)

    def report(self, key: str, draft: Draft, pod: Pod | None, subject: str, grounds: Grounds | None = None) -> None:
        self.memory.episodes[key].subject = subject
        self.context.report(draft, pod, (grounds or Grounds())._replace(kinds=self.reads), subject=subject)

    def on_visible(self, kinds: Collection[str]) -> None:
        for key in self.memory.episodes:
            self.wake_at(self.context.now, key)

    def on_deadline(self, key: str) -> None:
        self.review(key)
        episode, watched = self.memory.episodes.get(key), self.context.visibility.clear_since(self.reads)
        if episode is None or watched is None or self.context.is_reported(self.finding_kind, episode.subject):
            return
        due = max(episode.since, watched) + self.patience
        if due > self.context.now:
            self.wake_at(due, key)
        else:
            self.judge(key, episode)
