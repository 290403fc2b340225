"""Each score plugin's rules, as named cases, and what `why` says of a ranking. The pod under test is `p`."""

import pytest
from msgspec.structs import replace

from streams.api.node import ZONE
from streams.api.pod.fields import PREFERRED
from streams.framework.cycle import SchedulingCycle
from streams.framework.scoring import NodeChooser
from streams.plugins.interface import on_curve
from streams.settings import Extender, Profile, SchedulerConfig, Scoring
from tests.support.builders import HOST, claim, expression, node, pod, storage_class, thing, volume
from tests.support.scenario import Scenario, last_change

A, B, C = (node(name).labelled({ZONE: zone}) for name, zone in ("ax", "bx", "cy"))
P = pod("p", app="web")
TWIN = pod("twin", app="web")
BUSY = pod("busy").requests(cpu=2, memory="2Gi").on("a")
SIDECAR = {"name": "side", "restartPolicy": "Always", "resources": {"requests": {"cpu": 1, "memory": "1Mi"}}}
WITH_SIDECAR = BUSY.spec(initContainers=[SIDECAR])
SIZED = P.requests(cpu=1, memory="2Gi")
SERVICE = thing("Service", "web", "default", spec={"selector": {"app": "web"}})
REPLICA_SET = thing("ReplicaSet", "web", "default", spec={"selector": {"matchLabels": {"app": "web"}}})
CONTROLLER = thing("ReplicationController", "web", "default", spec={"selector": {"app": "web"}})
BIG_IMAGE = [{"names": ["big:latest"], "sizeBytes": 1500 << 20}]
SOFT = {"whenUnsatisfiable": "ScheduleAnyway"}
BALANCE = "NodeResourcesBalancedAllocation"


def likes(built, which, weight, key=HOST, **labels):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}}
    return built.append(f"spec.affinity.{which}.{PREFERRED}", {"weight": weight, "podAffinityTerm": term})


def likes_node(built, weight, *requirement):
    preference = {"weight": weight, "preference": {"matchExpressions": [expression(*requirement)]}}
    return built.append(f"spec.affinity.nodeAffinity.{PREFERRED}", preference)


def configured(**scoring):
    return {"scheduler": SchedulerConfig((Profile("default-scheduler", scoring=Scoring(**scoring)),))}


def release(version):
    return {"kubernetes_version": version}


def runs(built, image, field="containers"):
    return built.set(f"spec.{field}", [{"name": field, "image": image}])


HAS_IMAGE = A.set("status.images", BIG_IMAGE)
STATIC = [
    storage_class(),
    claim("data"),
    volume("snug", "a", "1Gi"),
    volume("wide", "b", "4Gi"),
    volume("c", "c", "2Gi"),
]

# The plugin, the objects, the settings, and the scores of a, b and c.
CASES = {
    "soft taints count against the node with the most": (
        "TaintToleration",
        [A.tainted("x", "PreferNoSchedule").tainted("y", "PreferNoSchedule"), B.tainted("x", "PreferNoSchedule"), P],
        {},
        [0, 150, 300],
    ),
    "a tolerated soft taint costs nothing": (
        "TaintToleration",
        [A.tainted("x", "PreferNoSchedule"), P.spec(tolerations=[{"key": "x", "operator": "Exists"}])],
        {},
        [300, 300, 300],
    ),
    "node preferences add up": (
        "NodeAffinity",
        [likes_node(likes_node(P, 10, ZONE, "In", "x"), 30, HOST, "In", "b")],
        {},
        [50, 200, 0],
    ),
    "the roomiest node wins": ("NodeResourcesFit", [BUSY, SIZED], {}, [37, 75, 75]),
    "a container with no request counts a little": ("NodeResourcesFit", [TWIN.on("a"), P], {}, [95, 97, 97]),
    "a request of zero counts nothing": ("NodeResourcesFit", [P.requests(cpu=0, memory=0)], {}, [100, 100, 100]),
    "pod-level requests are overlooked": (
        "NodeResourcesFit",
        [P.spec(resources={"requests": {"cpu": 3}})],
        release("1.37"),
        [97] * 3,
    ),
    "until 1.38": ("NodeResourcesFit", [P.spec(resources={"requests": {"cpu": 3}})], release("1.38"), [61] * 3),
    "a placed sidecar adds": ("NodeResourcesFit", [WITH_SIDECAR, SIZED], release("1.32"), [24, 75, 75]),
    "a placed sidecar did not": ("NodeResourcesFit", [WITH_SIDECAR, SIZED], release("1.31"), [37, 75, 75]),
    "bin packing": ("NodeResourcesFit", [BUSY, SIZED], configured(strategy="MostAllocated"), [62, 25, 25]),
    "a resource that the pod does not ask for is left out": (
        "NodeResourcesFit",
        [A.offers({"example.com/gpu": 4}), SIZED],
        configured(resources=(("cpu", 1), ("example.com/gpu", 9))),
        [75, 75, 75],
    ),
    "a profile's weight": ("NodeResourcesFit", [SIZED], configured(weights=(("NodeResourcesFit", 4),)), [300] * 3),
    "a disabled plugin": ("NodeResourcesFit", [SIZED], configured(weights=(("NodeResourcesFit", 0),)), [None] * 3),
    "the balance that results": (BALANCE, [BUSY, P.requests(memory="2Gi")], release("1.35"), [100, 87, 87]),
    "the gain in balance": (BALANCE, [BUSY, P.requests(memory="2Gi")], release("1.36"), [81, 68, 68]),
    "no balance without requests": (BALANCE, [BUSY, P], release("1.33"), [None] * 3),
    "balance without requests, earlier": (BALANCE, [BUSY, P], release("1.32"), [87, 100, 100]),
    "a Service's pods are spread": ("PodTopologySpread", [SERVICE, TWIN.on("a"), P], {}, [132, 176, 200]),
    "so are a ReplicaSet's": (
        "PodTopologySpread",
        [REPLICA_SET, TWIN.on("a"), P.owned_by("ReplicaSet", "web")],
        {},
        [132, 176, 200],
    ),
    "and a ReplicationController's": (
        "PodTopologySpread",
        [CONTROLLER, TWIN.on("a"), P.owned_by("ReplicationController", "web")],
        {},
        [132, 176, 200],
    ),
    "but not a bare pod's": ("PodTopologySpread", [REPLICA_SET, TWIN.on("a"), P], {}, [None] * 3),
    "a hard constraint turns the default off": ("PodTopologySpread", [SERVICE, P.spreads(HOST)], {}, [None] * 3),
    "a node without the key scores nothing": (
        "PodTopologySpread",
        [node("b"), P.spreads(ZONE, SOFT, app="web")],
        {},
        [200, 0, 200],
    ),
    "the pod's preferences": (
        "InterPodAffinity",
        [TWIN.on("a"), likes(likes(P, "podAffinity", 10, ZONE, app="web"), "podAntiAffinity", 40, app="web")],
        {},
        [0, 200, 150],
    ),
    "a placed pod's preference": (
        "InterPodAffinity",
        [likes(TWIN, "podAntiAffinity", 1, ZONE, app="web").on("a"), P],
        {},
        [0, 0, 200],
    ),
    "a placed pod's requirement": ("InterPodAffinity", [TWIN.joins(app="web").on("b"), P], {}, [0, 200, 0]),
    "an image counts by its share of the nodes": ("ImageLocality", [HAS_IMAGE, runs(P, "big")], {}, [48, 0, 0]),
    "an image's name must match": ("ImageLocality", [HAS_IMAGE, runs(P, "docker.io/big")], {}, [0, 0, 0]),
    "an init container's image": ("ImageLocality", [HAS_IMAGE, runs(P, "big", "initContainers")], {}, [24, 0, 0]),
    "the volume with the most to spare": ("VolumeBinding", [*STATIC, P.claims("data")], release("1.37"), [0, 75, 50]),
    "volumes were not scored": ("VolumeBinding", [*STATIC, P.claims("data")], release("1.36"), [None] * 3),
}


@pytest.mark.parametrize("name", CASES)
def test_scores(name):
    plugin, objects, config, expected = CASES[name]
    explanation = Scenario(A, B, C, *objects, **config).processor.explain("default/p")
    assert [each.scores.get(plugin) for each in explanation.nodes] == expected


@pytest.mark.parametrize(("used", "score"), [(0, 100), (20, 100), (21, 99), (90, 10), (95, 10), (200, 10)])
def test_a_falling_curve_is_rounded_toward_its_start(used, score):
    assert on_curve(((20, 10), (90, 1)), used, 100) == score


def ranking_after(binding, *objects, **config):
    scenario = Scenario(A, B.offers(cpu=8), BUSY, *objects, **config)
    binding(scenario.wait(1))
    assert scenario.alarms() == []
    return scenario.processor.explain("default/p")


def test_why_the_node_won():
    explanation = ranking_after(lambda scenario: scenario.bind(SIZED, "b"), kubernetes_version="1.34")
    assert explanation.ranking == (
        "b is the best of the 2 nodes that fit, with 474 points. It beats the next best, a (424), on NodeResourcesFit "
        "(+44: more room left) and NodeResourcesBalancedAllocation (+6: a more even use of its resources)."
    )
    assert not explanation.ranking_is_indicative


def test_a_lower_scored_placement_is_told_and_is_no_finding():
    ranking = ranking_after(lambda scenario: scenario.bind(SIZED, "a")).ranking
    assert "1 of the 2 nodes that fit has more. The best is b" in ranking


def test_gkes_packing_profile_gives_no_ranking():
    packed = SIZED.spec(schedulerName="gke.io/optimize-utilization-scheduler")
    explanation = ranking_after(lambda scenario: scenario.bind(packed, "a"))
    assert (explanation.verdict, explanation.ranking) == ("fits", None)
    assert not any(each.scores for each in explanation.nodes)


def to_b(scenario):
    scenario.bind(SIZED, "b")


INDICATIVE = {
    "the first 100 nodes": (to_b, [node(f"n{number}") for number in range(100)], {}),
    "an extender": (to_b, [], {"scheduler": SchedulerConfig(extenders=(Extender(scores=True),))}),
    "the scores of Trimaran": (to_b, [], configured(unknown_plugins=("Trimaran",))),
    "Kubernetes 1.22": (to_b, [], release("1.22")),
    "nominated for a": (lambda s: s.put(SIZED, SIZED.rejected().nominated("a"), SIZED.on("a")), [], {}),
    "no scheduler chose it": (lambda s: s.put(SIZED.on("a")), [], {}),
    "not as it was when": (lambda s: None, [SIZED.on("a")], {}),
    "Service objects cannot be seen": (lambda s: to_b(s.cut("Service")), [], {}),
    "the profile of other": (lambda s: s.bind(SIZED.spec(schedulerName="other"), "b"), [], {}),
}


@pytest.mark.parametrize("doubt", INDICATIVE)
def test_a_ranking_that_is_only_indicative_says_why(doubt):
    binding, objects, config = INDICATIVE[doubt]
    explanation = ranking_after(binding, *objects, **config)
    assert explanation.ranking_is_indicative
    assert doubt in explanation.ranking.partition("only indicative")[2]


def test_what_only_scores_read_is_kept_but_is_no_change():
    scenario = Scenario(A, B, TWIN.on("a"), runs(P, "big"))
    state = scenario.processor.cluster
    assert scenario.processor.explain("default/p").nodes[0].scores["ImageLocality"] == 0
    last = last_change(state)
    scenario.put(HAS_IMAGE, B.tainted(effect="PreferNoSchedule"))
    scenario.put(TWIN.on("a").set("status.startTime", "1970-01-01T00:01:00Z"))
    assert last_change(state) is last
    assert state.node_infos["a"].pods["default/twin"].started == 60
    first, second = (each.scores for each in scenario.processor.explain("default/p").nodes)
    assert (first["ImageLocality"], second["TaintToleration"]) == (74, 0)


def test_scores_follow_the_pods_that_come_and_go_after_a_question():
    shy = likes(TWIN, "podAntiAffinity", 5, app="web")
    asked = Scenario(A, B, shy.on("a"), P)
    asked.processor.explain("default/p")
    asked.delete(shy).put(shy.on("b"))
    assert (
        asked.processor.explain("default/p").nodes
        == Scenario(A, B, shy.on("b"), P).processor.explain("default/p").nodes
    )


def test_each_search_starts_where_the_last_one_stopped():
    nodes = [node(f"n{number:03}") for number in range(250)]
    processor = Scenario(*nodes, SIZED, pod("huge").requests(cpu=99)).processor
    state, chooser = processor.cluster, NodeChooser(processor.cluster)

    def choose(key, **changes):
        chosen = chooser.choose(SchedulingCycle(replace(state.pods[key], **changes), state))
        return chosen and chosen.key

    assert [choose("default/p"), choose("default/p"), choose("default/huge")] == ["n000", "n120", None]
    assert choose("default/p", nominated="n200") == "n200"
