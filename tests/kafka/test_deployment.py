"""`make broker`, and the commands of docker-compose.yml and the Dockerfile, outside containers."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

from pipeline.cli.main import build, command_names
from tests.support.command import ROOT, TOOLS, environment, eventually, free_port, missing, schedaudit, schedaudit_json
from tests.support.fleet import need_broker
from tests.support.running import Running

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
OURS = {name: service for name, service in SERVICES.items() if "build" in service}


def compose():
    if program := shutil.which("docker-compose") or next(TOOLS.glob("*/bin/docker-compose"), None):
        return [program]
    if shutil.which("docker") and subprocess.run(["docker", "compose", "version"], capture_output=True).returncode == 0:
        return ["docker", "compose"]
    return missing("install Docker Compose; it needs no engine to check the file")


@pytest.mark.parametrize(("profile", "added"), [("demo", "demo"), ("cluster", "watcher")])
def test_compose_accepts_the_file(profile, added):
    command = [*compose(), "--profile", profile, "config", "--services"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, env=environment())
    assert (set(done.stdout.split()), done.stderr) == ({"kafka", "worker", added}, "")


def test_compose_gives_the_watcher_no_name_of_its_own():
    command = [*compose(), "--profile", "cluster", "config"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, env=environment())
    assert yaml.safe_load(done.stdout)["services"]["watcher"]["environment"]["SCHEDAUDIT_CLUSTER"] == ""


@pytest.mark.parametrize("name", OURS)
def test_a_services_command_parses(name):
    command, *arguments = OURS[name]["command"]
    parsed = build(command_names()).commands[command].make_context(command, arguments)
    assert parsed.args == []
    assert OURS[name]["read_only"] is True


def listening_ports(pid):
    sockets = {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [line.split() for table in ("tcp", "tcp6") for line in Path(f"/proc/net/{table}").read_text().splitlines()]
    return [int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.broker
def test_the_demo_runs_on_make_broker_and_the_worker_listens_on_nothing(tmp_path):
    need_broker()
    port, scratch, folder = free_port(), tmp_path / "scratch", tmp_path / "root"
    scratch.mkdir()
    folder.mkdir()
    make = subprocess.Popen(["make", "broker"], cwd=ROOT, env=environment(KAFKA_PORT=str(port), TMPDIR=str(scratch)))
    try:
        env = {**OURS["demo"]["environment"], "SCHEDAUDIT_KAFKA": f"127.0.0.1:{port}"}
        env |= {"SCHEDAUDIT_STORE": str(tmp_path / "store"), "HOME": str(folder)}
        with Running(OURS["worker"]["command"][0], env=env, cwd=folder) as worker:
            demo = [part.replace("/examples", str(ROOT / "examples")) for part in OURS["demo"]["command"]]
            schedaudit(*demo, env=env, cwd=folder)
            worker.says("Cluster demo is read from")
            if Path("/proc/net/tcp").exists():
                assert listening_ports(worker.process.pid) == []
            worker.until(lambda: (tmp_path / "store" / "history.duckdb").exists())
            assert worker.until(lambda: schedaudit_json("findings", env=env))
            assert worker.stop() == 0
        assert list(folder.iterdir()) == []
        assert list(scratch.iterdir())
    finally:
        make.send_signal(signal.SIGTERM)
        make.wait(60)
    eventually(lambda: not listens(port) and not list(scratch.iterdir()))
