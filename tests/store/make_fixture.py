"""Run before a release: `python -m tests.store.make_fixture`.

It writes a sample store for the package's version, and pins the projection. Once a release has shipped, its sample is
never written again: it stands for the stores that users have.
"""

import json
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

from pipeline.sources.files import read_files
from pipeline.store.format import folder
from pipeline.store.write.imports import import_files
from pipeline.store.write.retention import Retention
from pipeline.store.write.writer import ClusterWriter
from streams import projection
from streams.settings import Config
from streams.timestamps import SECOND
from tests.store.fingerprint import RELEASED, fingerprint, released
from tests.support.command import RECORDINGS
from tests.support.history import Story, at, node, pod

SAMPLES = Path(__file__).with_name("samples")
CASE = RECORDINGS / "miss-blocker-deleted"
# Tests go on with this story where each released sample ends, so the times of the second miss must not change.
STORY = Story(node("n1"), pod("old", "n1", cpu="0")).miss("web", blocked_for=1).tick_until(62).miss("db", 30)
STORED = sum(event.time <= at(118) for event in STORY.events)  # the second miss is open


def main():
    target = SAMPLES / version("schedaudit")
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
    RELEASED.write_text(json.dumps(released() | {projection.VERSION: fingerprint()}) + "\n")


if __name__ == "__main__":
    main()
