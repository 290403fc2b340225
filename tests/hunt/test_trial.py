"""What a real scheduler's behaviour is taken for."""

import signal
import threading
from dataclasses import replace

import pytest

from pipeline.export.reproducer.scenario import Key, Scenario, Step
from pipeline.hunt.case_runner import CaseRunner
from pipeline.hunt.cases import case_of
from pipeline.hunt.trial import THOROUGH, Outcome, Trial
from pipeline.lab import manifests
from pipeline.lab.manifests import HOSTNAME, REQUIRED
from tests.support.control_plane import ControlPlane
from tests.support.kubernetes_binaries import DEFAULT_VERSION

pytestmark = pytest.mark.control_plane

NODE, POD, OTHER = Key("Node", "n"), Key("Pod", "default/web"), Key("Pod", "default/other")
APART = {"podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME}]}}


def other_goes(**spec):
    objects = {
        NODE: manifests.node("n"),
        OTHER: manifests.pod("other", nodeName="n", **spec),
        POD: manifests.pod("web", {"app": "web"}, requests={"cpu": "3"}),
    }
    return case_of(Scenario(POD, "", "", DEFAULT_VERSION, objects, [Step(OTHER, None, 0)]))


ROOM_IS_FREED = other_goes(requests={"cpu": "3"})


@pytest.fixture(scope="module")
def plane():
    config = {"leaderElection": {"leaderElect": False}, "podMaxBackoffSeconds": 1}
    with ControlPlane(scheduler_config=config, scheduler_flags=["-v=3"]) as plane:
        yield plane


def test_a_miss_has_a_proof_and_leaves_nothing_behind(plane):
    result = Trial(CaseRunner(plane), other_goes(affinity=APART), THOROUGH).run()
    assert result.outcome is Outcome.MISSED, result.text
    assert "A twin of it then was bound to n" in result.text
    assert "existing pods anti-affinity" in result.rejection
    assert plane.items("/api/v1/pods") == plane.items("/api/v1/nodes") == []


def test_a_volume_that_was_reserved_for_another_claim_is_no_sign_of_a_placement(plane):
    terms = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    free = terms | {"capacity": {"storage": "1Gi"}, "csi": {"driver": "disk.example.com", "volumeHandle": "v"}}
    reserved = free | {"claimRef": {"namespace": "default", "name": "another"}}
    before, after = (
        manifests.manifest("v1", "PersistentVolume", "v", spec=spec, status={"phase": "Available"})
        for spec in (reserved, free)
    )
    wanted = terms | {"resources": {"requests": {"storage": "1Gi"}}}
    binding = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    volume = Key("PersistentVolume", "v")
    objects = {
        NODE: manifests.node("n"),
        Key("StorageClass", "local"): manifests.manifest("storage.k8s.io/v1", "StorageClass", "local", **binding),
        volume: before,
        Key("PersistentVolumeClaim", "default/data"): manifests.manifest(
            "v1", "PersistentVolumeClaim", "data", "default", spec=wanted
        ),
        POD: manifests.pod("web", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
    }
    case = case_of(Scenario(POD, "", "", DEFAULT_VERSION, objects, [Step(volume, after, 0)]))
    result = Trial(CaseRunner(plane), case, THOROUGH).run()
    assert result.outcome is Outcome.RETRIED, result.text


def test_a_scheduler_that_is_only_stalled_has_missed_nothing(plane):
    scheduler = plane.programs.running["kube-scheduler"]

    class StallingRunner(CaseRunner):
        def carry_out(self, play, operations, settle):
            operations = list(operations)
            if operations[0].verb == "force-delete":
                scheduler.send_signal(signal.SIGSTOP)
                threading.Timer(2.4 * THOROUGH.idle, scheduler.send_signal, [signal.SIGCONT]).start()
            super().carry_out(play, operations, settle)

    assert Trial(StallingRunner(plane), ROOM_IS_FREED, THOROUGH).run().outcome is Outcome.RETRIED


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({NODE: manifests.node("n", cpu=2)}, "The model has it fit n, and the scheduler said"),
        ({NODE: manifests.node("n", cpu=8)}, "The model has it fit nowhere"),
    ],
)
def test_a_wrong_model_is_a_disagreement_and_no_miss(plane, change, words):
    scenario = replace(ROOM_IS_FREED.scenario, objects=ROOM_IS_FREED.scenario.objects | change)
    result = Trial(CaseRunner(plane), replace(ROOM_IS_FREED, scenario=scenario), THOROUGH).run()
    assert result.outcome is Outcome.DISAGREED
    assert words in result.text
