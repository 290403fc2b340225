"""The parts that need no server."""

import asyncio
import json
import socket
import threading
import time
from contextlib import nullcontext
from email.utils import formatdate

import pytest
import yaml
from yarl import URL

from pipeline.errors import UserError
from pipeline.network import Backoff
from pipeline.sources.cluster.api import Api, proxy_from_environment
from pipeline.sources.cluster.clock import Clock
from pipeline.sources.cluster.failures import ApiFailure, refusal
from pipeline.sources.cluster.kubeconfig import Kubeconfig
from pipeline.sources.cluster.liveness import BookmarkProgress, Liveness, Pace
from pipeline.sources.cluster.paced_loop import PERIOD_SECONDS, run_paced, without_pauses
from pipeline.sources.cluster.resources import watched_resources
from pipeline.sources.cluster.sequencer import Sequencer
from streams.events import LIST_END, MODIFIED, Event
from streams.registry import WATCHED_KINDS
from streams.settings import Config
from streams.tas.engine import TelemetryAwareScheduling

SECRET = "s3cr3t-t0ken"


def kubeconfig(name="a", cluster=None, user=None, **top):
    return {
        "clusters": [{"name": name, "cluster": {"server": "https://127.0.0.1:1"} if cluster is None else cluster}],
        "users": [{"name": name, "user": {"token": SECRET, **(user or {})}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    } | top


def test_every_kind_of_the_fold_is_watched():
    assert [resource.kind.name for resource in watched_resources(Config())] == list(WATCHED_KINDS)


@pytest.mark.parametrize(
    ("lasted", "last_silence", "size", "drained"),
    [
        pytest.param(5.01, 5.0, 0, True, id="idle"),
        pytest.param(5.01, 0.1, 4000, True, id="one change just before the end"),
        pytest.param(5.01, 2.0, 50 << 20, True, id="a burst that is over"),
        pytest.param(5.01, 0.0, 50 << 20, False, id="cut off within a burst"),
        pytest.param(9.0, 0.1, 90_000, False, id="a slow link"),
        pytest.param(1.0, 0.0, 4000, False, id="dropped by the server as too slow"),
    ],
)
def test_which_rounds_prove_a_watch_current(lasted, last_silence, size, drained):
    assert Pace().left_no_backlog(lasted, last_silence, size) == drained


def test_backoff_grows_to_a_limit_with_jitter():
    backoff = Backoff()
    delays = [ApiFailure("disconnected", "").retry_delay(backoff) for _ in range(20)]
    assert delays[0] <= 0.5
    assert all(4 <= delay <= 8 for delay in delays[4:])
    assert len(set(delays)) == 20


@pytest.mark.parametrize(
    ("body", "header", "seconds"),
    [
        (b"", "7", 7),
        (b'{"details": {"retryAfterSeconds": 3}}', "", 3),
        (b"<html>", "soon", 0),
        (b"[]", "9" * 400, 300),
        (b"\xff", formatdate(0, usegmt=True), 0),
    ],
)
def test_retry_after(body, header, seconds):
    assert refusal(body, 429, header).retry_after == seconds


def test_retry_after_as_a_date():
    assert 50 < refusal(b"", 503, formatdate(time.time() + 60, usegmt=True)).retry_after <= 60


def test_metric_names_of_a_policy_with_bad_parts():
    metric_names = TelemetryAwareScheduling().metrics_named_in
    strategies = {"a": {"rules": [{"metricname": "heat"}, {"metricname": 3}, None]}, "b": [], "c": {"rules": "x"}}
    assert metric_names(json.dumps({"spec": {"strategies": strategies}}).encode()) == {"heat"}
    assert metric_names(b'{"spec": null}') == set()


@pytest.mark.parametrize(
    ("server", "proxied"),
    [
        ("https://api.test", True),
        ("https://10.96.0.1", False),
        ("https://a.inner.test", False),
        ("https://127.0.0.1:6443", False),
    ],
)
def test_proxy_choice(monkeypatch, server, proxied):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", ".inner.test, 10.96.0.0/12")
    assert proxy_from_environment(URL(server)) == ("http://proxy.test:3128" if proxied else None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_first_file_chooses_the_context(tmp_path, encoding):
    paths = [tmp_path / name for name in ("empty", "a", "b")]
    paths[0].touch()
    for path in paths[1:]:
        path.write_text(yaml.safe_dump(kubeconfig(path.name)), encoding)
    assert Kubeconfig(paths, None).context == "a"
    assert Kubeconfig(paths, "b").context == "b"


def test_a_plugins_path_is_relative_to_its_file(tmp_path):
    (tmp_path / "k").write_text(json.dumps(kubeconfig(user={"exec": {"command": "bin/login"}})))
    assert Kubeconfig([tmp_path / "k"], None).user["exec"]["command"] == str(tmp_path / "bin/login")


def test_a_renewed_user_is_saved_privately_and_nothing_else_changes(tmp_path):
    (tmp_path / "k").write_text(json.dumps(kubeconfig()))
    file = Kubeconfig([tmp_path / "k"], None)
    file.for_loader()
    file.user["token"] = "new"
    file.save_user(None)
    assert yaml.safe_load((tmp_path / "k").read_text()) == kubeconfig(user={"token": "new"})
    assert (tmp_path / "k").stat().st_mode & 0o077 == 0


HTTPS = {"server": "https://127.0.0.1:1"}
BAD_KUBECONFIGS = {
    "empty": ("", "no current context"),
    "bad YAML": (f"users:\n- token: {SECRET}: [", "bad YAML on line 2"),
    "a list": ("- a", "is no kubeconfig"),
    "a pod": ("kind: Pod", "is no kubeconfig"),
    "sections of the wrong shape": (kubeconfig(users="me"), "`users` is not a list"),
    "unknown context": (kubeconfig(**{"current-context": "b"}), "no context 'b'"),
    "unknown user": (kubeconfig(users=[]), "no user 'a'"),
    "no server": (kubeconfig(cluster={}), "has no server"),
    "not HTTP": (kubeconfig(cluster={"server": "ftp://127.0.0.1"}), "no HTTP address"),
    "bad port": (kubeconfig(cluster={"server": "https://127.0.0.1:port"}), "cannot use the address"),
    "lost authority": (kubeconfig(cluster=HTTPS | {"certificate-authority": "gone.pem"}), "gone.pem"),
    "bad authority": (kubeconfig(cluster=HTTPS | {"certificate-authority-data": "AAAA"}), "certificates"),
    "bad proxy": (kubeconfig(cluster=HTTPS | {"proxy-url": f"socks5://me:{SECRET}@127.0.0.1:1"}), "HTTP proxy"),
    "token of two lines": (kubeconfig(user={"token": f"{SECRET}\nmore"}), "line break"),
    "lost plugin": (kubeconfig(user={"exec": {"apiVersion": "v1", "command": "./no-login"}}), "no-login"),
    "half a plugin": (kubeconfig(user={"exec": {"command": "login"}}), "apiVersion"),
}


@pytest.mark.parametrize("name", BAD_KUBECONFIGS)
async def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, name):
    content, cause = BAD_KUBECONFIGS[name]
    (tmp_path / "k").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(UserError) as raised:
        await Api(tmp_path / "k", None).__aenter__()
    assert cause in str(raised.value)
    assert SECRET not in str(raised.value)


def test_changes_that_were_read_together_come_in_the_order_of_their_versions_but_pass_no_mark():
    out = Sequencer(Clock())
    for kind, version in [("Event", 1), ("Pod", 9), ("Pod", 11), ("Node", 8), ("Node", 10), ("", 0), ("Lease", 7)]:
        out.put(Event(0, MODIFIED, kind, resource_version=str(version)) if kind else Event(0, LIST_END, "Lease"))
    taken = out.take()
    assert [event.resource_version for event in taken] == ["8", "9", "10", "11", "1", "", "7"]
    assert [event.seq for event in taken] == [1, 2, 3, 4, 5, 6, 7]
    assert [event.time for event in taken] == sorted(event.time for event in taken)


@pytest.mark.parametrize("is_listing", [False, True])
def test_the_loop_reads_once_a_period_unless_a_list_is_under_way(is_listing):
    ours, theirs = socket.socketpair()
    reads = []

    def trickle():
        with theirs:
            for _ in range(60):
                theirs.send(b"x")
                time.sleep(0.005)

    async def follow():
        reader, writer = await asyncio.open_connection(sock=ours)
        threading.Thread(target=trickle).start()
        with without_pauses() if is_listing else nullcontext():
            while chunk := await reader.read(100):
                reads.append(chunk)
        writer.close()

    began = time.monotonic()
    run_paced(follow())
    periods = (time.monotonic() - began) / PERIOD_SECONDS
    assert b"".join(reads) == b"x" * 60
    assert (len(reads) > 2 * periods + 2) == is_listing


@pytest.mark.parametrize("has_selector", [False, True])
def test_only_a_watch_of_a_whole_kind_shows_that_bookmarks_keep_up(has_selector, monkeypatch):
    progress = BookmarkProgress("v1.34.3")
    liveness, later = Liveness(Pace(), progress, has_selector=has_selector), time.monotonic() + 60
    monkeypatch.setattr(time, "monotonic", lambda: later)
    for version in (10, 20):
        liveness.note_read(version, later)
        liveness.note_bookmark(version + 1)
    assert progress.is_expected != has_selector
