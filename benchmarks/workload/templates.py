"""What the pods of one revision of one workload have in common."""

from collections.abc import Sequence
from typing import Any

from benchmarks.workload.nodes import GPU, NOT_READY, Room
from benchmarks.workload.tape import Json, Tape, field_set, frozen

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_SIDECAR = Room(50, 64)
_DEFAULT_TOLERATIONS = [
    {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for key in (NOT_READY, "node.kubernetes.io/unreachable")
]


def pod_rule(kind: str, app: str, topology_key: str) -> Json:
    """`kind` is podAffinity or podAntiAffinity."""
    return {kind: {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology_key}]}}


def in_pool(pool: str, **more: str) -> Json:
    toleration = {"key": "dedicated", "operator": "Equal", "value": pool, "effect": "NoSchedule"}
    return {"nodeSelector": {"pool": pool, **more}, "tolerations": [toleration] if pool in ("batch", "gpu") else []}


def _container(tape: Tape, name: str, image: str, need: Room, extended: Json) -> Json:
    settings: list[Json] = [
        {"name": f"{name.upper()}_SETTING_{n}", "value": tape.suffix(tape.random.randint(4, 40))}
        for n in range(tape.random.randint(3, 14))
    ]
    settings.append({"name": "POD_IP", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "status.podIP"}}})
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "timeoutSeconds": 1, "periodSeconds": 10}
    memory = {"memory": f"{need.mebibytes}Mi"} | extended
    return {
        "name": name,
        "image": image,
        "args": ["--listen=:8080", f"--shard-key={tape.suffix(12)}"],
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "env": settings,
        "resources": {"limits": memory, "requests": {"cpu": f"{need.millicores}m"} | memory},
        "readinessProbe": probe | {"successThreshold": 1, "failureThreshold": 3},
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "imagePullPolicy": "IfNotPresent",
    }


class PodBlueprint:
    """`need` is the whole pod's. `rules` are fields of its spec, and `policy` names a TAS policy."""

    def __init__(
        self,
        tape: Tape,
        key: str,
        owner_kind: str,
        need: Room,
        rules: Json,
        *,
        policy: str = "",
        host_ports: Sequence[int] = (),
    ) -> None:
        self.namespace, self.app = key.split("/")
        self.need, self.owner_kind, self.revision = need, owner_kind, tape.suffix(10)
        self.owner_name = f"{self.app}-{self.revision}" if owner_kind == "ReplicaSet" else self.app
        self.labels = {"app": self.app, "app.kubernetes.io/part-of": self.namespace, "version": tape.suffix(7)}
        if owner_kind == "ReplicaSet":
            self.labels["pod-template-hash"] = self.revision
        elif owner_kind == "Job":
            self.labels |= {"batch.kubernetes.io/job-name": self.app, "job-name": self.app}
        else:
            self.labels["controller-revision-hash"] = f"{self.app}-{self.revision}"
        self.labels |= {"telemetry-policy": policy} if policy else {}
        self.annotations = {"checksum/config": tape.digest(), "prometheus.io/scrape": "true"}
        self.containers = self._containers(tape, policy)
        self.containers[0]["ports"] += [{"containerPort": n, "hostPort": n, "protocol": "TCP"} for n in host_ports]
        self.image_ids = [f"{each['image'].rpartition(':')[0]}@sha256:{tape.digest()}" for each in self.containers]
        self.spec: Json = {
            "restartPolicy": "Never" if owner_kind == "Job" else "Always",
            "terminationGracePeriodSeconds": 30,
            "dnsPolicy": "ClusterFirst",
            "serviceAccountName": self.app,
            "serviceAccount": self.app,
            "securityContext": {"runAsNonRoot": True},
            "schedulerName": "default-scheduler",
            **rules,
            "tolerations": [*rules.get("tolerations", ()), *_DEFAULT_TOLERATIONS],
            "priority": 0,
            "enableServiceLinks": True,
            "preemptionPolicy": "PreemptLowerPriority",
        }
        self.owner: Json = {
            "apiVersion": "batch/v1" if owner_kind == "Job" else "apps/v1",
            "kind": owner_kind,
            "name": self.owner_name,
            "uid": tape.uid(),
            "controller": True,
            "blockOwnerDeletion": True,
        }
        self.source = self._source()
        metadata = self.source["metadata"] | {"generateName": "", "ownerReferences": [self.owner]}
        self.fields = frozen(field_set(self.source | {"metadata": metadata}))
        self._merge_label_keys()

    def _containers(self, tape: Tape, policy: str) -> list[Json]:
        extended = ({GPU: str(self.need.gpus)} if self.need.gpus else {}) | (
            {"telemetry/scheduling": "1"} if policy else {}
        )
        image = f"registry.example/{self.namespace}/{self.app}:{self.labels['version']}"
        if self.need.millicores < 200 or tape.random.random() < 0.7:
            return [_container(tape, "main", image, self.need, extended)]
        rest = Room(self.need.millicores - _SIDECAR.millicores, self.need.mebibytes - _SIDECAR.mebibytes)
        proxy = _container(tape, "proxy", "registry.example/mesh/proxy:1.26.1", _SIDECAR, {})
        return [_container(tape, "main", image, rest, extended), proxy]

    def _source(self) -> dict[str, Any]:
        """The template as its owner holds it."""
        metadata = {"labels": self.labels, "annotations": self.annotations}
        return {"metadata": metadata, "spec": {"containers": self.containers, **self.spec}}

    def _merge_label_keys(self) -> None:
        """As the API server does when it creates a pod."""
        merged = []
        for spread in self.spec.get("topologySpreadConstraints", ()):
            terms = [{"key": key, "operator": "In", "values": [self.labels[key]]} for key in spread["matchLabelKeys"]]
            merged.append(spread | {"labelSelector": spread["labelSelector"] | {"matchExpressions": terms}})
        if merged:
            self.spec["topologySpreadConstraints"] = merged
