"""Says what is watched, what cannot be seen and what can be judged, so that silence does not pass for health."""

import logging
import time
from pathlib import Path

from pipeline.output.finding_text import describe_coverage
from pipeline.sources.cluster import ClusterSource
from pipeline.store.writer import ClusterWriter
from pipeline.terminal import printable
from pipeline.wording import counted
from streams.kinds.registry import WATCHED_KINDS
from streams.timestamps import format_clock
from streams.verdicts import UNWATCHED

log = logging.getLogger(__name__)


class StatusLog:
    def __init__(self, source: ClusterSource, writer: ClusterWriter, store: Path, seconds: float) -> None:
        self._source, self._writer, self._seconds = source, writer, seconds
        self._due_at = time.monotonic() + seconds
        self._awaits_lists = True
        server = f"{source.server} (Kubernetes {source.server_version or 'of unknown version'})"
        log.info("%s", printable(f"recording cluster {writer.cluster!r} at {server} in {store}"))
        log.info("watching %s", ", ".join(WATCHED_KINDS))

    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at or (self._awaits_lists and self._source.ready)

    def say(self) -> None:
        if self._awaits_lists and self._source.ready:
            self._awaits_lists = False
            if denied := [kind for kind, why in self._source.blind.items() if why == UNWATCHED]:
                log.info("the role does not grant %s; `doctor` says what each would add", ", ".join(denied))
        self._due_at = time.monotonic() + self._seconds
        coverage = self._writer.processor.coverage()
        watched = WATCHED_KINDS.keys() - coverage.unwatched.keys()
        seen = f"seeing {len(watched - coverage.blind.keys())} of {len(watched)} kinds"
        if unserved := self._source.unserved:
            seen += f" ({', '.join(unserved)}: not served, so empty)"
        findings = counted(len(self._writer.open_findings()), "open finding")
        log.info(
            "%s %s; %s; %s", format_clock(self._writer.processor.time), seen, describe_coverage(coverage), findings
        )
