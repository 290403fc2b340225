import csv
import io
import json

import pytest

from tests.support.builders import node, pod
from tests.support.command import RECORDINGS, ROOT, free_port, schedaudit, schedaudit_json
from tests.support.history import commit_all
from tests.support.scenario import Scenario


@pytest.fixture(scope="module")
def miss(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    (finding,) = schedaudit_json("audit", RECORDINGS / "miss-blocker-deleted" / "watch.jsonl.gz", "--store", store)
    return store, finding


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowded")
    nodes = [node(f"n{i}") for i in range(1, 7)] + [node("gpu").tainted("\x1b[2Jgpü")]
    hogs = [pod(f"hog{i}").requests(cpu=f"{4000 - 100 * i}m").on(f"n{i}") for i in range(1, 7)]
    items = [*nodes, *hogs, pod("web").requests(cpu=1), pod("job", "batch")]
    (folder / "dump.json").write_text(json.dumps({"kind": "List", "apiVersion": "v1", "items": items}))
    schedaudit("audit", folder / "dump.json", "--store", folder / "store", "--at", "2026-03-01T12:00:00Z")
    return folder / "store"


def test_the_answer_is_for_the_time_asked(miss):
    store, finding = miss
    (before,) = schedaudit_json("why", "default/web", "--store", store, "--at", "2026-12-25T05:48:02Z")
    (after,) = schedaudit_json("why", "default/web", "--store", store, "--at", finding["detected_at"])
    assert (before["verdict"], before["nodes"][0]["reasons"][0]["plugin"]) == ("no-fit", "InterPodAffinity")
    assert (after["verdict"], after["at"]) == ("fits", finding["detected_at"])


def test_a_bound_pod_is_judged_at_its_binding(miss):
    store, finding = miss
    (answer,) = schedaudit_json("why", "web", "--store", store)
    assert (answer["verdict"], answer["at"]) == ("fits", finding["resolved_at"])


def test_a_pod_that_is_gone_is_still_explained(miss):
    assert schedaudit_json("why", "default/guard", "--store", miss[0])[0]["verdict"] == "fits"


def test_the_table_leads_with_the_diagnosis_and_groups_nodes(crowded):
    text = schedaudit("why", "default/web", "--store", crowded, env={"PYTHONIOENCODING": "ascii"}).stdout
    assert "fits none of 7 nodes" in text
    assert "6  NodeResourcesFit  needs 1 cpu" in text
    assert text.startswith("default/web fits no node: it needs 1 cpu")
    assert "Remove default/hog6 from n6 (places 1 pod)" in text
    assert "in pools that it was not meant for  gpu" in text
    assert "\x1b" not in text


def test_all_takes_a_namespace_and_csv_has_a_row_per_reason(crowded):
    assert [each["pod"] for each in schedaudit_json("why", "--all", "-n", "batch", "--store", crowded)] == ["batch/job"]
    assert schedaudit_json("why", "--all", "-n", "none", "--store", crowded) == []
    assert (
        len(list(csv.DictReader(io.StringIO(schedaudit("why", "--all", "-o", "csv", "--store", crowded).stdout)))) == 14
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["web", "--all"], "either one pod"),
        (["web", "-A"], "either one pod"),
        (["default/nobody"], "has no pod default/nobody"),
        (["web", "--at", "yesterday"], "--at takes a time"),
        (["web", "--at", "2001-01-01T00:00:00Z"], "begins at"),
    ],
)
def test_bad_usage_is_one_line(miss, arguments, cause):
    (line,) = schedaudit("why", *arguments, "--store", miss[0], status=2).stderr.splitlines()
    assert cause in line


@pytest.fixture
def down(tmp_path):
    """A kubeconfig whose server is down."""
    config = {
        "clusters": [{"name": "prod", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}],
        "contexts": [{"name": "prod", "context": {"cluster": "prod"}}],
        "current-context": "prod",
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    return tmp_path / "kubeconfig"


@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [
        (["why", "web"], {}, "(context prod): connection refused"),
        (["why", "web", "--context", "prod", "--store", "absent"], {}, "connection refused"),
        (["why", "web", "--context", "test"], {}, "there is no context 'test'"),
        (["why", "web"], {"KUBECONFIG": "absent"}, "there is no store at schedaudit-store, and no kubeconfig"),
        (["why", "web", "--store", "schedaudit-store"], {}, "there is no store at schedaudit-store; `run`"),
        (["why", "web"], {"SCHEDAUDIT_STORE": "absent"}, "there is no store at absent"),
        (["why", "web", "--config", "named.toml"], {}, "there is no store at absent"),
        (["why", "web", "--at", "5m"], {}, "--at needs a history"),
        (["why", "web", "--cluster", "other"], {}, "--cluster needs a history"),
        (["what-if", "--undo", "Node/n1", "--context", "prod"], {}, "--undo needs a history"),
    ],
)
def test_with_no_history_the_error_names_the_cause(down, tmp_path, arguments, variables, cause):
    (tmp_path / "named.toml").write_text('store = "absent"')
    env = {"KUBECONFIG": str(down), "HOME": str(tmp_path), **variables}
    (line,) = schedaudit(*arguments, env=env, cwd=tmp_path, status=2).stderr.splitlines()
    assert cause in line


def test_a_store_wins_over_a_kubeconfig_that_was_not_typed(crowded, down, tmp_path):
    (tmp_path / "schedaudit-store").symlink_to(crowded)
    (answer,) = schedaudit_json("why", "web", env={"SCHEDAUDIT_KUBECONFIG": str(down)}, cwd=tmp_path)
    assert (answer["verdict"], answer["context"]) == ("no-fit", None)
    assert "connection refused" in schedaudit("why", "web", "--kubeconfig", down, cwd=tmp_path, status=2).stderr


def test_with_no_name_a_store_gives_a_line_for_each_workload(crowded):
    lines = schedaudit("why", "--store", crowded, env={"COLUMNS": "2000"}).stdout.splitlines()
    assert [line.partition("] ")[2].split()[0] for line in lines[:-2]] == ["default/web", "batch/job"]
    assert lines[0].startswith("[stuck")
    assert schedaudit("why", "-n", "none", "--store", crowded).stdout.startswith("No workload in the namespace none is")


def test_csv_ends_with_the_outlook_and_the_cause(crowded):
    header, first, *_ = csv.reader(io.StringIO(schedaudit("why", "web", "-o", "csv", "--store", crowded).stdout))
    assert (header[-3:], first[-2]) == (["diagnosis", "outlook", "cause"], "stuck")


def test_all_says_once_what_holds_for_several_workloads(tmp_path):
    jobs = [pod(f"job-{number}").requests(cpu=2).owned_by("Job", f"job-{number}") for number in range(30)]
    commit_all(tmp_path, Scenario(node("n1"), pod("hog").requests(cpu=3).on("n1"), *jobs).events)
    first, _, _ = schedaudit("why", "--all", "--store", tmp_path, env={"COLUMNS": "2000"}).stdout.splitlines()
    assert first.endswith("The same holds for default/job-1, default/job-10, default/job-11 and 26 more.")


def test_with_no_name_a_workload_is_told_by_its_worst_pod(tmp_path):
    schedaudit("audit", ROOT / "examples" / "autoscaler", "--store", tmp_path)
    (answer,) = schedaudit_json("why", "--store", tmp_path)
    every_pod = schedaudit_json("why", "deploy/checkout", "-n", "shop", "--store", tmp_path)
    assert [each["outlook"] for each in every_pod] == ["resolving", "stuck"]
    assert (answer["outlook"], answer["cause"]) == ("stuck", "autoscaler-limit")


def test_with_no_name_pods_without_a_workload_share_a_line(tmp_path):
    commit_all(tmp_path, Scenario(node("n1").tainted(), pod("a"), pod("b")).events)
    first, _, _ = schedaudit("why", "--store", tmp_path, env={"COLUMNS": "2000"}).stdout.splitlines()
    assert first.endswith("The same holds for default/b.")


def test_a_nominee_whose_victim_is_not_yet_marked_needs_no_node(tmp_path):
    schedaudit("audit", RECORDINGS / "why-preempted" / "watch.jsonl.gz", "--store", tmp_path)
    (answer,) = schedaudit_json("why", "default/boss", "--at", "2026-12-25T12:07:14.6Z", "--store", tmp_path)
    assert (answer["outlook"], answer["remedies"]) == ("resolving", [])
    assert answer["diagnosis"].endswith("has yet to evict default/victim.")


def test_the_table_of_reasons_is_cut_to_a_screen(tmp_path):
    nodes = [node(f"n{number}").tainted(f"node.kubernetes.io/trouble-{number}") for number in range(40)]
    commit_all(tmp_path, Scenario(*nodes, pod("web")).events)
    lines = schedaudit("why", "web", "--store", tmp_path).stdout.splitlines()
    assert len(lines) <= 24
    assert lines[-1].startswith("These are the first 6 of")
