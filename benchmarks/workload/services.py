"""Deployments that roll out and StatefulSets that restart, on the general nodes, which always have room."""

from collections import Counter
from functools import partial

from benchmarks.workload.cluster import COOL_POLICY, DRIVER, HOT, Cluster
from benchmarks.workload.nodes import HOSTNAME, ZONE, ZONES, Node, Room
from benchmarks.workload.pods import Pod
from benchmarks.workload.tape import Json, Plain
from benchmarks.workload.templates import PodBlueprint, in_pool, pod_rule

_STYLES = {"plain": 40, "apart": 25, "spread": 25, "cool": 10}
_STORAGE_CLASS = "standard"


def zone_spread(app: str, **more: int) -> Json:
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **more}
    selector = {"labelSelector": {"matchLabels": {"app": app}}, "matchLabelKeys": ["pod-template-hash"]}
    return {"topologySpreadConstraints": [spread | selector]}


def add_owner(cluster: Cluster, template: PodBlueprint, replicas: int) -> Plain:
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": template.app}}, "template": template.source}
    status = {"replicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas, "observedGeneration": 1}
    key, body = f"{template.namespace}/{template.owner_name}", {"spec": spec, "status": status}
    owner = cluster.add("apps/v1", template.owner_kind, key, body, generation=1, labels=template.labels)
    template.owner["uid"] = owner.uid
    return owner


class Deployment:
    def __init__(self, cluster: Cluster, replicas: int) -> None:
        random = cluster.tape.random
        self._cluster, self._key = cluster, cluster.new_key("service")
        (self._style,) = random.choices(list(_STYLES), list(_STYLES.values()))
        self._need = Room(50 * random.randint(2, 18), 128 * random.randint(1, 24))
        self._hosts: Counter[str] = Counter()  # terminating pods too, since they still repel
        self._pods: list[Pod] = []
        self._old_pods: list[Pod] = []
        self._sets: list[Plain] = []
        self._revise(replicas)
        for _ in range(replicas):
            self._start_pod()

    def roll_one(self) -> bool:
        """Replaces one pod, and says whether the rollout has more to do."""
        if not self._old_pods:
            self._old_pods, self._pods = self._pods, []
            self._revise(0)
        self._scale(self._sets[-1], len(self._pods) + 1)
        self._start_pod()
        old = self._old_pods.pop()
        assert old.node
        self._scale(self._sets[-2], len(self._old_pods))
        self._cluster.terminate(old, partial(self._hosts.subtract, [old.node.name]))
        return bool(self._old_pods)

    def _revise(self, replicas: int) -> None:
        app, rules = self._key.split("/")[1], in_pool("general")
        if self._style == "apart":
            rules["affinity"] = pod_rule("podAntiAffinity", app, HOSTNAME)
        elif self._style == "spread":
            rules |= zone_spread(app)
        policy = COOL_POLICY if self._style == "cool" else ""
        self._template = PodBlueprint(self._cluster.tape, self._key, "ReplicaSet", self._need, rules, policy=policy)
        self._sets.append(add_owner(self._cluster, self._template, replicas))
        if len(self._sets) > 2:
            self._cluster.tape.delete(self._sets.pop(0))

    def _scale(self, replica_set: Plain, replicas: int) -> None:
        replica_set.body["spec"]["replicas"] = replica_set.body["status"]["replicas"] = replicas
        self._cluster.tape.save(replica_set)

    def _suits(self, node: Node) -> bool:
        if self._style == "apart":
            return not self._hosts[node.name]
        if self._style == "spread":  # taking the zones in turn keeps a revision's skew at 1
            return node.zone == ZONES[len(self._pods) % len(ZONES)]
        return self._style != "cool" or node.temperature <= HOT

    def _start_pod(self) -> None:
        pod, node = self._cluster.create(self._template), self._cluster.general_node(self._need, self._suits)
        self._cluster.bind(pod, node)
        self._hosts[node.name] += 1
        self._pods.append(pod)


class Member:
    """One pod of a StatefulSet, with its claim, its zonal volume and its attachment."""

    def __init__(self, cluster: Cluster, template: PodBlueprint, index: int) -> None:
        self._cluster, self._template = cluster, template
        self._name, self._zone = f"{template.app}-{index}", ZONES[index % len(ZONES)]
        self._volume, self._claim = f"pvc-{cluster.tape.uid()}", f"data-{self._name}"
        size = {"storage": "100Gi"}
        common = {"accessModes": ["ReadWriteOnce"], "storageClassName": _STORAGE_CLASS, "volumeMode": "Filesystem"}
        claim = cluster.add(
            "v1",
            "PersistentVolumeClaim",
            f"{template.namespace}/{self._claim}",
            {
                "spec": common | {"resources": {"requests": size}, "volumeName": self._volume},
                "status": {"phase": "Bound", "capacity": size},
            },
            annotations={"pv.kubernetes.io/bind-completed": "yes", "pv.kubernetes.io/bound-by-controller": "yes"},
        )
        in_zone = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [self._zone]}]}
        spec = common | {
            "capacity": size,
            "csi": {"driver": DRIVER, "volumeHandle": f"vol-{cluster.tape.digest(17)}", "fsType": "ext4"},
            "claimRef": {"kind": claim.kind, "namespace": claim.namespace, "name": claim.name, "uid": claim.uid},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}},
        }
        cluster.add("v1", "PersistentVolume", self._volume, {"spec": spec, "status": {"phase": "Bound"}})
        self._start()

    def restart(self) -> None:
        def move() -> None:
            self._cluster.tape.delete(self._attachment)
            self._start()

        if not self._pod.deleted:
            self._cluster.terminate(self._pod, move)

    def _start(self) -> None:
        cluster = self._cluster
        self._pod: Pod = cluster.create(self._template, self._name, self._claim)
        node = cluster.node_in(self._zone, self._template.need)
        cluster.bind(self._pod, node)
        spec = {"attacher": DRIVER, "nodeName": node.name, "source": {"persistentVolumeName": self._volume}}
        name, body = f"csi-{cluster.tape.digest()}", {"spec": spec, "status": {"attached": True}}
        self._attachment: Plain = cluster.add("storage.k8s.io/v1", "VolumeAttachment", name, body)


class ServiceWorkloads:
    """Fills the cluster up to `pods`."""

    def __init__(self, cluster: Cluster, pods: int) -> None:
        self._random = cluster.tape.random
        storage_class = {"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"}
        cluster.add("storage.k8s.io/v1", "StorageClass", _STORAGE_CLASS, storage_class)
        cluster.add("storage.k8s.io/v1", "CSIDriver", DRIVER, {"spec": {"attachRequired": True}})
        self._members: list[Member] = []
        while len(self._members) < cluster.size:
            self._add_stateful_set(cluster, self._random.choice((3, 3, 5, 9)))
        self._resting: list[Deployment] = []
        self._rolling: list[Deployment] = []
        self._at_once = 1 + cluster.size // 100
        largest = len(cluster.pools["general"]) // 4  # so that one with anti-affinity can always surge
        while cluster.pod_count < pods:
            replicas = min(int(4 * self._random.paretovariate(1.1)), largest, pods - cluster.pod_count)
            self._resting.append(Deployment(cluster, replicas))

    def roll_one(self) -> None:
        while len(self._rolling) < self._at_once:
            self._rolling.append(self._resting.pop(self._random.randrange(len(self._resting))))
        deployment = self._rolling.pop(0)
        (self._rolling if deployment.roll_one() else self._resting).append(deployment)

    def restart_one(self) -> None:
        self._random.choice(self._members).restart()

    def _add_stateful_set(self, cluster: Cluster, replicas: int) -> None:
        need = Room(500 * self._random.randint(1, 4), 1024 * self._random.randint(2, 8), volumes=1)
        template = PodBlueprint(cluster.tape, cluster.new_key("database"), "StatefulSet", need, in_pool("general"))
        add_owner(cluster, template, replicas)
        key = f"{template.namespace}/{template.labels['controller-revision-hash']}"
        revision = {"data": {"spec": {"template": template.source}}, "revision": 1}
        cluster.add("apps/v1", "ControllerRevision", key, revision, ownerReferences=[template.owner])
        self._members += [Member(cluster, template, index) for index in range(replicas)]
