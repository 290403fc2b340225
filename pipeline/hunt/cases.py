"""Searches with the model for cases: a small cluster, a pod that fits nowhere, and one change after which it fits."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

from pipeline.export.reproducer.dry_run import DryRun
from pipeline.export.reproducer.procedure import merge_patch
from pipeline.export.reproducer.scenario import KINDS, Key, Scenario, Step, staged
from pipeline.hunt import devices, obstacles, volumes
from pipeline.hunt.cluster_builder import ClusterBuilder
from pipeline.hunt.edits import edits_of
from pipeline.lab.generators.rng import Rng
from pipeline.lab.manifests import Json, key_of
from streams.model import AFFINITY_RULES, Cause, InterPodAffinity, Pattern, SchedulingCycle, cause_of
from streams.settings import Config
from streams.verdicts import FITS, NO_FIT

# With their weights: rules that rest on other pods and on labels have more ways to be met.
_OBSTACLES: dict[Callable[[ClusterBuilder], None], int] = {
    obstacles.cordons: 1,
    obstacles.taints: 1,
    obstacles.node_affinity: 1,
    obstacles.resources: 3,
    obstacles.host_ports: 3,
    obstacles.pod_affinity: 6,
    obstacles.pod_anti_affinity: 6,
    obstacles.neighbours_anti_affinity: 6,
    obstacles.spread: 10,
    obstacles.declared_features: 1,
    volumes.inline_disks: 3,
    volumes.exclusive_claim: 1,
    volumes.volume_limits: 3,
    volumes.missing_driver: 2,
    volumes.zonal_volume: 2,
    volumes.pinned_volume: 1,
    volumes.unfinished_claim: 2,
    volumes.static_volumes: 3,
    volumes.provisioning: 3,
    devices.devices: 6,
}
_FIRST_SKETCHES, _SKETCHES_PER_CASE = 60, 4

Rejecters = dict[str, set[tuple[str, str | None]]]  # for each node, the plugins and their rules


@dataclass(frozen=True)
class Case:
    scenario: Scenario
    pattern: Pattern
    cause: Cause
    nodes: tuple[str, ...]  # where the pod fits after the change


class _Variant(NamedTuple):
    """A pattern, and the details in which a scheduler's code may tell its cases apart."""

    pattern: Pattern
    details: str


def case_of(scenario: Scenario) -> Case | None:
    """None unless the model is certain that the pod fits nowhere before the scenario's one step, and fits after it."""
    dry_run = DryRun(scenario)
    before = _rejecters(dry_run, scenario.pod.name)
    return _case(dry_run, scenario, before) if before else None


def cases(seed: int, version: str, config: Config) -> Iterator[Case | None]:
    """Endless, and the same for the same arguments. Each is of a pattern that has come least often.

    None stands for a turn without a case, which lets the caller look at its clock.
    """
    waiting: dict[_Variant, Case] = {}
    turns: Counter[object] = Counter()
    for number in count():
        for case in _cases_of_a_cluster(Rng(f"{seed} {number}", version), version, config):
            waiting.setdefault(_variant(case), case)
        if not waiting:
            yield None
        elif number >= _FIRST_SKETCHES and number % _SKETCHES_PER_CASE == 0:
            variant = min(waiting, key=lambda each: (turns[each.pattern], turns[each]))
            turns.update((variant, variant.pattern))
            yield waiting.pop(variant)


def _cases_of_a_cluster(rng: Rng, version: str, config: Config) -> Iterator[Case]:
    empty = Scenario(Key("Pod", ""), "", "", version, {}, [], config)
    builder = _builder(ClusterBuilder(rng, DryRun(empty).processor.cluster.setup.behaviour))
    if any(each["kind"] not in KINDS for each in (*builder.objects, *builder.spares)):
        return
    profiles = config.scheduler.profiles if config.scheduler else ()
    scheduler = rng.choice(profiles).scheduler_name if profiles else None
    objects = {_key(each): _staged(each, scheduler) for each in (*builder.objects, builder.pod)}
    scenario = replace(empty, pod=_key(builder.pod), objects=objects)
    dry_run = DryRun(scenario)
    dry_run.processor.stop_detecting()
    before = _rejecters(dry_run, scenario.pod.name)
    if not before:
        return
    steps = [Step(_key(each), _staged(each, scheduler), 0) for each in builder.spares]
    for key, stored in objects.items():
        steps += [Step(key, new, 0) for new in edits_of(builder, stored | {"kind": key.kind})]
    rng.shuffle(steps)
    for step in steps:
        if case := _case(dry_run, replace(scenario, steps=[step]), before):
            yield case
        old = objects.get(step.key)
        if old and step.object and "nodeName" in step.object.get("spec", {}).keys() - old.get("spec", {}).keys():
            dry_run.take(Step(step.key, None, 0))  # a binding cannot be taken back
        dry_run.take(Step(step.key, old, 0))


def _builder(builder: ClusterBuilder) -> ClusterBuilder:
    rng = builder.rng
    for obstacle in dict.fromkeys(rng.choices(list(_OBSTACLES), list(_OBSTACLES.values()), k=rng.one(1, 1, 1, 1, 2))):
        obstacle(builder)
    if rng.chance(0.25):
        obstacles.nominate_a_neighbour(builder)
    return builder


def _key(obj: Json) -> Key:
    return Key(obj["kind"], key_of(obj))


def _staged(obj: Json, scheduler: str | None) -> Json:
    stored = staged(obj["kind"], obj)
    if obj["kind"] == "Pod":
        _drop_label_keys(stored["spec"])
        stored["spec"] |= {"schedulerName": scheduler} if scheduler else {}
    return stored


def _drop_label_keys(value: object) -> None:
    """The API server would merge these into the selectors, which the generators vary anyway."""
    if isinstance(value, dict):
        value.pop("matchLabelKeys", None)
        value.pop("mismatchLabelKeys", None)
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _drop_label_keys(each)


def _rejecters(dry_run: DryRun, pod: str) -> Rejecters:
    """Empty unless the model is certain that the pod fits nowhere."""
    processor = dry_run.processor
    if processor.verdict(pod) != NO_FIT:
        return {}
    filters = SchedulingCycle(processor.cluster.pods[pod], processor.cluster).filters
    return {
        name: {
            (each.name, AFFINITY_RULES[obstacle[0]][0] if isinstance(each, InterPodAffinity) else None)
            for each in filters
            for obstacle in each.obstacles(node)
        }
        for name, node in processor.cluster.nodes.items()
    }


def _case(dry_run: DryRun, scenario: Scenario, before: Rejecters) -> Case | None:
    """Takes the scenario's step. One plugin alone must have kept the pod off the nodes that it then fits."""
    processor, pod = dry_run.processor, scenario.pod.name
    change = dry_run.take(scenario.steps[0])
    after = processor.explain(pod) if change.old is not change.new and processor.verdict(pod) == FITS else None
    if after is None or any(processor.verdict(other) != NO_FIT for other in processor.cluster.pending if other != pod):
        return None
    nodes = tuple(each.node for each in after.nodes if each.verdict == FITS)
    freed = [before[name] for name in nodes if name in before] or before.values()  # a new node had no rejecter
    rejecters = {rejecter for each in freed for rejecter in each}
    if len(rejecters) != 1:
        return None
    cause = cause_of(change)
    return Case(replace(scenario, cause=cause.name), Pattern(*rejecters.pop(), cause.change_for(pod)), cause, nodes)


def _variant(case: Case) -> _Variant:
    scenario, (key, new, _) = case.scenario, case.scenario.steps[0]
    old, pod = scenario.objects.get(key), scenario.objects[scenario.pod]
    details = (
        _outline(merge_patch(old, new)) if old and new else None,
        key.name.startswith(pod["metadata"]["namespace"]),
        "nominatedNodeName" in str(scenario.objects),
        sorted({each.kind for each in scenario.objects}),
        [len(terms) for sort in pod["spec"].get("affinity", {}).values() for terms in sort.values()],
    )
    return _Variant(case.pattern, repr(details))


def _outline(patch: Json) -> Json:
    """Which fields a patch sets and removes."""
    return {name: _outline(value) if isinstance(value, dict) else bool(value) for name, value in patch.items()}
