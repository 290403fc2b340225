"""Each function gives the waiting pod one sort of rule, and the cluster something that may break it."""

from copy import deepcopy

from pipeline.hunt.cluster_builder import ClusterBuilder, name_of, offer, request
from pipeline.lab.generators import pods
from pipeline.lab.generators.rng import GPU
from pipeline.lab.manifests import HOSTNAME, REQUIRED, ZONE, Json

DECLARED_FEATURE = "RestartAllContainersOnContainerExits"
_SEAT = "example.com/seat"


def cordons(builder: ClusterBuilder) -> None:
    for node in builder.nodes:
        node["spec"]["unschedulable"] = True


def taints(builder: ClusterBuilder) -> None:
    for node in builder.nodes:
        _taint(builder, node)
    if builder.rng.chance(0.3):
        pods.tolerations(builder.rng, builder.pod)


def node_affinity(builder: ClusterBuilder) -> None:
    pods.node_affinity(builder.rng, builder.pod)


def resources(builder: ClusterBuilder) -> None:
    resource = builder.rng.one("cpu", "cpu", "cpu", GPU, "pods")
    if resource != "pods":
        request(builder.pod, resource, 3)
    for node in builder.nodes:
        if resource == "pods":
            offer(node, "pods", 1)
            builder.add_neighbour(node)
        elif builder.rng.chance(0.2):
            offer(node, resource, 0 if resource == GPU else 2)
        else:
            offer(node, resource, 4)
            neighbour = builder.add_neighbour(node)
            request(neighbour, resource, 2)
            if resource == "cpu" and builder.rng.minor >= 33 and builder.rng.chance(0.4):
                _begin_to_shrink(neighbour)


def host_ports(builder: ClusterBuilder) -> None:
    pods.host_ports(builder.rng, builder.pod)
    own = builder.pod["spec"]
    for node in builder.nodes:
        neighbour = builder.add_neighbour(node)
        if builder.rng.chance(0.6):
            neighbour["spec"] |= deepcopy({name: own[name] for name in ("containers", "initContainers") if name in own})
        else:
            pods.host_ports(builder.rng, neighbour)


def pod_affinity(builder: ClusterBuilder) -> None:
    pods.pod_affinity(builder.rng, builder.pod)
    for _ in range(builder.rng.randint(0, 2)):
        builder.add_neighbour()
    spare = builder.spare_pod  # one pod alone would seldom be the one that is wanted
    builder.spares += [spare | {"metadata": spare["metadata"] | {"labels": {"app": app}}} for app in pods.APPS]
    _maybe_close_a_node(builder)


def pod_anti_affinity(builder: ClusterBuilder) -> None:
    pods.pod_anti_affinity(builder.rng, builder.pod)
    _add_a_neighbour_or_one_on_each_node(builder)
    _maybe_close_a_node(builder)


def neighbours_anti_affinity(builder: ClusterBuilder) -> None:
    for neighbour in _add_a_neighbour_or_one_on_each_node(builder):
        pods.pod_anti_affinity(builder.rng, neighbour)
        term = neighbour["spec"]["affinity"]["podAntiAffinity"][REQUIRED][0]
        term["labelSelector"] = {"matchLabels": {"app": builder.pod["metadata"]["labels"]["app"]}}
    _maybe_close_a_node(builder)


def spread(builder: ClusterBuilder) -> None:
    rng = builder.rng
    pods.spread(rng, builder.pod)
    constraints = builder.pod["spec"]["topologySpreadConstraints"]
    if rng.chance(0.7):  # as most workloads have it
        own = {"matchLabels": {"app": builder.pod["metadata"]["labels"]["app"]}}
        constraints[:] = [constraints[0] | {"maxSkew": 1, "labelSelector": own, "topologyKey": rng.one(ZONE, HOSTNAME)}]
    for _ in range(rng.randint(1, 3)):
        builder.add_neighbour(rng.choice(builder.nodes[:-1] or builder.nodes))
    _maybe_close_a_node(builder, 0.9)


def declared_features(builder: ClusterBuilder) -> None:
    if "NodeDeclaredFeatures" in builder.behaviour.gates:
        rule = {"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [1]}}
        builder.pod["spec"]["containers"][0] |= {"restartPolicy": "Never", "restartPolicyRules": [rule]}
        builder.spare_node["status"]["declaredFeatures"] = [DECLARED_FEATURE]


def nominate_a_neighbour(builder: ClusterBuilder) -> None:
    """Turns a pod that is alone on its node into a preemptor that waits there for a victim."""
    bound = [each for each in builder.objects if each["kind"] == "Pod"]
    hosts = [pod["spec"]["nodeName"] for pod in bound]
    alone = [pod for pod in bound if hosts.count(pod["spec"]["nodeName"]) == 1 and "status" not in pod]
    if alone:
        nominee = builder.rng.choice(alone)
        host = nominee["spec"].pop("nodeName")
        node = next(each for each in builder.nodes if name_of(each) == host)
        victim = builder.add_neighbour(node)
        victim["metadata"] |= {"labels": {}, "deletionTimestamp": "2100-01-01T00:00:00Z"}
        nominee["spec"] |= {"priority": 10, "tolerations": [{"operator": "Exists"}]}
        nominee["status"] = {"nominatedNodeName": host}
        offer(node, _SEAT, 1)
        request(victim, _SEAT, 1)
        request(nominee, _SEAT, 1)


def _taint(builder: ClusterBuilder, node: Json) -> None:
    taint = {"key": builder.rng.choice(pods.TAINT_KEYS), "effect": builder.rng.one("NoSchedule", "NoExecute")}
    node["spec"]["taints"] = [taint]


def _add_a_neighbour_or_one_on_each_node(builder: ClusterBuilder) -> list[Json]:
    return [builder.add_neighbour(node) for node in builder.rng.one(builder.nodes, builder.nodes[:1])]


def _maybe_close_a_node(builder: ClusterBuilder, probability: float = 0.5) -> None:
    """The node takes no pod, but still counts as a domain or holds pods that count."""
    if len(builder.nodes) > 1 and builder.rng.chance(probability):
        node, how = builder.nodes[-1], builder.rng.one("taint", "cordon", "size")
        if how == "taint":
            _taint(builder, node)
        elif how == "cordon":
            node["spec"]["unschedulable"] = True
        else:
            offer(node, "memory", "1Gi")
            request(builder.pod, "memory", "2Gi")


def _begin_to_shrink(pod: Json) -> None:
    """Its spec asks for less than the kubelet still gives it."""
    container = pod["spec"]["containers"][0]
    held = dict(container["resources"]["requests"])
    status = {"name": container["name"], "allocatedResources": held, "resources": {"requests": held}}
    pod["status"] = {"containerStatuses": [status]}
    request(pod, "cpu", 1)
