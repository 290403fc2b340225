"""`replay` in the terminal, and `replay --recheck`."""

import csv
import hashlib

import pytest

from pipeline.replay.recheck import recheck
from pipeline.replay.terminal import print_timeline
from pipeline.store.write.retention import parse_retention
from streams.settings import Config
from streams.timestamps import SECOND, parse_time
from tests.support.command import RECORDINGS, schedaudit, schedaudit_json
from tests.support.replays import MARKUP, SIX_KINDS, audit_recording, last_warning, timeline_of

pytestmark = pytest.mark.slow

MISS = "miss-blocker-deleted"


def replay(history, *arguments, **options):
    return schedaudit("replay", *arguments, "--store", history.store, env={"COLUMNS": "2000"}, **options)


@pytest.mark.parametrize("kind", SIX_KINDS)
def test_each_kind_of_finding_is_told(history, kind):
    cluster, telling = SIX_KINDS[kind]
    finding = last_warning(history, cluster)
    lines = replay(history, finding.id[:6]).stdout.splitlines()
    assert lines[:3] == [f"{finding.severity} {kind} {finding.id}", finding.summary, finding.advice]
    assert any(telling in line for line in lines[3:])
    assert f"{finding.detected_at[11:23]}  finding    schedaudit reported this finding" in lines
    assert lines[-1].startswith("Left out: ")


def test_json_and_csv_hold_the_same_entries_as_the_text(history):
    arguments = ("default/web", "--cluster", MISS)
    entries = schedaudit_json("replay", *arguments, "--store", history.store)["entries"]
    told = [
        line[25:].removesuffix("  ← the cause")
        for line in replay(history, *arguments).stdout.splitlines()
        if line[:1] == "0"
    ]
    rows = csv.DictReader(replay(history, "web", "-n", "default", "--cluster", MISS, "-o", "csv").stdout.splitlines())
    assert [entry["text"] for entry in entries] == told == [row["text"] for row in rows]
    assert len(told) > 10


def test_a_node_and_a_window(history):
    finding = last_warning(history, MISS)
    assert "default/web fits n1" in replay(history, "--node", "n1", "--cluster", MISS).stdout
    window = replay(history, "--cluster", MISS, "--since", finding.since, "--until", finding.detected_at).stdout
    assert "Pod default/guard was deleted from n1  ← the cause" in window
    assert finding.summary in window
    assert "Bound" not in window


def test_speed_keeps_the_pauses_in_proportion(history, capsys):
    timeline, pauses = timeline_of(history, MISS, "default/web"), []
    print_timeline(timeline, speed=50, sleep=pauses.append)
    played = capsys.readouterr().out
    length = parse_time(timeline.entries[-1].time) - parse_time(timeline.entries[0].time)
    assert sum(pauses) == pytest.approx(length / SECOND / 50)
    print_timeline(timeline)
    assert played == capsys.readouterr().out


def test_cluster_text_cannot_act_on_the_terminal(history):
    printed = replay(history, "--cluster", "markup").stdout
    assert f"{MARKUP}\\x1b[2J" in printed
    assert not {"\x1b", "\u202e"} & set(printed)


def test_html_replaces_the_file_and_prints_nothing(history, tmp_path):
    page = tmp_path / "incident.html"
    page.write_text("x" * 1_000_000)
    assert replay(history, last_warning(history, MISS).id, "--html", page).stdout == ""
    assert page.read_text().startswith("<!doctype html>")
    assert page.stat().st_size < 100_000


REFUSALS = {
    "an unknown id": (["ffffffffff"], "no finding has an id"),
    "a bare name": (["web"], "neither a finding's id nor NAMESPACE/POD"),
    "an unknown pod": (["default/nobody", "--cluster", MISS], "has no pod default/nobody"),
    "an unknown node": (["--node", "n9", "--cluster", MISS], "has no node n9"),
    "no cluster": (["default/web"], "choose one with --cluster"),
    "two subjects": (["default/web", "--node", "n1"], "not both"),
    "a window outside": (["--cluster", MISS, "--until", "2001-01-01T00:00:00Z"], "has nothing in that window"),
    "no speed": (["default/web", "--speed", "0"], "--speed takes a number"),
    "grace alone": (["default/web", "--grace", "5s"], "add --recheck"),
    "a recheck of a pod": (["default/web", "--recheck"], "covers whole clusters"),
    "no such folder": (["default/web", "--cluster", MISS, "--html", "no-such-folder/page.html"], "No such file"),
}


@pytest.mark.parametrize(("arguments", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_bad_usage_gets_one_line(history, arguments, cause):
    (line,) = replay(history, *arguments, status=2).stderr.splitlines()
    assert cause in line


def test_a_recheck_with_the_same_settings_finds_no_difference(history):
    printed = replay(history, "--recheck").stdout
    assert f"appear: 0, change: 0, go: 0, stay the same: {len(history.findings())}." in printed


def test_a_recheck_with_another_grace_changes_nothing_in_the_store(history):
    def contents():
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in history.store.rglob("*") if path.is_file()}

    before, arguments = contents(), ("replay", "--recheck", "--cluster", MISS, "--store", history.store)
    (change,) = schedaudit_json(*arguments, "--grace", "1m")
    assert (change["change"], change["fields"]) == ("changes", ["detected_at"])
    assert parse_time(change["after"]["detected_at"]) - parse_time(change["before"]["detected_at"]) == 40 * SECOND
    assert schedaudit(*arguments, "--grace", "10m").stdout.splitlines()[1].split()[:2] == [
        "goes",
        change["before"]["id"],
    ]
    assert contents() == before


def test_a_recheck_overrides_the_grace_that_was_recorded(tmp_path):
    schedaudit("audit", RECORDINGS / MISS / "watch.jsonl.gz", "--grace", "10m", "--store", tmp_path)
    changes = schedaudit_json("replay", "--recheck", "--grace", "20s", "--store", tmp_path)
    assert [(each["change"], each["before"], each["after"]["kind"]) for each in changes] == [
        ("appears", None, "requeue-miss")
    ]


def test_a_recheck_after_retention_begins_at_the_cut(tmp_path):
    history = audit_recording(tmp_path, MISS, retention=parse_retention(["2m"]))
    result = recheck(history, [MISS], Config(), None, None, None)
    assert (result.unchanged, result.differences) == (1, ())
