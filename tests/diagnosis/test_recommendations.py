"""What `waits` advises in recorded incidents of autoscalers and provisioners."""

from pathlib import Path

import pytest

from tests.support.command import schedaudit, schedaudit_json

INCIDENTS = Path(__file__).with_name("incidents")


@pytest.fixture
def waits(tmp_path):
    def ask(incident, *flags):
        schedaudit("audit", INCIDENTS / incident / "watch.jsonl.gz", "--store", tmp_path)
        return schedaudit_json("waits", "--store", tmp_path, *flags)

    return ask


@pytest.mark.parametrize(
    ("incident", "cause", "words"),
    [
        ("why-provisioner-not-installed", "volume", "Install disk.example.com"),
        ("karpenter-node-on-its-way", "node-startup", "Keep spare room in the pool"),
        ("karpenter-nodepool-limit", "autoscaler-limit", "Raise spec.limits"),
        ("karpenter-down-while-pods-wait", "autoscaler-fault", "Karpenter has not renewed its Lease"),
        ("karpenter-node-too-small-loop", "autoscaler-fault", "Karpenter does not count"),
        ("karpenter-node-never-initializes", "node-startup", "still has the startup taint"),
    ],
)
def test_the_advice_fits_the_cause(waits, incident, cause, words):
    assert words in next(row["saving"] for row in waits(incident) if row["cause"] == cause)


def test_only_the_waits_for_an_autoscalers_node_have_a_pool(waits):
    rows = waits("karpenter-nodepool-limit", "--by", "pool")
    with_pool = {cause for row in rows if row["pool"] for cause in row["causes"]}
    (without,) = [row["causes"] for row in rows if row["pool"] is None]
    assert with_pool == {"node-startup", "autoscaler-limit"}
    assert with_pool.isdisjoint(without)
    assert sum(row["share"] for row in rows) == pytest.approx(1, abs=0.001)
