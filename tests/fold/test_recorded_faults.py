"""The recorded faults give their findings from an audit log too, and across snapshots."""

import json

import pytest

from pipeline.export.judge import findings_of
from pipeline.sources.files import read_files
from streams.processor import Processor
from tests.support.command import RECORDINGS

CASES = [path.parent for path in sorted(RECORDINGS.glob("fault-*/audit.log.gz"))]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)


@each_case
def test_an_audit_log_gives_the_finding(case):
    (wanted,) = json.loads((case / "expected.json").read_text())["findings"]
    (found,) = [each for each in findings_of("test", read_files([case / "audit.log.gz"])) if each.severity != "info"]
    assert {field: getattr(found, field) for field in wanted} == wanted


@each_case
def test_snapshots_change_nothing(case):
    events = list(read_files([case / "watch.jsonl.gz"]))
    processor, found = Processor("test"), {}
    for position, event in enumerate(events):
        processor.apply(event)
        found |= {each.id: each for each in processor.take_findings()}
        if position % 3 == 0:
            processor = Processor.restore(processor.snapshot())
    assert found
    assert list(found.values()) == findings_of("test", events)
