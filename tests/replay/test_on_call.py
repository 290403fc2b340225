"""The served pages, as someone uses them who was sent there by an alert."""

import re
import shutil
from typing import get_args

import pytest

from pipeline.errors import UserError
from pipeline.replay.page import ASSETS, templates
from pipeline.store.format.manifest import cluster_folder
from pipeline.store.read.history import History
from pipeline.values import moment
from pipeline.web import pages
from pipeline.web.page_request import PageRequest
from streams.model import CauseName
from streams.timestamps import MINUTE, SECOND, parse_time
from tests.support.browser import follow, parameters
from tests.support.replays import last_warning
from tests.support.serving import fetch

MISS = "miss-blocker-deleted"
PHONE = {"width": 390, "height": 800}


@pytest.mark.browser
def test_the_cluster_is_kept_from_an_alerts_link_on(page, site, history):
    alert = f"http://{site}/findings/{last_warning(history, 'policy-deleted-labels-remain').id}"
    for address in (f"{alert}?since=never", alert):
        page.goto(address)
        follow(page, "nav >> text=Pending pods")
        assert page.inner_text("h1").startswith("1 pending pod")
    follow(page, "nav >> text=SQL")
    page.fill("textarea", "SELECT DISTINCT cluster\nFROM pods")
    follow(page, "button:text('Run')")
    assert page.locator("#result td").all_inner_texts() == ["policy-deleted-labels-remain"]
    follow(page, "nav >> text=Findings")
    page.select_option("[name=cluster]", MISS)
    follow(page, "button:text('Filter')")
    page.go_back()
    assert page.input_value("[name=cluster]") == "policy-deleted-labels-remain"
    page.go_back()
    assert page.locator("#result td").all_inner_texts() == ["policy-deleted-labels-remain"]


@pytest.mark.browser
def test_a_replay_leads_to_its_pods_nodes_and_cluster_at_the_same_moment(page, site, history):
    finding = last_warning(history, MISS)
    page.goto(f"http://{site}/findings/{finding.id}")
    page.keyboard.press("ArrowLeft")
    moment = page.inner_text("#clock")
    page.reload()
    assert page.inner_text("#clock") == moment != finding.detected_at[11:23]
    for link, title in (
        ("#labels a:text('n1')", "node n1"),
        ("#verdicts a:text('default/web')", "pod default/web"),
        (f".facts a:text('{MISS}')", f"cluster {MISS}"),
    ):
        follow(page, link)
        assert (page.inner_text("h1"), page.inner_text("#clock")) == (f"The timeline of {title}", moment)


@pytest.mark.browser
def test_the_time_is_narrowed_on_the_page_and_a_slip_can_be_mended(page, site, history):
    page.goto(f"http://{site}/findings/{last_warning(history, MISS).id}")
    page.fill("[name=since]", "05:5O")
    follow(page, "#stretch button")
    assert "takes a time" in page.inner_text("[role=alert]")
    page.fill("[name=since]", "05:50")
    follow(page, "text=Try again")
    assert "05:50:00 to 05:53:38" in page.inner_text(".facts")
    assert page.locator(".entry > button").all_inner_texts()[:3] == ["earlier"] * 3
    assert "before 05:50:00" in page.inner_text("#said-at")
    assert page.locator("#tracks .mark.rejected").count() == 0
    follow(page, "text=Zoom in")
    assert parse_time(parameters(page)["until"]) - parse_time(parameters(page)["since"]) < MINUTE


@pytest.mark.browser
def test_pending_pods_are_grouped_by_workload_with_their_diagnoses(page, site):
    page.goto(f"http://{site}/pods?cluster=shop&at=12:04")
    assert page.inner_text("h1") == "4 pending pods in 3 workloads"
    api = page.locator("#workloads > li", has_text="StatefulSet/default/api")
    assert api.locator(".diagnosis").count() == 1
    assert "needs 2 cpu" in api.inner_text()
    assert api.locator(".pods a").all_inner_texts() == ["default/api-0", "default/api-1"]
    assert "1 unknown" in page.inner_text("#coverage")
    assert page.inner_text(".diagnosis:has-text('default/vetoed') .tag") == "unknown"
    assert page.locator(".tag.fits").count() == 0
    page.fill("[name=text]", "API")
    follow(page, "button:text('Filter')")
    assert page.inner_text("h1") == "2 pending pods in 1 workload"


@pytest.mark.browser
def test_the_chart_leads_to_the_workloads_then_the_pods_then_why_a_node_won(page, site):
    page.goto(f"http://{site}/waits?cluster=shop")
    assert {"capacity", "no-node"} <= set(page.locator("#causes a").all_inner_texts())
    follow(page, "#chart .cause-capacity >> nth=5")
    assert page.locator("#workloads .prose").all_inner_texts() == ["StatefulSet/default/api"]
    follow(page, "#workloads a")
    assert page.locator("#longest td.prose").all_inner_texts() == ["default/api-0", "default/api-1"]
    follow(page, "#longest >> text=default/api-0")
    assert "capacity 4 min 40 s" in page.inner_text("#waits .causes")
    assert "n1 is the only node that fits" in page.inner_text("#ranking")


@pytest.mark.browser
def test_a_cause_leads_to_its_detail_and_to_the_diagnosis_at_that_time(page, site):
    page.goto(f"http://{site}/waits?cluster=shop&namespace=default")
    follow(page, "#causes >> text=capacity")
    assert "The nodes that it may use are full." in page.inner_text("#causes")
    follow(page, "#details >> text=capacity: cpu")
    assert parameters(page)["detail"] == "cpu"
    follow(page, "#details .diagnose")
    assert parameters(page)["namespace"] == "default"
    assert "default/api-0 fits no node" in page.inner_text("#workloads")  # though it was bound later


def test_every_cause_has_a_colour_and_a_meaning():
    meanings = templates().get_template("causes.html").module.MEANINGS
    colours = dict(re.findall(r"\.cause-([a-z-]+) \{ --cause: (#\w+)", (ASSETS / "theme.css").read_text()))
    assert set(get_args(CauseName)) <= meanings.keys() == colours.keys()
    assert len(set(colours.values())) == len(colours)


@pytest.mark.browser
def test_the_menu_keeps_the_namespace_and_the_time_and_chooses_no_cluster(page, site):
    page.goto(f"http://{site}/?namespace=default&until=2026-03-01T12:04:00Z")
    follow(page, "nav >> text=Pending pods")
    assert page.inner_text("h1") == "Choose a cluster"
    follow(page, "#clusters >> text=shop")
    assert (page.inner_text("h1"), page.input_value("[name=namespace]")) == ("4 pending pods in 3 workloads", "default")
    page.fill("[name=at]", "12:02")
    follow(page, "button:text('Filter')")
    follow(page, "nav >> text=Replay")
    assert page.inner_text("#clock") == "12:02:00.000"
    page.keyboard.press("Shift+ArrowLeft")
    follow(page, "nav >> text=Waits")
    assert "to 2026-03-01 12:01:59 UTC" in page.inner_text("main")
    assert (parameters(page)["cluster"], page.input_value("[name=namespace]")) == ("shop", "default")
    page.goto(f"http://{site}/waits")  # which shows the first by name
    follow(page, "nav >> text=Findings")
    assert parameters(page) == {}


@pytest.mark.browser
def test_every_figure_of_waits_is_of_the_window(page, site):
    page.goto(f"http://{site}/waits?cluster=shop&since=12:04:00&until=12:04:10")
    assert "4 pods spent 40 s pending, with a median of 10 s." in page.inner_text("main")
    assert set(page.locator("#longest td:first-child").all_inner_texts()) == {"10 s"}


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("waits?since=2026-03-02T00:00Z", "has nothing in that window"),
        ("waits?until=2026-02-02T00:00Z", "has nothing in that window"),
        ("waits?namespace=defualt", "Did you mean default?"),
        ("pods?namespace=defualt", "Did you mean default?"),
        ("waits?namespace=kube-system", "No pod that these filters match was seen waiting"),
        ("waits?detail=${workload}&workload=' OR true OR '", "No pod that these filters match was seen waiting"),
    ],
)
@pytest.mark.browser
def test_a_filter_that_names_nothing_does_not_pass_for_good_news(page, site, path, words):
    page.goto(f"http://{site}/{path}&cluster=shop")
    assert words in page.inner_text("main")


@pytest.mark.browser
def test_until_cuts_the_waits_of_pods_that_were_bound_later_too(page, site):
    page.goto(f"http://{site}/waits?cluster=shop&until=12:01")
    assert page.locator("#longest td b").all_inner_texts()[::2] == ["50 s", "40 s", "39 s", "30 s"]
    assert "still pending, later bound to n1" in page.inner_text("#longest")


@pytest.mark.browser
def test_a_clusters_replay_puts_the_stuck_workloads_first(page, site):
    page.goto(f"http://{site}/replay?cluster=shop")
    assert page.locator("#stuck").bounding_box()["y"] < page.locator("#tracks").bounding_box()["y"]
    assert all(text in page.inner_text("#stuck li") for text in ("StatefulSet/default/api", "capacity", "needs 2 cpu"))
    page.click("#stuck button")
    assert page.inner_text("#verdicts .lead").startswith("4 pending pods")


@pytest.mark.browser
def test_a_wide_row_is_one_line_high_and_a_syntax_error_has_its_position(page, site):
    page.goto(f"http://{site}/sql?cluster={MISS}")
    page.fill("textarea", "FROM events WHERE kind = 'Pod' LIMIT 3")
    follow(page, "button:text('Run')")
    assert page.locator("#result tr").nth(1).bounding_box()["height"] < 60
    page.fill("textarea", "SELECT 'é€'\nFROM pods WHERE AND x")
    follow(page, "button:text('Run')")
    assert page.inner_text("[role=alert]").startswith("Line 2, column 17: ")
    page.fill("textarea", "SELECT 1; SELECT 2")
    follow(page, "button:text('Run')")
    assert page.inner_text("[role=alert]") == "these are 2 statements, and only one can be run at a time"


@pytest.mark.browser
def test_on_a_phone_nothing_lies_off_the_screen(page, site, history):
    def is_in_view(selector):
        box = page.locator(selector).last.bounding_box()
        return box["x"] >= 0 and box["x"] + box["width"] <= PHONE["width"]

    page.set_viewport_size(PHONE)
    for path, telling in (
        ("", "td a"),
        ("clusters", "td time"),
        ("waits?cluster=shop", "#chart rect"),
        ("pods?cluster=shop", ".pods a"),
        ("replay?cluster=shop", "#stuck p"),
        (f"findings/{last_warning(history, MISS).id}", "#length"),
    ):
        page.goto(f"http://{site}/{path}")
        assert (page.evaluate("document.documentElement.scrollWidth"), is_in_view(telling)) == (PHONE["width"], True)
    assert "5 min 23 s" in page.inner_text("#length")
    assert page.inner_text(".track .span.missed").startswith("5 min 23 s")


def test_the_list_gives_durations_and_reads_its_filters_as_people_write_them(site):
    def is_listed(query):
        return "lasted 5 min 23 s</span>" in fetch(site, f"/?cluster={MISS}&{query}")[1]

    assert all(map(is_listed, ("open=0", "open=false", "namespace=DEFAULT", "kind=Requeue-Miss", "since=05:50")))
    assert not any(map(is_listed, ("open=1", "open=on", "since=05:54")))


SPAN = parse_time("2026-03-01T22:00:00Z"), parse_time("2026-03-02T06:00:00Z")
TIMES = {
    "5:50": "2026-03-02T05:50:00",
    "23:30": "2026-03-01T23:30:00",
    "06:10": "2026-03-02T06:10:00",
    "05:48:04.495": "2026-03-02T05:48:04.495",
    "05:48:04 UTC": "2026-03-02T05:48:04",
    "2026-03-01 23:00:05 UTC": "2026-03-01T23:00:05",
    "2026-03-01T23:00:05Z": "2026-03-01T23:00:05",
    "2026-03-01T23:00:05+01:00": "2026-03-01T22:00:05",
}


@pytest.mark.parametrize(("text", "meant"), TIMES.items())
def test_a_time_as_it_is_typed_or_copied(text, meant):
    assert moment(text, "since", SPAN) == parse_time(meant)


@pytest.mark.parametrize("text", ["15m", "15 min", "15 minutes ago", "14 min 60 s", "0.25 h", "900s"])
def test_an_age_as_it_is_typed_or_copied(text):
    assert moment("now", "since", SPAN) - moment(text, "since", SPAN) == pytest.approx(15 * MINUTE, abs=30 * SECOND)


@pytest.mark.parametrize("text", ["25:00", "ago", "15 moons", "15"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(UserError, match="since takes a time"):
        moment(text, "since", SPAN)


@pytest.mark.parametrize("pattern", ["manifest.json", "findings-*"])
def test_a_damaged_cluster_hides_no_other(history, tmp_path, pattern):
    store = shutil.copytree(history.store, tmp_path / "store")
    next(cluster_folder(store, "bound-against-constraints").glob(pattern)).write_bytes(b"damaged")
    finding, damaged = last_warning(history, MISS), History(store)
    home = pages.findings(PageRequest(damaged, "/", {}, {"since": "05:00"}))
    assert finding.id in home
    assert "The findings of bound-against-constraints are missing" in home
    assert "store repair" in home
    assert finding.id in pages.finding_replay(PageRequest(damaged, "/findings/x", {"id": finding.id}, {}))
