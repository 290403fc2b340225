"""Asks a real kube-scheduler where pods fit. An extender notes the nodes that passed every filter, and rejects them."""

import time
from concurrent.futures import ThreadPoolExecutor

from pipeline.lab.generators.rng import Rng
from pipeline.lab.manifests import key_of
from streams.registry import WATCHED_KINDS
from tests.differential.extender import extender
from tests.differential.random_cluster import RandomCluster
from tests.differential.random_devices import RandomDevices
from tests.support.control_plane import ControlPlane

EXTENDER_REASON = "noted by the test"
API_SERVER_FLAGS = ("--disable-admission-plugins=TaintNodesByCondition",)
_PATIENCE_SECONDS = 120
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


def _scheduler_config(minor, url):
    config = {
        "leaderElection": {"leaderElect": False},
        "extenders": [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True}],
    }
    if minor < 19:
        config |= {"apiVersion": "kubescheduler.config.k8s.io/v1alpha2", "disablePreemption": True}
    return config


def decided(plane, pod, extender_url=None):
    """The pod once it is bound or rejected. Waits out a call to the extender that timed out, which is tried again."""
    deadline, pause = time.monotonic() + _PATIENCE_SECONDS, 0.005
    while time.monotonic() < deadline and plane.programs.running["kube-scheduler"].poll() is None:
        conditions = pod["status"].get("conditions")
        if conditions and not (extender_url and extender_url in conditions[0].get("message", "")):
            return pod
        time.sleep(pause := min(pause * 2, 0.1))
        pod = plane.get(pod)
    raise TimeoutError(f"the scheduler did not decide on {key_of(pod)}:\n{plane.log('kube-scheduler')[-3000:]}")


def objects_of(plane):
    """Those of every kind that the fold reads and the server has."""
    versions = {kind.plural: kind.api_version((1, plane.minor)) for kind in WATCHED_KINDS.values() if kind.record}
    paths = [f"/{'apis' if '/' in version else 'api'}/{version}/{plural}" for plural, version in versions.items()]
    return [item for path in paths if plane.find(f"{path}?limit=1") for item in plane.items(path)]


def ask_scheduler(version, seed, pods):
    """Returns a List of the objects as the API server has them, with `answers` for the pods.

    An even seed turns on the scheduling features that the version leaves off by default. From 1.34, half as many
    pods again ask for devices.
    """
    rng, offered = Rng(seed, version), {}
    gates = {name: True for name, minors in _EARLY_GATES.items() if rng.minor in minors and seed % 2 == 0}

    def note_and_reject(request):
        offered[key_of(request["pod"])] = request["nodenames"]
        return {"NodeNames": [], "FailedNodes": dict.fromkeys(request["nodenames"], EXTENDER_REASON)}

    with (
        extender(filter=note_and_reject) as url,
        ControlPlane(
            version,
            _scheduler_config(rng.minor, url),
            feature_gates=gates,
            scheduler=False,
            api_server_flags=API_SERVER_FLAGS,
        ) as plane,
    ):
        cluster = RandomCluster(rng, plane, gates)
        questions = [cluster.question(f"pod-{number}") for number in range(pods)]
        if rng.minor >= 34:
            devices = RandomDevices(rng, plane)
            questions += [devices.question(f"devices-{number}") for number in range(pods // 2)]
        # Started on the finished cluster, and asked nothing that counts until it has worked through its first lists.
        plane.start_scheduler()
        for name in ("warm-up-1", "warm-up-2"):
            decided(plane, plane.create(cluster.last_in_queue(name)), url)
        with ThreadPoolExecutor(4) as pool:
            asked = list(pool.map(plane.create, questions))
        decided(plane, plane.create(cluster.last_in_queue("last")), url)
        objects = objects_of(plane)
        latest = {key_of(each): each for each in objects if each["kind"] == "Pod"}
        answers = {}
        for key in map(key_of, asked):
            (condition,) = decided(plane, latest[key], url)["status"]["conditions"]
            answers[key] = {"message": condition["message"], "nodes": sorted(offered.get(key, ()))}
    return {"apiVersion": "v1", "kind": "List", "items": objects, "version": version, "seed": seed, "answers": answers}
