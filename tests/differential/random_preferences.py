"""Adds to a random cluster, and to its scheduler's configuration, all that only scores read."""

from pipeline.lab.generators import pods as features
from pipeline.lab.generators.rng import GPU, NAMESPACES
from pipeline.lab.manifests import HOSTNAME, ZONE, manifest
from streams.api.pod.fields import PREFERRED
from streams.framework.registry import SCORERS
from tests.differential.random_cluster import RandomCluster

PROFILES = ("default-scheduler", "second", "third", "fourth")
_MEBIBYTES = {"app:1": 40, "big:latest": 3000, "registry:5000/tool:latest": 700, "models:2": 1500}
_IMAGES = ("app:1", "big", "big:latest", "big:2", "registry:5000/tool", "models:2")
_OWNERS = {"ReplicaSet": "apps/v1", "StatefulSet": "apps/v1", "ReplicationController": "v1"}
_NOWHERE = {"template": {"spec": {"containers": [{"name": "app", "image": "app:1"}]}}, "replicas": 0}


def _weighted(rng, field, make):
    return [{"weight": rng.one(1, 10, 35, 100), field: make()} for _ in range(rng.randint(1, 3))]


def _node_preferences(rng):
    return {PREFERRED: _weighted(rng, "preference", lambda: features.node_term(rng))}


def prefers_nodes(rng, pod):
    pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {}).update(_node_preferences(rng))


def prefers_pods(rng, pod):
    for which in rng.some(("podAffinity", "podAntiAffinity"), 2):
        terms = _weighted(rng, "podAffinityTerm", lambda: features.pod_term(rng, pod))
        pod["spec"].setdefault("affinity", {}).setdefault(which, {})[PREFERRED] = terms


def spreads_softly(rng, pod):
    features.spread(rng, pod)
    for constraint in pod["spec"]["topologySpreadConstraints"]:
        if rng.chance(0.9):
            constraint["whenUnsatisfiable"] = "ScheduleAnyway"
            constraint.pop("minDomains", None)


def has_owner(rng, pod):
    kind = rng.choice(list(_OWNERS))
    owner = {"apiVersion": _OWNERS[kind], "kind": kind, "name": rng.one(pod["metadata"]["labels"]["app"], "web")}
    pod["metadata"]["ownerReferences"] = [owner | {"uid": "1", "controller": rng.chance(0.9)}]


def has_images(rng, pod):
    spec = pod["spec"]
    for container in (*spec["containers"], *spec.get("initContainers", ())):
        container["image"] = rng.choice(_IMAGES)
    if rng.minor >= 35 and rng.chance(0.3):
        spec.setdefault("volumes", []).append({"name": "weights", "image": {"reference": rng.choice(_IMAGES)}})


class ClusterWithPreferences(RandomCluster):
    def question(self, name):
        """Small, so that most fit several nodes however many came before."""
        rng = self._rng
        pod = features.plain_pod(rng, name)
        for feature, probability in (
            (lambda rng, pod: features.sized(rng, pod, scale=3), 0.7),
            (features.tolerations, 0.4),
            (features.pod_affinity, 0.08),
            (spreads_softly, 0.35),
            (prefers_nodes, 0.35),
            (prefers_pods, 0.3),
            (has_owner, 0.5),
            (has_images, 0.7),
            (self._storage.waiting_claims, 0.25 if rng.minor >= 37 else 0.05),
        ):
            if rng.chance(probability):
                feature(rng, pod)
        if rng.minor < 27:  # these count an overhead's cpu wrongly in a score, which is not modelled
            pod["spec"].pop("runtimeClassName", None)
        pod["spec"]["schedulerName"] = rng.one(PROFILES[0], *PROFILES)
        return pod

    def _add_basics(self):
        super()._add_basics()
        rng, create = self._rng, self._plane.create
        for namespace in NAMESPACES:
            selectors = ({"app": rng.choice(features.APPS)}, {"tier": "front"}, {"revision": "1"}, None)
            for number, selector in enumerate(rng.some(selectors, 3)):
                spec = {"selector": selector, "clusterIP": "None", "ports": [{"port": 80}]}
                create(manifest("v1", "Service", f"service-{number}", namespace, spec=spec))
            for kind, api_version in _OWNERS.items():
                for app in rng.some(features.APPS, 4, 2):
                    among = {"matchExpressions": [{"key": "app", "operator": "In", "values": [app, "queue"]}]}
                    selector = {"app": app} if api_version == "v1" else rng.one({"matchLabels": {"app": app}}, among)
                    template = _NOWHERE["template"] | {"metadata": {"labels": {"app": app}}}
                    spec = _NOWHERE | {"selector": selector, "template": template}
                    create(manifest(api_version, kind, app, namespace, spec=spec))

    def _node(self, name):
        rng, node = self._rng, super()._node(name)
        room = node["status"]["allocatable"]
        room |= {"cpu": str(rng.one(4, 16, 48)), "memory": f"{rng.one(8, 32, 96)}Gi"}
        node["spec"]["taints"] += [
            {"key": key, "value": "x", "effect": "PreferNoSchedule"} for key in ("old", "slow") if rng.chance(0.2)
        ]
        # Before 1.28 an image's share of the nodes depends on the order in which the scheduler met them.
        node["status"]["images"] = [
            {"names": [f"{image.rpartition(':')[0]}@sha256:0", image], "sizeBytes": size << 20}
            for image, size in _MEBIBYTES.items()
            if rng.chance(0.4) and rng.minor >= 28
        ]
        return node

    def _occupant(self, name):
        rng, pod = self._rng, super()._occupant(name)
        for feature in (prefers_pods, features.pod_affinity):
            if rng.chance(0.1):
                feature(rng, pod)
        return pod


def _resources(rng):
    names = rng.some(("cpu", "memory", "ephemeral-storage", GPU), 4, 2)
    return [{"name": name, "weight": rng.randint(1, 5)} for name in names]


def _shape(rng):
    utilizations = sorted(rng.some(range(0, 101, 5), 4))
    return [{"utilization": utilization, "score": rng.randint(0, 10)} for utilization in utilizations]


def _arguments(rng, strategy):
    fit = {"type": strategy, "resources": _resources(rng)}
    fit |= {"requestedToCapacityRatio": {"shape": _shape(rng)}} if strategy == "RequestedToCapacityRatio" else {}
    soft = [
        {"topologyKey": key, "maxSkew": rng.randint(1, 4), "whenUnsatisfiable": "ScheduleAnyway"}
        for key in rng.some((HOSTNAME, ZONE, "rack"), 2)
    ]
    affinity = {"hardPodAffinityWeight": rng.one(0, 7, 100)}
    affinity |= rng.maybe(0.4 * (rng.minor >= 27), ignorePreferredTermsOfExistingPods=True)
    optional = {
        "NodeResourcesBalancedAllocation": {"resources": [{"name": each["name"]} for each in _resources(rng)]},
        "InterPodAffinity": affinity,
        "PodTopologySpread": {"defaultingType": "List", "defaultConstraints": soft},
        "NodeAffinity": {"addedAffinity": _node_preferences(rng)},
    }
    optional |= {"VolumeBinding": {"shape": _shape(rng)}} if rng.minor >= 37 else {}
    chosen = {name: args for name, args in optional.items() if rng.chance(0.6)}
    return [
        {"name": name, "args": args} for name, args in (chosen | {"NodeResourcesFit": {"scoringStrategy": fit}}).items()
    ]


def profiles(rng):
    """The stock one, and one with each strategy. None writes to a volume, since no controller would finish the job."""
    unbound = {point: {"disabled": [{"name": "VolumeBinding"}]} for point in ("reserve", "preBind")}
    made = [{"schedulerName": PROFILES[0], "plugins": unbound}]
    for name, strategy in zip(
        PROFILES[1:], ("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"), strict=True
    ):
        everywhere, scoring, off = rng.sample([each.name for each in SCORERS if each.name != "DynamicResources"], 3)
        plugins = {
            "multiPoint": {"enabled": [{"name": everywhere} | rng.maybe(0.7, weight=rng.randint(2, 9))]},
            "score": {"enabled": [{"name": scoring, "weight": rng.randint(0, 9)}], "disabled": [{"name": off}]},
        }
        made.append({"schedulerName": name, "plugins": plugins | unbound, "pluginConfig": _arguments(rng, strategy)})
    return made
