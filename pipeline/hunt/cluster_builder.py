"""A small random cluster in the making: a few nodes, a pod that is to wait, and what stands in its way."""

from functools import cached_property
from itertools import count

from pipeline.lab import manifests
from pipeline.lab.generators import pods
from pipeline.lab.generators.rng import NAMESPACES, NODES, ZONES, Rng
from pipeline.lab.manifests import ZONE, Json
from streams.versions import Behaviour

NODE_LABELS = {ZONE: ZONES, "rack": ("r1", "r2"), "disk": ("ssd", "hdd"), "cores": ("2", "8", "32")}
WAITER = "waiter"


class ClusterBuilder:
    """Objects are as the API server would store them. `spares` do not exist yet, and a change may add one."""

    def __init__(self, rng: Rng, behaviour: Behaviour) -> None:
        self.rng, self.behaviour, self._numbers = rng, behaviour, count()
        self.nodes = [self.new_node(name) for name in NODES[: rng.one(1, 1, 2, 2, 3)]]
        self.pod = pods.plain_pod(rng, WAITER)
        self.namespace: str = self.pod["metadata"]["namespace"]
        self.objects = [*(manifests.namespace(name, labels) for name, labels in NAMESPACES.items()), *self.nodes]
        self.spare_node = self.new_node(NODES[len(self.nodes)])
        self.spare_pod = self.new_neighbour(rng.choice(self.nodes))
        self.spares = [self.spare_node, self.spare_pod]

    @cached_property
    def rules_text(self) -> str:
        """Of the finished cluster: all that may select by a label, which a volume's own labels do too."""
        objects = (self.pod, *self.objects)
        return repr([each if each["kind"] == "PersistentVolume" else each | {"metadata": None} for each in objects])

    def name(self, prefix: str) -> str:
        return f"{prefix}-{next(self._numbers)}"

    def add(self, obj: Json, spare: float = 0) -> Json:
        """With the probability `spare`, the object is held back."""
        (self.spares if self.rng.chance(spare) else self.objects).append(obj)
        return obj

    def new_node(self, name: str) -> Json:
        labels = {key: self.rng.choice(values) for key, values in NODE_LABELS.items() if self.rng.chance(0.9)}
        return manifests.node(name, labels) | {"spec": {}}

    def new_neighbour(self, node: Json) -> Json:
        """A bound pod, which more often than not is of the waiting pod's app and namespace."""
        pod = pods.plain_pod(self.rng, self.name("pod"))
        if self.rng.chance(0.6):
            pod["metadata"]["labels"] = dict(self.pod["metadata"]["labels"])
        if self.rng.chance(0.6):
            pod["metadata"]["namespace"] = self.namespace
        pod["spec"]["nodeName"] = name_of(node)
        return pod

    def add_neighbour(self, node: Json | None = None) -> Json:
        return self.add(self.new_neighbour(node or self.rng.choice(self.nodes)))


def name_of(obj: Json) -> str:
    return str(obj["metadata"]["name"])


def request(pod: Json, resource: str, amount: object) -> None:
    pod["spec"]["containers"][0].setdefault("resources", {}).setdefault("requests", {})[resource] = str(amount)


def offer(node: Json, resource: str, amount: object) -> None:
    node["status"]["allocatable"] = node["status"]["allocatable"] | {resource: str(amount)}
