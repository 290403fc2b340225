"""Reads what the model needs from a KubeSchedulerConfiguration, in any of its API versions."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from pipeline.errors import UserError
from pipeline.sources.files.containers.yaml_documents import yaml_records
from pipeline.sources.files.formats.manifest import without_nulls
from pipeline.values import decode_text
from streams.model import SCORERS
from streams.objects import PREFERRED, REQUIRED, NodePreference, NodeSelector, PodSpec
from streams.settings import Curve, Extender, Preemption, Profile, SchedulerConfig, Scoring, Strategy

_KIND = "KubeSchedulerConfiguration"
_SIZE_LIMIT = 1 << 20
_MODELLED = (
    *("NodeUnschedulable", "NodeName", "TaintToleration", "NodeAffinity", "NodePorts", "NodeResourcesFit"),
    *("VolumeRestrictions", "NodeVolumeLimits", "VolumeBinding", "VolumeZone", "PodTopologySpread", "InterPodAffinity"),
    *("DynamicResources", "NodeDeclaredFeatures"),
)
# Stock plugins that never reject a pod, or that the model covers in another way.
_HARMLESS = (
    *("GangScheduling", "DeferredPodScheduling", "TopologyPlacementGenerator", "PodGroupPodsCount"),
    *("PrioritySort", "SchedulingGates", "DefaultPreemption", "DefaultBinder", "ImageLocality"),
    *(
        "NodeResourcesBalancedAllocation",
        "SelectorSpread",
        "EBSLimits",
        "GCEPDLimits",
        "AzureDiskLimits",
        "CinderLimits",
    ),
)
_POINTS_THAT_HOLD_PODS = ("multiPoint", "preEnqueue", "preFilter", "filter", "reserve", "permit", "preBind")
_PREEMPTION = "DefaultPreemption"
# These API versions gave less weight to what a pod prefers.
_EARLY_VERSIONS = ("v1beta1", "v1beta2")
_EARLY_WEIGHTS = {"TaintToleration": 1, "NodeAffinity": 1, "InterPodAffinity": 1}

_Count = Annotated[int, Meta(ge=0, lt=1 << 31)]
_Percentage = Annotated[int, Meta(ge=0, le=100)]


class _Weighted(Struct):
    """A plugin or a resource. No weight, or 0, means 1."""

    name: str
    weight: _Count | None = None


class _PluginSet(Struct):
    enabled: list[_Weighted] | None = None
    disabled: list[_Weighted] | None = None


class _AddedAffinity(Struct, rename={"required": REQUIRED, "preferred": PREFERRED}):
    required: NodeSelector | None = None
    preferred: list[NodePreference] | None = None


class _Point(Struct):
    utilization: _Percentage = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class _Ratio(Struct):
    shape: list[_Point] | None = None


class _Strategy(Struct, rename="camel"):
    type: Strategy | None = None
    resources: list[_Weighted] | None = None
    requested_to_capacity_ratio: _Ratio | None = None


class _KnownArguments(Struct, rename="camel"):
    added_affinity: _AddedAffinity = field(default_factory=_AddedAffinity)
    ignored_resources: tuple[str, ...] | None = None
    ignored_resource_groups: tuple[str, ...] | None = None
    scoring_strategy: _Strategy | None = None
    resources: list[_Weighted] | None = None
    shape: list[_Point] | None = None
    hard_pod_affinity_weight: _Percentage | None = None
    ignore_preferred_terms_of_existing_pods: bool | None = None
    defaulting_type: Literal["System", "List", ""] | None = None
    default_constraints: list[dict[str, Any]] | None = None
    min_candidate_nodes_absolute: _Count | None = None
    min_candidate_nodes_percentage: _Percentage | None = None


class _PluginConfig(Struct):
    name: str
    args: dict[str, Any] | None = None


class _Profile(Struct, rename="camel"):
    scheduler_name: str = "default-scheduler"
    plugins: dict[str, _PluginSet | None] | None = None
    plugin_config: list[_PluginConfig] | None = None
    percentage_of_nodes_to_score: _Percentage | None = None

    def arguments(self, plugin: str) -> _KnownArguments:
        given = next((each.args for each in self.plugin_config or () if each.name == plugin), None)
        return msgspec.convert(given or {}, _KnownArguments)

    def enabled(self, point: str) -> dict[str, int]:
        """The plugins that it names for an extension point, with their weights."""
        plugins = (self.plugins or {}).get(point) or _PluginSet()
        return {each.name: each.weight or 1 for each in plugins.enabled or ()}

    def running(self, point: str, defaults: dict[str, int]) -> dict[str, int]:
        """The plugins that run at an extension point, with their weights."""
        running = defaults
        for name in ("multiPoint", point):
            disabled = {each.name for each in ((self.plugins or {}).get(name) or _PluginSet()).disabled or ()}
            running = {plugin: weight for plugin, weight in running.items() if disabled.isdisjoint((plugin, "*"))}
            running |= self.enabled(name)
        return running


class _Managed(Struct, rename="camel"):
    name: str
    ignored_by_scheduler: bool = False


class _Extender(Struct, rename="camel"):
    filter_verb: str | None = None
    prioritize_verb: str | None = None
    preempt_verb: str | None = None
    managed_resources: list[_Managed] | None = None


class _Election(Struct, rename="camel"):
    resource_namespace: str | None = None
    resource_name: str | None = None


class _Configuration(Struct, rename="camel"):
    api_version: str = ""
    percentage_of_nodes_to_score: _Percentage | None = None
    profiles: list[_Profile] | None = None
    extenders: list[_Extender] | None = None
    pod_max_backoff_seconds: float = 10.0
    leader_election: _Election | None = None


def _given(**values: Any) -> dict[str, Any]:
    """Leaves out what was not written, so that the default holds."""
    return {name: value for name, value in values.items() if value not in (None, ())}


def _curve(points: list[_Point] | None) -> Curve:
    curve = tuple((point.utilization, point.score) for point in points or ())
    if any(left >= right for (left, _), (right, _) in pairwise(curve)):
        raise ValueError("the utilizations of a `shape` must rise")
    return curve


def _added_rules(written: _Profile) -> str:
    spec: dict[str, object] = {}
    if preferred := written.arguments("NodeAffinity").added_affinity.preferred:
        spec["affinity"] = {"nodeAffinity": {PREFERRED: preferred}}
    if constraints := written.arguments("PodTopologySpread").default_constraints:
        spec["topologySpreadConstraints"] = constraints
    return PodSpec.of(msgspec.json.encode(spec)).source.decode() if spec else ""


def _scoring(written: _Profile, whole: _Configuration) -> Scoring:
    usual = {plugin.name: plugin.weight for plugin in SCORERS}
    running = written.running("score", usual | (_EARLY_WEIGHTS if whole.api_version.endswith(_EARLY_VERSIONS) else {}))
    strategy = written.arguments("NodeResourcesFit").scoring_strategy or _Strategy()
    curve = _curve((strategy.requested_to_capacity_ratio or _Ratio()).shape)
    if strategy.type == "RequestedToCapacityRatio" and not curve:
        raise ValueError("the strategy RequestedToCapacityRatio needs a `shape`")
    affinity, spread = written.arguments("InterPodAffinity"), written.arguments("PodTopologySpread")
    balanced, percentage = written.arguments("NodeResourcesBalancedAllocation"), written.percentage_of_nodes_to_score
    return Scoring(
        weights=tuple((name, running.get(name, 0)) for name in usual if running.get(name, 0) != usual[name]),
        unknown_plugins=tuple(sorted(running.keys() & {*written.enabled("score"), "SelectorSpread"} - usual.keys())),
        resource_curve=curve,
        has_system_spread=spread.defaulting_type != "List" and not spread.default_constraints,
        added_rules=_added_rules(written),
        **_given(
            percentage_of_nodes=whole.percentage_of_nodes_to_score if percentage is None else percentage,
            strategy=strategy.type,
            resources=tuple((each.name, each.weight or 1) for each in strategy.resources or ()),
            balanced_resources=tuple(each.name for each in balanced.resources or ()),
            volume_curve=_curve(written.arguments("VolumeBinding").shape),
            hard_pod_affinity_weight=affinity.hard_pod_affinity_weight,
            ignores_preferences_of_placed_pods=affinity.ignore_preferred_terms_of_existing_pods,
        ),
    )


def _preemption(written: _Profile) -> Preemption:
    arguments = written.arguments(_PREEMPTION)
    return Preemption(
        enabled=_PREEMPTION in written.running("postFilter", {_PREEMPTION: 1}),
        unknown_plugins=tuple(sorted(written.enabled("postFilter").keys() - _HARMLESS)),
        **_given(
            min_candidates=arguments.min_candidate_nodes_absolute,
            min_candidates_percentage=arguments.min_candidate_nodes_percentage,
        ),
    )


def _profile(written: _Profile, whole: _Configuration) -> Profile:
    running = written.running("filter", dict.fromkeys(_MODELLED, 1))
    holding = {name for point in _POINTS_THAT_HOLD_PODS for name in written.enabled(point)}
    added, resources = written.arguments("NodeAffinity").added_affinity.required, written.arguments("NodeResourcesFit")
    return Profile(
        written.scheduler_name,
        tuple(name for name in _MODELLED if name not in running),
        tuple(sorted(holding - {*_MODELLED, *_HARMLESS})),
        msgspec.json.encode(added).decode() if added else "",
        resources.ignored_resources or (),
        resources.ignored_resource_groups or (),
        _scoring(written, whole),
        _preemption(written),
    )


def _extender(written: _Extender) -> Extender:
    managed = written.managed_resources or []
    ignored = tuple(each.name for each in managed if each.ignored_by_scheduler)
    names = tuple(each.name for each in managed)
    return Extender(
        bool(written.filter_verb), names, ignored, bool(written.prioritize_verb), bool(written.preempt_verb)
    )


def configuration_in(text: str | bytes) -> dict[str, Any] | None:
    """Return the configuration, which may lie in a ConfigMap. Raises ValueError for malformed YAML."""
    text = text if isinstance(text, str) else decode_text(text, "replace")
    for record in yaml_records([text.encode() + b"\n"], 1):
        if record.problem:
            raise ValueError(f"from line {record.line}, {record.problem}")
        document = without_nulls(msgspec.json.decode(record.data))
        if isinstance(document, dict) and document.get("kind") == _KIND:
            return document
        if isinstance(document, dict) and isinstance(data := document.get("data"), dict):
            for value in data.values():
                if isinstance(value, str) and _KIND in value:
                    return configuration_in(value)
    return None


def read_scheduler_config(path: Path) -> SchedulerConfig:
    with path.open("rb") as file:
        data = file.read(_SIZE_LIMIT + 1)
    if len(data) > _SIZE_LIMIT:
        raise UserError(f"{path} is over 1 MiB, which no {_KIND} is")
    try:
        document = configuration_in(data)
        if document is None:
            raise UserError(f"{path} holds no {_KIND}")
        written = msgspec.convert(document, _Configuration)
        profiles = tuple(_profile(each, written) for each in written.profiles or [_Profile()])
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{path} is not a valid {_KIND}: {error}") from None
    if not 0 <= written.pod_max_backoff_seconds <= 86400:
        raise UserError(f"{path}: podMaxBackoffSeconds must be between 0 and a day")
    election = written.leader_election or _Election()
    lease = f"{election.resource_namespace or 'kube-system'}/{election.resource_name or 'kube-scheduler'}"
    return SchedulerConfig(
        profiles, tuple(map(_extender, written.extenders or ())), written.pod_max_backoff_seconds, lease
    )
