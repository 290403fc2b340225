"""Asks a real kube-scheduler whom it would evict on each node, and lets some pods preempt to see which node it takes.

An extender rejects the nodes that fit, so that every pod comes to preemption, and is then shown each node's victims.
"""

from collections import Counter
from dataclasses import dataclass, field

from pipeline.lab.generators import pods as features
from pipeline.lab.generators.rng import NAMESPACES, Rng
from pipeline.lab.manifests import key_of, manifest
from streams.events import ADDED
from streams.framework.preemption import DefaultPreemption, choose
from streams.timestamps import MINUTE, format_time, parse_time
from tests.differential.compare import event_of, folded
from tests.differential.extender import extender
from tests.differential.oracle import API_SERVER_FLAGS, EXTENDER_REASON, decided, objects_of
from tests.differential.random_cluster import RandomCluster
from tests.support.command import eventually
from tests.support.control_plane import ControlPlane

_PRIORITIES = {"batch": -100, "spare": -5, "usual": 0, "urgent": 5, "critical": 1000}
_FIRST_START = parse_time("2026-01-01T00:00:00Z")
_MORE_PODS = 50
_SHARE_THAT_PREEMPTS = 0.25


@dataclass
class VictimTally:
    differences: list = field(default_factory=list)
    pods: int = 0
    nodes: int = 0  # with victims
    violations: int = 0  # nodes on which a victim breaks a budget
    choices: Counter = field(default_factory=Counter)  # real preemptions, by what decided between the nodes


class _ClusterWithVictims(RandomCluster):
    """Fuller than the usual one. Its pods have priorities, budgets, and start times that all differ."""

    def __init__(self, rng, plane):
        super().__init__(rng, plane, gates=())
        for number in range(_MORE_PODS):
            self._add_running_pod(f"more-{number}")
        running = [pod for pod in plane.items("/api/v1/pods") if "nodeName" in pod["spec"]]
        for minutes, pod in enumerate(rng.sample(running, len(running))):
            plane.patch(pod, {"status": {"startTime": format_time(_FIRST_START + minutes * MINUTE)}}, "status")
        for namespace in NAMESPACES:
            names = [pod["metadata"]["name"] for pod in running if pod["metadata"]["namespace"] == namespace]
            selectors = [{"matchLabels": {"app": app}} for app in rng.some(features.APPS, 2)]
            for number, selector in enumerate([*selectors, rng.one({}, None, {"matchLabels": {"tier": "back"}})]):
                spec = {"selector": selector, "minAvailable": 1}
                budget = plane.create(manifest("policy/v1", "PodDisruptionBudget", f"b{number}", namespace, spec=spec))
                disrupted = dict.fromkeys(rng.some(names, 2, 0), format_time(_FIRST_START))
                status = {"disruptionsAllowed": rng.one(0, 0, 1, 2), "disruptedPods": disrupted}
                plane.patch(budget, {"status": status}, "status")

    def question(self, name):
        rng, pod = self._rng, super().question(name)
        if "resources" not in pod["spec"] and "resources" not in pod["spec"]["containers"][0] and rng.chance(0.5):
            features.requests(rng, pod)
        # The question's own class, if it has one, does not allow it to preempt.
        if pod["spec"].get("priorityClassName") != "high" or rng.minor >= 24:
            pod["spec"] |= rng.maybe(0.95, priorityClassName=rng.one("usual", "urgent", "critical", "critical"))
        return pod

    def _add_basics(self):
        super()._add_basics()
        for name, value in _PRIORITIES.items():
            self._plane.create(manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value))

    def _occupant(self, name):
        pod = super()._occupant(name)
        pod["spec"]["priorityClassName"] = self._rng.one("batch", "spare", "spare", "usual", "usual", "urgent")
        return pod


class _Observer:
    """The extender's two verbs."""

    def __init__(self):
        self.victims = {}  # by pod and node, as of each pod's first attempt
        self.allowed = set()  # pods that may really preempt, once

    def filter(self, request):
        return {"NodeNames": [], "FailedAndUnresolvableNodes": dict.fromkeys(request["nodenames"], EXTENDER_REASON)}

    def preempt(self, request):
        key, offered = key_of(request["pod"]), request["nodenametometavictims"]
        is_first = key not in self.victims
        self.victims.setdefault(key, offered)
        return {"NodeNameToMetaVictims": offered if is_first and key in self.allowed else {}}


def _answer(plane, observer, pod, keys, starts):
    """`keys` are those of the running pods, by uid, and `starts` their start times, by key."""
    pod = decided(plane, plane.create(pod))
    offered = observer.victims.get(key_of(pod), {})
    answer = {
        "pod": pod | {"status": {}},
        "victims": {node: sorted(keys[each["UID"]] for each in found["Pods"]) for node, found in offered.items()},
        "violations": {node: found["NumPDBViolations"] for node, found in offered.items()},
        "chosen": pod["status"].get("nominatedNodeName"),
    }
    for key in answer["victims"].get(answer["chosen"], ()):
        namespace, name = key.split("/")
        path = f"/api/v1/namespaces/{namespace}/pods/{name}"
        eventually(lambda path=path: "deletionTimestamp" in plane.get(path)["metadata"], what=f"{key} is evicted")
        # On 1.29 an eviction drops a start time that no kubelet wrote, and victims without one tie.
        plane.patch(path, {"status": {"startTime": starts[key]}}, "status")
    plane.delete(pod)
    return answer


def ask_scheduler(version, seed, pods):
    """Returns a List of the cluster's objects, with `answers`. One after a real preemption lists the pods anew."""
    rng, observer = Rng(f"victims {seed}", version), _Observer()
    with extender(filter=observer.filter, preempt=observer.preempt) as url:
        verbs = {"urlPrefix": url, "filterVerb": "filter", "preemptVerb": "preempt", "nodeCacheCapable": True}
        config = {"leaderElection": {"leaderElect": False}, "extenders": [verbs | {"httpTimeout": "120s"}]}
        with ControlPlane(version, config, scheduler=False, api_server_flags=API_SERVER_FLAGS) as plane:
            cluster = _ClusterWithVictims(rng, plane)
            plane.start_scheduler()
            for name in ("warm-up-1", "warm-up-2"):
                decided(plane, plane.create(cluster.last_in_queue(name)))
            objects, answers = objects_of(plane), []
            keys = {each["metadata"]["uid"]: key_of(each) for each in objects if each["kind"] == "Pod"}
            starts = {key_of(each): each["status"].get("startTime") for each in objects if each["kind"] == "Pod"}
            for number in range(pods):
                pod = cluster.question(f"pod-{number}")
                if number >= pods * (1 - _SHARE_THAT_PREEMPTS):
                    observer.allowed.add(key_of(pod))
                changed = {"pods": plane.items("/api/v1/pods")} if answers and answers[-1]["chosen"] else {}
                answers.append(_answer(plane, observer, pod, keys, starts) | changed)
    return {"apiVersion": "v1", "kind": "List", "items": objects, "version": version, "seed": seed, "answers": answers}


def _differences(processor, answer, tally):
    key = key_of(answer["pod"])
    victims = {each.node: sorted(each.victims) for each in processor.explain(key).nodes if each.victims}
    if victims != answer["victims"]:
        for node in sorted(victims.keys() | answer["victims"].keys()):
            if victims.get(node) != answer["victims"].get(node):
                yield f"{node} has the victims {victims.get(node)}, and should have {answer['victims'].get(node)}"
        return
    state = processor.cluster
    preemption = DefaultPreemption(state.pods[key], state)
    candidates = [preemption.candidate(state.nodes[node]) for node in victims]
    if processor.cluster.setup.behaviour.version < (1, 24):  # these lose the count on the way to an extender
        candidates = [each._replace(violations=0) for each in candidates]
    if (violations := {each.node: each.violations for each in candidates}) != answer["violations"]:
        yield f"the budgets that are broken count {violations}, and should count {answer['violations']}"
    if answer["chosen"]:
        best, criterion = choose(candidates)
        tally.choices[criterion or "no rival"] += 1
        if answer["chosen"] not in [each.node for each in best]:
            yield f"{best[0].node} is chosen for {criterion}, and should be {answer['chosen']}"


def compare(case, tally):
    others = [each for each in case["items"] if each["kind"] != "Pod"]
    processor = folded(case)
    for answer in case["answers"]:
        if "pods" in answer:
            processor = folded(case | {"items": others + answer["pods"]})
        processor.apply(event_of(ADDED, answer["pod"]))
        if found := list(_differences(processor, answer, tally)):
            where = f"{case['version']}, seed {case['seed']}, {key_of(answer['pod'])}"
            tally.differences.append(f"{where}: {'; '.join(found)}")
        tally.pods += 1
        tally.nodes += len(answer["victims"])
        tally.violations += sum(map(bool, answer["violations"].values()))
    return tally


def summary(tally):
    yield f"{tally.nodes:,} nodes had victims, {tally.violations:,} of them against a budget. Real preemptions went by:"
    yield from (f"{times:>8,} times {name}" for name, times in tally.choices.most_common())
