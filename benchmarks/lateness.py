"""`python -m benchmarks.lateness FILE STORE` prints each finding, and when a live auditor would have committed it.

Events arrive at their recorded times, and wait while the auditor is busy. Its clock runs on the CPU time that reading,
folding and committing take, and skips ahead over idle stretches, so that the result does not depend on other load. It
starts once the first list has been read, as for an auditor that has been running.
"""

import sys
import time
from pathlib import Path

import msgspec

from streams.events import Event
from streams.findings import Finding
from streams.timestamps import SECOND

_COMMIT_EVERY = 5.0
_COMMIT_FINDINGS_EVERY = 0.5


def committed_findings(recording: str, store: Path) -> list[tuple[Finding, float]]:
    from pipeline.sources.cluster.sequencer import MAX_EVENTS
    from pipeline.sources.files import read_files
    from pipeline.store.write.writer import ClusterWriter

    opened: list[tuple[Finding, float]] = []
    skipped = last_commit = 0.0

    def clock() -> float:
        return skipped + time.process_time()

    with ClusterWriter.open(store, "default") as writer:
        arrived: list[Event] = []
        for event in read_files([recording]):
            if event.time / SECOND <= clock() and len(arrived) < MAX_EVENTS:
                arrived.append(event)
                continue
            writer.append(arrived)
            arrived, wait = [event], event.time / SECOND - clock()
            skipped += max(wait, 0.0) if "Pod" in writer.processor.cluster.watches.listed_at else wait
            if clock() - last_commit >= (_COMMIT_FINDINGS_EVERY if writer.has_new_findings else _COMMIT_EVERY):
                changes = writer.commit()
                last_commit = clock()
                opened += [(finding, last_commit) for finding in changes if finding.resolved_at is None]
        writer.append(arrived)
        return opened + [(finding, clock()) for finding in writer.commit() if finding.resolved_at is None]


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(committed_findings(sys.argv[1], Path(sys.argv[2]))))
