"""Random clusters, each with a real scheduler's answer for about 250 pods."""

import json

import pytest

from streams.framework.messages import parse_message
from tests.support.command import ROOT, schedaudit, schedaudit_json

CLUSTERS = sorted(path for path in (ROOT / "tests" / "fit_answers").iterdir() if path.is_dir())


@pytest.mark.parametrize("cluster", CLUSTERS, ids=lambda path: path.name)
def test_the_nodes_and_the_reasons_are_the_schedulers(cluster, tmp_path):
    expected = json.loads((cluster / "expected.json").read_text())
    schedaudit(
        "audit", cluster / "cluster.json.gz", "--store", tmp_path, "--kubernetes-version", expected["kubernetes"]
    )
    answers = {each["pod"]: each["nodes"] for each in schedaudit_json("why", "--all", "--store", tmp_path)}
    for pod, wanted in expected["pods"].items():
        assert [node["node"] for node in answers[pod] if node["verdict"] == "fits"] == wanted["fits"], pod
        blamed = parse_message(wanted["message"])
        assert blamed.unknown in ((), ("fits",))  # the words of the extender that noted the nodes
        assert blamed.unschedulable_plugins <= {
            reason["plugin"] for node in answers[pod] for reason in node["reasons"]
        }, pod
