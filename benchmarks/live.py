"""`run` beside a watcher that only decodes, on a real control plane: first idle, then while pods come and go."""

import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from benchmarks import children
from benchmarks.children import BenchmarkError
from benchmarks.figures import Live
from pipeline.lab import manifests
from pipeline.lab.control_plane import ControlPlane
from pipeline.store.format.manifest import read_manifests

Child = subprocess.Popen[bytes]

_NODES = 20
_CLIENTS = 5
_PODS_A_SECOND = 50
_STARTS_AFTER, _ENDS_AFTER = 20, 100  # later pods of the same client
_SETTLING_SECONDS = 8  # for the first lists, and again for the last commit


def measure_run(store: Path, idle_seconds: int, busy_seconds: int) -> Live:
    planes = import_module("tests.support.control_plane")  # by name, since the tests' helpers are not typed
    with planes.ControlPlane() as plane:
        for number in range(_NODES):
            plane.add_node(f"node-{number}", cpu=64)
        with (
            _running(*children.SCHEDAUDIT, "run", f"--kubeconfig={plane.kubeconfig}", f"--store={store}") as run,
            _running(sys.executable, "-m", "benchmarks.decoding_watcher", str(plane.kubeconfig)) as watcher,
        ):
            while run.poll() is None and not (store / "history.duckdb").exists():
                time.sleep(0.2)
            time.sleep(_SETTLING_SECONDS)
            settled = _cpu(run)
            time.sleep(idle_seconds)
            idled, watched, events = _cpu(run), _cpu(watcher), _committed(store)
            _churn(plane, busy_seconds)
            time.sleep(_SETTLING_SECONDS)
            busy = _committed(store) - events, _cpu(run) - idled, _cpu(watcher) - watched
    return Live(idle_seconds, (idled - settled) / idle_seconds, busy_seconds, *busy)


@contextmanager
def _running(*command: str) -> Iterator[Child]:
    with subprocess.Popen(command, stdout=sys.stderr, env=children.environment()) as child:
        try:
            yield child
        finally:
            child.terminate()


def _cpu(child: Child) -> float:
    if child.poll() is not None:
        raise BenchmarkError(f"{child.args!r} exited with {child.returncode}")
    return children.cpu_so_far(child.pid)


def _committed(store: Path) -> int:
    return sum(manifest.stop for manifest in read_manifests(store))


def _churn(plane: ControlPlane, seconds: int) -> None:
    """Create pods at a steady rate, and start and delete the older ones."""
    start = time.monotonic()

    def play(client: int) -> None:
        pods = []
        for number in range(client, seconds * _PODS_A_SECOND, _CLIENTS):
            time.sleep(max(0, start + number / _PODS_A_SECOND - time.monotonic()))
            labels, requests = {"app": f"web-{client}"}, {"cpu": "100m", "memory": "64Mi"}
            pods.append(plane.create(manifests.pod(f"web-{number}", labels, requests=requests)))
            if len(pods) > _STARTS_AFTER:
                plane.patch(pods[-1 - _STARTS_AFTER], {"status": {"phase": "Running"}}, "status")
            if len(pods) > _ENDS_AFTER:
                plane.delete(pods.pop(0))

    with ThreadPoolExecutor(_CLIENTS) as pool:
        list(pool.map(play, range(_CLIENTS)))
