"""Input that would take minutes or gigabytes is refused early."""

import json
import sys

import pytest

from pipeline.cli import main
from pipeline.errors import UserError
from pipeline.sources.objects import MAX_ENTRIES
from tests.support.files import at, json_lines, obj, read

POD = obj("Pod", "p")
REQUEST = {"verb": "patch", "stage": "ResponseComplete", "stageTimestamp": at(0), "objectRef": {"resource": "pods"}}
FIRST_LINES = {
    "recording": json_lines([{"time": at(0), "type": "ADDED", "object": POD}]),
    "kubectl watch": json_lines([{"type": "ADDED", "object": POD}]),
    "audit log": json_lines([REQUEST]),
    "dump": json.dumps(POD, indent=1) + "\n",
    "YAML dump": "kind: Pod\nmetadata: {name: p}\n---\n",
    "incident": json_lines([{"format": "schedaudit-incident", "version": 1, "cluster": "a"}]),
    "scheduler log": 'I0301 12:00:02.000000 1 schedule_one.go:7] "Attempting to schedule pod" pod="a/p"\n',
}


@pytest.mark.parametrize("source", FIRST_LINES)
def test_endless_bad_lines(save, source):
    with pytest.raises(UserError, match=r"unreadable lines|no log lines"):
        read(save(FIRST_LINES[source] + "x\n" * 300_000))


def crowded(value):
    return json.dumps(value).replace('"MANY"', "[" + "{}," * (MAX_ENTRIES + 9) + "{}]") + "\n"


MANY = POD | {"spec": {"containers": "MANY"}}
CROWDED = {
    "dump": lambda: crowded(MANY),
    "recording": lambda: FIRST_LINES["recording"] + crowded({"time": at(1), "type": "ADDED", "object": MANY}),
    "audit log": lambda: FIRST_LINES["audit log"] + crowded(REQUEST | {"requestObject": MANY}),
    "YAML": lambda: "kind: Pod\nspec:\n  containers:\n" + "  - 1\n" * (MAX_ENTRIES + 9),
}


@pytest.mark.parametrize("source", CROWDED)
def test_an_object_with_too_many_entries(save, source):
    with pytest.raises(UserError, match="more than 250,000 entries"):
        read(save(CROWDED[source]()))


def test_commas_in_text_are_no_entries(save):
    assert [event.name for event in read(save([POD | {"csv": '1,",' * MAX_ENTRIES}])) if event.name] == ["p"]


def test_running_out_of_memory_is_exit_2_with_one_line(monkeypatch, capsys):
    monkeypatch.setattr(main, "_run", lambda arguments: bytes(sys.maxsize // 2))
    monkeypatch.setattr(main.gc, "set_threshold", lambda *thresholds: None)
    monkeypatch.setattr(main.logging.Logger, "setLevel", lambda logger, level: None)
    assert main.main() == 2
    assert [line[:25] for line in capsys.readouterr().err.splitlines()] == ["schedaudit: out of memory"]
