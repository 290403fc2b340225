"""`why` with no history against `kubectl get nodes,pods`, on a real control plane that holds a simulated cluster."""

import io
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from itertools import groupby

import msgspec

from benchmarks.children import BenchmarkError, measure, schedaudit
from benchmarks.figures import LiveWhy
from benchmarks.workload.scenarios import Workload, record
from pipeline.lab.control_plane import ControlPlane
from pipeline.lab.manifests import Json, key_of

_WORKLOAD = Workload(nodes=200, seconds=0, pods_per_node=20)
_CLIENTS = 4
_SET_BY_THE_SERVER = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields")
_STATUS_IS_READ = ("Node", "Pod", "PersistentVolumeClaim", "PersistentVolume")


def measure_why(tries: int) -> LiveWhy:
    planes = import_module("tests.support.control_plane")  # by name, since the tests' helpers are not typed
    with planes.ControlPlane(scheduler=False) as plane:
        plane.install_tas_crd()
        pods = _fill(plane)
        pending = next(pod for pod in pods if "nodeName" not in pod["spec"])
        access = f"--kubeconfig={plane.kubeconfig}"
        kubectl = (
            plane.bin / "kubectl",
            access,
            f"--cache-dir={plane.folder}",
            "get",
            "nodes,pods",
            "-A",
            "-o",
            "json",
        )
        whys, kubectls = [], []
        for _ in range(tries):  # in turn, so that a busy spell of the machine slows both
            kubectls.append(measure(*kubectl)[0])
            cost, output = schedaudit("why", key_of(pending), access, "-o", "json")
            whys.append(cost)
            (answer,) = msgspec.json.decode(output)
            if (answer["verdict"], len(answer["nodes"])) != ("no-fit", _WORKLOAD.nodes):
                raise BenchmarkError(f"why gave a wrong answer: {answer['diagnosis']}")
    return LiveWhy(_WORKLOAD.nodes, len(pods), *(min(costs, key=lambda cost: cost.wall) for costs in (whys, kubectls)))


def _fill(plane: ControlPlane) -> list[Json]:
    """Create the simulated cluster's objects, and return its pods."""

    def create(manifest: Json) -> None:
        for field in _SET_BY_THE_SERVER:
            manifest["metadata"].pop(field, None)
        for spread in manifest.get("spec", {}).get("topologySpreadConstraints", ()):
            spread["labelSelector"].pop("matchExpressions")  # the server adds them from matchLabelKeys
        if manifest["kind"] != "Namespace" or not plane.find(manifest):
            plane.create(manifest)
        if manifest["kind"] in _STATUS_IS_READ:
            plane.patch(manifest, {"status": manifest["status"]}, "status")
        if manifest["kind"] == "Node":  # admission adds the not-ready taint, and no kubelet will remove it
            plane.patch(manifest, {"spec": {"taints": manifest["spec"].get("taints")}})

    record(_WORKLOAD, recording := io.BytesIO())
    manifests: list[Json] = [msgspec.json.decode(line)["object"] for line in recording.getvalue().splitlines()]
    with ThreadPoolExecutor(_CLIENTS) as pool:
        for _, of_one_kind in groupby(manifests, key=lambda manifest: manifest["kind"]):
            list(pool.map(create, of_one_kind))
    return [manifest for manifest in manifests if manifest["kind"] == "Pod"]
