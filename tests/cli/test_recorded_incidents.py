"""Recordings of real control planes, each with the findings that it must give and no others."""

import json

import pytest

from streams.timestamps import SECOND, parse_time
from tests.support.command import RECORDINGS
from tests.support.history import audited_findings

INCIDENTS = sorted(path for path in RECORDINGS.iterdir() if path.is_dir())


@pytest.mark.parametrize("incident", INCIDENTS, ids=lambda path: path.name)
def test_a_watch_recording_gives_exactly_its_findings(incident, tmp_path):
    printed = audited_findings(incident / "watch.jsonl.gz", tmp_path)
    found = {(each["kind"], each["pod"]): each for each in printed if each["severity"] != "info"}
    assert len(found) == sum(each["severity"] != "info" for each in printed)
    for wanted in json.loads((incident / "expected.json").read_text())["findings"]:
        finding = found.pop((wanted["kind"], wanted.get("pod")), None)
        if wanted.pop("optional", False) and finding is None:
            continue
        assert all(finding[field] for field in ("id", "summary", "advice", "evidence"))
        for field, value in wanted.items():
            if field in ("since", "resolved_at") and value:
                assert abs(parse_time(finding[field]) - parse_time(value)) <= 3 * SECOND
            else:
                assert finding[field] == value
    assert not found
