"""Recorded incidents get the diagnosis and the outlook that their stories call for."""

import json
from pathlib import Path

import pytest

from pipeline.explaining.stored_inquiry import StoredInquiry
from streams.settings import Config
from tests.support.history import rows
from tests.support.replays import audit

CASES = sorted(path for path in (Path(__file__).parent / "incidents").iterdir() if path.is_dir())


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)
def test_the_diagnosis_tells_the_story(case, tmp_path):
    expected = json.loads((case / "expected.json").read_text())
    history = audit(tmp_path, "default", case / "watch.jsonl.gz")
    warnings = [(it.kind, it.pod, it.reason) for it in history.findings("default", severity="warning")]
    assert warnings == [(it["kind"], it.get("pod"), it.get("reason")) for it in expected["findings"]]
    for subject, words in expected["why_mentions"].items():
        answer = next(StoredInquiry(history, "default", None, Config()).pod_or_workload(subject, None))
        said = answer.diagnosis
        assert [word for word in words if not any(choice in said for choice in word.split("|"))] == [], said
        assert [word for word in expected.get("why_omits", {}).get(subject, ()) if word in said] == [], said
        assert answer.outlook == expected.get("why_outlook", {}).get(subject, answer.outlook)


def test_why_has_the_cause_that_waits_has_at_every_moment(tmp_path):
    history = audit(tmp_path, "default", CASES[0].with_name("karpenter-down-while-pods-wait") / "watch.jsonl.gz")
    stretches = rows(
        tmp_path, "SELECT pod, (epoch_us(began) + epoch_us(ended)) // 2, cause FROM waits WHERE seconds > 1"
    )
    assert len({cause for *_, cause in stretches}) > 1
    for pod, middle, cause in stretches:
        assert StoredInquiry(history, "default", middle, Config()).one_pod(pod).cause == cause


def test_a_workload_that_runs_tells_what_its_rollout_waited_for(tmp_path):
    history = audit(tmp_path, "default", CASES[0].with_name("karpenter-down-while-pods-wait") / "watch.jsonl.gz")
    ((bound,),) = rows(tmp_path, "SELECT epoch_us(min(bound)) FROM pods WHERE workload = 'Deployment/shop/web'")
    (answer,) = StoredInquiry(history, "default", bound + 1_000_000, Config()).pod_or_workload("deploy/web", "shop")
    assert answer.outlook is None
    assert "Its last rollout began at" in answer.diagnosis
    assert "for a new node to start" in answer.diagnosis
