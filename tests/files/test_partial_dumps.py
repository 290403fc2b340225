"""A dump is compared with what the scheduler said of each pending pod."""

import json

import pytest

from tests.support.builders import claim, node, pod
from tests.support.command import schedaudit, schedaudit_json
from tests.support.files import folded, read

DNS = pod("dns", "kube-system").on("n1")
WEB = pod("web").requests(cpu=1)
PINNED = WEB.spec(nodeSelector={"disk": "ssd"})
NOT_SELECTED = "2 node(s) didn't match Pod's node affinity/selector"
TAINTED = "1 node(s) had untolerated taint {dedicated: }"
UNBOUND = "pod has unbound immediate PersistentVolumeClaims"
DB = WEB.claims("data")


def dump(*objects):
    return json.dumps({"kind": "List", "items": [DNS, *objects]})


CASES = {
    "pods are missing": ([node("n1"), WEB.rejected()], "unknown", "pods are missing"),
    "a node was added since": ([node("n1"), node("n2"), WEB.rejected()], "fits", "waits to be tried again"),
    "a taint was removed since": ([node("n1"), WEB.rejected(TAINTED)], "fits", "waits to be tried again"),
    "an extender objects": ([node("n1"), WEB.rejected("1 too hot")], "fits", "fits n1"),
    "the dump agrees": ([node("n1"), WEB.requests(cpu=9).rejected()], "no-fit", "needs 9 cpu"),
    "its node is missing": (
        [node("n1"), PINNED.rejected(f"{TAINTED}, {NOT_SELECTED}", nodes=3)],
        "unknown",
        "cannot be judged: the scheduler counted 3 nodes and the files show 1",
    ),
    "the nodes with its resource are missing": (
        [node("n1"), WEB.requests({"example.com/gpu": 1}).rejected("3 Insufficient example.com/gpu", nodes=3)],
        "unknown",
        "counted 3 nodes",
    ),
    "other nodes are missing": (
        [node("n1", disk="ssd").tainted(), PINNED.rejected(f"{TAINTED}, {NOT_SELECTED}", nodes=3)],
        "no-fit",
        "toleration for dedicated:NoSchedule. The files may be partial: the scheduler counted 3 nodes",
    ),
    "no class exists": (
        [node("n1"), claim("data", of_class=None), DB.rejected(UNBOUND)],
        "no-fit",
        "default/data is Pending and names no class, and the files show no PersistentVolume and no StorageClass",
    ),
    "its class does not exist": ([node("n1"), claim("data"), DB.rejected(UNBOUND)], "no-fit", "the class local"),
    "no claim exists": (
        [node("n1"), DB.rejected('persistentvolumeclaim "data" not found')],
        "no-fit",
        "default/data does not exist",
    ),
    "the claims were left out": ([node("n1"), DB.rejected(UNBOUND)], "unknown", "kubectl get persistentvolume"),
}


@pytest.mark.parametrize(("objects", "verdict", "words"), CASES.values(), ids=CASES)
def test_the_schedulers_message_corrects_a_dump(save, objects, verdict, words):
    processor = folded(read(save(dump(*objects))))
    explanation = processor.explain("default/web")
    assert explanation.verdict == processor.verdict("default/web") == verdict
    assert words in processor.diagnoser().diagnose(explanation).text


def test_what_if_doubts_the_dump_and_not_its_own_changes(save, tmp_path):
    store = ("--store", tmp_path / "store")
    large = pod("large").requests(cpu=9).rejected("2 Insufficient cpu", nodes=2)
    schedaudit("audit", save(dump(node("n1"), node("n2"), large, WEB.rejected("2 Insufficient cpu", nodes=2))), *store)
    outcome = schedaudit_json("what-if", "--lose", "n2", *store)
    assert [unknown["pod"] for unknown in outcome["unknown"]] == ["default/web"]
    assert "counted" not in outcome["stranded"][-1]["diagnosis"]
    assert "may be partial" in outcome["notes"][-1]
