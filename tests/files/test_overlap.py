"""Files of the same cluster, in any company, tell one story."""

import itertools
import json

import pytest

from pipeline.errors import UserError
from pipeline.sources.files import read_files
from streams.timestamps import SECOND, format_time, parse_time
from tests.support.command import RECORDINGS
from tests.support.files import (
    SMALL_CASES,
    body,
    content,
    expected_warnings,
    findings,
    folded,
    read,
    recorded_lines,
    warnings,
)

pytestmark = pytest.mark.slow

NAMES = ("watch.jsonl.gz", "audit.log.gz", "dump.yaml.gz", "scheduler.log.gz")
MISS, QUIET = "miss-blocker-deleted", "quiet-node-joins-not-ready"
THE_MISS = [("requeue-miss", "default/web")]


def assert_right(case, names, events):
    required, allowed = expected_warnings(case)
    suffices = json.loads((RECORDINGS / case / "expected.json").read_text())["audit_log_suffices"]
    found = warnings(events)
    assert len(found) == len(set(found)), names
    assert set(found) <= allowed, names
    if NAMES[0] in names or (NAMES[1] in names and suffices):
        assert required <= set(found), names


@pytest.mark.parametrize("case", SMALL_CASES)
def test_any_set_of_a_cases_files(case):
    for size in range(1, 5):
        for names in itertools.combinations(NAMES, size):
            assert_right(case, names, read(*(RECORDINGS / case / name for name in names), log_year=2026))


@pytest.mark.parametrize("case", SMALL_CASES)
def test_files_added_to_a_history_one_by_one(case):
    for names in (NAMES, NAMES[::-1]):
        history, epochs = [], []
        for count, name in enumerate(names, 1):
            files = read_files([RECORDINGS / case / name])
            history = list(files.after(history, epochs))
            epochs += files.epochs
            assert_right(case, names[:count], history)
        assert list(read_files([RECORDINGS / case]).after(history, epochs)) == history


@pytest.mark.parametrize("skew", [-1.5, -0.02, 0.02, 1.5])
def test_clocks_that_differ(save, skew):
    for case in (MISS, QUIET, "quiet-room-for-one", "bound-against-constraints", "quiet-room-held-for-nominee"):
        lines = recorded_lines(case, "watch.jsonl")
        for line in lines:
            line["time"] = format_time(parse_time(line["time"]) + round(skew * SECOND))
        assert_right(case, NAMES[:2], read(save(lines), RECORDINGS / case / NAMES[1]))


def test_the_order_of_the_names_does_not_matter():
    paths = [RECORDINGS / MISS / name for name in NAMES]
    assert read(*paths) == read(*paths[::-1], paths[0]) == read(RECORDINGS / MISS)


def test_a_copy_in_another_form_adds_nothing(save):
    for name in ("watch.jsonl", "audit.log"):
        original = RECORDINGS / MISS / f"{name}.gz"
        assert content(read(original, save(recorded_lines(MISS, name)))) == content(read(original))


def test_the_audit_log_tells_who_did_it():
    (found,) = findings(read(*(RECORDINGS / MISS / name for name in NAMES[:2])))
    assert "was deleted from n1 (by admin)" in " ".join(item.text for item in found.evidence)


def test_the_audit_log_sees_while_the_watch_is_blind():
    events = read(*(RECORDINGS / "quiet-pod-watch-blind" / name for name in NAMES[:2]))
    assert not [event for event in events if event.type == "GAP" and event.kind == "Pod"]


def test_a_log_that_outlasts_the_recording_fires_no_deadline(save):
    case = "miss-node-joins-not-ready"
    lines = recorded_lines(case, "watch.jsonl")
    early = [line for line in lines if parse_time(line["time"]) < parse_time(lines[0]["time"]) + 12 * SECOND]
    events = read(save(early), RECORDINGS / case / "scheduler.log.gz")
    assert not warnings(events)
    assert "ended" in {body(event)["reason"] for event in events if event.type == "GAP"}


def test_two_clusters_are_refused():
    with pytest.raises(UserError, match="two clusters"):
        read(RECORDINGS / MISS / NAMES[0], RECORDINGS / QUIET / NAMES[0])


def dump_at(case, time):
    objects = {}
    for line in recorded_lines(case, "watch.jsonl"):
        if line["type"] in ("ADDED", "MODIFIED", "DELETED") and parse_time(line["time"]) <= time:
            objects[line["object"]["metadata"]["uid"]] = None if line["type"] == "DELETED" else line["object"]
    kept = [value for value in objects.values() if value]
    return json.dumps({"kind": "List", "items": kept})


def log_from(case, time):
    return [entry for entry in recorded_lines(case, "audit.log") if parse_time(entry["stageTimestamp"]) > time]


def test_a_dump_supplies_the_starting_state(save):
    start = parse_time("2026-12-25T05:48:01Z")
    log = save(log_from(MISS, start))
    assert not warnings(read(log))
    (found,) = findings(read(log, save(dump_at(MISS, start))))
    assert (found.severity, found.cause) == ("warning", "Pod/default/guard")
    assert found.resolved_at
    # A later dump lacks the blocker, so all is known only from its deletion on.
    (found,) = findings(read(log, save(dump_at(MISS, start + 200 * SECOND))))
    assert (found.severity, found.cause, found.since[11:19]) == ("warning", None, "05:48:04")


def test_a_log_may_begin_with_the_binding_of_a_dumps_pod(save):
    entries = recorded_lines(QUIET, "audit.log")
    binding = next(n for n, entry in enumerate(entries) if entry["objectRef"].get("subresource") == "binding")
    dump = dump_at(QUIET, parse_time(entries[binding]["requestReceivedTimestamp"]))
    events = read(save(entries[binding:]), save(dump))
    assert "nodeName" not in dump
    assert (warnings(events), folded(events).unbound_pods()) == ([], [])


def test_a_dump_from_the_end_of_the_log_supplies_it_too():
    case = RECORDINGS / "miss-before-recording-began"
    assert warnings(read(case / "audit.log.gz", case / "dump.yaml.gz")) == THE_MISS


def test_a_dump_from_long_before_the_log_proves_nothing(save):
    start = parse_time("2026-12-25T05:48:10Z")
    assert not warnings(read(save(log_from(MISS, start + 100 * SECOND)[:-30]), save(dump_at(MISS, start)), at=start))


@pytest.mark.parametrize("case", [case for case in SMALL_CASES if "watch-blind" not in case])
def test_no_dump_misleads_a_log_that_starts_in_mid_life(save, case):
    lines = recorded_lines(case, "watch.jsonl")
    first, last = parse_time(lines[0]["time"]), parse_time(lines[-1]["time"])
    pods = folded(read(save(lines))).cluster.pods.keys()
    for start in (first + 3 * SECOND, first + 9 * SECOND):
        log = save(log_from(case, start))
        for taken in (start, (start + last) // 2, last):
            events = read(log, save(dump_at(case, taken)))
            assert set(warnings(events)) <= expected_warnings(case)[1], (start - first, taken - first)
            assert folded(events).cluster.pods.keys() == pods


@pytest.mark.parametrize("case", [MISS, QUIET, "quiet-room-for-one", "quiet-room-held-for-nominee"])
def test_a_recording_in_two_files(save, case):
    lines = recorded_lines(case, "watch.jsonl")
    for cut in range(15, 35, 4):
        head, tail = save(lines[:cut]), save(lines[cut:])
        assert_right(case, NAMES[:1], read(head, tail))
        assert not warnings(read(tail))
        assert "LIST_END" not in {event.type for event in read(tail)}


def test_rotated_files_imported_one_by_one(save):
    entries = recorded_lines(MISS, "audit.log")
    first = read_files([save(entries[:16])])
    events = list(read_files([save(entries[16:])]).after(list(first), first.epochs))
    assert findings(events) == findings(read(save(entries)))
