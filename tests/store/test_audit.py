import csv
import gzip
import http.server
import io
import json
import resource
import threading

import pytest

from pipeline.errors import UserError
from pipeline.store.read.history import History
from pipeline.store.write.writer import ClusterWriter
from tests.support.command import RECORDINGS, schedaudit, schedaudit_json
from tests.support.history import Story, contents, node, pod, rows

MISS = RECORDINGS / "miss-blocker-deleted"
WATCH = MISS / "watch.jsonl.gz"
STALE = RECORDINGS / "policy-deleted-labels-remain" / "watch.jsonl.gz"
EXPECTED = json.loads((MISS / "expected.json").read_text())["findings"][0]


def warnings(findings):
    return [finding for finding in findings if finding["severity"] != "info"]


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """A store of two clusters, and the miss in the first."""
    store = tmp_path_factory.mktemp("store")
    (miss,) = warnings(schedaudit_json("audit", WATCH, "--store", store, "--cluster", "one"))
    schedaudit("audit", STALE, "--store", store, "--cluster", "two")
    return store, miss


def test_a_report_shows_a_warning_in_full_within_the_screen(store):
    done = schedaudit("audit", WATCH, "--store", store, "--fail-on", "warning", status=1, env={"COLUMNS": "80"})
    (miss,) = History(store).findings(severity="warning")
    assert (miss.kind, miss.pod, miss.cause) == (EXPECTED["kind"], EXPECTED["pod"], EXPECTED["cause"])
    unwrapped = "".join(done.stdout.split())
    for text in (miss.id, miss.summary, miss.advice, *(evidence.text for evidence in miss.evidence)):
        assert "".join(text.split()) in unwrapped
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert "Coverage at its end: " in done.stderr


def test_the_same_file_twice_changes_nothing(store):
    first = schedaudit_json("audit", WATCH, "--store", store)
    before = contents(store)
    assert schedaudit_json("audit", WATCH, "--store", store, "--fail-on", "critical") == first
    assert contents(store) == before


def test_more_files_fold_the_union_and_replace_the_findings(store, tmp_path):
    lines = gzip.decompress(WATCH.read_bytes()).splitlines(keepends=True)
    early = tmp_path / "early.jsonl"
    early.write_bytes(b"".join(lines[: len(lines) // 2]))
    (still_open,) = warnings(schedaudit_json("audit", early, "--store", store))
    assert still_open["resolved_at"] is None
    schedaudit("audit", WATCH, "--store", store)
    later = schedaudit_json("audit", MISS / "scheduler.log.gz", "--store", store)
    assert later == schedaudit_json("audit", WATCH, MISS / "scheduler.log.gz", "--store", tmp_path / "at-once")
    assert rows(store, "SELECT id, resolved_at IS NULL FROM findings WHERE severity != 'info'") == [
        (still_open["id"], False)
    ]


def test_the_store_remembers_settings_and_newer_flags_win(store):
    assert (
        warnings(schedaudit_json("audit", WATCH, "--store", store, "--grace", "1h", "--kubernetes-version", "1.33"))
        == []
    )
    assert warnings(schedaudit_json("audit", MISS / "scheduler.log.gz", "--store", store)) == []
    assert len(warnings(schedaudit_json("audit", WATCH, "--store", store, "--grace", "30s"))) == 1
    config = History(store).processor_at("default").config
    assert config.grace_seconds == 30
    assert "1.33" in config.kubernetes_version
    assert rows(store, "SELECT position FROM events WHERE object ->> 'grace_seconds' IS NOT NULL")[0] == (0,)


def refused(*arguments, **options):
    done = schedaudit(*arguments, status=2, **options)
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line


def test_a_failed_audit_leaves_the_store_as_it_was(store, tmp_path):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    (tmp_path / "notes.txt").write_text("Dear diary\n")
    assert "File too large" in refused("audit", WATCH, "--store", store / "deep", preexec_fn=little_room)
    assert not store.exists()
    schedaudit("audit", WATCH, "--store", store)
    before = contents(store)
    assert "notes.txt" in refused("audit", tmp_path / "notes.txt", "--store", store)
    assert "kube-system" in refused("audit", STALE, "--store", store)
    assert "File too large" in refused("audit", MISS / "scheduler.log.gz", "--store", store, preexec_fn=little_room)
    assert contents(store) == before


def test_a_live_clusters_name_is_refused_and_so_is_the_reverse(store):
    Story(node("n1")).write(store, "prod")
    with ClusterWriter.open(store, "prod"):
        assert "holds the lock" in refused("audit", WATCH, "--store", store, "--cluster", "prod")
        schedaudit("audit", WATCH, "--store", store)
    assert "is a live cluster's" in refused("audit", WATCH, "--store", store, "--cluster", "prod")
    with pytest.raises(UserError, match="holds audited files"):
        ClusterWriter.open(store, "default")


def test_retention_keeps_an_audits_findings_and_ends_its_imports(store):
    found = schedaudit_json("audit", WATCH, "--store", store, "--retention", "1m")
    assert len(warnings(found)) == 1
    assert schedaudit_json("findings", "--store", store) == found
    start, end = History(store).span("default")
    assert 60e6 <= end - start < 80e6
    assert "retention has dropped" in refused("audit", WATCH, "--store", store)


def test_filters_narrow_what_is_printed_and_what_fails_but_not_what_is_kept(store):
    assert schedaudit_json("audit", WATCH, "--store", store, "-n", "other", "--fail-on", "info") == []
    assert len(History(store).findings(severity="warning")) == 1


def test_audit_pages_only_when_asked(store):
    posts = []

    class Sink(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Sink) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}).start()
        try:
            sink = {"SCHEDAUDIT_WEBHOOK": f"http://127.0.0.1:{server.server_port}/"}
            (miss,) = warnings(schedaudit_json("audit", WATCH, "--store", store, env=sink))
            assert posts == []
            schedaudit("audit", WATCH, "--store", store, "--alert", env=sink)
        finally:
            server.shutdown()
    assert any(miss["id"] in post for post in posts)
    assert "--alert needs a sink" in refused("audit", WATCH, "--store", store, "--alert")


def test_findings_filters(audited):
    store, miss = audited

    def listed(*flags):
        return schedaudit_json("findings", "--store", store, "--severity", "warning", *flags)

    assert {finding["cluster"] for finding in listed()} == {"one", "two"}
    assert listed("--kind", "requeue-miss", "-n", "default") == [miss]
    assert listed("--cluster", "one", "--since", miss["resolved_at"]) == [miss]
    assert listed("--cluster", "one", "--until", "2020-01-01") == []
    assert listed("--cluster", "one", "--open") == []


def test_findings_takes_the_start_of_an_id(audited):
    store, miss = audited
    assert schedaudit_json("findings", miss["id"][:6], "--store", store) == miss
    shown = schedaudit("findings", miss["id"], "--store", store, "--fail-on", "warning", status=1).stdout
    assert "Evidence" in shown
    assert miss["evidence"][0]["text"][:40] in shown
    assert "no finding has an id" in refused("findings", "zz", "--store", store)


def test_an_id_that_starts_several_findings_is_refused(store):
    story = Story(node("n1"))
    for number in range(17):  # more than there are first digits
        story.miss(f"web-{number}")
    digits = [finding.id[0] for finding in History(story.write(store)).findings()]
    assert "findings have an id that starts with" in refused(
        "findings", max(digits, key=digits.count), "--store", store
    )


@pytest.mark.parametrize("columns", [80, 120])
def test_the_list_has_a_line_per_finding(audited, columns):
    store, _ = audited
    lines = schedaudit("findings", "--store", store, env={"COLUMNS": str(columns)}).stdout.splitlines()
    assert [line[:8] for line in lines[1:]] == [finding.id[:8] for finding in History(store).findings()]
    assert max(map(len, lines)) <= columns


def test_findings_as_csv_and_without_duckdb(audited):
    store, miss = audited
    done = schedaudit("findings", "--store", store, "-o", "csv", env={"PYTHONPROFILEIMPORTTIME": "1"})
    (row,) = [row for row in csv.DictReader(io.StringIO(done.stdout)) if row["id"] == miss["id"]]
    assert (row["pod"], json.loads(row["evidence"])) == (miss["pod"], miss["evidence"])
    assert "pipeline.store.read.history" in done.stderr
    assert "duckdb" not in done.stderr


def test_a_clusters_text_cannot_act_on_the_terminal(store):
    story = Story(node("n1")).miss("web\x1b[2J\x9b\u202e").add(pod("plain"))
    (finding,) = History(story.write(store)).findings()
    for arguments in (
        ["findings"],
        ["findings", finding.id],
        ["findings", "-o", "json"],
        ["sql", "FROM pods", "-o", "csv"],
    ):
        printed = schedaudit(*arguments, "--store", store).stdout
        assert "web\\" in printed
        assert not {"\x1b", "\x9b", "\u202e"} & set(printed)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--cluster", "three"], "no cluster 'three'; it holds one, two"),
        (["--since", "1h", "--until", "2h"], "is later than"),
        (["--kind", "miss"], "--kind takes one of"),
        (["--store", "no-such-store"], "there is no store at"),
    ],
)
def test_findings_names_the_cause_of_bad_usage(audited, arguments, cause):
    assert cause in refused("findings", "--store", audited[0], *arguments)
