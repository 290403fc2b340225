import pytest

from pipeline.sources.files import read_files
from pipeline.store.read.history import History
from pipeline.store.write.imports import import_files
from streams.settings import Config
from tests.support.command import RECORDINGS


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Audits a recording, as the cluster of its name, when it is first asked for."""
    histories = {}

    def audit(name, files=("watch.jsonl.gz", "scheduler.log.gz")):
        if (name, files) not in histories:
            store = tmp_path_factory.mktemp("store")
            import_files(store, name, read_files([str(RECORDINGS / name / file) for file in files]), Config())
            histories[name, files] = History(store)
        return histories[name, files]

    return audit
