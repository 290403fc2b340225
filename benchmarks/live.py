"""`run` against a real control plane: first idle, then while pods are created, scheduled, started and deleted."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from itertools import count
from pathlib import Path

from benchmarks import children
from benchmarks.children import BenchmarkError
from benchmarks.figures import Live
from pipeline.lab import manifests
from pipeline.lab.control_plane import ControlPlane
from pipeline.store.format.manifest import read_manifests

_NODES = 20
_CLIENTS = 4
_PODS_A_ROUND = 100  # of each client
_SETTLING_SECONDS = 8  # for the first lists, and again for the last commit


def measure_run(store: Path, idle_seconds: int, busy_seconds: int) -> Live:
    planes = import_module("tests.support.control_plane")  # by name, since the tests' helpers are not typed
    with planes.ControlPlane() as plane:
        for number in range(_NODES):
            plane.add_node(f"node-{number}", cpu=64)
        command = [*children.SCHEDAUDIT, "run", f"--kubeconfig={plane.kubeconfig}", f"--store={store}"]
        with subprocess.Popen(command, stdout=sys.stderr, env=children.environment()) as run:
            try:
                while run.poll() is None and not (store / "history.duckdb").exists():
                    time.sleep(0.2)
                settled, _ = _progress_after(_SETTLING_SECONDS, run, store)
                idled, events_before = _progress_after(idle_seconds, run, store)
                _churn(plane, busy_seconds)
                worked, events = _progress_after(_SETTLING_SECONDS, run, store)
            finally:
                run.terminate()
    return Live(idle_seconds, (idled - settled) / idle_seconds, busy_seconds, events - events_before, worked - idled)


def _progress_after(seconds: int, run: "subprocess.Popen[bytes]", store: Path) -> tuple[float, int]:
    """The CPU time used, and the events committed."""
    time.sleep(seconds)
    if run.poll() is not None:
        raise BenchmarkError(f"run exited with {run.returncode}")
    return children.cpu_so_far(run.pid), sum(manifest.stop for manifest in read_manifests(store))


def _churn(plane: ControlPlane, seconds: int) -> None:
    """As fast as the control plane goes."""
    end, numbers = time.monotonic() + seconds, count()

    def play(client: int) -> None:
        while time.monotonic() < end:
            names = [f"web-{next(numbers)}" for _ in range(_PODS_A_ROUND)]
            labels, requests = {"app": f"web-{client}"}, {"cpu": "100m", "memory": "64Mi"}
            pods = [plane.create(manifests.pod(name, labels, requests=requests)) for name in names]
            for pod in pods:
                plane.patch(pod, {"status": {"phase": "Running"}}, "status")
            for pod in pods:
                plane.delete(pod)

    with ThreadPoolExecutor(_CLIENTS) as pool:
        list(pool.map(play, range(_CLIENTS)))
