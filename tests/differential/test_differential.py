import pytest

from streams.framework.registry import FILTERS
from tests.differential import scores, victims
from tests.differential.compare import Tally, compare
from tests.differential.oracle import ask_scheduler
from tests.support.kubernetes_binaries import DEFAULT_VERSION

pytestmark = pytest.mark.control_plane

# The scheduler never sees a pod that has a node name, 1.34 lacks the second filter, and the others are not its own.
NOT_ASKED = {"NodeName", "NodeDeclaredFeatures", "PolicyExtender", "Unmodelled", "UnmodelledNeighbour"}


@pytest.fixture(scope="module")
def case():
    return ask_scheduler(DEFAULT_VERSION, seed=1, pods=400)


@pytest.fixture(scope="module")
def tally(case):
    return compare(case, Tally())


def test_the_engine_agrees_with_the_real_scheduler(tally):
    assert not tally.differences, "\n".join(tally.differences)


def test_the_pods_are_hard_questions(tally):
    assert tally.pods_that_fit_some > tally.pods / 2
    alone = {each.name: tally.sole_objections[each.name] for each in FILTERS if each.name not in NOT_ASKED}
    assert min(alone.values()) >= 10, alone


@pytest.mark.parametrize("change", [{"nodes": []}, {"message": "0/14 nodes are available: 14 node(s) were elsewhere."}])
def test_another_answer_is_noticed(case, change):
    pod, answer = next((pod, answer) for pod, answer in case["answers"].items() if answer["nodes"])
    altered = case | {"answers": {pod: answer | change}}
    assert len(compare(altered, Tally()).differences) == 1


def test_every_score_is_the_real_schedulers():
    tally = scores.compare(scores.ask_scheduler(DEFAULT_VERSION, seed=1, pods=100), scores.ScoreTally())
    assert not tally.differences, "\n".join(tally.differences)
    assert len([name for name, pods in tally.telling.items() if pods >= 5]) >= 7, tally.telling


def test_the_victims_and_their_node_are_the_real_schedulers():
    tally = victims.compare(victims.ask_scheduler(DEFAULT_VERSION, seed=1, pods=80), victims.VictimTally())
    assert not tally.differences, "\n".join(tally.differences)
    assert min(tally.violations, tally.nodes - tally.violations, tally.choices.total()) >= 5
