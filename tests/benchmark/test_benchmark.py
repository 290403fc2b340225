import io
import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import msgspec
import pytest
from msgspec.structs import replace

from benchmarks.checking import differences
from benchmarks.features import NODE_CLAIMS, SHAPES, record_feature
from benchmarks.figures import Audit, Cost, Figures, Kafka, Live
from benchmarks.queues import QUEUES, record_queue
from benchmarks.report import PAGE, PLOT, write_docs
from benchmarks.sizing import sizing_table
from benchmarks.workload.plants import Miss
from benchmarks.workload.scenarios import SHORTEST_SECONDS, SMALLEST, Workload, record
from pipeline.sources.files import read_files
from streams.findings import Finding
from streams.processor import Processor
from tests.support.command import ROOT, environment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads its figures from Linux")

PLANTED = Miss("default/web", "Node/n1", since=60.0)
FOUND = Finding(
    id="1",
    kind="requeue-miss",
    severity="warning",
    cluster="default",
    pod="default/web",
    cause="Node/n1",
    since="1970-01-01T00:01:00Z",
    detected_at="1970-01-01T00:01:20Z",
    summary="",
    advice="",
)


@pytest.mark.slow
def test_it_runs_and_finds_exactly_what_was_planted(tmp_path):
    flags = [
        "--quick",
        f"--nodes={SMALLEST}",
        "--only=audit",
        "--only=lateness",
        "--only=what-if",
        f"--cache={tmp_path}",
    ]
    command = [sys.executable, "-m", "benchmarks", *flags]
    done = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert done.returncode == 0, done.stderr
    figures = msgspec.json.decode((tmp_path / "quick.json").read_bytes(), type=Figures)
    audit = figures.audits[SMALLEST]
    assert (audit.pods, audit.pending, audit.misses) == (1500, 50, 4)
    assert 0 < audit.msgspec_cpu < audit.watch_cpu
    assert 0 < audit.list_store_bytes < audit.store_bytes < audit.raw_bytes
    assert figures.lateness.join_misses == 10
    assert figures.lateness.join >= 0
    assert figures.what_ifs.costs.keys() == {"--drain", "--lose"}
    assert f"| Events | {audit.events:,} |" in done.stdout


@pytest.mark.parametrize("name", QUEUES)
def test_a_queue_holds_exactly_the_misses_that_it_names(name, tmp_path):
    misses = record_queue(name, 30, tmp_path / "watch.jsonl")
    processor, most_pending = Processor("default"), 0
    for event in read_files([str(tmp_path / "watch.jsonl")]):
        processor.apply(event)
        most_pending = max(most_pending, len(processor.cluster.pending))
    assert differences({each.id: each for each in processor.take_findings()}.values(), misses) == []
    assert (most_pending, len(processor.cluster.pending), len(misses)) == (30, 0, 30 if name == "burst" else 0)


@pytest.mark.parametrize(
    ("name", "waiting"), [("devices", 16), ("volumes", 2), ("workloads", 0), ("namespaces", 4), ("node-claims", 15)]
)
def test_a_feature_leaves_its_pods_waiting_and_deserves_no_warning(name, waiting, tmp_path):
    record_feature(SHAPES.get(name, NODE_CLAIMS), 20, tmp_path / "watch.jsonl")
    processor = Processor("default")
    for event in read_files([str(tmp_path / "watch.jsonl")]):
        processor.apply(event)
    assert differences(processor.take_findings(), []) == []
    assert [processor.verdict(key) for key in processor.unbound_pods()] == ["no-fit"] * waiting


def test_a_seed_gives_the_same_bytes_and_pods_are_full_size():
    first, second = io.BytesIO(), io.BytesIO()
    for output in (first, second):
        record(Workload(SMALLEST, SHORTEST_SECONDS), output)
    assert first.getvalue() == second.getvalue()
    pods = [line for line in first.getvalue().splitlines() if json.loads(line)["object"]["kind"] == "Pod"]
    assert sum(map(len, pods)) / len(pods) > 5000


@pytest.mark.parametrize(
    "findings",
    [
        pytest.param([], id="not found"),
        pytest.param([FOUND, FOUND], id="found twice"),
        pytest.param([replace(FOUND, severity="info")], id="only info"),
        pytest.param([replace(FOUND, cause="Node/n2")], id="another cause"),
        pytest.param([replace(FOUND, since="1970-01-01T00:01:01Z")], id="another time"),
        pytest.param([FOUND, replace(FOUND, pod="default/other")], id="a false alarm"),
        pytest.param([FOUND, replace(FOUND, kind="bad-placement")], id="a false alarm of another kind"),
        pytest.param([FOUND, replace(FOUND, kind="unexplained-rejection", severity="info")], id="a pod set aside"),
    ],
)
def test_the_check_refuses(findings):
    assert differences([FOUND], [PLANTED]) == []
    assert len(differences(findings, [PLANTED])) == 1


def round_figures():
    """For each 1,000 nodes: 0.01 cores, 200 MB, and 10 kB a second to the store and to the topic. Lists are free."""

    def audit(nodes):
        cost, free = Cost(nodes / 1000, 1, 100_000_000 + 200_000 * nodes), Cost(0, 0, 0)
        return Audit(30 * nodes, nodes, 100, 4, 50 * nodes, 10**9, 1000 * nodes, cost, 0, 0, free, 100.0, 1.0, 2.0)

    same = Cost(1, 1, 1)
    kafka = Kafka(5000, 1, same, same, same, topic_bytes=5_000_000, list_topic_bytes=0, seconds=100)
    return Figures(
        "a machine", "a command", {500: audit(500), 5000: audit(5000)}, kafka, live=Live(10, 0.01, 10, 1000, 1.0, 3.0)
    )


def test_sizing_follows_its_formulas():
    rows = sizing_table(round_figures()).splitlines()
    assert "| 1 of 5,000 nodes | 0.06 | 1 | 1.1 GB | 4.3 GB | no broker |  |  |" in rows
    assert "| 1,000 of 500 nodes | 15.00 | 30 | 3.5 GB | 432 GB | 120 | 5.0 MB/s | 9.1 TB |" in rows


def test_the_docs_take_the_tables_and_the_plot(tmp_path):
    shutil.copy(ROOT / "docs" / PAGE, tmp_path)
    write_docs(round_figures(), tmp_path)
    page = (tmp_path / PAGE).read_text()
    assert page.count("`a command` on a machine") == 1
    assert "| 500 nodes | 5,000 nodes |" in page
    assert sizing_table(round_figures()) in page
    assert len(ElementTree.parse(tmp_path / PLOT).findall(".//{*}polyline")) == 4
