"""Recorded scores and victims of a real scheduler, asked for through a store as `why` does."""

import gzip
import json

import msgspec

from pipeline.explaining.stored_inquiry import StoredInquiry
from pipeline.store.read.history import History
from streams.settings import Config, SchedulerConfig
from tests.differential.scores import ScoreTally, compare
from tests.support.command import ROOT, schedaudit, schedaudit_json

ANSWERS = ROOT / "tests" / "ranking_answers"


def audited(folder, name, store):
    expected = json.loads(gzip.decompress((ANSWERS / folder / "expected.json.gz").read_bytes()))
    schedaudit("audit", ANSWERS / folder / name, "--store", store, "--kubernetes-version", expected["kubernetes"])
    return expected["pods"]


def above_zero(scores):
    return {plugin: score for plugin, score in scores.items() if score}


def test_the_scores_at_each_binding_are_the_schedulers(tmp_path):
    pods = audited("scores", "watch.jsonl.gz", tmp_path)
    inquiry = StoredInquiry(History(tmp_path), "default", None, Config())
    for pod in list(pods)[::3]:
        explanation = inquiry.one_pod(pod)
        ours = {each.node: above_zero(each.scores) for each in explanation.nodes if each.verdict == "fits"}
        assert ours == {node: above_zero(scores) for node, scores in pods[pod]["scores"].items()}, pod
        assert "for the best" in explanation.ranking or "is the best" in explanation.ranking
        assert not explanation.ranking_is_indicative


def test_the_victims_are_the_schedulers(tmp_path):
    pods = audited("victims", "cluster.json.gz", tmp_path)
    answers = {each["pod"]: each["nodes"] for each in schedaudit_json("why", "--all", "--store", tmp_path)}
    for pod, wanted in pods.items():
        ours = {each["node"]: sorted(each["victims"]) for each in answers[pod] if "victims" in each}
        assert ours == wanted["victims"], pod


def test_the_scores_of_1_38_count_pod_level_requests():
    case = json.loads(gzip.decompress((ANSWERS / "scores-1.38.0-rc.0.json.gz").read_bytes()))
    tally = compare(case | {"scheduler": msgspec.convert(case["scheduler"], SchedulerConfig)}, ScoreTally())
    assert (tally.differences, tally.pods) == ([], 137)
