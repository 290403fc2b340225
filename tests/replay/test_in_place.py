"""The pages as they are deployed: beside `run`, over a history that retention has cut, and behind a proxy."""

import http.client
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pipeline.store.write.retention import parse_retention
from streams.timestamps import format_time
from tests.support import manifests
from tests.support.browser import follow
from tests.support.command import eventually
from tests.support.control_plane import ControlPlane
from tests.support.replays import audit_recording, last_warning
from tests.support.running import SEES_ALL, Running
from tests.support.serving import serving

pytestmark = pytest.mark.browser

MISS = "miss-blocker-deleted"
TOKEN = "a-token-for-these-tests"


@pytest.mark.control_plane
def test_beside_a_live_run(page, tmp_path):
    def comes_to_show(path, selector, text):
        def look():
            assert page.goto(f"http://{address}/{path}").status == 200
            return text in page.inner_text(selector)

        eventually(look, what=f"/{path} shows {text}")

    with ControlPlane() as plane, Running("run", "--kubeconfig", plane.kubeconfig, "--store", tmp_path) as run:
        run.says(SEES_ALL)
        with serving(tmp_path) as address:
            comes_to_show("clusters", ".state", "healthy")
            waiter = plane.create(manifests.pod("web", nodeSelector={manifests.HOSTNAME: "late"}))
            plane.wait_rejected(waiter)
            comes_to_show("clusters", ".pending", "1 pod")
            follow(page, ".pending a")
            assert "default/web" in page.inner_text(".diagnosis")
            assert page.locator(".notice").count() == 0
            plane.add_node("late")
            plane.wait_bound(waiter)
            comes_to_show("pods/default/web", ".advice", "was bound to late")
            comes_to_show("waits", "#longest", "bound to late")
            plane.stop("kube-apiserver")
            comes_to_show("", "#health", "blind")


def test_after_a_retention_cut(page, tmp_path):
    history = audit_recording(tmp_path, MISS, retention=parse_retention(["2m"]))
    cut = format_time(history.manifest(MISS).cut.time)
    with serving(tmp_path) as address:
        page.goto(f"http://{address}/")
        follow(page, "td a")
        assert "Retention has dropped the history" in page.inner_text("[role=alert]")
        for path in ("pods?at=05:48", "waits?until=05:48", "replay?until=05:48"):
            page.goto(f"http://{address}/{path}")
            assert cut in page.inner_text("[role=alert]")
        page.goto(f"http://{address}/waits?since=05:40")
        assert f"{cut[11:19]} to " in page.inner_text("main")
        follow(page, "#workloads .diagnose")
        assert page.inner_text(".diagnosis .tag") == "requeue-miss"
        follow(page, ".pods a")
        assert "was bound to n1" in page.inner_text(".advice")
        assert "left waiting" in page.get_attribute(".track .span.missed", "title")
        page.goto(f"http://{address}/pods/default/web?at=05:48")
        assert page.is_visible("#outside")


@contextmanager
def stripping_proxy(prefix, upstream):
    """Passes on what is under the prefix, without it, and rewrites no answer."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            if not self.path.startswith(f"{prefix}/"):
                self.send_error(404)
                return
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with closing(http.client.HTTPConnection(upstream)) as connection:
                connection.request(self.command, self.path.removeprefix(prefix), body, dict(self.headers))
                answer = connection.getresponse()
                self.send_response_only(answer.status)
                for header in answer.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(answer.read())

        do_GET = do_POST = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}"
        finally:
            server.shutdown()


def test_behind_a_proxy_that_strips_a_path(page, history):
    finding = last_warning(history, MISS)
    with serving(history.store, SCHEDAUDIT_TOKEN=TOKEN) as address, stripping_proxy("/ops/sched", address) as root:
        page.goto(f"{root}/findings/{finding.id}")
        page.fill("#token", TOKEN)
        follow(page, "button:text('Sign in')")
        assert page.inner_text("h1") == finding.summary
        for link, title in (
            ("#labels >> text=default/web", "The timeline of pod default/web"),
            ("#zoom >> text=Zoom in", "The timeline of pod default/web"),
            ("#labels >> text=n1", "The timeline of node n1"),
            ("nav >> text=Waits", "Why pods waited for a node"),
            ("#workloads .diagnose", "1 pending pod in 1 workload"),
            ("nav >> text=Clusters", f"{len(history.clusters())} clusters"),
            (f"#clusters >> text={MISS}", "1 warning, 0 open"),
            ("nav >> text=SQL", "Ask the history"),
            ("button:text('Run')", "Ask the history"),
            ("text=Sign out", "Sign in"),
        ):
            follow(page, link)
            assert page.inner_text("h1") == title
        assert all(url.startswith(f"{root}/") for url in page.requests_made)
