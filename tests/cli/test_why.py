import csv
import io
import json

import pytest

from tests.support.builders import node, pod
from tests.support.command import RECORDINGS, schedaudit, schedaudit_json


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
        ([], "either one pod"),
        (["default/nobody"], "has no pod default/nobody"),
        (["web", "--at", "yesterday"], "--at takes a time"),
        (["web", "--at", "2001-01-01T00:00:00Z"], "begins at"),
    ],
)
def test_bad_usage_is_one_line(miss, arguments, cause):
    (line,) = schedaudit("why", *arguments, "--store", miss[0], status=2).stderr.splitlines()
    assert cause in line
