"""`stuck-volume` and `volume-overcommit`."""

import pytest

from tests.support.builders import claim, csi_node, node, pod, storage_class, volume
from tests.support.scenario import Scenario

DB = pod("db").claims("data")
PINNED = claim("data", selected="n1")


def pinned(**options):
    return Scenario(node("n1"), node("n2"), storage_class(), claim("data"), **options).put(DB, PINNED)


def test_a_claim_is_stuck_from_the_grace_period_until_its_annotation_goes():
    run = pinned().delete(node("n1")).wait(19)
    assert run.alarms() == []
    finding = run.wait(2).only("stuck-volume")
    assert (finding.severity, finding.pod, finding.cause) == ("warning", "default/db", "Node/n1")
    assert "kubectl annotate pvc -n default data volume.kubernetes.io/selected-node-" in finding.advice
    assert run.put(claim("data")).only("stuck-volume").summary.endswith("no longer pinned to a missing node.")


def test_a_node_that_went_before_the_recording_counts():
    run = Scenario(node("n2"), storage_class(), PINNED, DB).wait(21)
    assert "n1, which no longer exists" in run.only("stuck-volume").summary


NOT_STUCK = {
    "slow provisioning": pinned,
    "the provisioner lets go": lambda: pinned().delete(node("n1")).wait(10).put(claim("data")).bind(DB, "n2"),
    "the node registers again": lambda: pinned().delete(node("n1")).wait(10).put(node("n1")),
    "the claim is bound": lambda: pinned().delete(node("n1")).put(volume("v"), claim("data", "v", selected="n1")),
    "no pod wants it": lambda: pinned().delete(node("n1"), DB),
    "claims are out of view": lambda: pinned().delete(node("n1")).cut("PersistentVolumeClaim"),
    "the files may lack the node": lambda: Scenario(storage_class(), PINNED, DB, mid_life=True),
}


@pytest.mark.parametrize("story", NOT_STUCK.values(), ids=NOT_STUCK)
def test_what_is_no_stuck_volume(story):
    assert story().wait(40).alarms() == []


USERS = [pod(f"db-{each}").claims(f"d{each}") for each in range(3)]
DISKS = [built for each in range(3) for built in (volume(f"v{each}"), claim(f"d{each}", f"v{each}"))]


def crowded(users=USERS, *objects):
    run = Scenario(node("n1"), storage_class(), *DISKS, *objects)
    for user in users:
        run.bind(user, "n1")
    return run.wait(15)


def test_a_limit_that_came_late_is_reported_until_enough_pods_leave():
    run = crowded().put(csi_node("n1", 1)).wait(19)
    assert run.alarms() == []
    finding = run.wait(2).only("volume-overcommit")
    assert (finding.severity, finding.pod, finding.node) == ("warning", None, "n1")
    assert "3 volumes of disks.example.com for a limit of 1: the pods were bound before the driver" in finding.summary
    assert run.delete(USERS[0]).only("volume-overcommit").resolved_at is None
    assert run.delete(USERS[1]).only("volume-overcommit").summary.endswith("within its limit again.")


def test_a_limit_that_fell_is_named():
    run = crowded(USERS, csi_node("n1", 3)).put(csi_node("n1", 2)).wait(21)
    assert "the limit fell from 3" in run.only("volume-overcommit").summary


def test_an_excess_that_a_list_shows_is_reported():
    run = Scenario(node("n1"), *DISKS, csi_node("n1", 1), *(each.on("n1") for each in USERS))
    assert run.wait(21).alarms() == [("volume-overcommit", None)]


LIMIT = csi_node("n1", 2)
NOT_OVERCOMMITTED = {
    "at the limit": lambda: crowded().put(csi_node("n1", 3)),
    "no limit": lambda: crowded().put(csi_node("n1", None)),
    "a shared volume": lambda: crowded([*USERS[:2], pod("twin").claims("d0")]).put(LIMIT),
    "another driver's limit": lambda: crowded().put(LIMIT.spec(drivers=[{"name": "x", "allocatable": {"count": 1}}])),
    "a pod that is leaving": lambda: crowded().put(LIMIT, USERS[0].on("n1").terminating()),
    "a pod that has finished": lambda: crowded().put(LIMIT, USERS[0].on("n1").set("status.phase", "Succeeded")),
    "a pod created with its node": lambda: crowded(USERS[:2]).put(USERS[2].on("n1"), LIMIT),
    "a limit that is soon raised": lambda: crowded().put(LIMIT).wait(10).put(csi_node("n1", 3)),
    "a blind watch": lambda: crowded().put(LIMIT).cut("Pod"),
}


@pytest.mark.parametrize("story", NOT_OVERCOMMITTED.values(), ids=NOT_OVERCOMMITTED)
def test_what_is_no_overcommit(story):
    assert story().wait(40).alarms() == []
