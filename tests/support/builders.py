"""Short builders of API objects for tests of the fold: `pod("web").requests(cpu=2).avoids(app="web")`."""

from copy import deepcopy

HOST = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Built(dict):
    """Every method returns a changed copy."""

    def set(self, path, value):
        copy = deepcopy(self)
        *parents, last = path.split(".")
        place = copy
        for name in parents:
            place = place.setdefault(name, {})
        place[last] = value
        return copy

    def at(self, path, default=None):
        place = self
        for name in path.split("."):
            place = place.get(name, {})
        return place or default

    def append(self, path, value):
        return self.set(path, [*self.at(path, []), value])

    def labelled(self, labels=None, **more):
        merged = self.at("metadata.labels", {}) | (labels or {}) | more
        return self.set("metadata.labels", {key: value for key, value in merged.items() if value is not None})

    def annotated(self, annotations):
        return self.set("metadata.annotations", self.at("metadata.annotations", {}) | annotations)

    def spec(self, **fields):
        return self.set("spec", self.at("spec", {}) | fields)


def thing(kind, name, namespace=None, cls=Built, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return cls(kind=kind, metadata=metadata, **fields)


def expression(key, operator, *values):
    return {"key": key, "operator": operator} | ({"values": list(values)} if values else {})


class Pod(Built):
    def requests(self, amounts=None, **more):
        return self.set("spec.containers", [{"name": "app", "resources": {"requests": (amounts or {}) | more}}])

    def port(self, number, **more):
        return self.append("spec.containers", {"name": f"port-{number}", "ports": [{"hostPort": number, **more}]})

    def on(self, node):
        return self.spec(nodeName=node).set("status.conditions", [{"type": "PodScheduled", "status": "True"}])

    def rejected(self, reasons="1 Insufficient cpu", nodes=1):
        return self.with_message(f"0/{nodes} nodes are available: {reasons}. preemption: not eligible.")

    def with_message(self, message):
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        return self.set("status.conditions", [condition])

    def in_phase(self, phase):
        return self.set("status.phase", phase)

    def nominated(self, node):
        return self.set("status.nominatedNodeName", node)

    def terminating(self):
        return self.set("metadata.deletionTimestamp", "2026-01-01T00:00:00Z")

    def owned_by(self, kind, name):
        return self.set("metadata.ownerReferences", [{"kind": kind, "name": name, "uid": name, "controller": True}])

    def needs_node(self, *expressions):
        terms = f"spec.affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms"
        return self.append(terms, {"matchExpressions": list(expressions)})

    def joins(self, key=HOST, term=None, **labels):
        return self._term("podAffinity", key, term, labels)

    def avoids(self, key=HOST, term=None, **labels):
        return self._term("podAntiAffinity", key, term, labels)

    def spreads(self, key="zone", term=None, **labels):
        constraint = {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        return self.append(
            "spec.topologySpreadConstraints", constraint | {"labelSelector": {"matchLabels": labels}} | (term or {})
        )

    def claims(self, name):
        return self.append("spec.volumes", {"name": name, "persistentVolumeClaim": {"claimName": name}})

    def under_policy(self, name="cool"):
        extra = {"name": "tas", "resources": {"requests": {"telemetry/scheduling": "1"}}}
        return self.labelled({"telemetry-policy": name}).append("spec.containers", extra)

    def _term(self, which, key, term, labels):
        written = {"topologyKey": key, "labelSelector": {"matchLabels": labels}} | (term or {})
        return self.append(f"spec.affinity.{which}.{REQUIRED}", written)


def pod(name, namespace="default", **labels):
    return thing("Pod", name, namespace, Pod, spec={"containers": [{"name": "app"}]}).labelled(labels)


class Node(Built):
    def offers(self, amounts=None, **more):
        return self.set("status.allocatable", self.at("status.allocatable") | (amounts or {}) | more)

    def tainted(self, key="dedicated", effect="NoSchedule", **more):
        return self.append("spec.taints", {"key": key, "effect": effect, **more})


def node(name, **labels):
    status = {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"}}
    return thing("Node", name, cls=Node, status=status).labelled({HOST: name}, **labels)


def namespace(name, **labels):
    return thing("Namespace", name).labelled(labels)


def storage_class(name="local", provisioner="disks.example.com", waits=True, **fields):
    mode = "WaitForFirstConsumer" if waits else "Immediate"
    return thing("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **fields)


def claim(name, volume=None, selected=None, size="1Gi", modes=("ReadWriteOnce",), of_class="local"):
    spec = {"storageClassName": of_class, "accessModes": list(modes), "resources": {"requests": {"storage": size}}}
    built = thing("PersistentVolumeClaim", name, "default", spec=spec)
    if volume:
        built = built.spec(volumeName=volume).annotated({"pv.kubernetes.io/bind-completed": "yes"})
    return built.annotated({"volume.kubernetes.io/selected-node": selected}) if selected else built


def volume(name, on=None, size="1Gi", of_class="local"):
    spec = {
        "storageClassName": of_class,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "csi": {"driver": "disks.example.com", "volumeHandle": name},
    }
    if on:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression(HOST, "In", on)]}]}}
    return thing("PersistentVolume", name, spec=spec, status={"phase": "Available"})


def csi_node(name, limit):
    return thing("CSINode", name, spec={"drivers": [{"name": "disks.example.com", "allocatable": {"count": limit}}]})


def above(limit, metric="heat", **more):
    return {"metricname": metric, "operator": "GreaterThan", "target": limit, **more}


def policy(name="cool", namespace="default", operator=None, **strategies):
    written = {key: {"rules": rules, "logicalOperator": operator} for key, rules in strategies.items()}
    return thing("TASPolicy", name, namespace, spec={"strategies": written})


def event_about(subject, reason, message, time=None, type="Warning"):
    named = {"kind": subject["kind"], **{key: subject["metadata"].get(key, "") for key in ("namespace", "name")}}
    fields = {"involvedObject": named, "reason": reason, "message": message, "type": type, "lastTimestamp": time}
    return thing("Event", f"{named['name']}.{reason}", named["namespace"] or "default", **fields)


def controller(kind, name, template, owner=None, **spec):
    """Return a controller whose template is like the given pod."""
    written = {"metadata": {"labels": template.at("metadata.labels", {})}, "spec": template["spec"]}
    built = thing(kind, name, template["metadata"]["namespace"], spec=spec | {"template": written})
    return (
        built.set("metadata.ownerReferences", [{"kind": owner[0], "name": owner[1], "controller": True}])
        if owner
        else built
    )
