"""Lines that are out of order, misdated or missing."""

import random
from datetime import datetime, timedelta

import pytest

from pipeline.sources.files.formats.incident import IncidentHeader, write_incident
from tests.support.files import at, content, json_lines, obj, read, recorded, recorded_lines, story, warnings

CASE = "miss-blocker-deleted"
MISS = [("requeue-miss", "default/web")]
LINES = {name: recorded_lines(CASE, name) for name in ("watch.jsonl", "audit.log")}
WATCH = LINES["watch.jsonl"]
_STAMPS = ("time", "stageTimestamp", "requestReceivedTimestamp")


def shifted(line, seconds):
    moved = {name: datetime.fromisoformat(line[name]) + timedelta(seconds=seconds) for name in _STAMPS if name in line}
    return line | {name: moment.isoformat() for name, moment in moved.items()}


ORDERS = {
    "the newer half first": WATCH[22:] + WATCH[:22],
    "newest first": WATCH[::-1],
    "two parts swapped": WATCH[:15] + WATCH[120:180] + WATCH[15:120] + WATCH[180:],
    "shuffled": random.Random(1).sample(WATCH, len(WATCH)),
    "one line too late": WATCH[:20] + WATCH[21:150] + WATCH[20:21] + WATCH[150:],
}


@pytest.mark.parametrize("order", ORDERS)
def test_a_recording_in_any_order(save, caplog, order):
    assert content(read(save(ORDERS[order]))) == content(read(save(WATCH)))
    assert ["sorted by time" in text for text in caplog.messages] == [True]


YEAR = 365 * 86400


@pytest.mark.parametrize("name", LINES)
@pytest.mark.parametrize(
    ("place", "count", "shift"),
    [(17, 1, YEAR), (17, 1, -YEAR), (30, 8, 3600), (0, 1, -YEAR), (0, 1, YEAR), (-1, 1, YEAR)],
)
def test_a_wrong_time_is_named_and_costs_nothing(save, caplog, name, place, count, shift):
    lines = list(LINES[name])
    place %= len(lines)
    lines[place : place + count] = [shifted(line, shift) for line in lines[place : place + count]]
    path = save(lines)
    assert warnings(read(path)) == MISS
    assert [text.startswith(f"warning: {path}:{place + 1}: the time") for text in caplog.messages] == [True]


@pytest.mark.parametrize("shift", [120, -120])
def test_a_time_that_is_wrong_but_within_the_recording(save, caplog, shift):
    events = read(save([*WATCH[:100], shifted(WATCH[100], shift), *WATCH[101:]]))
    assert [event.resource_version for event in events] == [event.resource_version for event in read(save(WATCH))]
    assert ":101: the time" in caplog.text


def test_a_wrong_time_in_an_incident_file(save, tmp_path, caplog):
    events = read(save(WATCH))
    events[-100].time += YEAR * 10**6
    write_incident(tmp_path / "incident", IncidentHeader("default"), events)
    assert warnings(read(tmp_path / "incident")) == MISS
    assert "does not suit" in caplog.text


@pytest.mark.parametrize("name", LINES)
@pytest.mark.parametrize("missing", [15, 90])
def test_a_hole_is_a_gap_and_no_outage(save, caplog, name, missing):
    events = read(save(LINES[name][:60] + LINES[name][60 + missing :]))
    assert warnings(events) == MISS
    assert [line.split(maxsplit=1)[1].split()[0] for line in story(events, "Pod") if "GAP" in line] == ["GAP"]
    assert "no line shows" in caplog.text


def test_a_hole_in_one_file_is_as_between_two(save):
    first, second = LINES["audit.log"][:60], LINES["audit.log"][150:]
    assert content(read(save(first + second))) == content(read(save(first), save(second)))


def test_another_servers_log_fills_a_hole(save, caplog):
    lines = LINES["audit.log"]
    assert content(read(save(lines[:60] + lines[150:]), save(lines[60:150]))) == content(read(save(lines)))
    assert not caplog.text


@pytest.mark.parametrize("name", LINES)
def test_an_outage_with_no_line_in_it_is_no_hole(save, caplog, name):
    lines = recorded_lines("scheduler-down", name)
    only_leases = [line for place, line in enumerate(lines) if place < 12 or "holderIdentity" in str(line)]
    assert ("scheduler-down", "") in warnings(read(save(only_leases)))
    assert "no line shows" not in caplog.text


@pytest.mark.parametrize(("pace", "gaps"), [(5, ["95 GAP * lost"]), (50, [])])
def test_without_leases_only_a_steady_log_has_holes(save, pace, gaps):
    seconds = [*range(0, 100, pace), 400]
    lines = [{"time": at(n), "type": "MODIFIED" if n else "ADDED", "object": obj("Pod", "a", n + 1)} for n in seconds]
    assert [line for line in story(read(save(lines)), "Pod") if "GAP" in line] == gaps


def test_a_second_recording_in_the_same_file_lists_again(save):
    second = [shifted(line, 7200) for line in WATCH[:12]]
    events = read(save(WATCH + second))
    assert [line.split()[1] for line in story(events, "Namespace") if "LISTED" not in line] == [
        *("LIST_BEGIN", "LIST_END", "GAP", "LIST_BEGIN", "LIST_END")
    ]


@pytest.mark.parametrize("name", LINES)
@pytest.mark.parametrize("count", [4, 600_000])
def test_logrotates_leading_nuls(save, caplog, name, count):
    assert content(read(save(bytes(count) + recorded(CASE, name)))) == content(read(save(LINES[name])))
    assert not caplog.text


def test_a_cut_first_line_is_reported(save, caplog):
    read(save(json_lines(LINES["audit.log"])[40:]))
    assert "the first line is cut off" in caplog.text
