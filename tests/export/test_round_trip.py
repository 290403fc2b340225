"""What `export -f` writes, `audit` reads into an empty store."""

import gzip
import json
import re
from pathlib import Path

import msgspec
import pytest

from pipeline.export import scope
from pipeline.export.anonymize import anonymized
from pipeline.export.incident import extract
from pipeline.export.judge import findings_of, substance
from tests.support.command import RECORDINGS, schedaudit, schedaudit_json
from tests.support.history import audited_findings

CASE_OF_KIND = {
    "requeue-miss": "miss-blocker-deleted",
    "stale-policy": "policy-deleted-labels-remain",
    "policy-bypass": "policy-bypassed-extender-down",
    "bad-placement": "bound-against-constraints",
    "label-keys": "label-keys-dropped",
    "scheduler-down": "scheduler-down",
    "stale-cache": "fault-ghost-pods-hold-room",
    "admission-miss": "kueue-limit-range-deleted",
    "never-tried": "fault-pods-never-tried",
}
WITH_FINDINGS = [
    path.parent.name
    for path in sorted(RECORDINGS.glob("*/expected.json"))
    if json.loads(path.read_text())["findings"] and not path.parent.name.startswith("busy")
]
FIRST_RELEASE = Path(__file__).with_name("incident-version-1.jsonl.gz")


def warning_of(history, kind):
    return history.findings(kinds=[kind], severity="warning")[0]


def exported_and_audited(history, finding, folder, *flags):
    file = folder / "incident.jsonl.gz"
    done = schedaudit("export", finding.id[:8], "--store", history.store, "-f", file, *flags)
    assert done.stdout == ""
    (promised,) = re.findall(r"gives finding (\w+)", done.stderr)
    found = audited_findings(file, folder / "empty")
    return next(each for each in found if each["id"] == promised), gzip.decompress(file.read_bytes()).decode()


@pytest.mark.parametrize("kind", CASE_OF_KIND)
def test_the_same_finding_comes_out_word_for_word(kind, recorded, tmp_path):
    history = recorded(CASE_OF_KIND[kind])
    finding = warning_of(history, kind)
    again, _ = exported_and_audited(history, finding, tmp_path)
    assert again == json.loads(msgspec.json.encode(finding))


@pytest.mark.parametrize("kind", CASE_OF_KIND)
def test_the_same_finding_comes_out_under_other_names(kind, recorded, tmp_path):
    history = recorded(CASE_OF_KIND[kind])
    finding = warning_of(history, kind)
    again, text = exported_and_audited(history, finding, tmp_path, "--anonymize")
    for field in ("kind", "severity", "reason", "since", "detected_at", "resolved_at"):
        assert again[field] == getattr(finding, field)
    assert len(again["evidence"]) == len(finding.evidence)
    for field in ("pod", "node", "policy", "cause"):
        name = (getattr(finding, field) or "").rpartition("/")[2]
        assert ("anon-" in (again[field] or "")) == bool(name)
        assert not (name and re.search(rf"\b{re.escape(name)}\b", text))
    assert again["cluster"] == "anonymous"
    assert finding.id not in text
    assert (finding.pod_uid or finding.id) not in text


@pytest.mark.parametrize("files", [("watch.jsonl.gz", "scheduler.log.gz"), ("audit.log.gz",)], ids=["watch", "audit"])
@pytest.mark.slow
def test_every_recorded_finding_survives_in_a_narrow_scope(files, recorded, monkeypatch):
    monkeypatch.setattr(scope, "SMALL_NODES", -1)
    exported = 0
    names = [name for name in WITH_FINDINGS if (RECORDINGS / name / files[0]).exists()]
    for name in names:
        history = recorded(name, tuple(file for file in files if (RECORDINGS / name / file).exists()))
        for finding in history.findings():
            incident = extract(history, finding)
            assert (incident.finding.id, substance(incident.finding)) == (finding.id, substance(finding))
            assert anonymized(incident).finding.kind == finding.kind
            exported += 1
    assert exported >= len(names)


def test_a_busy_clusters_churn_is_left_out(recorded, tmp_path):
    history = recorded("busy-cluster-one-miss", ("watch.jsonl.gz",))
    finding = warning_of(history, "requeue-miss")
    incident = extract(history, finding)
    assert findings_of(finding.cluster, incident.events) == [finding]
    assert len({event.name for event in incident.events if event.kind == "Node" and event.name}) <= 3
    exported_and_audited(history, finding, tmp_path)
    assert (tmp_path / "incident.jsonl.gz").stat().st_size < 30_000


def test_the_same_finding_gives_the_same_bytes(recorded, tmp_path):
    history = recorded("miss-namespace-labelled")
    arguments = ("export", warning_of(history, "requeue-miss").id, "--store", history.store, "--anonymize", "-f")
    for seed in "12":
        schedaudit(*arguments, tmp_path / seed, env={"PYTHONHASHSEED": seed})
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_reads_an_incident_of_the_first_release(tmp_path):
    """Never write this file again: people keep such files in their bug reports."""
    (miss,) = schedaudit_json("audit", FIRST_RELEASE, "--store", tmp_path)
    assert (miss["id"], miss["kind"], miss["cluster"]) == ("779cde90ea4e34a2", "requeue-miss", "first-release")
    assert (miss["pod"], miss["node"], miss["cause"]) == ("default/web", "n1", "Pod/default/guard")
    assert miss["since"] == "2026-12-25T05:48:04.495547Z"
    assert miss["resolved_at"] == "2026-12-25T05:53:27.891150Z"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["{id}"], "say what to write"),
        (["no-such-id", "-f", "{tmp}/file"], "no finding has an id"),
        (["{id}", "-f", "{tmp}/missing/file"], "in a folder that exists"),
        (["{id}", "-f", "-"], "needs a regular file"),
        (["{id}", "-f", "{tmp}"], "needs a regular file"),
        (["{id}", "-f", "{store}/history.duckdb"], "outside the store"),
    ],
)
def test_bad_usage_gets_one_line_and_writes_nothing(arguments, cause, recorded, tmp_path):
    history = recorded("miss-blocker-deleted")
    values = {"id": warning_of(history, "requeue-miss").id, "tmp": tmp_path, "store": history.store}
    done = schedaudit("export", *(each.format(**values) for each in arguments), "--store", history.store, status=2)
    (line,) = done.stderr.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())
