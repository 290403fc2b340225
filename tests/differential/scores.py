"""Has a real kube-scheduler bind random pods one at a time, and compares every plugin's score for every node."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from pipeline.lab.generators.rng import Rng
from pipeline.lab.manifests import key_of
from pipeline.sources.scheduler_config import read_scheduler_config
from streams.events import ADDED
from tests.differential.compare import event_of, folded
from tests.differential.oracle import API_SERVER_FLAGS, decided, objects_of
from tests.differential.random_preferences import ClusterWithPreferences, profiles
from tests.support.control_plane import ControlPlane

_VERBOSITY = "--vmodule=schedule_one=10,generic_scheduler=10,scheduler=10"
_SCORED = re.compile(r'"Plugin scored node for pod".* pod="(\S+)" plugin="(\w+)" node="(\S+)" score=(\d+)')


@dataclass
class ScoreTally:
    differences: list = field(default_factory=list)
    pods: int = 0
    telling: Counter = field(default_factory=Counter)  # pods for whose nodes a plugin's scores differ, by plugin


def ask_scheduler(version, seed, pods):
    """Returns a List of the cluster's objects, with the pods as they were bound and the scores in the log."""
    rng = Rng(f"scores {seed}", version)
    config = {"leaderElection": {"leaderElect": False}, "profiles": profiles(rng)}
    options = {"scheduler": False, "api_server_flags": API_SERVER_FLAGS, "scheduler_flags": [_VERBOSITY]}
    with ControlPlane(version, config, **options) as plane:
        cluster = ClusterWithPreferences(rng, plane, gates=())
        for pod in plane.items("/api/v1/pods"):
            if "nodeName" not in pod["spec"]:  # it could be bound at any moment
                plane.delete(pod)
        plane.start_scheduler()
        for name in ("warm-up-1", "warm-up-2"):
            plane.delete(decided(plane, plane.create(cluster.last_in_queue(name))))
        objects, bound = objects_of(plane), []
        for number in range(pods):
            pod = decided(plane, plane.create(cluster.question(f"pod-{number}")))
            if "nodeName" in pod["spec"]:
                bound.append(pod)
            else:
                plane.delete(pod)
        scheduler = read_scheduler_config(plane.scheduler_config_file)
        plane.stop("kube-scheduler")
        scores = defaultdict(lambda: defaultdict(dict))
        for pod, plugin, node, score in _SCORED.findall(plane.log("kube-scheduler")):
            scores[pod][node][plugin] = int(score)
    case = {"apiVersion": "v1", "kind": "List", "items": objects, "version": version, "seed": seed}
    return case | {"scheduler": scheduler, "bound": bound, "answers": scores}


def _differences(explanation, node, answer):
    ours = {each.node: each.scores for each in explanation.nodes if each.scores is not None}
    if ours.keys() != answer.keys():
        yield f"{sorted(ours)} are scored, and should be {sorted(answer)}"
        return
    for name, theirs in answer.items():
        for plugin in sorted(theirs.keys() | ours[name].keys()):
            if ours[name].get(plugin, 0) != theirs.get(plugin, 0):
                yield f"{name} has {plugin} {ours[name].get(plugin, 0)}, and should have {theirs.get(plugin, 0)}"
    if not explanation.ranking.startswith((f"{node} is the best", f"{node} ties for the best")):
        yield f"it was bound to {node}, but: {explanation.ranking}"


def compare(case, tally):
    processor = folded(case)
    for pod in case["bound"]:
        processor.apply(event_of(ADDED, pod))
        key = key_of(pod)
        if answer := case["answers"].get(key):  # a pod that fits only one node is not scored
            if found := list(_differences(processor.explain(key), pod["spec"]["nodeName"], answer)):
                tally.differences.append(f"{case['version']}, seed {case['seed']}, {key}: {'; '.join(found[:3])}")
            tally.pods += 1
            plugins = next(iter(answer.values()))
            tally.telling.update(name for name in plugins if len({each[name] for each in answer.values()}) > 1)
    return tally


def summary(tally):
    yield "The nodes' scores differed in:"
    yield from (f"{times:>8,} pods by {name}" for name, times in tally.telling.most_common())
