"""What every sink does. Each method makes one attempt and raises SinkError; SinkClient retries."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from pipeline.alerts.endpoint import Endpoint
from pipeline.alerts.errors import SinkError
from pipeline.alerts.grouping import Alert, Message
from pipeline.alerts.settings import SinkSettings


class Sink(ABC):
    seconds_between_messages: ClassVar[float] = 0.0
    refresh_seconds: ClassVar[float | None] = None  # set where the sink forgets alerts that are not repeated
    known_replies: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, settings: SinkSettings) -> None:
        self.settings = settings
        self.endpoint = Endpoint(settings, self.known_replies)

    @abstractmethod
    async def send(self, message: Message) -> None: ...

    def is_news(self, message: Message) -> bool:
        """A message that is no news counts as told without being sent."""
        return True

    async def refresh(self, alerts: Sequence[Alert]) -> None:
        """Repeats alerts that are still firing, every `refresh_seconds`."""
        raise NotImplementedError

    async def check(self) -> str:
        """Says what could be learned without raising an alert."""
        try:
            await self.endpoint.request("HEAD", self.settings.url)
        except SinkError as error:
            # A receiver of POSTs may answer HEAD with anything, but these are a gateway's word that it is away.
            if error.status in (None, 502, 503, 504):
                raise
        return "it is reachable; only --send-test shows that it takes alerts"
