import json

import pytest
import yaml

from pipeline.errors import UserError
from pipeline.explaining.stored_inquiry import StoredInquiry
from pipeline.explaining.what_if import Proposal, WhatIf
from pipeline.store.read.history import History
from streams.explain.what_if import experiment
from streams.settings import Config
from tests.support.builders import claim, node, pod, storage_class, thing, volume
from tests.support.command import schedaudit
from tests.support.history import commit_all, contents
from tests.support.scenario import Scenario

NODES = [node("n1", zone="a"), node("n2", zone="b")]


def running(name, on, cpu=1, owner="ReplicaSet", ready="True"):
    built = (
        pod(name, app="web").requests(cpu=cpu).on(on).append("status.conditions", {"type": "Ready", "status": ready})
    )
    return built.owned_by(owner, "web") if owner else built


def budget(healthy, desired):
    status = {"currentHealthy": healthy, "desiredHealthy": desired, "disruptionsAllowed": max(healthy - desired, 0)}
    spec = {"selector": {"matchLabels": {"app": "web"}}}
    return thing("PodDisruptionBudget", "web", "default", spec=spec, status=status)


def workload(kind, cpu, **spec):
    containers = [{"name": "app", "resources": {"limits": {"cpu": cpu}}}]
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": containers}}
    return thing(kind, "web", "default", spec=spec | {"template": template})


@pytest.fixture
def what_if(tmp_path):
    def ask(play, *manifests, **changes):
        commit_all(tmp_path / "store", play.events)
        if manifests:
            (tmp_path / "new.yaml").write_text(yaml.safe_dump_all(json.loads(json.dumps(manifests))))
            changes["apply"] = [tmp_path / "new.yaml"]
        inquiry = StoredInquiry(History(tmp_path / "store"), "default", None, Config())
        before = {kind: dict(table) for kind, table in inquiry.processor.cluster.tables.items()}
        with inquiry.processor.cluster.fork() as fork:
            outcome = WhatIf(inquiry, Proposal(**changes)).outcome(fork)
        assert inquiry.processor.cluster.tables == before
        return outcome

    return ask


def summary(outcome):
    fates = {each.pod: each.node for each in outcome.placed} | {each.pod: "blocked" for each in outcome.blocked}
    fates |= {each.pod: "stranded" for each in outcome.stranded} | {each.pod: "unknown" for each in outcome.unknown}
    return {key.removeprefix("default/"): fate for key, fate in fates.items()}


A, B = running("a", "n1"), running("b", "n1")
DRAINS = {
    "pods move, and a DaemonSet's stays": ([A, running("d", "n1", owner="DaemonSet")], {"a": "n2"}),
    "there is room for one": ([A, B, running("c", "n2", 3)], {"a": "n2", "b": "stranded"}),
    "a bare pod is lost": ([running("a", "n1", owner=None)], {"a": "stranded"}),
    "a volume ties the pod": ([A.claims("data"), claim("data", "v"), volume("v", on="n1")], {"a": "stranded"}),
    "a budget allows none": ([A, budget(1, 1)], {"a": "blocked"}),
    "a budget allows one at a time": ([A, B, budget(2, 1)], {"a": "n2", "b": "n2"}),
    "the first has nowhere to go": ([A, B, running("c", "n2", 4), budget(3, 2)], {"a": "stranded", "b": "blocked"}),
    "placing a pending pod refills it": ([A, pod("w", app="web"), budget(1, 1)], {"a": "n2", "w": "n2"}),
    "an unready pod costs no budget": ([running("a", "n1", ready="False"), budget(1, 1)], {"a": "n2"}),
    "unless the budget demands no pod": ([running("a", "n1", ready="False"), budget(0, 0)], {"a": "blocked"}),
    "priority goes first": ([A, pod("w").requests(cpu=4).spec(priority=5)], {"a": "stranded", "w": "n2"}),
    "another scheduler's pod": ([A.spec(schedulerName="other")], {"a": "unknown"}),
}


@pytest.mark.parametrize(("objects", "fates"), DRAINS.values(), ids=DRAINS)
def test_a_drain(what_if, objects, fates):
    assert summary(what_if(Scenario(*NODES, *objects), drain=["n1"])) == fates


def test_a_lost_zone_heeds_no_budget_and_the_best_score_wins(what_if):
    play = Scenario(*NODES, node("n3", zone="b"), A, running("c", "n2", 2), budget(2, 2))
    assert summary(what_if(play, lose=["zone in (a,c),!spot"])) == {"a": "n3"}


def test_added_nodes_bring_their_daemons(what_if):
    daemon = running("d", "n1", 2, owner="DaemonSet")
    waiting = [pod(f"w{i}").requests(cpu=2) for i in range(3)]
    outcome = what_if(Scenario(NODES[0], daemon, running("a", "n1", 2), *waiting), add=["n1:2"])
    assert summary(outcome) == {"w0": "n1-new-1", "w1": "n1-new-2", "w2": "stranded"}
    assert not outcome.does_harm


def test_a_manifest_is_created_with_its_limits_for_requests(what_if):
    outcome = what_if(Scenario(*NODES), workload("Deployment", 3, replicas=3), thing("ConfigMap", "other"))
    assert sorted(summary(outcome).values()) == ["n1", "n2", "stranded"]
    assert "needs 3 cpu" in outcome.stranded[0].diagnosis


def test_scaling_a_workload_leaves_its_pods_where_they_are(what_if):
    outcome = what_if(Scenario(*NODES, A), workload("ReplicaSet", 1, replicas=2))
    assert summary(outcome) == {"web-new-1": "n2"}


def test_two_new_claims_do_not_share_one_volume(what_if):
    template = {"metadata": {"name": "data"}, "spec": claim("data")["spec"]}
    play = Scenario(*NODES, storage_class(provisioner="kubernetes.io/no-provisioner"), volume("v", on="n2"))
    outcome = what_if(play, workload("StatefulSet", 1, replicas=2, volumeClaimTemplates=[template]))
    assert summary(outcome) == {"web-0": "n2", "web-1": "stranded"}, outcome


def test_a_daemon_set_gets_a_pod_on_each_node_that_it_tolerates(what_if):
    play = Scenario(*NODES, node("n3").tainted(), running("c", "n2", 4))
    assert summary(what_if(play, workload("DaemonSet", 1))) == {"web-new-1": "n1", "web-new-2": "stranded"}


def custom(kind, api_version, spec):
    return thing(kind, "web", "default", spec=spec) | {"apiVersion": api_version}


TEMPLATE = workload("Deployment", 3)["spec"]["template"]


def test_a_custom_workload_that_is_laid_out_like_a_deployment_is_placed(what_if):
    outcome = what_if(
        Scenario(*NODES), custom("Rollout", "argoproj.io/v1alpha1", {"replicas": 3, "template": TEMPLATE})
    )
    assert sorted(summary(outcome).values()) == ["n1", "n2", "stranded"]


@pytest.mark.parametrize(
    "manifest",
    [
        custom("Service", "serving.knative.dev/v1", {"template": TEMPLATE}),
        custom("Job", "batch.volcano.sh/v1alpha1", {"tasks": [{"replicas": 2, "template": TEMPLATE}]}),
        custom("Rollout", "argoproj.io/v1alpha1", {"replicas": 2, "workloadRef": {"name": "web"}}),
    ],
)
def test_any_other_object_with_a_pod_template_is_named_and_fails_the_check(what_if, manifest):
    outcome = what_if(Scenario(*NODES), manifest)
    assert summary(outcome) == {f"{manifest['kind']}/default/web": "unknown"}
    assert outcome.does_harm


def test_a_new_pod_that_cannot_be_judged_fails_the_check(what_if):
    outcome = what_if(Scenario(*NODES), pod("new").spec(schedulerName="other"))
    assert (outcome.unchecked, outcome.does_harm) == (["default/new"], True)


def test_a_null_is_an_unset_field(what_if):
    container = {"name": "app", "ports": None, "resources": {"limits": {"cpu": 3}, "requests": {"cpu": None}}}
    spec = {"containers": [container], "nodeSelector": {"disk": None}, "tolerations": [None], "affinity": None}
    template = {"metadata": {"labels": None}, "spec": spec}
    deployment = thing("Deployment", "web", spec={"replicas": None, "template": template})
    deployment["metadata"] |= {"namespace": None, "generateName": None}
    assert summary(what_if(Scenario(*NODES, A, running("b", "n1")), None, deployment)) == {"web-new-1": "n2"}


def limit_range(name="limits", namespace="default", **limit):
    return thing("LimitRange", name, namespace, spec={"limits": [{"type": "Container", **limit}]})


LARGE_DEFAULT = limit_range(default={"cpu": 5}, defaultRequest={"cpu": 5})
BARE = pod("new").spec(containers=[{"name": "app"}])
LIMITED = {
    "the default does not fit": ([LARGE_DEFAULT], [BARE], "stranded"),
    "another namespace's": ([limit_range(namespace="shop", defaultRequest={"cpu": 5})], [BARE], "n1"),
    "its own request wins": ([LARGE_DEFAULT], [pod("new").requests(cpu=1)], "n1"),
    "its own limit wins": ([LARGE_DEFAULT], [BARE.spec(containers=TEMPLATE["spec"]["containers"])], "n1"),
    "it is over the maximum": ([limit_range(max={"cpu": 1})], [pod("new").requests(cpu=2)], "stranded"),
    "the manifest's maximum is its default": ([], [BARE, limit_range(max={"cpu": 5})], "stranded"),
    "the manifest lowers the default": ([LARGE_DEFAULT], [BARE, limit_range(default={"cpu": 1})], "n1"),
    "two defaults differ": ([LARGE_DEFAULT, limit_range("other", defaultRequest={"cpu": 1})], [BARE], "unknown"),
}


@pytest.mark.parametrize(("existing", "manifests", "fate"), LIMITED.values(), ids=LIMITED)
def test_limit_ranges_apply_to_a_new_pod(what_if, existing, manifests, fate):
    assert summary(what_if(Scenario(NODES[0], *existing), *manifests)) == {"new": fate}


def test_undo_takes_back_the_last_change_that_bears_on_scheduling(what_if):
    tainted = NODES[0].tainted()
    play = Scenario(NODES[0]).put(tainted, tainted.annotated({"seen": "now"}), pod("w"))
    outcome = what_if(play, undo=["node/n1"])
    assert (summary(outcome), "got the taint dedicated" in outcome.notes[0]) == ({"w": "n1"}, True)


def test_undoing_a_workloads_edit_rolls_its_pods_back(what_if):
    play = Scenario(NODES[0], workload("StatefulSet", 1, replicas=1)).put(workload("StatefulSet", 9, replicas=1))
    play.put(pod("web-0", app="web").requests(cpu=9).owned_by("StatefulSet", "web"))
    assert summary(what_if(play, undo=["StatefulSet/web"])) == {"web-0": "n1"}


@pytest.mark.parametrize(
    ("manifests", "changes", "cause"),
    [
        ([], {"drain": ["n9"]}, "has no node 'n9'"),
        ([], {"lose": ["zone=z"]}, "no node matches"),
        ([], {"lose": ["zone=a=b"]}, "label selector"),
        ([], {"add": ["n1:0"]}, "count from 1"),
        ([], {"undo": ["Node/n1"]}, "no change to Node/n1"),
        ([], {"undo": ["n1"]}, "Kind/name"),
        ([{"kind": "Pod"}], {}, "line 1: this is no Kubernetes object"),
        ([thing("Deployment", "web", spec={})], {}, "Deployment/web lacks the field 'template'"),
        ([workload("Deployment", "lots")], {}, "lots"),
        ([workload("Deployment", 1, replicas=10**9)], {}, "at most 10,000"),
        ([workload("Deployment", 1, replicas="many")], {}, "Deployment/web: its replicas must be a whole number"),
        ([None], {}, "holds no Kubernetes object"),
        ([thing("ConfigMap", "other")], {}, "holds no pod"),
    ],
)
def test_bad_input_names_its_cause(what_if, manifests, changes, cause):
    with pytest.raises(UserError, match=cause):
        what_if(Scenario(*NODES), *manifests, **changes)


def test_the_command_fails_on_a_stranded_pod_and_changes_nothing(tmp_path):
    commit_all(tmp_path, Scenario(*NODES, A, running("c", "n2", 4)).events)
    before = contents(tmp_path / "clusters")
    done = schedaudit("what-if", "--drain", "n1", "--fail-on-stranded", "-o", "json", "--store", tmp_path, status=1)
    assert [each["pod"] for each in json.loads(done.stdout)["stranded"]] == ["default/a"]
    assert "1 stranded" in schedaudit("what-if", "--drain", "n1", "--store", tmp_path).stdout
    assert contents(tmp_path / "clusters") == before


def test_past_the_limit_a_diagnosis_is_short_and_the_full_one_goes_to_a_pod_that_the_change_strands(
    what_if, monkeypatch
):
    monkeypatch.setattr(experiment, "_MOST_DIAGNOSED", 1)
    waiting = [
        pod("huge").requests(cpu=99),
        pod("picky").spec(nodeSelector={"disk": "ssd"}),
        pod("foreign").spec(schedulerName="other"),
    ]
    outcome = what_if(Scenario(*NODES, running("a", "n1", cpu=3), running("b", "n2", cpu=3), *waiting), drain=["n1"])
    assert summary(outcome) == {"a": "stranded", "huge": "stranded", "picky": "stranded", "foreign": "unknown"}
    full, huge, picky = (each.diagnosis for each in outcome.stranded)
    assert "since default/b took the room" in full
    assert huge == (
        "default/huge fits no node: it may use 1 of 2, and none has room (n2: needs 99 cpu, the node has only 4)."
    )
    assert picky == "default/picky fits no node: selectors, taints or cordons keep it off every node."
    assert "cannot be judged: the pod is for other" in outcome.unknown[0].diagnosis


def test_when_many_pods_move_fewer_nodes_are_scored_and_a_note_says_so(what_if, monkeypatch):
    monkeypatch.setattr(experiment, "_MOST_SCORED", 1)
    nodes = [node(f"n{number}") for number in range(9)]
    outcome = what_if(Scenario(*nodes, *(running(f"p{number}", "n0", cpu=3) for number in range(9))), lose=["n0"])
    assert sorted(summary(outcome).values()) == [*(f"n{number}" for number in range(1, 9)), "stranded"]
    assert "best of only 5 nodes" in outcome.notes[-1]
