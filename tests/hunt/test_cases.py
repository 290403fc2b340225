"""The search with the model, which needs no server."""

from itertools import islice

import pytest

from pipeline.hunt.cases import case_of, cases
from streams.framework.registry import FILTERS
from streams.settings import Config, Profile, SchedulerConfig

# The scheduler never sees a pod that has a node name, and the others are not its own.
NOT_HUNTED = {"NodeName", "PolicyExtender", "Unmodelled", "UnmodelledNeighbour"}


def first(count, seed=1, config=None):
    return list(islice(filter(None, cases(seed, "1.37.2", config or Config())), count))


@pytest.fixture(scope="module")
def sample():
    return first(130)


@pytest.mark.slow
def test_every_plugin_gets_its_turn_before_any_pattern_has_many(sample):
    assert {case.pattern.plugin for case in sample} == {each.name for each in FILTERS} - NOT_HUNTED
    assert len({case.pattern for case in sample}) >= 80


def test_each_case_holds_on_a_fold_of_its_own(sample):
    """The search takes each change back to try the next, which must leave no trace."""
    for case in sample:
        again = case_of(case.scenario)
        assert (again.pattern, again.nodes) == (case.pattern, case.nodes)


def test_a_seed_gives_the_same_cases(sample):
    assert first(3) == sample[:3]


def test_cases_are_for_the_configured_profile():
    profile = Profile("packer", disabled_filters=("NodeResourcesFit", "InterPodAffinity"))
    found = first(5, config=Config(scheduler=SchedulerConfig((profile,))))
    assert {case.scenario.objects[case.scenario.pod]["spec"]["schedulerName"] for case in found} == {"packer"}
    assert not {case.pattern.plugin for case in found} & set(profile.disabled_filters)
