"""The page, in a real browser."""

from contextlib import contextmanager

import pytest

from pipeline.replay.page import render_page
from tests.support.browser import tab
from tests.support.replays import MARKUP, SIX_KINDS, last_warning, timeline_of

pytestmark = pytest.mark.browser

MISS = "miss-blocker-deleted"


@pytest.fixture
def opened(browser, tmp_path):
    @contextmanager
    def open_page(history, cluster, subject=None, **options):
        timeline = timeline_of(history, cluster, subject or last_warning(history, cluster).id)
        path = tmp_path / "incident.html"
        path.write_bytes(render_page(timeline).encode())
        with tab(browser, offline=True, **options) as page:
            page.goto(path.as_uri())
            yield page
            assert page.requests_made == [path.as_uri()]

    return open_page


def point_in(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["x"] + box["width"] * 0.7, box["y"] + box["height"] * 0.8


@pytest.mark.parametrize("kind", SIX_KINDS)
def test_each_kind_opens_on_its_sentence_with_the_fault_marked(opened, history, kind):
    cluster, telling = SIX_KINDS[kind]
    finding = last_warning(history, cluster)
    with opened(history, cluster) as page:
        assert page.inner_text("h1") == finding.summary
        assert finding.advice.replace("`", "") in page.inner_text(".advice")
        assert page.inner_text("#clock") == finding.detected_at[11:23]
        assert telling in page.inner_text("#entries")
        assert page.locator(".span.missed, .span.wrong, .span.down").first.inner_text()
        assert page.locator("#verdicts .group").count() > 0
        assert page.locator("#verdicts .lead").bounding_box()["y"] < 800  # on the first screen


def test_dragging_the_cursor_changes_the_verdicts(opened, history):
    with opened(history, MISS) as page:
        assert page.inner_text("#verdicts .lead") == "Fits n1"
        assert "existing pods anti-affinity" in page.inner_text("#said")
        assert "Pod default/guard was deleted from n1" in page.inner_text("#change")
        assert "spec.nodeName: n1" in page.inner_text("#change .diff")
        page.mouse.move(*point_in(page, ".span.missed"))
        page.mouse.down()
        page.mouse.move(*point_in(page, ".span.no-fit"))
        assert page.inner_text("#verdicts .lead") == "Fits no node: InterPodAffinity"
        assert "default/guard" in page.inner_text("#verdicts .group.no-fit")
        page.mouse.move(*point_in(page, ".span.bound"))
        page.mouse.up()
        assert page.inner_text("#said") == "Bound default/web to n1"


def test_the_keys_reach_every_moment(opened, history):
    with opened(history, MISS) as page:
        page.keyboard.press("Home")
        assert page.inner_text("#verdicts .lead") == "The pod is not there"
        verdicts = []
        for row in page.locator(".entry").all():
            page.keyboard.press("ArrowRight")
            assert row.get_attribute("aria-current") == "step"
            verdicts.append(page.inner_text("#verdicts .lead"))
        assert list(dict.fromkeys(verdicts))[1:] == ["Fits no node: InterPodAffinity", "Fits n1", "Bound to n1"]
        page.keyboard.press("End")
        end = int(page.get_attribute("#tracks", "aria-valuenow"))
        page.keyboard.press("Shift+ArrowLeft")
        assert int(page.get_attribute("#tracks", "aria-valuenow")) == end - 1


def test_the_true_scale_is_one_click_away(opened, history):
    with opened(history, MISS) as page:
        page.uncheck("#compress")
        share = (
            page.locator("#tracks .span.missed").bounding_box()["width"]
            / page.locator("#tracks").bounding_box()["width"]
        )
        assert share == pytest.approx(323 / 340, abs=0.01)


def test_a_blind_stretch_lies_across_all_lanes(opened, history):
    with opened(history, "quiet-pod-watch-blind", "default/web") as page:
        band, tracks = page.locator(".band.blind").last.bounding_box(), page.locator("#tracks").bounding_box()
        assert band["height"] > 0.8 * tracks["height"]
        assert band["width"] > 0.3 * tracks["width"]
        assert "Blind to" in page.inner_text(".track.recorder")


def test_markup_from_the_cluster_stays_text(opened, history):
    with opened(history, "markup") as page:
        assert MARKUP in page.inner_text("h1")
        page.click("#entries >> text=Pod default/web was created")
        for part in ("#labels", "#verdicts", "#change", "#entries"):
            assert MARKUP in page.text_content(part)
        assert page.locator("img, #injected").count() == 0
        assert "\u202e" not in page.inner_text("body")
    with opened(history, "markup", "default/other") as page:
        assert MARKUP in page.inner_text("#said")
        assert page.locator("img, #injected").count() == 0


def test_five_thousand_nodes_are_grouped_and_each_can_be_found(opened, large):
    with opened(large, "large") as page:
        titles = page.locator("#verdicts h3").all_inner_texts()
        assert [title.split(" · ")[0] for title in titles] == [
            "✓ fits 1 node",
            "✕ no fit 4,499 nodes",
            "✕ no fit 500 nodes",
        ]
        assert page.evaluate("document.querySelectorAll('*').length") < 500
        page.locator("#verdicts .more").first.click()
        assert page.locator("#verdicts b").count() > 50
        page.fill("#find", "node-4999")
        assert page.locator("#verdicts .answer b").all_inner_texts() == ["node-4999"]
        assert "NodeUnschedulable" in page.inner_text("#verdicts h3")


def test_dark_follows_the_system_and_a_phone_needs_no_sideways_scrolling(opened, history):
    def lightness(page):
        return page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])")

    with opened(history, "policy-deleted-labels-remain", viewport={"width": 390, "height": 800}) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert lightness(page) > 200
        page.emulate_media(color_scheme="dark")
        assert lightness(page) < 50


def test_the_legend_explains_every_mark_and_state_that_is_drawn(opened, history):
    def classes(page, where):
        return set(page.locator(f"{where} :is(.mark, .span)").evaluate_all("all => all.map(each => each.className)"))

    for cluster, subject in ((MISS, None), ("quiet-pod-watch-blind", "default/web"), ("scheduler-down", None)):
        with opened(history, cluster, subject) as page:
            assert classes(page, "#tracks") == classes(page, "#meanings")


def test_a_stale_placement_is_not_green(opened, history):
    cluster = "policy-deleted-labels-remain"
    placed = next(each for each in history.findings(cluster, kinds=["stale-policy"]) if each.node)
    with opened(history, cluster, placed.id) as page:
        page.keyboard.press("End")
        assert "steered by a stale policy" in page.inner_text("#verdicts.fault .lead")
        assert "steered by a stale policy" in page.get_attribute(".track.node .span.wrong", "title")


def test_a_long_timeline_is_filtered_and_grouped_and_a_click_stays_put(opened, busy):
    with opened(busy, "busy-cluster-one-miss", "default/job-583") as page:
        hole = page.locator(".entry:has(.tag.omitted)").first
        hole.scroll_into_view_if_needed()
        top = hole.bounding_box()["y"]
        hole.locator("button").click()
        assert hole.bounding_box()["y"] == top
        assert page.evaluate("scrollY") > 1_000
        assert "Not listed from" in page.inner_text("#change")
        page.fill("#filter", "WORK-52")
        shown = page.locator(".entry:not(:has(.tag.omitted))").all_inner_texts()
        assert shown
        assert all("work-52" in text for text in shown)
        assert hole.is_visible()  # it may hide a match
        page.fill("#filter", "")
        page.select_option("#topic", "verdict")
        page.check("#group")
        assert page.locator("#entries summary b").all_inner_texts() == ["Pod default/job-583", "other"]


def test_a_moment_that_is_not_judged_shows_no_verdict(opened, large):
    with opened(large, "large") as page:
        page.evaluate("moveTo(frames.find((frame) => frame.unjudged).at)")
        assert page.inner_text("#verdicts .lead") == "Not judged at this moment"
        assert page.locator("#verdicts .group").count() == 0
        page.click("text=Go to the next judged moment")
        assert page.locator("#verdicts .group").count() > 0
