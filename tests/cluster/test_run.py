"""`run` on a real control plane."""

import csv
import io
import re
import resource
import signal
import time

import pytest
from msgspec.structs import replace

from pipeline.store.format.disk import encode_checked
from pipeline.store.format.manifest import read_manifest
from streams.registry import WATCHED_KINDS
from tests.support import manifests
from tests.support.command import free_port, schedaudit, schedaudit_json
from tests.support.running import SEES_ALL, Running, http_get

pytestmark = pytest.mark.control_plane


def run(plane, store, *arguments, **options):
    return Running("run", "--kubeconfig", plane.kubeconfig, "--store", store, *arguments, **options)


def refused(store, *arguments, **options):
    done = schedaudit("run", "--store", store, *arguments, status=2, timeout=120, **options)
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line


def of_kind(lines, kind):
    return [line for line in lines if line["kind"] == kind]


def test_reports_a_real_miss_once_across_a_sigkill(plane, tmp_path):
    port = free_port()
    with run(plane, tmp_path, "-o", "json", "--listen", f"127.0.0.1:{port}", "--status-every", "5s") as first:
        first.says(SEES_ALL)
        assert http_get(port, "/readyz")[0] == 200
        miss = plane.prepare_miss()
        deleted_at = miss.trigger()
        (opened,) = first.until(lambda: first.lines)
        assert 19 < time.monotonic() - deleted_at < 25
        assert (opened["kind"], opened["pod"], opened["cause"]) == ("requeue-miss", miss.pod, miss.cause)
        assert (opened["node"], opened["resolved_at"]) == ("miss-node", None)
        rows = schedaudit_json("sql", "SELECT id, cause FROM findings", "--store", tmp_path)
        assert rows == [{"id": opened["id"], "cause": miss.cause}]
        assert "1 of 1 pending pod judged" in first.stderr
        assert "another writer" in refused(tmp_path, "--kubeconfig", plane.kubeconfig)
        first.stop(signal.SIGKILL)

    with run(plane, tmp_path, "-o", "json", "--fail-on", "warning") as second:
        second.says("1 open finding")
        plane.delete(miss.waiter)
        (resolved,) = second.until(lambda: second.lines)
        assert second.stop() == 1
    assert second.lines == [resolved]
    assert resolved["id"] == opened["id"]
    assert resolved["resolved_at"]
    assert schedaudit_json("findings", "--store", tmp_path) == [resolved]
    plane.delete(miss.node)


def test_reports_the_leftover_label_of_a_policy_whose_crd_came_later(plane, tmp_path):
    plane.add_node("hot", {"pool": "tas"})
    with run(plane, tmp_path, "-o", "csv", "--grace", "3s", "--status-every", "1s") as running:
        running.until(lambda: re.search(r"TASPolicy[\w, ]*: not served", running.stderr))
        plane.install_tas_crd()
        policy = plane.create(manifests.tas_policy("cool", "heat"))
        plane.patch("/api/v1/nodes/hot", {"metadata": {"labels": {"cool": "violating"}}})
        running.says("cannot see Metric/heat")
        plane.delete(policy)

        def findings(kind):
            return of_kind(csv.DictReader(io.StringIO(running.stdout)), kind)

        running.until(lambda: findings("orphaned-label"))
        assert not findings("stale-policy")
        term = {"matchExpressions": [{"key": "cool", "operator": "NotIn", "values": ["violating"]}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
        labels = {"telemetry-policy": "cool"}
        plane.wait_rejected(
            plane.create(manifests.pod("kept-off", labels, affinity=affinity, nodeSelector={"pool": "tas"}))
        )
        (stale,) = running.until(lambda: findings("stale-policy"))
        assert (stale["pod"], stale["policy"], stale["severity"]) == ("default/kept-off", "default/cool", "warning")
    plane.delete("/api/v1/namespaces/default/pods/kept-off")
    plane.delete("/api/v1/nodes/hot")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_commits_and_exits_cleanly(plane, tmp_path, how):
    name = f"last-{how.value}"
    with run(plane, tmp_path) as running:
        running.says(SEES_ALL)
        plane.create(manifests.namespace(name))
        time.sleep(0.5)  # well short of the next periodic commit
        running.process.send_signal(how)  # some wrappers pass it on a second time
        time.sleep(0.01)
        assert running.stop(how) == 0
    assert schedaudit_json("sql", f"SELECT type FROM events WHERE name = '{name}'", "--store", tmp_path) == [
        {"type": "ADDED"}
    ]


def test_a_forbidden_kind_is_said_and_is_no_crash(account, tmp_path):
    with Running("run", "--kubeconfig", account(but=("leases",)), "--store", tmp_path / "store") as running:
        running.says(f"seeing {len(WATCHED_KINDS) - 1} of {len(WATCHED_KINDS)} kinds")
        assert "cannot see Lease (forbidden" in running.stderr
        assert running.stop() == 0


def test_what_cannot_be_watched_is_refused_in_one_line(plane, tmp_path):
    store = tmp_path / "store"
    assert "no kubeconfig" in refused(store)
    assert "no context 'prod'" in refused(store, "--kubeconfig", plane.kubeconfig, "--context", "prod")
    stranger = plane.write_kubeconfig(tmp_path / "k", {"token": "wrong"})
    assert "refuses the credentials" in refused(store, "--kubeconfig", stranger)
    assert not store.exists()


def test_a_store_that_cannot_take_this_cluster_stays_whole(plane, tmp_path):
    access = ("--kubeconfig", plane.kubeconfig)
    with run(plane, tmp_path) as running:
        running.says(SEES_ALL)
        assert running.stop() == 0
    count = ("sql", "SELECT count(*) AS events FROM events", "--store", tmp_path)
    before = schedaudit_json(*count)

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))  # room for the authority's certificate only

    done = schedaudit("run", "--store", tmp_path, *access, status=2, preexec_fn=no_room, timeout=120)
    assert "cannot write" in done.stderr.splitlines()[-1]
    assert schedaudit_json(*count)[0]["events"] >= before[0]["events"]

    path = tmp_path / "clusters" / "default" / "manifest.json"
    manifest = read_manifest(path.parent)
    for cause, change in {"another cluster": {"cluster_uid": "other"}, "newer schedaudit": {"format": 99}}.items():
        path.write_bytes(changed := encode_checked(replace(manifest, **change)))
        assert cause in refused(tmp_path, *access)
        assert path.read_bytes() == changed
