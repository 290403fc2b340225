"""The registry of kinds against what is written by hand, and what holds of a kind that an old source never watched."""

import re
from pathlib import Path

import pytest
import yaml

from pipeline.output.finding_text import describe_coverage
from pipeline.runtime.metrics import read_watches
from streams import events
from streams.events import Event, Gap, with_payload
from streams.processor import Processor
from streams.registry import REQUIRED_KINDS, WATCHED_KINDS
from streams.verdicts import UNWATCHED

ROOT = Path(__file__).parents[2]
OPTIONAL = sorted(WATCHED_KINDS.keys() - REQUIRED_KINDS)
ONE = OPTIONAL[0]


def test_the_role_grants_exactly_the_watched_kinds():
    role = next(yaml.safe_load_all((ROOT / "deploy/rbac/roles.yaml").read_text()))
    rules = [rule for rule in role["rules"] if rule["verbs"] == ["list", "watch"]]
    granted = {(group, plural) for rule in rules for group in rule["apiGroups"] for plural in rule["resources"]}
    assert granted == {(kind.group, kind.plural) for kind in WATCHED_KINDS.values()}


def test_the_documented_audit_policy_logs_every_watched_kind():
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/inputs.md").read_text(), re.DOTALL)
    policy = next(yaml.safe_load(block) for block in blocks if "kind: Policy" in block)
    logged = [each for rule in policy["rules"] if rule["level"] == "RequestResponse" for each in rule["resources"]]
    left_out = [
        name
        for name, kind in WATCHED_KINDS.items()
        if not any(
            each["group"] == kind.group and kind.plural in each.get("resources", [kind.plural]) for each in logged
        )
    ]
    assert left_out == []


def test_no_two_records_have_one_name():
    records = {kind.record for kind in WATCHED_KINDS.values() if kind.record}
    assert len({record.__name__ for record in records}) == len(records)


def test_the_required_kinds_are_those_of_the_first_release():
    """Marks of every kind in its stores stand for these, so the list can never grow."""
    assert len(REQUIRED_KINDS) == 16


def listed(kind):
    return [Event(1, events.LIST_BEGIN, kind), Event(1, events.LIST_END, kind)]


def gap(kind, reason="disconnected"):
    return with_payload(1, events.GAP, Gap(reason, lost=True), kind)


def folded(marks):
    processor = Processor("test")
    for mark in marks:
        processor.apply(mark)
    return processor


RESUMED = Event(1, events.RESUMED, "*")
RESTART = gap("*", events.STARTING)
NEVER_SHOWN = {
    "a list of every kind": listed("*"),
    "a log that begins in mid-life": [Event(1, events.PARTIAL, "*")],
    "a gap that ends": [*listed("*"), gap("*"), RESUMED, *listed("*")],
    "an old role": [RESTART, *listed("*"), gap(ONE, "forbidden")],
    "an old watcher after a new one": [*listed(ONE), RESTART, *listed("*"), gap("*"), RESUMED, *listed("*")],
}


@pytest.mark.parametrize("marks", NEVER_SHOWN.values(), ids=NEVER_SHOWN)
def test_a_kind_that_was_never_shown_is_blind_and_no_fault(marks):
    processor = folded(marks)
    assert [kind for kind in WATCHED_KINDS if processor.cluster.watches.why_blind(kind)] == [
        kind for kind in WATCHED_KINDS if kind in OPTIONAL
    ]
    coverage = processor.coverage()
    assert (coverage.blind, sorted(coverage.unwatched)) == ({}, OPTIONAL)
    assert ONE not in describe_coverage(coverage)


def test_once_shown_it_is_lost_and_regained_like_any_other():
    marks = [*listed("*"), *listed(ONE), gap("*")]
    assert ONE in folded(marks).coverage().blind
    assert folded([*marks, RESUMED]).cluster.watches.why_blind(ONE) is None


def test_it_has_no_health_to_report():
    health = {labels[1]: value for _, labels, value in read_watches("test", {ONE: UNWATCHED, "Pod": "forbidden"})}
    assert ONE not in health
    assert (health["Pod"], health["Node"]) == (False, True)
