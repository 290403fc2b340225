import asyncio
import socket

import pytest

from pipeline.errors import UserError
from pipeline.runtime import services
from pipeline.runtime.metrics import PrometheusMetric
from pipeline.runtime.services import Services
from pipeline.sources.files import read_files
from pipeline.store.write.writer import ClusterWriter
from tests.support.alerting import settings, until
from tests.support.command import RECORDINGS, free_port
from tests.support.monitoring import promtool, samples
from tests.support.receiver import TOKEN, Receiver
from tests.support.running import http_get
from tests.support.staged_misses import Stage


@pytest.fixture
def address():
    return f"127.0.0.1:{free_port()}"


async def fetch(address, path):
    return await asyncio.to_thread(http_get, address.partition(":")[2], path)


async def scrape(address):
    found = samples((await fetch(address, "/metrics"))[1])
    return {(name.removeprefix("schedaudit_"), *labels): value for (name, *labels), value in found.items()}


async def probes(address):
    return [(await fetch(address, path))[0] for path in ("/healthz", "/readyz")]


async def test_health_follows_the_main_loop_and_readiness_the_command(address, monkeypatch):
    async with Services(address) as running:
        assert await probes(address) == [200, 503]
        running.set_ready(True)
        assert await probes(address) == [200, 200]
        monkeypatch.setattr(services, "STALL_SECONDS", 2)
        await asyncio.sleep(2)
        assert await probes(address) == [503, 503]
        running.beat()
        assert (await fetch(address, "/healthz"))[0] == 200
    assert await probes(address) == [0, 0]


async def test_an_address_in_use_is_refused_with_the_cause():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match=r"--listen.*already in use"):
        await Services(f"127.0.0.1:{taken.getsockname()[1]}").__aenter__()


async def test_a_client_that_speaks_no_http_causes_no_traceback(address, caplog):
    async with Services(address):
        reader, writer = await asyncio.open_connection(*address.split(":"))
        writer.write(b"GET /healthz nonsense\r\n\r\n")
        assert b" 400 " in await reader.read()
        writer.close()
    assert "Traceback" not in caplog.text


async def test_metrics_follow_a_miss_from_start_to_end(address, tmp_path):
    with Receiver(503) as hook:
        async with Stage(tmp_path).watched(settings(webhook=hook.url), address) as stage:
            before = await scrape(address)
            assert before["findings_total", "prod", "requeue-miss", "warning"] == 0
            stage.miss("a", "b")
            during = await scrape(address)
            assert during["open_findings", "prod", "requeue-miss", "warning"] == 2
            assert during["pending_pods", "prod", "fits"] == 2
            assert during["outbox_pending", "prod", "webhook"] == 2
            assert during["miss_lost_seconds_total", "prod"] == 2 * 21
            await until(lambda: hook.taken)
            stage.wait(9)
            stage.delete("a")
            stage.wait(10)
            after = await scrape(address)
    assert after["miss_lost_seconds_total", "prod"] == 30 + 40
    assert after["pending_seconds_total", "scheduler-fault", "prod", "default"] == 30 + 40
    assert after["findings_total", "prod", "requeue-miss", "warning"] == 2
    assert after["open_findings", "prod", "requeue-miss", "warning"] == 1
    assert after["alert_requests_total", "retried", "webhook"] == 1
    assert after["store_size_bytes", "prod"] > before["store_size_bytes", "prod"]
    assert 28 * 60 < after["fold_age_seconds", "prod"] < 31 * 60  # the stage's clock starts half an hour ago


async def test_a_restart_counts_no_lost_time_twice_and_a_rebuild_counts_nothing(address, tmp_path):
    stage = Stage(tmp_path)
    async with stage.watched():
        stage.miss("a")
    async with stage.watched(listen=address):
        stage.wait(5)
        assert (await scrape(address))["miss_lost_seconds_total", "prod"] == 5
    async with stage.watched(listen=address, from_start=True):
        stage.miss("b")
        rebuilt = await scrape(address)
    assert rebuilt["open_findings", "prod", "requeue-miss", "warning"] == 1
    assert rebuilt["findings_total", "prod", "requeue-miss", "warning"] == 0
    assert rebuilt["miss_lost_seconds_total", "prod"] == 0
    assert [key for key in rebuilt if key[0] == "pending_seconds_total"] == []


async def test_blindness_shows_as_an_unhealthy_watch_and_unknown_pods(address, tmp_path):
    async with Stage(tmp_path).watched(listen=address) as stage:
        stage.miss("a")
        stage.lose_sight_of("Node")
        found = await scrape(address)
    assert (found["watch_healthy", "prod", "Node"], found["watch_healthy", "prod", "Pod"]) == (0, 1)
    assert found["pending_pods", "prod", "unknown"] == found["unknown_pods", "prod", "blind"] == 1


async def test_a_cluster_of_published_files_is_not_behind(address, tmp_path):
    async with Services(address) as running:
        with ClusterWriter.open(tmp_path, "prod") as writer:
            running.attach(writer)
            writer.append(read_files([str(RECORDINGS / "miss-blocker-deleted" / "watch.jsonl.gz")]))
            running.committed(writer, writer.commit())
            found = await scrape(address)
    assert found["findings_total", "prod", "requeue-miss", "warning"] == 1
    assert ("fold_age_seconds", "prod") not in found


async def test_a_watcher_with_no_store_reports_its_watches_with_bounded_labels(address):
    async with Services(address) as running:
        running.set_watches("prod", {"Lease": "forbidden", "Metric/load": "404", "Metric/heat": "404"})
        found = await scrape(address)
    assert {key[2] for key, value in found.items() if key[0] == "watch_healthy" and not value} == {"Lease", "Metric"}


@pytest.mark.monitoring
async def test_every_metric_is_served_passes_promtool_and_names_no_object_or_secret(address, tmp_path):
    with Receiver() as hook:
        async with Stage(tmp_path).watched(settings(webhook=hook.url), address) as stage:
            stage.services.set_lag("prod", 7)
            stage.miss("some-pod", node="some-node")
            _, text = await fetch(address, "/metrics")
            await stage.services.detach(stage.writer)
            assert 'cluster="prod"' not in (await fetch(address, "/metrics"))[1]
    promtool("check", "metrics", input=text)
    assert {name for name, *_ in samples(text) if name.startswith("schedaudit_")} == {
        each.series for each in PrometheusMetric
    }
    assert samples(text)["schedaudit_consumer_lag_records", "prod"] == 7
    assert "some-" not in text
    assert TOKEN not in text
