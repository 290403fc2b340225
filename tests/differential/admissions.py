"""Puts random Workloads to real Kueue one at a time, and holds the model of admission against its answers."""

import re
import time
from collections import Counter
from dataclasses import dataclass, field

from pipeline.lab.generators.rng import Rng
from streams.events import DELETED, MODIFIED
from streams.kueue.api.workload import KUEUE_WORKLOAD
from streams.kueue.model.admission import AdmissionModel
from streams.quantity import parse_amount
from streams.verdicts import FITS, NO_FIT, UNKNOWN
from tests.differential.compare import event_of, folded
from tests.differential.random_queues import QUEUES, random_queues, random_workload
from tests.support.command import eventually
from tests.support.control_plane import ControlPlane
from tests.support.kueue import VERSION, Kueue

_UNTRIED_SECONDS = 4  # for so long a Workload behind the first of a StrictFIFO queue gets its chance
_MORE_NEEDED = re.compile(r"insufficient unused quota for (\S+) in flavor (\S+), (\S+) more needed")
_FINISHED = {"type": "Finished", "status": "True", "reason": "Succeeded", "message": ""}


def _slim(item):
    return item | {"metadata": {name: value for name, value in item["metadata"].items() if name != "managedFields"}}


class _Interview:
    """Quota is freed only while no Workload waits, so that Kueue's answers do not depend on timing."""

    def __init__(self, rng, plane, kueue):
        self._rng, self._plane, self._kueue = rng, plane, kueue
        self.steps = []
        self._admitted, self._head = [], None

    def ask(self, name):
        rng, head = self._rng, self._head
        queue = head["spec"]["queueName"] if head and rng.chance(0.7) else rng.choice(QUEUES)
        created = self._plane.create(random_workload(rng, name, queue))
        is_behind = (
            head and head["spec"]["queueName"] == queue and head["spec"]["priority"] > created["spec"]["priority"]
        )
        deadline = time.monotonic() + _UNTRIED_SECONDS
        eventually(
            lambda: self._kueue.condition(created, "QuotaReserved") or (is_behind and time.monotonic() > deadline)
        )
        answer = self._plane.get(created)
        self.steps.append({"asked": _slim(created), "object": _slim(answer)})
        if "admission" in answer.get("status", {}):
            self._admitted.append(answer)
        elif not head and self._is_strict(queue) and rng.chance(0.5):
            self._head = answer
        else:
            self._delete(answer)
        if head and rng.chance(0.5):
            self._head = self._delete(head)
        if not self._head and self._admitted and rng.chance(len(self._admitted) / 25):
            self._free(self._admitted.pop(rng.randrange(len(self._admitted))))

    def _is_strict(self, queue):
        found = self._plane.get(f"/apis/kueue.x-k8s.io/v1beta2/clusterqueues/{queue}")
        return found["spec"]["queueingStrategy"] == "StrictFIFO"

    def _delete(self, workload):
        self._plane.delete(workload)
        self.steps.append({"deleted": True, "object": _slim(self._plane.find(workload) or workload)})

    def _free(self, workload):
        status = workload["status"]
        finished = _FINISHED | {"lastTransitionTime": workload["metadata"]["creationTimestamp"]}
        change = self._rng.one(
            None, {"conditions": [*status["conditions"], finished]}, {"reclaimablePods": [{"name": "main", "count": 1}]}
        )
        if change:
            self.steps.append({"object": _slim(self._plane.patch(workload, {"status": change}, "status"))})
        else:
            self._delete(workload)


def ask_kueue(version, seed, count):
    rng = Rng(f"kueue {seed}", version)
    with ControlPlane(version, scheduler=False) as plane, Kueue(plane) as kueue:
        created = [plane.create(each) for each in random_queues(rng)]
        kueue.restart()  # so that it begins with all of them
        stopped = {each["metadata"]["name"] for each in created if each["spec"].get("stopPolicy") == "Hold"}
        for each in (each for each in created if each["kind"] in ("ClusterQueue", "LocalQueue")):
            kueue.wait_for(each, "Active", str(each["metadata"]["name"] not in stopped))
        items, interview = [_slim(plane.get(each)) for each in created], _Interview(rng, plane, kueue)
        for number in range(count):
            interview.ask(f"w{number}")
    return {"version": version, "kueue": VERSION, "seed": seed, "items": items, "steps": interview.steps}


@dataclass
class AdmissionTally:
    differences: list = field(default_factory=list)
    pods: int = 0  # Workloads
    outcomes: Counter = field(default_factory=Counter)


def _outcome(verdict, model, before, after):
    if verdict.verdict == FITS:
        queue = model.queue_of(before).key
        borrows = any(amount > model.quotas.unused_nominal(queue, tuple(what)) for *what, amount in after.usage)
        return "admitted on borrowed quota" if borrows else "admitted"
    kinds = {
        "unknown": verdict.verdict == UNKNOWN,
        "behind the first of a StrictFIFO queue": verdict.behind,
        "refused for a LimitRange": verdict.limit_ranges,
        "refused for quota": any(each.shortages and not (each.taints or each.unmatched) for each in verdict.misfits),
        "refused for taints or labels": verdict.misfits,
    }
    return next((name for name, holds in kinds.items() if holds), "refused by its queue")


def _difference(verdict, workload, answer):
    expected = FITS if answer.cluster_queue else NO_FIT
    if verdict.verdict not in (expected, UNKNOWN):
        return f"it is {verdict}, and should be {expected}"
    if verdict.misfits and [each.min_count - each.count for each in workload.pod_sets] == [0]:
        lacking = {
            (s.resource, each.flavor): s.requested - s.available for each in verdict.misfits for s in each.shortages
        }
        for resource, flavor, amount in _MORE_NEEDED.findall(answer.refusal or ""):
            if lacking.get((resource, flavor)) != parse_amount(resource, amount):
                return f"it lacks {lacking.get((resource, flavor))} of {resource} in {flavor}"
    return None


def compare(case, tally):
    processor = folded(case)
    state, workloads = processor.cluster, processor.cluster.table(KUEUE_WORKLOAD)
    for step in case["steps"]:
        result = event_of(DELETED if step.get("deleted") else MODIFIED, step["object"])
        if "asked" in step:
            key = f"{result.namespace}/{result.name}"
            processor.apply(event_of(MODIFIED, step["asked"]))
            model, asked, answer = (
                AdmissionModel(state),
                workloads[key],
                KUEUE_WORKLOAD.read(key, result.uid, result.object),
            )
            # A refused Workload is judged by its template, and again by the requests that Kueue counted.
            verdicts = [model.verdict(each) for each in (asked, answer) if each.pod_sets]
            if found := next(filter(None, (_difference(each, asked, answer) for each in verdicts)), None):
                tally.differences.append(f"seed {case['seed']}, {key}: {found}. Kueue said: {answer.refusal}")
            tally.pods += 1
            tally.outcomes[_outcome(verdicts[0], model, asked, answer)] += 1
        processor.apply(result)
    assert processor.errors == 0
    return tally


def summary(tally):
    yield from (f"{times:>8,} {outcome}" for outcome, times in tally.outcomes.most_common())
