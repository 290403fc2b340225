import pytest
from msgspec.structs import replace

from pipeline.output.finding_text import print_overview
from streams.findings import Finding

TIME = "2026-03-01T12:00:00Z"
STALLED = Finding(
    id="1",
    kind="stalled-workload",
    severity="info",
    cluster="default",
    workload="Job/batch/etl",
    reason="pending",
    since=TIME,
    detected_at=TIME,
    summary="",
    advice="",
)
MISS = replace(STALLED, id="2", kind="requeue-miss", severity="warning", pod="shop/web", reason=None, cause="Node/n1")


@pytest.fixture
def lines(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")

    def printed(*findings):
        print_overview(findings)
        return capsys.readouterr().out.splitlines()

    return printed


def test_the_cause_of_a_stalled_workload_is_what_it_waits_for(lines):
    _, known, older = lines(replace(STALLED, wait_cause="capacity"), STALLED)
    assert (known.split()[-1], older.split()[-1]) == ("capacity", "open")


def test_many_info_findings_do_not_bury_a_warning(lines):
    _, warning, _, tally, _ = lines(*[STALLED] * 41, MISS)
    assert "shop/web" in warning
    assert tally == "42 findings: 1 warning, 41 info (41 stalled-workload)."


def test_info_findings_alone_are_all_listed(lines):
    assert len(lines(*[STALLED] * 41)) == 42
