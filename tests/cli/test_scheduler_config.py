import textwrap

import pytest

from pipeline.errors import UserError
from pipeline.sources.scheduler_config import read_scheduler_config
from streams.settings import Extender, Preemption, Scoring
from tests.support.command import RECORDINGS, schedaudit_json

HEAD = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
FULL = f"""{HEAD}podMaxBackoffSeconds: 30
leaderElection: {{resourceName: second-scheduler}}
profiles:
- plugins:
    multiPoint: {{disabled: [{{name: NodePorts}}], enabled: [{{name: ImageLocality}}]}}
    score: {{enabled: [{{name: OnlyRanks}}], disabled: [{{name: NodeAffinity}}]}}
    permit: {{enabled: [{{name: Coscheduling}}]}}
  pluginConfig:
  - {{name: NodeResourcesFit, args: {{ignoredResourceGroups: [example.com], scoringStrategy: {{}}}}}}
- schedulerName: bare
  plugins:
    filter: {{disabled: [{{name: "*"}}], enabled: [{{name: NodeAffinity}}]}}
extenders:
- urlPrefix: https://user:secret@extender.example
  filterVerb: filter
  managedResources: [{{name: telemetry/scheduling, ignoredByScheduler: true}}]
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "scheduler.yaml").write_text(text, encoding)
    return read_scheduler_config(tmp_path / "scheduler.yaml")


def test_profiles_extenders_and_backoff_are_read_and_no_url_is_kept(tmp_path):
    config = read(tmp_path, FULL)
    default, bare = config.profiles
    assert (default.disabled_filters, default.unknown_filters) == (("NodePorts",), ("Coscheduling",))
    assert default.ignored_resource_groups == ("example.com",)
    assert bare.scheduler_name == "bare"
    assert {"NodeAffinity", "NodePorts", "VolumeZone"} - set(bare.disabled_filters) == {"NodeAffinity"}
    assert config.extenders == (Extender(True, ("telemetry/scheduling",), ("telemetry/scheduling",)),)
    assert (config.max_backoff_seconds, config.lease) == (30, "kube-system/second-scheduler")


@pytest.mark.parametrize(
    "text",
    [
        f"```yaml\n{FULL}```\n",
        f"$ cat scheduler.yaml\n{FULL}$ ",
        FULL.replace("- plugins:", "- schedulerName:\n  plugins:"),
        FULL.replace(": 30", ": 3e+01"),
    ],
)
def test_a_pasted_or_templated_file_is_read_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, text, "utf-16") == read(tmp_path, FULL)


RANKING = f"""{HEAD}percentageOfNodesToScore: 30
profiles:
- plugins:
    multiPoint: {{enabled: [{{name: TaintToleration}}, {{name: ImageLocality, weight: 4}}]}}
    score: {{enabled: [{{name: ImageLocality, weight: 7}}, {{name: Trimaran}}], disabled: [{{name: NodeAffinity}}]}}
    postFilter: {{disabled: [{{name: "*"}}], enabled: [{{name: Gentle}}]}}
  pluginConfig:
  - {{name: NodeResourcesFit, args: {{scoringStrategy: {{type: MostAllocated, resources: [{{name: cpu}}]}}}}}}
  - {{name: InterPodAffinity, args: {{hardPodAffinityWeight: 0}}}}
  - {{name: PodTopologySpread, args: {{defaultingType: List}}}}
  - {{name: DefaultPreemption, args: {{minCandidateNodesAbsolute: 5}}}}
- {{schedulerName: stock, percentageOfNodesToScore: 0}}
extenders: [{{prioritizeVerb: rank, preemptVerb: evict}}]
"""


def test_scoring_and_preemption_are_read(tmp_path):
    config = read(tmp_path, RANKING)
    tuned, stock = config.profiles
    assert tuned.scoring == Scoring(
        weights=(("TaintToleration", 1), ("NodeAffinity", 0), ("ImageLocality", 7)),
        unknown_plugins=("Trimaran",),
        percentage_of_nodes=30,
        strategy="MostAllocated",
        resources=(("cpu", 1),),
        hard_pod_affinity_weight=0,
        has_system_spread=False,
    )
    assert tuned.preemption == Preemption(enabled=False, unknown_plugins=("Gentle",), min_candidates=5)
    assert (stock.scoring, stock.preemption) == (Scoring(), Preemption())
    assert config.extenders == (Extender(scores=True, preempts=True),)


def test_an_early_api_version_has_other_default_weights(tmp_path):
    (profile,) = read(tmp_path, HEAD.replace("/v1", "/v1beta2")).profiles
    assert dict(profile.scoring.weights) == {"TaintToleration": 1, "NodeAffinity": 1, "InterPodAffinity": 1}


def with_arguments(plugin, arguments):
    return f"{HEAD}profiles: [{{pluginConfig: [{{name: {plugin}, args: {{{arguments}}}}}]}}]"


def test_a_config_map_and_a_file_from_windows_read_the_same(tmp_path):
    wrapped = "kind: ConfigMap\ndata:\n  config.yaml: |\n" + textwrap.indent(FULL, "    ")
    assert read(tmp_path, wrapped) == read(tmp_path, FULL.replace("\n", "\r\n"), "utf-16") == read(tmp_path, FULL)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kind: Pod", "holds no"),
        ("a: [", "not valid YAML"),
        (f"{HEAD}profiles: 3", r"\$\.profiles"),
        (with_arguments("NodeResourcesFit", "scoringStrategy: {type: Fullest}"), "Fullest"),
        (with_arguments("NodeResourcesFit", "scoringStrategy: {type: RequestedToCapacityRatio}"), "needs a `shape`"),
        (with_arguments("VolumeBinding", "shape: [{utilization: 50}, {utilization: 50}]"), "must rise"),
        (with_arguments("PodTopologySpread", "defaultConstraints: [{maxSkew: few}]"), "maxSkew"),
    ],
)
def test_a_wrong_file_names_the_cause(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, text)


def test_known_added_affinity_explains_a_real_rejection(tmp_path):
    recording = RECORDINGS / "quiet-profile-affinity" / "watch.jsonl.gz"
    required = "{nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [no-such-pool]}]}]}"
    affinity = f"{{addedAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {required}}}}}"
    (tmp_path / "c.yaml").write_text(f"{HEAD}profiles:\n- pluginConfig: [{{name: NodeAffinity, args: {affinity}}}]")
    store = ("--store", tmp_path / "store")
    assert [each["kind"] for each in schedaudit_json("audit", recording, *store)] == ["unexplained-rejection"]
    assert schedaudit_json("audit", recording, *store, "--scheduler-config", tmp_path / "c.yaml") == []
    assert schedaudit_json("why", "--all", *store)[0]["verdict"] == "no-fit"
