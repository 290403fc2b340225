import json
import re

import pytest
import yaml

from pipeline.runtime.metrics import PrometheusMetric, markdown_table
from tests.support.command import ROOT
from tests.support.monitoring import promtool

FOLDER = ROOT / "deploy" / "monitoring"
RULES = yaml.safe_load((FOLDER / "rules.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]


@pytest.mark.monitoring
def test_the_rules_pass_their_promtool_tests():
    assert "SUCCESS" in promtool("test", "rules", FOLDER / "rules.test.yaml")


def test_every_rule_is_seen_to_fire():
    tests = yaml.safe_load((FOLDER / "rules.test.yaml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test.get("alert_rule_test", ()) if case["exp_alerts"]}
    assert fired == {rule["alert"] for rule in RULES}


@pytest.mark.monitoring
def test_the_dashboards_queries_are_promql(tmp_path):
    rules = [{"record": f"panel{n}", "expr": query.replace("$__range", "1h")} for n, query in enumerate(QUERIES)]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(QUERIES)} rules found" in promtool("check", "rules", tmp_path / "rules.yaml")


def test_rules_and_dashboard_use_only_metrics_and_labels_that_exist():
    labels_of = {metric.series: set(metric.value.labels) for metric in PrometheusMetric}
    for query in [*QUERIES, *(rule["expr"] for rule in RULES if rule["alert"] != "SchedauditDown")]:
        known = set().union(*(labels_of[name] for name in re.findall(r"schedaudit_\w+", query)))
        grouped = re.findall(r"\w+", " ".join(re.findall(r"(?:by|on|ignoring) \((.*?)\)", query)))
        assert {*grouped, *re.findall(r'(\w+)(?:=~|!=|=)"', query)} <= known, query


def test_the_docs_list_every_metric_and_rule():
    page = (ROOT / "docs" / "metrics.md").read_text()
    assert markdown_table() in page, "paste in the output of: python -m pipeline.runtime.metrics"
    assert all(f"`{rule['alert']}`" in page for rule in RULES)
