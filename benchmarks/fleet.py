"""Times the pages that show every cluster of a store. As a program it makes the store: STORE RECORDING CLUSTERS."""

import re
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

from benchmarks import children
from benchmarks.children import BenchmarkError

PAGES = ("/clusters", "/")


def time_pages(store: Path, tries: int) -> dict[str, float]:
    """Return the quickest wall time of each page."""
    command = [*children.SCHEDAUDIT, "serve", f"--store={store}", "--listen=127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=children.environment()) as server:
        try:
            said = server.stderr.readline() if server.stderr else ""
            if not (address := re.search(r"http://(\S+)/", said)):
                raise BenchmarkError(f"serve did not start: {said}")
            return {page: min(_time_page(address[1], page) for _ in range(tries)) for page in PAGES}
        finally:
            server.terminate()


def _time_page(address: str, page: str) -> float:
    connection, start = HTTPConnection(address, timeout=60), time.perf_counter()
    connection.request("GET", page)
    with connection.getresponse() as response:
        if b"cluster-" not in response.read() or response.status != 200:
            raise BenchmarkError(f"{page} shows no cluster, with the status {response.status}")
    connection.close()
    return time.perf_counter() - start


def _make_store(store: Path, recording: str, clusters: int) -> None:
    # Late, since the benchmark's own memory counts toward its children's peaks.
    from pipeline.sources.files import read_files
    from pipeline.store.write.writer import ClusterWriter

    events = list(read_files([recording]))
    for number in range(clusters):
        with ClusterWriter.open(store, f"cluster-{number}") as writer:
            writer.append(events)
            writer.commit({})


if __name__ == "__main__":
    _make_store(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
