"""Keeps a cluster's alerts for the sinks that an earlier run had and this one lacks, as when a Secret comes late.

They are not kept for ever, or the outbox would fill, and a sink that came back would page about old findings.
"""

import contextlib
import logging
import time
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.alerts.delivery_queue import CONSUMER_PREFIX, KEEP_SECONDS
from pipeline.alerts.firing_file import FiringFile
from streams.timestamps import SECOND, format_time

if TYPE_CHECKING:
    from pipeline.store.write.writer import ClusterWriter

log = logging.getLogger(__name__)


class MissingSinks:
    def __init__(self, writer: "ClusterWriter", configured: Collection[str]) -> None:
        self._writer = writer
        for sink in configured:
            self._marker(sink).unlink(missing_ok=True)
        consumers = (name for name in writer.outbox.consumers() if name.startswith(CONSUMER_PREFIX))
        known = (name.removeprefix(CONSUMER_PREFIX) for name in consumers)
        self._kept_until = {sink: self._missing_since(sink) + KEEP_SECONDS for sink in known if sink not in configured}
        self.drop_expired()
        for sink, deadline in self._kept_until.items():
            until = format_time(int(deadline) * SECOND)
            log.warning("alerts: %s is not configured; its alerts of %s are kept until %s", sink, writer.cluster, until)

    def drop_expired(self) -> None:
        """Forget each sink that has been missing for too long, and drop what waits for it."""
        outbox = self._writer.outbox
        for sink in [sink for sink, deadline in self._kept_until.items() if deadline <= time.time()]:
            if unsent := len(outbox.pending(CONSUMER_PREFIX + sink)):
                log.warning("alerts: %s is no longer configured; changes that it was not sent: %d", sink, unsent)
            outbox.unsubscribe(CONSUMER_PREFIX + sink)
            FiringFile(self._writer.folder, sink).remove()
            self._marker(sink).unlink(missing_ok=True)
            del self._kept_until[sink]

    def _marker(self, sink: str) -> Path:
        """Return the empty file whose modification time says since when the sink is missing."""
        return self._writer.folder / "alerts" / f"{sink}.missing"

    def _missing_since(self, sink: str) -> float:
        marker = self._marker(sink)
        with contextlib.suppress(OSError):  # on a full disk the alerts are only kept for longer
            if not marker.exists():
                marker.parent.mkdir(exist_ok=True)
                marker.touch()
            return marker.stat().st_mtime
        return time.time()
