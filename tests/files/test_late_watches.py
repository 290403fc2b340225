"""A recording in which one kind's watch is behind gives the findings of one in which none is."""

import gzip
import json
import random

import pytest

from pipeline.export.judge import findings_of
from pipeline.sources.files import read_files
from streams.events import GAP, OBJECT_TYPES
from streams.timestamps import SECOND, format_time, parse_time
from tests.support.command import RECORDINGS

QUIET = sorted(path.name for path in RECORDINGS.glob("*quiet-*"))
SEED = 26


def lines_of(case):
    return [
        json.loads(line) for line in gzip.decompress((RECORDINGS / case / "watch.jsonl.gz").read_bytes()).splitlines()
    ]


def kind_of(line):
    return line.get("kind") or line["object"].get("kind")


def delayed(lines, kind, seconds):
    """The first list is on time. The recording ends as before, unless that would leave no late change to go by."""
    start, end = parse_time(lines[0]["time"]), parse_time(lines[-1]["time"])
    timed, first_late = [], None
    for line in lines:
        time = parse_time(line["time"])
        if kind_of(line) == kind and (first_late or line["type"] != "ADDED" or time > start + SECOND):
            time += round(seconds * SECOND)
            first_late = first_late or time
        timed.append((time, line))
    end = max(end, first_late or 0)
    return [line | {"time": format_time(time)} for time, line in sorted(timed, key=lambda pair: pair[0]) if time <= end]


@pytest.fixture
def events_of(tmp_path):
    def read(lines):
        (tmp_path / "watch.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        return list(read_files([tmp_path / "watch.jsonl"]))

    return read


def warnings_in(events):
    return [finding for finding in findings_of("test", events) if finding.severity != "info"]


@pytest.mark.parametrize("case", QUIET)
def test_delaying_any_one_kind_of_a_quiet_recording_adds_no_warning(case, events_of):
    lines, rng = lines_of(case), random.Random(f"{SEED} {case}")
    for kind in sorted({kind_of(line) for line in lines if line["type"] in ("MODIFIED", "DELETED")}):
        for seconds in (rng.uniform(1, 15), rng.uniform(15, 60)):
            assert warnings_in(events_of(delayed(lines, kind, seconds))) == [], (kind, seconds)


@pytest.mark.parametrize("kind", ["Pod", "Node", "Lease"])
def test_a_true_miss_is_still_found_at_its_own_time(kind, events_of):
    lines = lines_of("miss-blocker-deleted")
    (on_time,), (late,) = warnings_in(events_of(lines)), warnings_in(events_of(delayed(lines, kind, 30)))
    assert late.id == on_time.id
    assert abs(parse_time(late.detected_at) - parse_time(on_time.detected_at)) < 3 * SECOND


def test_a_watch_that_ends_behind_is_blind_for_as_long(events_of, caplog):
    lines = delayed(lines_of("miss-blocker-deleted"), "Lease", 30)
    (gap,) = [event for event in events_of(lines) if event.type == GAP]
    assert (gap.kind, round((parse_time(lines[-1]["time"]) - gap.time) / SECOND)) in {
        ("Lease", 30 + n) for n in range(3)
    }
    assert "Lease lines came up to 30 s late" in caplog.text


@pytest.mark.parametrize("kind", ["Event", "Lease"])
@pytest.mark.parametrize("shift", [-150, 10**6])
def test_versions_from_an_etcd_of_their_own_move_no_line(kind, shift, events_of):
    def times(lines):
        return [(event.kind, event.name, event.time) for event in events_of(lines) if event.type in OBJECT_TYPES]

    lines, apart = lines_of("quiet-waiting-for-volume"), lines_of("quiet-waiting-for-volume")
    for line in apart:
        if kind_of(line) == kind:
            metadata = line["object"]["metadata"]
            metadata["resourceVersion"] = str(int(metadata["resourceVersion"]) + shift)
    assert times(apart) == times(lines)
