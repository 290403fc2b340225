"""Each function gives the waiting pod one sort of rule, and the cluster something that may break it."""

from copy import deepcopy

from pipeline.hunt.sketch import Sketch, name_of, offer, request
from pipeline.lab.generators import pods
from pipeline.lab.generators.dice import GPU
from pipeline.lab.manifests import HOSTNAME, REQUIRED, ZONE, Json

DECLARED_FEATURE = "RestartAllContainersOnContainerExits"
_SEAT = "example.com/seat"


def cordons(sketch: Sketch) -> None:
    for node in sketch.nodes:
        node["spec"]["unschedulable"] = True


def taints(sketch: Sketch) -> None:
    for node in sketch.nodes:
        _taint(sketch, node)
    if sketch.dice.chance(0.3):
        pods.tolerations(sketch.dice, sketch.pod)


def node_affinity(sketch: Sketch) -> None:
    pods.node_affinity(sketch.dice, sketch.pod)


def resources(sketch: Sketch) -> None:
    resource = sketch.dice.one("cpu", "cpu", "cpu", GPU, "pods")
    if resource != "pods":
        request(sketch.pod, resource, 3)
    for node in sketch.nodes:
        if resource == "pods":
            offer(node, "pods", 1)
            sketch.add_neighbour(node)
        elif sketch.dice.chance(0.2):
            offer(node, resource, 0 if resource == GPU else 2)
        else:
            offer(node, resource, 4)
            neighbour = sketch.add_neighbour(node)
            request(neighbour, resource, 2)
            if resource == "cpu" and sketch.dice.minor >= 33 and sketch.dice.chance(0.4):
                _begin_to_shrink(neighbour)


def host_ports(sketch: Sketch) -> None:
    pods.host_ports(sketch.dice, sketch.pod)
    own = sketch.pod["spec"]
    for node in sketch.nodes:
        neighbour = sketch.add_neighbour(node)
        if sketch.dice.chance(0.6):
            neighbour["spec"] |= deepcopy({name: own[name] for name in ("containers", "initContainers") if name in own})
        else:
            pods.host_ports(sketch.dice, neighbour)


def pod_affinity(sketch: Sketch) -> None:
    pods.pod_affinity(sketch.dice, sketch.pod)
    for _ in range(sketch.dice.randint(0, 2)):
        sketch.add_neighbour()
    spare = sketch.spare_pod  # one pod alone would seldom be the one that is wanted
    sketch.spares += [spare | {"metadata": spare["metadata"] | {"labels": {"app": app}}} for app in pods.APPS]
    _maybe_close_a_node(sketch)


def pod_anti_affinity(sketch: Sketch) -> None:
    pods.pod_anti_affinity(sketch.dice, sketch.pod)
    _add_a_neighbour_or_one_on_each_node(sketch)
    _maybe_close_a_node(sketch)


def neighbours_anti_affinity(sketch: Sketch) -> None:
    for neighbour in _add_a_neighbour_or_one_on_each_node(sketch):
        pods.pod_anti_affinity(sketch.dice, neighbour)
        term = neighbour["spec"]["affinity"]["podAntiAffinity"][REQUIRED][0]
        term["labelSelector"] = {"matchLabels": {"app": sketch.pod["metadata"]["labels"]["app"]}}
    _maybe_close_a_node(sketch)


def spread(sketch: Sketch) -> None:
    dice = sketch.dice
    pods.spread(dice, sketch.pod)
    constraints = sketch.pod["spec"]["topologySpreadConstraints"]
    if dice.chance(0.7):  # as most workloads have it
        own = {"matchLabels": {"app": sketch.pod["metadata"]["labels"]["app"]}}
        constraints[:] = [
            constraints[0] | {"maxSkew": 1, "labelSelector": own, "topologyKey": dice.one(ZONE, HOSTNAME)}
        ]
    for _ in range(dice.randint(1, 3)):
        sketch.add_neighbour(dice.choice(sketch.nodes[:-1] or sketch.nodes))
    _maybe_close_a_node(sketch, 0.9)


def declared_features(sketch: Sketch) -> None:
    if "NodeDeclaredFeatures" in sketch.behaviour.gates:
        rule = {"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [1]}}
        sketch.pod["spec"]["containers"][0] |= {"restartPolicy": "Never", "restartPolicyRules": [rule]}
        sketch.spare_node["status"]["declaredFeatures"] = [DECLARED_FEATURE]


def nominate_a_neighbour(sketch: Sketch) -> None:
    """Turns a pod that is alone on its node into a preemptor that waits there for a victim."""
    bound = [each for each in sketch.objects if each["kind"] == "Pod"]
    hosts = [pod["spec"]["nodeName"] for pod in bound]
    alone = [pod for pod in bound if hosts.count(pod["spec"]["nodeName"]) == 1 and "status" not in pod]
    if alone:
        nominee = sketch.dice.choice(alone)
        host = nominee["spec"].pop("nodeName")
        node = next(each for each in sketch.nodes if name_of(each) == host)
        victim = sketch.add_neighbour(node)
        victim["metadata"] |= {"labels": {}, "deletionTimestamp": "2100-01-01T00:00:00Z"}
        nominee["spec"] |= {"priority": 10, "tolerations": [{"operator": "Exists"}]}
        nominee["status"] = {"nominatedNodeName": host}
        offer(node, _SEAT, 1)
        request(victim, _SEAT, 1)
        request(nominee, _SEAT, 1)


def _taint(sketch: Sketch, node: Json) -> None:
    taint = {"key": sketch.dice.choice(pods.TAINT_KEYS), "effect": sketch.dice.one("NoSchedule", "NoExecute")}
    node["spec"]["taints"] = [taint]


def _add_a_neighbour_or_one_on_each_node(sketch: Sketch) -> list[Json]:
    return [sketch.add_neighbour(node) for node in sketch.dice.one(sketch.nodes, sketch.nodes[:1])]


def _maybe_close_a_node(sketch: Sketch, probability: float = 0.5) -> None:
    """The node takes no pod, but still counts as a domain or holds pods that count."""
    if len(sketch.nodes) > 1 and sketch.dice.chance(probability):
        node, how = sketch.nodes[-1], sketch.dice.one("taint", "cordon", "size")
        if how == "taint":
            _taint(sketch, node)
        elif how == "cordon":
            node["spec"]["unschedulable"] = True
        else:
            offer(node, "memory", "1Gi")
            request(sketch.pod, "memory", "2Gi")


def _begin_to_shrink(pod: Json) -> None:
    """Its spec asks for less than the kubelet still gives it."""
    container = pod["spec"]["containers"][0]
    held = dict(container["resources"]["requests"])
    status = {"name": container["name"], "allocatedResources": held, "resources": {"requests": held}}
    pod["status"] = {"containerStatuses": [status]}
    request(pod, "cpu", 1)
