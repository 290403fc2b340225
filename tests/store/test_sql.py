import csv
import io
import json
import os
import pty
import shutil
import subprocess
import sys

import duckdb
import pytest

from pipeline.cli.sql_shell import Shell, read_script
from pipeline.errors import UserError
from pipeline.output.formats import Format
from pipeline.output.tables import print_table
from pipeline.store.read.query import QuerySession, describe_schema, run_query, split_statements
from pipeline.store.write.writer import ClusterWriter
from tests.support.command import COMMAND, environment, schedaudit, schedaudit_json
from tests.support.history import NO_ROOM, Story, at, contents, node, pod, policy, stamp

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    cool = {
        "labels": {"telemetry-policy": "cool"},
        "ownerReferences": [{"kind": "Job", "name": "batch", "controller": True}],
    }
    unchanged = node("n1")
    story = Story(unchanged, node("n2", unschedulable=True), node("n3", unschedulable=True), policy("cool", 1)).miss(
        "web"
    )
    for seconds, name in ((100, "a"), (110, "b"), (130, "c")):
        story.at(seconds).add(pod(name, cpu="1m", metadata=cool))
        story.at(seconds + seconds // 50).modify(pod(name, "n1", cpu="1m", metadata=cool))
        story.modify(node("n2", ready=str(name == "b"), unschedulable=True))
        if name == "b":
            story.at(120).modify(policy("cool", 2, target=70))
    story.at(140).add(pod("huge", cpu="99", namespace="ml")).modify(
        pod("huge", cpu="99", namespace="ml", rejected=NO_ROOM)
    )
    story.at(150).listing("Node", showing=[unchanged, node("n2", ready="False", unschedulable=True, labels={"a": "b"})])
    return story.write(tmp_path_factory.mktemp("store"), step=50)


@pytest.fixture
def saved(store, capsys):
    def run(name, *params, namespace=None, since=None, until=None, show):
        Shell(store, None, namespace, since, until, params, Format.JSON).run(name)
        return [tuple(row[column] for column in show.split()) for row in json.loads(capsys.readouterr().out)]

    return run


def test_slowest_pods(saved):
    assert saved("slowest-pods", "limit=2", show="pod wait node") == [("default/web", 61, "n1"), ("ml/huge", 10, None)]
    assert saved("slowest-pods", namespace="default", since=at(105), until=at(120), show="pod") == [("default/b",)]


def test_wait_percentiles(saved):
    assert saved("wait-percentiles", show="owner pods p50 max") == [(None, 1, 61, 61), ("Job/batch", 3, 2, 2)]
    assert saved("wait-percentiles", "by_owner=false", show="namespace pods") == [("default", 4)]
    assert saved("wait-percentiles", "by_workload=true", show="workload pods") == [(None, 1), ("Job/default/batch", 3)]


def test_rejection_reasons(saved):
    assert saved("rejection-reasons", show="reason pods attempts") == [("Insufficient cpu", 2, 2)]
    assert saved("rejection-reasons", namespace="ml", show="pods") == [(1,)]


def test_time_lost(saved):
    assert saved("time-lost", show="cause misses open seconds_lost") == [("Pod/default/web-blocker", 1, 0, 30)]


def test_placements_by_policy(saved):
    assert saved("placements-by-policy", show="policy generation node pods") == [
        ("default/cool", 1, "n1", 2),
        ("default/cool", 2, "n1", 1),
    ]
    assert saved("placements-by-policy", "policy=default/other", show="pods") == []


def test_flapping_nodes(saved):
    assert saved("flapping-nodes", show="node changes readiness") == [("n2", 4, 3)]
    assert saved("flapping-nodes", since=at(120), show="node") == []


def test_what_changed(saved):
    assert saved("what-changed", "kind=Pod", until=at(99), show="object change") == [
        ("Pod/default/web", "both"),
        ("Pod/default/web-blocker", "both"),
    ]
    changes = saved("what-changed", since=at(115), until=at(131), show="object change")
    assert changes == [("TASPolicy/default/cool", "changed"), ("Pod/default/c", "created")]
    assert saved("what-changed", since=at(145), show="object change time") == [
        ("Node/n2", "changed", stamp(150)),
        ("Node/n3", "deleted", stamp(150)),
    ]


def test_an_image_pull_is_no_change_to_a_node(tmp_path):
    def holding(image, **spec):
        built = node("n1", **spec)
        built["status"]["images"] = [{"names": [image], "sizeBytes": 1}]
        return built

    story = Story(node("n1")).at(10).modify(holding("a:1")).at(20).modify(holding("a:2", unschedulable=True))
    story.at(30).modify(holding("a:3", unschedulable=True)).write(tmp_path)
    (row,) = schedaudit_json("sql", "what-changed", "--store", tmp_path, "--since", stamp(0))
    assert (row["time"], row["changes"]) == (stamp(20), 1)
    assert row["fields"] == "spec.unschedulable: +true"


def test_what_changed_gives_each_field_and_puts_nodes_before_pods(tmp_path):
    old, new = {"key": "old", "effect": "NoExecute"}, {"key": "team", "value": "ml", "effect": "NoSchedule"}
    story = Story(node("n1", labels={"example.com/pool": "a"}, taints=[old])).at(5).add(pod("early"))
    story.at(10).modify(node("n1", labels={"example.com/pool": "b"}, taints=[new, old]))
    story.at(20).modify(node("n1", labels={"example.com/pool": "b"}, taints=[old])).write(tmp_path)
    (row,) = schedaudit_json("sql", "what-changed", "--store", tmp_path, "--since", stamp(1), "-p", "limit=1")
    assert row["fields"].split("; ") == [
        "metadata.labels.example.com/pool: a -> b",
        "spec.taints: +team=ml:NoSchedule",
        "spec.taints: -team=ml:NoSchedule",
    ]


def test_an_error_is_no_rejection_reason(tmp_path):
    ports = "0/3 nodes are available: 1 node(s) had no ports, 2 node(s) didn't satisfy plugin(s) [NodeAffinity]."
    story = Story(node("n1")).add(pod("a", rejected="skip schedule deleting pod: default/a"))
    story.add(pod("b", rejected=ports)).write(tmp_path)
    found = schedaudit_json("sql", "rejection-reasons", "--store", tmp_path)
    assert [row["reason"] for row in found] == ["node(s) had no ports"]


def test_saved_queries_are_listed_and_their_parameters_checked(store):
    listed = {query["name"]: query for query in schedaudit_json("sql", "--list")}
    assert len(listed) == 9
    assert "min_preemptions=2  The fewest" in schedaudit("sql", "--list").stdout
    assert listed["slowest-pods"]["parameters"] == {"limit": "20"}
    assert len(schedaudit_json("sql", "slowest-pods", "-p", "limit=1", "--store", store)) == 1
    for text, params, cause in (
        ("slowest-pods", ["top=1"], "has no parameter 'top'; it takes limit"),
        ("slowest-pods", ["limit=many"], "the parameter limit: .*many"),
        ("slowest-pods", ["limit"], "NAME=VALUE"),
        ("slowest", [], "neither a query nor a saved one"),
        ("-- nothing", [], "empty"),
        ("SELECT 1\0 WHERE false", [], "NUL"),
    ):
        with pytest.raises(UserError, match=cause):
            Shell(store, None, None, None, None, params, Format.JSON).run(text)


def test_a_query_comes_from_an_argument_a_file_or_standard_input(store, tmp_path):
    query = "-- who?\nSELECT name, ';é' AS text FROM pods WHERE name = getvariable('who');\n"
    (tmp_path / "mine.sql").write_text(query)
    common = ["-p", "who=web", "--store", store]
    wanted = [{"name": "web", "text": ";é"}]
    assert schedaudit_json("sql", query.split("\n")[1], *common) == wanted
    assert schedaudit_json("sql", "-f", tmp_path / "mine.sql", *common) == wanted
    assert schedaudit_json("sql", *common, input=query) == wanted


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "my query.sql").write_bytes("SELECT 'é'\r\n".encode(encoding))
    assert read_script(str(tmp_path / "my query.sql"), None) == "SELECT 'é'\n"


def test_statements_are_split_only_at_their_ends():
    assert split_statements("SELECT 'é;' /* ; */; ; -- ;\nSELECT 2; -- end") == (
        ["SELECT 'é;' /* ; */", " -- ;\nSELECT 2"],
        "",
    )
    assert split_statements("SELECT 1; SELECT 'open;") == (["SELECT 1"], " SELECT 'open;")


def test_the_prompt_goes_on_after_an_error(store):
    ours, theirs = pty.openpty()
    typed = "SELECT nonsense;\nSELECT count(*) * 1111\nFROM findings;\nslowest-pods limit=1\n.schema gaps\n.quit\n"
    os.write(ours, typed.encode())
    done = subprocess.run(
        [*COMMAND, "sql", "--store", store], stdin=theirs, capture_output=True, text=True, env=environment()
    )
    os.close(ours)
    os.close(theirs)
    assert done.returncode == 0
    assert "nonsense" in done.stderr
    assert all(text in done.stdout for text in ("schedaudit> ", " 1111\n", "default/web", "When sight was lost"))


def test_a_wrong_query_gets_duckdbs_message_in_one_line(store):
    done = schedaudit("sql", "SELECT nod FROM pods", "--store", store, "-o", "json", status=2)
    (line,) = done.stderr.splitlines()
    assert "Binder Error" in line
    assert "node" in line
    assert done.stdout == ""


def test_a_query_cannot_write_or_read_anything_else(store, tmp_path):
    copy = shutil.copytree(store, tmp_path / "store")
    (tmp_path / "private.txt").write_text("private")
    segment = next(copy.glob("clusters/default/events-*"))
    with QuerySession(copy) as session:
        segment = session.run("SELECT unnest(current_setting('allowed_paths'))").rows[0][0]
        before = contents(tmp_path)
        for query in (
            f"COPY (SELECT 1) TO '{tmp_path}/out.csv'",
            f"COPY (SELECT 1) TO '{segment}' (USE_TMP_FILE false)",
            f"WITH a AS (COPY (SELECT 1) TO '{segment}' (USE_TMP_FILE false)) SELECT 1",
            f"SELECT 1; COPY (SELECT 1) TO '{segment}'",
            f"ATTACH '{copy}/history.duckdb' AS h",
            f"EXPORT DATABASE '{tmp_path}/export'",
            f"FROM read_text('{tmp_path}/private.txt')",
            f"FROM enable_logging(storage = 'file', storage_path = '{tmp_path}/log.csv')",
            f"FROM enable_logging(storage = 'file', storage_path = '{segment}')",
            f"FROM enable_profiling(format = 'json', save_location = '{segment}')",
            "DROP VIEW events",
            "SET enable_external_access = true",
        ):
            with pytest.raises(UserError):
                session.run(query)
            assert session.run("SELECT count(*) FROM findings").rows == [(1,)]
    assert contents(tmp_path) == before


def test_limits_on_rows_and_time(store):
    result = run_query(store, "FROM range(1000000000)", max_rows=2)
    assert (result.rows, result.truncated) == ([(0,), (1,)], True)
    with pytest.raises(UserError, match="took too long"):
        run_query(store, "SELECT sum(hash(range)) FROM range(1000000000000)", timeout=0.2)


def test_values_as_json(store):
    query = """SELECT 1.50, 'nan'::DOUBLE, INTERVAL 90 SECOND, DATE '2026-03-01', '{"a": [1]}'::JSON,
        MAP {1: 'x'}, 'ab'::BLOB"""
    assert run_query(store, query).rows == [(1.5, "nan", 90, "2026-03-01", {"a": [1]}, {"1": "x"}, "ab")]


def test_text_stays_text_in_a_spreadsheet(store):
    cells = """'=1+1' AS "=a", ' @b', '-c', '+d', 'x;=1', e'one\\n=two', -5, 'a,"b"', NULL"""
    header, row = csv.reader(io.StringIO(schedaudit("sql", f"SELECT {cells}", "--store", store, "-o", "csv").stdout))
    assert header[0] == "'=a"
    assert row == ["'=1+1", "' @b", "'-c", "'+d", "x;'=1", "one\\n=two", "-5", 'a,"b"', ""]


@pytest.mark.parametrize("columns", [2, 12])
def test_a_table_fits_the_screen_and_loses_nothing(columns, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    print_table([f"c{number}" for number in range(columns)], [["word " * 30 + "x" * 100] * columns])
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 80
    assert (printed.count("word"), printed.count("x")) == (30 * columns, 100 * columns)


def plain_client(store, query):
    code = "import duckdb, sys; print(duckdb.connect(sys.argv[1], read_only=True).execute(sys.argv[2]).fetchall())"
    done = subprocess.run(
        [sys.executable, "-c", code, store / "history.duckdb", query], cwd="/", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_another_process_sees_a_finding_as_soon_as_it_is_committed(tmp_path):
    story = Story(node("n1")).miss("web")
    with ClusterWriter.open(tmp_path, "default") as writer:
        writer.append(story.events[:40])
        writer.commit()
        with duckdb.connect(tmp_path / "history.duckdb", read_only=True) as notebook:
            writer.append(story.events[40:])
            writer.commit()
            assert plain_client(tmp_path, "SELECT pod FROM findings") == "[('default/web',)]"
            assert schedaudit_json("sql", "SELECT pod FROM findings", "--store", tmp_path) == [{"pod": "default/web"}]
            assert notebook.execute("SELECT count(*) FROM events").fetchall() == [(40,)]


def test_a_moved_store_works_after_any_command(tmp_path):
    Story(node("n1")).miss("web").write(tmp_path / "here")
    moved = (tmp_path / "here").rename(tmp_path / "it's [a] st*re, cluster=é")
    schedaudit("findings", "--store", moved.name, cwd=tmp_path)
    assert plain_client(moved, "SELECT count(*) FROM findings JOIN nodes_at(now()) USING (cluster)") == "[(1,)]"
    Story(node("n1")).write(moved, "second")
    assert run_query(moved, "SELECT count(*) FROM clusters, findings").rows == [(2,)]


def test_a_plain_client_in_another_zone_gets_the_same_rows_from_every_view(store):
    with QuerySession(store) as session, duckdb.connect(store / "history.duckdb", read_only=True) as client:
        client.execute("SET TimeZone = 'Asia/Kolkata'")
        for relation in describe_schema():
            if relation.columns:
                query = f"SELECT count(*), sum(hash(t)) FROM {relation.usage.replace('(t)', '(now())')} AS t"
                assert client.execute(query).fetchall() == session.run(query).rows
