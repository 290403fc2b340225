"""Run before a release: `python -m tests.store.make_fixture`.

It writes tests/store/format-N for the current format, and pins the projection, unless given --sample-only. Once a
release has shipped, its sample is never written again: it stands for the stores that users have.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from pipeline.sources.files import read_files
from pipeline.store.format import folder
from pipeline.store.format.manifest import FORMAT
from pipeline.store.write.imports import import_files
from pipeline.store.write.retention import Retention
from pipeline.store.write.writer import ClusterWriter
from streams import projection
from streams.settings import Config
from streams.timestamps import SECOND
from tests.store.fingerprint import RELEASED, fingerprint, released
from tests.support.command import RECORDINGS
from tests.support.history import Story, at, node, pod

CASE = RECORDINGS / "miss-blocker-deleted"
# The released samples hold the start of this story, so its times must not change.
STORY = Story(node("n1"), pod("old", "n1", cpu="0")).miss("web", blocked_for=30).miss("db", blocked_for=30)
STORED = sum(event.time <= at(118) for event in STORY.events)  # the second miss is open


def main():
    target = Path(__file__).with_name(f"format-{FORMAT}")
    shutil.rmtree(target, ignore_errors=True)
    folder.READER_GRACE_SECONDS = 0
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch)
        import_files(store, "audited", read_files([CASE / "watch.jsonl.gz"]), Config(grace_seconds=25))
        with ClusterWriter.open(store, "live", retention=Retention(age=70 * SECOND)) as writer:
            writer.outbox.subscribe("pager")
            for start, stop in ((0, 70), (70, STORED - 2), (STORED - 2, STORED)):
                writer.append(STORY.events[start:stop])
                writer.commit({"next": stop})
            # Copied with the writer open, as a kill leaves it. The views are left out, since they hold absolute paths.
            shutil.copytree(store, target, ignore=shutil.ignore_patterns("history.duckdb", ".*", "lock"))
    if "--sample-only" not in sys.argv:
        RELEASED.write_text(json.dumps(released() | {projection.VERSION: fingerprint()}) + "\n")


if __name__ == "__main__":
    main()
