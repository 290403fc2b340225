"""`serve`, as a process on loopback, from a browser and from a plain client."""

import socket
from urllib.parse import urlencode

import pytest

from pipeline.errors import UserError
from pipeline.sources.files import read_files
from pipeline.store.write.writer import ClusterWriter
from pipeline.web.access import Access, read_token
from streams.timestamps import parse_time
from tests.support.browser import follow, tab
from tests.support.command import RECORDINGS, schedaudit
from tests.support.replays import MARKUP, last_warning
from tests.support.serving import fetch, serving

MISS = "miss-blocker-deleted"
TOKEN = "a-token-for-these-tests"


@pytest.mark.browser
def test_from_the_list_to_a_replay(browser, site, history):
    finding = last_warning(history, MISS)
    with tab(browser) as page:
        page.goto(f"http://{site}/")
        assert page.locator("tr").count() == len(history.findings(severity="warning")) + 1
        follow(page, "#folded a")
        assert page.locator("tr").count() == len(history.findings()) + 1
        page.select_option("[name=kind]", "requeue-miss")
        page.fill("[name=text]", "GUARD")
        page.click("button:text('Filter')")
        page.wait_for_url("**text=GUARD**")
        assert page.locator("td a").all_inner_texts() == [finding.summary]
        page.click("td a")
        page.wait_for_url(f"http://{site}/findings/{finding.id}")
        assert page.inner_text("#verdicts .lead") == "Fits n1"
        page.mouse.click(**{axis: page.locator(".span.no-fit").first.bounding_box()[axis] + 18 for axis in "xy"})
        assert page.inner_text("#verdicts .lead").startswith("Fits no node")
        assert all(url.startswith(f"http://{site}/") for url in page.requests_made)


@pytest.mark.browser
def test_pending_pods_and_waits_lead_to_a_pods_replay(browser, site):
    with tab(browser) as page:
        page.goto(f"http://{site}/pods?cluster=policy-deleted-labels-remain")
        assert "default/demo-3" in page.inner_text(".diagnosis")
        assert "1 of 1 pending pod judged" in page.inner_text("#coverage")
        page.click(".pods >> text=default/demo-3")
        page.wait_for_selector("#verdicts .group")
        assert page.inner_text("h1") == "The timeline of pod default/demo-3"
        page.goto(f"http://{site}/waits?cluster={MISS}")
        assert page.locator("#chart .cause-scheduler-fault").count() > 20
        assert page.locator("#longest td").all_inner_texts()[:2] == ["5 min 29 s", "default/web"]
        page.click("#longest >> text=n1")
        page.wait_for_selector("#verdicts .lead")
        assert page.inner_text("h1") == "The timeline of node n1"


@pytest.mark.browser
def test_markup_stays_text_on_every_page(browser, site, history):
    paths = ("?cluster=markup", "pods?cluster=markup", f"findings/{last_warning(history, 'markup').id}")
    with tab(browser) as page:
        for path in (*paths, f"pods?{urlencode({'cluster': MARKUP})}"):
            page.goto(f"http://{site}/{path}")
            assert MARKUP in page.inner_text("main")
            assert page.locator("img, #injected").count() == 0
        page.goto(f"http://{site}/sql")
        query = f"SELECT node\nFROM findings WHERE cluster = 'markup' AND node LIKE '%{MARKUP}' -- </textarea>"
        page.fill("textarea", query)
        page.click("button:text('Run')")
        assert page.inner_text("#result td") == f"n1{MARKUP}"
        assert page.input_value("textarea") == query
        assert not any("missing.png" in url for url in page.requests_made if "?" not in url)


@pytest.mark.browser
def test_a_token_is_asked_for_once_and_leads_back_to_the_link(browser, history):
    finding = last_warning(history, MISS)
    with serving(history.store, SCHEDAUDIT_TOKEN=TOKEN) as address, tab(browser) as page:
        for path in ("/", "/pods", "/waits", "/sql", f"/findings/{finding.id}", "/nothing"):
            assert fetch(address, path)[0] == 401
        assert fetch(address, "/sql", {"query": "SELECT 1"})[0] == 401
        assert fetch(address, "/", Authorization="Bearer not-the-token")[0] == 401
        assert fetch(address, "/", Authorization=f"Bearer {TOKEN}")[0] == 200
        page.goto(f"http://{address}/findings/{finding.id}")
        page.fill("#token", "not-the-token")
        page.keyboard.press("Enter")
        assert page.inner_text("[role=alert]") == "That is not the token."
        page.fill("#token", TOKEN)
        page.keyboard.press("Enter")
        page.wait_for_selector("#verdicts .group")
        assert page.inner_text("h1") == finding.summary
        page.go_back()  # to the page that answered the wrong token
        assert page.inner_text("h1") == finding.summary
        assert page.goto(f"http://{address}/").status == 200
        copied = "{name}={value}".format(**page.context.cookies()[0])
        assert fetch(address, "/", Cookie=copied)[0] == 200
        assert [(each["httpOnly"], TOKEN in each["value"]) for each in page.context.cookies()] == [(True, False)]
        page.goto(f"http://{address}/waits?cluster={MISS}")
        page.click("text=Sign out")
        page.wait_for_selector("#token")
        assert page.context.cookies() == []
        assert fetch(address, "/", Cookie=copied)[0] == 401
        assert page.get_attribute("nav >> text=Waits", "href").endswith(f"?cluster={MISS}")


def test_the_sql_box_only_reads(site, tmp_path):
    target = tmp_path / "copy.csv"
    (tmp_path / "private.csv").write_text("word\nnot-for-the-page\n")
    for query in (f"COPY findings TO '{target}'", "DROP VIEW findings", f"FROM '{tmp_path}/private.csv'", "SELEC 1"):
        status, body = fetch(site, "/sql", {"query": query})
        assert (status, 'role="alert"' in body, "not-for-the-page" in body) == (200, True, False)
    assert not target.exists()
    assert "1,000 rows, of more" in fetch(site, "/sql", {"query": "FROM range(5000)"})[1]
    for path in ("/sql?query=SELECT+1", "/sql?query=SELECT+1&signature=0123"):
        assert 'id="result"' not in fetch(site, path)[1]


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]:1", 200), ("audit.example", 200), ("other.example", 403), ("", 403), ("[", 403)],
)
def test_the_host_header_is_checked(site, host, status):
    assert fetch(site, "/", Host=host)[0] == status


def test_a_form_from_another_site_is_refused(site):
    def status(origin):
        return fetch(site, "/sql", {"query": "SELECT 1"}, Origin=origin)[0]

    assert [status("https://other.example"), status("null"), status("http://127.0.0.1:1")] == [403, 403, 403]
    assert [status(f"http://{site}"), status("https://audit.example")] == [200, 200]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/findings/ffffffffff", 404, "No finding has an id"),
        (f"/pods/default/nobody?cluster={MISS}", 404, "has no pod default/nobody"),
        (f"/nodes/a%00b?cluster={MISS}", 404, "has no node"),
        (f"/pods/a%00b/c%27d?cluster={MISS}", 404, "has no pod"),
        ("/nothing", 404, "no such page"),
        ("/?since=yesterday", 400, "takes a time"),
        ("/?severity=grave", 400, "one of info"),
        ("/pods?page=0", 400, "a number from 1 on"),
        ("/waits?cluster=..", 400, "has no cluster"),
    ],
)
def test_a_bad_address_gets_its_cause(site, path, status, cause):
    answer = fetch(site, path)
    assert answer[0] == status
    assert cause in answer[1]


def test_nothing_can_be_written(site):
    assert {fetch(site, "/findings", method=method)[0] for method in ("POST", "PUT", "DELETE")} == {405}


def test_a_store_is_shown_while_it_is_written(tmp_path, history):
    events = list(read_files([str(RECORDINGS / MISS / "watch.jsonl.gz")]))
    early = [event for event in events if event.time < parse_time(last_warning(history, MISS).since) - 100_000]
    with ClusterWriter.open(tmp_path, "live") as writer:
        writer.append(early)
        writer.commit()
        with serving(tmp_path) as address:
            assert "No warning matches" in fetch(address, "/")[1]
            assert "default/web" in fetch(address, "/pods")[1]
            writer.append(events[len(early) :])
            finding = writer.commit()[0]
            assert finding.id in fetch(address, "/")[1]
            assert "No pending pod matches" in fetch(address, "/pods")[1]
            assert "Bound default/web to n1" in fetch(address, f"/findings/{finding.id}")[1]


def test_any_other_address_needs_a_token():
    with pytest.raises(UserError, match="not a loopback address"):
        Access.of("0.0.0.0", None)
    with pytest.raises(UserError, match="at least 16"):
        Access.of("0.0.0.0", "")
    access = Access.of("0.0.0.0", TOKEN, names=["Audit.Internal:8642"])
    assert [access.knows_host(host) for host in ("192.0.2.7:8642", "audit.internal", "other.example")] == [
        True,
        True,
        False,
    ]
    assert not access.admits("")
    assert not Access.of("127.0.0.1", None).knows_host("192.0.2.7")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_token_file_may_come_from_any_editor(tmp_path, encoding):
    (tmp_path / "token").write_bytes(f"{TOKEN}\r\n".encode(encoding))
    assert read_token(tmp_path / "token") == TOKEN


def test_a_port_in_use_and_a_missing_store_get_one_line(history, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        refusal = schedaudit("serve", "--store", history.store, "--listen", listen, status=2, timeout=60).stderr
    assert refusal.startswith(f"schedaudit: cannot listen on {listen}")
    assert "there is no store" in schedaudit("serve", "--store", tmp_path / "none", status=2, timeout=60).stderr
