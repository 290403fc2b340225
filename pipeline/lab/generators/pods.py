"""Each feature adds one kind of constraint to a pod. A pod gets few, so that one filter often decides alone."""

from collections.abc import Sequence
from typing import Any

from pipeline.lab.generators.rng import GPU, HUGE_PAGES, NAMESPACES, NODES, ZONES, Rng
from pipeline.lab.manifests import HOSTNAME, REQUIRED, ZONE, Json, manifest

APPS = ("web", "db", "cache", "queue")
TAINT_KEYS = ("dedicated", "maintenance")
RUNTIME_CLASS = "sandbox"
_STAGES = ("live", "test")
_TOPOLOGY_KEYS = (HOSTNAME, HOSTNAME, ZONE, ZONE, "rack")


def plain_pod(rng: Rng, name: str) -> Json:
    labels = {"app": rng.choice(APPS)} | rng.maybe(0.6, tier=rng.one("front", "back"))
    labels |= rng.maybe(0.7, revision=rng.one("1", "2"))
    namespace = rng.one("red", "red", *NAMESPACES)
    return manifest("v1", "Pod", name, namespace, metadata={"labels": labels}, spec={"containers": [_container("app")]})


def _container(name: str, **fields: Any) -> Json:
    return {"name": name, "image": "app:1", **fields}


def _resources(rng: Rng, scale: int) -> Json:
    amounts = rng.maybe(0.7, cpu=rng.cpu(250 * rng.randint(0, scale)))
    amounts |= rng.maybe(0.6, memory=rng.memory(512 * rng.randint(0, scale)))
    if rng.chance(0.15):
        amounts["ephemeral-storage"] = f"{rng.randint(0, scale)}Gi"
    whole = {GPU: str(rng.randint(0, 2))} if rng.chance(0.15) else {}
    if "memory" in amounts and rng.chance(0.15):
        whole[HUGE_PAGES] = f"{128 * rng.randint(0, 3)}Mi"
    # A limit with no request is the request.
    return {"limits": amounts | whole} if rng.chance(0.2) else {"requests": amounts | whole, "limits": whole}


def requests(rng: Rng, pod: Json, scale: int = 10) -> None:
    spec = pod["spec"]
    spec["containers"][0]["resources"] = _resources(rng, scale)
    if rng.chance(0.3):
        spec["containers"].append(_container("second", resources=_resources(rng, scale // 2)))


def init_containers(rng: Rng, pod: Json, scale: int = 6) -> None:
    pod["spec"].setdefault("initContainers", []).extend(
        _container(f"init-{n}", resources=_resources(rng, scale), **rng.maybe(0.5, restartPolicy="Always"))
        for n in range(rng.randint(1, 3))
    )


def overhead(rng: Rng, pod: Json) -> None:
    pod["spec"]["runtimeClassName"] = RUNTIME_CLASS


def pod_level_resources(rng: Rng, pod: Json, scale: int = 10) -> None:
    """Not to be combined with containers' resources, which may not exceed the pod's."""
    amounts = {"cpu": rng.cpu(250 * rng.randint(1, scale)), "memory": rng.memory(512 * rng.randint(1, scale))}
    amounts = dict(rng.some(amounts.items(), 2))
    pod["spec"]["resources"] = {rng.one("requests", "requests", "limits"): amounts}
    if rng.chance(0.5) and (len(amounts) == 2 or rng.minor >= 34):  # earlier, what the pod omits is taken for zero
        pod["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "250m", "memory": "256Mi"}}


def sized(rng: Rng, pod: Json, scale: int = 10) -> None:
    if rng.minor >= 32 and rng.chance(0.2):
        pod_level_resources(rng, pod, scale)
    else:
        requests(rng, pod, scale)
        if rng.chance(0.35):
            init_containers(rng, pod, scale * 2 // 3)
    if rng.chance(0.2):
        overhead(rng, pod)


def zero_requests(rng: Rng, pod: Json) -> None:
    amounts = dict.fromkeys(rng.some(("cpu", "memory", "ephemeral-storage", GPU), 2), "0")
    amounts |= rng.one({}, {"cpu": "1m"}, {"memory": "1"})
    pod["spec"]["containers"][0]["resources"] = {"limits": amounts}


def host_ports(rng: Rng, pod: Json) -> None:
    number, rarest = rng.one(80, 80, 443), "SCTP" if rng.minor >= 19 else "UDP"
    port = {"containerPort": number, "hostPort": number, "protocol": rng.one("TCP", "TCP", "TCP", "UDP", rarest)}
    port |= rng.maybe(0.5, hostIP=rng.one("0.0.0.0", "10.0.0.1", "10.0.0.2", "::"))
    spec = pod["spec"]
    if rng.chance(0.3):
        early = _container("listener", ports=[port], **rng.maybe(0.7, restartPolicy="Always"))
        spec.setdefault("initContainers", []).append(early)
    elif rng.chance(0.2):
        spec["hostNetwork"], spec["containers"][0]["ports"] = True, [{"containerPort": number}]
    else:
        spec["containers"][0]["ports"] = [port]


def tolerations(rng: Rng, pod: Json) -> None:
    def toleration() -> Json:
        effect = rng.maybe(0.5, effect=rng.one("NoSchedule", "NoExecute", "PreferNoSchedule"))
        key = rng.one(*TAINT_KEYS, "node.kubernetes.io/unschedulable")
        how = rng.one({"operator": "Exists"}, {"operator": "Equal", "value": "x"}, {"value": "y"}, {})
        return effect | ({"operator": "Exists"} if rng.chance(0.15) else {"key": key} | how)

    pod["spec"]["tolerations"] = [toleration() for _ in range(rng.randint(1, 3))]


def _expression(rng: Rng, key: str, values: Sequence[str]) -> Json:
    operator = rng.one("In", "In", "NotIn", "Exists", "DoesNotExist")
    return {"key": key, "operator": operator} | ({"values": rng.some(values, 2)} if operator.endswith("In") else {})


def node_term(rng: Rng) -> Json:
    if rng.chance(0.05):
        return {}
    term = {}
    if rng.chance(0.3):
        operator = rng.one("In", "In", "NotIn")
        term["matchFields"] = [{"key": "metadata.name", "operator": operator, "values": [rng.choice(NODES)]}]
    if not term or rng.chance(0.3):
        compared = {"key": "cores", "operator": rng.one("Gt", "Lt"), "values": [rng.one("4", "8", "16")]}
        choices = (_expression(rng, ZONE, ZONES), _expression(rng, "disk", ("ssd", "hdd")), compared)
        term["matchExpressions"] = rng.some(choices, 2)
    return term


def node_affinity(rng: Rng, pod: Json) -> None:
    spec = pod["spec"]
    if rng.chance(0.3):
        spec["nodeSelector"] = dict(rng.some({ZONE: rng.choice(ZONES), "disk": "ssd"}.items(), 2))
    if "nodeSelector" not in spec or rng.chance(0.3):
        terms = [node_term(rng) for _ in range(rng.randint(1, 3))]
        if rng.chance(0.03):  # never beside another term: 1.29.4 then fails with an error, whatever fits
            terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gone"]}]}]
        spec.setdefault("affinity", {})["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}


def _pod_selector(rng: Rng, pod: Json) -> Json:
    """As a field, since a missing selector and an empty one differ."""
    app = rng.one(pod["metadata"]["labels"]["app"], rng.choice(APPS))
    selector = rng.one(
        *[{"matchLabels": {"app": app}}] * 5,
        {"matchExpressions": [_expression(rng, "app", APPS)]},
        {"matchLabels": {"app": app}, "matchExpressions": [_expression(rng, "tier", ("front", "back"))]},
        {},
    )
    return rng.maybe(0.95, labelSelector=selector)


def pod_term(rng: Rng, pod: Json) -> Json:
    term = {"topologyKey": rng.choice(_TOPOLOGY_KEYS)} | _pod_selector(rng, pod)
    term |= rng.maybe(0.25, namespaces=rng.some(NAMESPACES, 2))
    by_label = rng.one({}, {"matchLabels": {"team": "x"}}, {"matchExpressions": [_expression(rng, "stage", _STAGES)]})
    term |= rng.maybe(0.3, namespaceSelector=by_label)
    if "labelSelector" in term and rng.chance(0.3):
        term[rng.one("matchLabelKeys", "mismatchLabelKeys")] = ["revision"]
    return term


def pod_affinity(rng: Rng, pod: Json) -> None:
    if rng.chance(0.2):  # the first of its group
        pod["metadata"]["labels"]["app"] = "new"
    terms = [pod_term(rng, pod) for _ in range(rng.one(1, 1, 2))]
    pod["spec"].setdefault("affinity", {})["podAffinity"] = {REQUIRED: terms}


def pod_anti_affinity(rng: Rng, pod: Json) -> None:
    terms = [pod_term(rng, pod) for _ in range(rng.one(1, 1, 2))]
    pod["spec"].setdefault("affinity", {})["podAntiAffinity"] = {REQUIRED: terms}


def repels(rng: Rng, pod: Json) -> None:
    """For a running pod. Narrower than a random term, of which a few would close the whole cluster."""
    term = pod_term(rng, pod) | {"topologyKey": rng.one(HOSTNAME, HOSTNAME, "rack", ZONE)}
    if term["topologyKey"] != HOSTNAME:
        term["labelSelector"] = {"matchLabels": {"app": rng.choice(APPS), "tier": "back"}}
    pod["spec"].setdefault("affinity", {})["podAntiAffinity"] = {REQUIRED: [term]}


def spread(rng: Rng, pod: Json) -> None:
    def constraint(key: str) -> Json:
        hard = rng.chance(0.9)
        fields = {"topologyKey": key, "maxSkew": rng.one(1, 1, 2, 3)} | _pod_selector(rng, pod)
        fields["whenUnsatisfiable"] = "DoNotSchedule" if hard else "ScheduleAnyway"
        fields |= rng.maybe(0.25 * hard, minDomains=rng.randint(2, 5))
        fields |= rng.maybe(0.3, nodeAffinityPolicy=rng.one("Honor", "Ignore"))
        fields |= rng.maybe(0.3, nodeTaintsPolicy=rng.one("Honor", "Honor", "Ignore"))
        return fields | rng.maybe(0.3 * ("labelSelector" in fields), matchLabelKeys=["revision"])

    pod["spec"]["topologySpreadConstraints"] = [constraint(key) for key in rng.some((ZONE, HOSTNAME, "rack"), 2)]
    if rng.chance(0.3):
        node_affinity(rng, pod)


def inline_disk(rng: Rng, pod: Json) -> None:
    name, read_only = rng.one("one", "one", "two"), rng.chance(0.4)
    source = rng.one(
        {"gcePersistentDisk": {"pdName": name, "readOnly": read_only}},
        {"awsElasticBlockStore": {"volumeID": f"vol-{name}", "readOnly": read_only}},
        {
            "iscsi": {
                "targetPortal": "10.0.0.9",
                "iqn": f"iqn.2001-04.com.example:{name}",
                "lun": 0,
                "readOnly": read_only,
            }
        },
        {"rbd": {"monitors": rng.some(("m1", "m2", "m3"), 2), "image": name, "readOnly": read_only}},
    )
    pod["spec"].setdefault("volumes", []).append({"name": "inline", **source})
