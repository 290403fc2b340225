"""Each feature adds one kind of constraint to a pod. A pod gets few, so that one filter often decides alone."""

from collections.abc import Sequence
from typing import Any

from pipeline.lab.generators.dice import GPU, HUGE_PAGES, NAMESPACES, NODES, ZONES, Dice
from pipeline.lab.manifests import HOSTNAME, REQUIRED, ZONE, Json, manifest

APPS = ("web", "db", "cache", "queue")
TAINT_KEYS = ("dedicated", "maintenance")
RUNTIME_CLASS = "sandbox"
_STAGES = ("live", "test")
_TOPOLOGY_KEYS = (HOSTNAME, HOSTNAME, ZONE, ZONE, "rack")


def plain_pod(dice: Dice, name: str) -> Json:
    labels = {"app": dice.choice(APPS)} | dice.maybe(0.6, tier=dice.one("front", "back"))
    labels |= dice.maybe(0.7, revision=dice.one("1", "2"))
    namespace = dice.one("red", "red", *NAMESPACES)
    return manifest("v1", "Pod", name, namespace, metadata={"labels": labels}, spec={"containers": [_container("app")]})


def _container(name: str, **fields: Any) -> Json:
    return {"name": name, "image": "app:1", **fields}


def _resources(dice: Dice, scale: int) -> Json:
    amounts = dice.maybe(0.7, cpu=dice.cpu(250 * dice.randint(0, scale)))
    amounts |= dice.maybe(0.6, memory=dice.memory(512 * dice.randint(0, scale)))
    if dice.chance(0.15):
        amounts["ephemeral-storage"] = f"{dice.randint(0, scale)}Gi"
    whole = {GPU: str(dice.randint(0, 2))} if dice.chance(0.15) else {}
    if "memory" in amounts and dice.chance(0.15):
        whole[HUGE_PAGES] = f"{128 * dice.randint(0, 3)}Mi"
    # A limit with no request is the request.
    return {"limits": amounts | whole} if dice.chance(0.2) else {"requests": amounts | whole, "limits": whole}


def requests(dice: Dice, pod: Json, scale: int = 10) -> None:
    spec = pod["spec"]
    spec["containers"][0]["resources"] = _resources(dice, scale)
    if dice.chance(0.3):
        spec["containers"].append(_container("second", resources=_resources(dice, scale // 2)))


def init_containers(dice: Dice, pod: Json, scale: int = 6) -> None:
    pod["spec"].setdefault("initContainers", []).extend(
        _container(f"init-{n}", resources=_resources(dice, scale), **dice.maybe(0.5, restartPolicy="Always"))
        for n in range(dice.randint(1, 3))
    )


def overhead(dice: Dice, pod: Json) -> None:
    pod["spec"]["runtimeClassName"] = RUNTIME_CLASS


def pod_level_resources(dice: Dice, pod: Json, scale: int = 10) -> None:
    """Not to be combined with containers' resources, which may not exceed the pod's."""
    amounts = {"cpu": dice.cpu(250 * dice.randint(1, scale)), "memory": dice.memory(512 * dice.randint(1, scale))}
    amounts = dict(dice.some(amounts.items(), 2))
    pod["spec"]["resources"] = {dice.one("requests", "requests", "limits"): amounts}
    if dice.chance(0.5) and (len(amounts) == 2 or dice.minor >= 34):  # earlier, what the pod omits is taken for zero
        pod["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "250m", "memory": "256Mi"}}


def sized(dice: Dice, pod: Json, scale: int = 10) -> None:
    if dice.minor >= 32 and dice.chance(0.2):
        pod_level_resources(dice, pod, scale)
    else:
        requests(dice, pod, scale)
        if dice.chance(0.35):
            init_containers(dice, pod, scale * 2 // 3)
    if dice.chance(0.2):
        overhead(dice, pod)


def zero_requests(dice: Dice, pod: Json) -> None:
    amounts = dict.fromkeys(dice.some(("cpu", "memory", "ephemeral-storage", GPU), 2), "0")
    amounts |= dice.one({}, {"cpu": "1m"}, {"memory": "1"})
    pod["spec"]["containers"][0]["resources"] = {"limits": amounts}


def host_ports(dice: Dice, pod: Json) -> None:
    number, rarest = dice.one(80, 80, 443), "SCTP" if dice.minor >= 19 else "UDP"
    port = {"containerPort": number, "hostPort": number, "protocol": dice.one("TCP", "TCP", "TCP", "UDP", rarest)}
    port |= dice.maybe(0.5, hostIP=dice.one("0.0.0.0", "10.0.0.1", "10.0.0.2", "::"))
    spec = pod["spec"]
    if dice.chance(0.3):
        early = _container("listener", ports=[port], **dice.maybe(0.7, restartPolicy="Always"))
        spec.setdefault("initContainers", []).append(early)
    elif dice.chance(0.2):
        spec["hostNetwork"], spec["containers"][0]["ports"] = True, [{"containerPort": number}]
    else:
        spec["containers"][0]["ports"] = [port]


def tolerations(dice: Dice, pod: Json) -> None:
    def toleration() -> Json:
        effect = dice.maybe(0.5, effect=dice.one("NoSchedule", "NoExecute", "PreferNoSchedule"))
        key = dice.one(*TAINT_KEYS, "node.kubernetes.io/unschedulable")
        how = dice.one({"operator": "Exists"}, {"operator": "Equal", "value": "x"}, {"value": "y"}, {})
        return effect | ({"operator": "Exists"} if dice.chance(0.15) else {"key": key} | how)

    pod["spec"]["tolerations"] = [toleration() for _ in range(dice.randint(1, 3))]


def _expression(dice: Dice, key: str, values: Sequence[str]) -> Json:
    operator = dice.one("In", "In", "NotIn", "Exists", "DoesNotExist")
    return {"key": key, "operator": operator} | ({"values": dice.some(values, 2)} if operator.endswith("In") else {})


def node_term(dice: Dice) -> Json:
    if dice.chance(0.05):
        return {}
    term = {}
    if dice.chance(0.3):
        operator = dice.one("In", "In", "NotIn")
        term["matchFields"] = [{"key": "metadata.name", "operator": operator, "values": [dice.choice(NODES)]}]
    if not term or dice.chance(0.3):
        compared = {"key": "cores", "operator": dice.one("Gt", "Lt"), "values": [dice.one("4", "8", "16")]}
        choices = (_expression(dice, ZONE, ZONES), _expression(dice, "disk", ("ssd", "hdd")), compared)
        term["matchExpressions"] = dice.some(choices, 2)
    return term


def node_affinity(dice: Dice, pod: Json) -> None:
    spec = pod["spec"]
    if dice.chance(0.3):
        spec["nodeSelector"] = dict(dice.some({ZONE: dice.choice(ZONES), "disk": "ssd"}.items(), 2))
    if "nodeSelector" not in spec or dice.chance(0.3):
        terms = [node_term(dice) for _ in range(dice.randint(1, 3))]
        if dice.chance(0.03):  # never beside another term: 1.29.4 then fails with an error, whatever fits
            terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gone"]}]}]
        spec.setdefault("affinity", {})["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}


def _pod_selector(dice: Dice, pod: Json) -> Json:
    """As a field, since a missing selector and an empty one differ."""
    app = dice.one(pod["metadata"]["labels"]["app"], dice.choice(APPS))
    selector = dice.one(
        *[{"matchLabels": {"app": app}}] * 5,
        {"matchExpressions": [_expression(dice, "app", APPS)]},
        {"matchLabels": {"app": app}, "matchExpressions": [_expression(dice, "tier", ("front", "back"))]},
        {},
    )
    return dice.maybe(0.95, labelSelector=selector)


def pod_term(dice: Dice, pod: Json) -> Json:
    term = {"topologyKey": dice.choice(_TOPOLOGY_KEYS)} | _pod_selector(dice, pod)
    term |= dice.maybe(0.25, namespaces=dice.some(NAMESPACES, 2))
    by_label = dice.one({}, {"matchLabels": {"team": "x"}}, {"matchExpressions": [_expression(dice, "stage", _STAGES)]})
    term |= dice.maybe(0.3, namespaceSelector=by_label)
    if "labelSelector" in term and dice.chance(0.3):
        term[dice.one("matchLabelKeys", "mismatchLabelKeys")] = ["revision"]
    return term


def pod_affinity(dice: Dice, pod: Json) -> None:
    if dice.chance(0.2):  # the first of its group
        pod["metadata"]["labels"]["app"] = "new"
    terms = [pod_term(dice, pod) for _ in range(dice.one(1, 1, 2))]
    pod["spec"].setdefault("affinity", {})["podAffinity"] = {REQUIRED: terms}


def pod_anti_affinity(dice: Dice, pod: Json) -> None:
    terms = [pod_term(dice, pod) for _ in range(dice.one(1, 1, 2))]
    pod["spec"].setdefault("affinity", {})["podAntiAffinity"] = {REQUIRED: terms}


def repels(dice: Dice, pod: Json) -> None:
    """For a running pod. Narrower than a random term, of which a few would close the whole cluster."""
    term = pod_term(dice, pod) | {"topologyKey": dice.one(HOSTNAME, HOSTNAME, "rack", ZONE)}
    if term["topologyKey"] != HOSTNAME:
        term["labelSelector"] = {"matchLabels": {"app": dice.choice(APPS), "tier": "back"}}
    pod["spec"].setdefault("affinity", {})["podAntiAffinity"] = {REQUIRED: [term]}


def spread(dice: Dice, pod: Json) -> None:
    def constraint(key: str) -> Json:
        hard = dice.chance(0.9)
        fields = {"topologyKey": key, "maxSkew": dice.one(1, 1, 2, 3)} | _pod_selector(dice, pod)
        fields["whenUnsatisfiable"] = "DoNotSchedule" if hard else "ScheduleAnyway"
        fields |= dice.maybe(0.25 * hard, minDomains=dice.randint(2, 5))
        fields |= dice.maybe(0.3, nodeAffinityPolicy=dice.one("Honor", "Ignore"))
        fields |= dice.maybe(0.3, nodeTaintsPolicy=dice.one("Honor", "Honor", "Ignore"))
        return fields | dice.maybe(0.3 * ("labelSelector" in fields), matchLabelKeys=["revision"])

    pod["spec"]["topologySpreadConstraints"] = [constraint(key) for key in dice.some((ZONE, HOSTNAME, "rack"), 2)]
    if dice.chance(0.3):
        node_affinity(dice, pod)


def inline_disk(dice: Dice, pod: Json) -> None:
    name, read_only = dice.one("one", "one", "two"), dice.chance(0.4)
    source = dice.one(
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
        {"rbd": {"monitors": dice.some(("m1", "m2", "m3"), 2), "image": name, "readOnly": read_only}},
    )
    pod["spec"].setdefault("volumes", []).append({"name": "inline", **source})
