"""Asks a real kube-scheduler where pods fit. An extender notes the nodes that passed every filter, and rejects them."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pipeline.lab.generators.cluster import RandomCluster
from pipeline.lab.generators.dice import Dice
from pipeline.lab.manifests import key_of
from tests.support.control_plane import ControlPlane

EXTENDER_REASON = "noted by the test"
_PATIENCE_SECONDS = 120
_STORAGE = "/apis/storage.k8s.io/v1"
_LISTS = {
    "Namespace": "/api/v1/namespaces",
    "Node": "/api/v1/nodes",
    "Pod": "/api/v1/pods",
    "PersistentVolume": "/api/v1/persistentvolumes",
    "PersistentVolumeClaim": "/api/v1/persistentvolumeclaims",
    "StorageClass": f"{_STORAGE}/storageclasses",
    "CSINode": f"{_STORAGE}/csinodes",
    "CSIDriver": f"{_STORAGE}/csidrivers",
    "VolumeAttachment": f"{_STORAGE}/volumeattachments",
}
# The minor versions that have each gate, and leave it off by default.
_EARLY_GATES = {
    "PodAffinityNamespaceSelector": range(21, 22),
    "MinDomainsInPodTopologySpread": range(24, 27),
    "NodeInclusionPolicyInPodTopologySpread": range(25, 26),
    "MatchLabelKeysInPodTopologySpread": range(25, 27),
    "InPlacePodVerticalScaling": range(27, 33),
    "MatchLabelKeysInPodAffinity": range(29, 31),
    "PodLevelResources": range(32, 34),
}


@contextmanager
def _extender(offered):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = {name.lower(): value for name, value in body.items()}
            offered[key_of(request["pod"])] = request["nodenames"]
            refusals = dict.fromkeys(request["nodenames"], EXTENDER_REASON)
            reply = json.dumps({"NodeNames": [], "FailedNodes": refusals}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _scheduler_config(minor, url):
    config = {
        "leaderElection": {"leaderElect": False},
        "extenders": [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True}],
    }
    if minor < 19:
        config |= {"apiVersion": "kubescheduler.config.k8s.io/v1alpha2", "disablePreemption": True}
    return config


def _rejection(plane, pod, extender_url):
    """Waits out a call to the extender that timed out, which is tried again."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline and plane.programs.running["kube-scheduler"].poll() is None:
        for condition in pod["status"].get("conditions", ()):
            if condition["status"] == "False" and extender_url not in condition["message"]:
                return condition
        time.sleep(0.1)
        pod = plane.get(pod | {"kind": "Pod", "apiVersion": "v1"})
    raise TimeoutError(f"the scheduler did not reject {key_of(pod)}:\n{plane.log('kube-scheduler')[-3000:]}")


def _objects(plane, minor):
    lists = dict(_LISTS)
    if minor >= 21:
        lists["CSIStorageCapacity"] = f"{_STORAGE}{'beta1' * (minor < 24)}/csistoragecapacities"
    return [item for path in lists.values() for item in plane.items(path)]


def ask_scheduler(version, seed, pods):
    """Returns a List of the objects as the API server has them, with `answers` for the pods.

    An even seed turns on the scheduling features that the version leaves off by default.
    """
    dice, offered = Dice(seed, version), {}
    gates = {name: True for name, minors in _EARLY_GATES.items() if dice.minor in minors and seed % 2 == 0}
    flags = ["--disable-admission-plugins=TaintNodesByCondition"]
    with (
        _extender(offered) as url,
        ControlPlane(
            version, _scheduler_config(dice.minor, url), feature_gates=gates, scheduler=False, api_server_flags=flags
        ) as plane,
    ):
        cluster = RandomCluster(dice, plane, gates)
        # Started on the finished cluster, and asked nothing that counts until it has worked through its first lists.
        plane.start_scheduler()
        for name in ("warm-up-1", "warm-up-2"):
            _rejection(plane, plane.create(cluster.last_in_queue(name)), url)
        with ThreadPoolExecutor(4) as pool:
            asked = list(pool.map(plane.create, [cluster.question(f"pod-{number}") for number in range(pods)]))
        _rejection(plane, plane.create(cluster.last_in_queue("last")), url)
        objects = _objects(plane, dice.minor)
        latest = {key_of(each): each for each in objects if each["kind"] == "Pod"}
        answers = {}
        for key in map(key_of, asked):
            condition = _rejection(plane, latest[key], url)
            answers[key] = {"message": condition["message"], "nodes": sorted(offered.get(key, ()))}
    return {"apiVersion": "v1", "kind": "List", "items": objects, "version": version, "seed": seed, "answers": answers}
