"""The health of each cluster, on `/clusters` and at the top of `/`."""

import time

import pytest
from msgspec.structs import replace

from pipeline.store.format.disk import encode_checked
from pipeline.store.format.manifest import MANIFEST, cluster_folder, read_manifest
from pipeline.store.read.history import History
from pipeline.web import pages
from pipeline.web.page_request import PageRequest
from streams.timestamps import MINUTE
from tests.support.browser import follow
from tests.support.history import NO_ROOM, Story, node, pod
from tests.support.replays import audit_recording
from tests.support.serving import fetch, serving

WEEK = 7 * 24 * 60 * MINUTE
OWNED = {"ownerReferences": [{"kind": "StatefulSet", "name": "db", "uid": "db", "controller": True}]}


def write_live(store, cluster, story, age=-10 * MINUTE):
    """By default the story ends a little ahead of now, so that it is being watched however slow the test is."""
    shift = time.time_ns() // 1000 - age - story.events[-1].time
    for event in story.events:
        event.time += shift
    story.write(store, cluster)


def waiting(**options):
    story = Story(node("n1")).at(1).add(pod("db-0", cpu="8", **options))
    return story.modify(pod("db-0", cpu="8", rejected=NO_ROOM, **options)).tick_until(200)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    store = tmp_path_factory.mktemp("fleet")
    for name in ("calm", "damaged"):
        write_live(store, name, Story(node("n1")).tick_until(3))
    write_live(store, "blind", Story(node("n1")).tick_until(3, unhealthy=["Pod"]))
    write_live(store, "no-volumes", Story(node("n1")).tick_until(3, unhealthy=["PersistentVolume"]))
    write_live(store, "abandoned", Story(node("n1")).tick_until(3), age=WEEK)
    write_live(store, "bare-pod", waiting())
    for name in ("stalled", "earlier-release"):
        write_live(store, name, waiting(metadata=OWNED))
    for name in ("fault-ghost-pods-hold-room", "kueue-flavor-taint-removed", "miss-blocker-deleted"):
        audit_recording(store, name, ["watch.jsonl.gz"])
    folder = cluster_folder(store, "earlier-release")
    (folder / MANIFEST).write_bytes(encode_checked(replace(read_manifest(folder), summary=None)))
    (cluster_folder(store, "damaged") / MANIFEST).write_bytes(b"damaged")
    return store


@pytest.fixture(scope="module")
def address(fleet):
    with serving(fleet) as served:
        yield served


def row(page, cluster):
    return page.locator("#clusters tr", has=page.get_by_text(cluster, exact=True).and_(page.locator("b")))


@pytest.mark.browser
def test_the_worst_comes_first_and_only_what_is_seen_now_is_healthy(page, address):
    page.goto(f"http://{address}/clusters")
    names = page.locator("#clusters b").all_inner_texts()
    assert [(name, row(page, name).locator(".tag").all_inner_texts()) for name in names] == [
        ("damaged", ["unreadable"]),
        ("fault-ghost-pods-hold-room", ["warning", "recording"]),
        ("kueue-flavor-taint-removed", ["warning", "recording"]),
        ("abandoned", ["no longer watched"]),
        ("blind", ["blind"]),
        ("earlier-release", ["stuck workloads", "no summary"]),
        ("stalled", ["stuck workloads"]),
        ("no-volumes", ["partly blind"]),
        ("bare-pod", ["long wait"]),
        ("miss-blocker-deleted", ["recording"]),
        ("calm", ["healthy"]),
    ]
    colour = "tag => getComputedStyle(tag).backgroundColor"
    assert len({row(page, name).locator(".tag").evaluate(colour) for name in ("abandoned", "blind", "calm")}) == 3
    for name, telling in (
        ("damaged", "store repair"),
        ("fault-ghost-pods-hold-room", "2 warning"),
        ("fault-ghost-pods-hold-room", "2 pods for up to 1 min"),
        ("kueue-flavor-taint-removed", "1 Workload in Kueue"),
        ("abandoned", "7 days ago"),
        ("blind", "Pod (its watch is not known to be alive)"),
        ("earlier-release", "not counted"),
    ):
        assert telling in row(page, name).inner_text()
    follow(page, "#clusters tr:has-text('stalled') .stuck a")
    assert "StatefulSet/default/db" in page.inner_text("#workloads")


@pytest.mark.browser
def test_the_first_page_opens_with_health_then_open_warnings_and_folds_info(page, address):
    page.goto(f"http://{address}/")
    assert "blind: 1" in page.inner_text("#health")
    assert page.locator("#health b").all_inner_texts()[0] == "damaged"
    assert page.locator("#health").bounding_box()["y"] < page.locator("table").bounding_box()["y"]
    assert set(page.locator("td .tag").all_inner_texts()) == {"warning"}
    durations = page.locator(".duration").all_inner_texts()
    assert [text.split()[0] for text in durations] == ["open", "open", "open", "lasted"]
    assert all("when the history ended" in text and "so far" not in text for text in durations[:3])
    follow(page, "#folded a")
    assert "so far" in page.locator("tr", has_text="StatefulSet/default/db").first.inner_text()


def test_a_query_that_meets_damage_points_to_the_box_and_to_no_flag(address):
    assert "the Cluster box chooses any other" in fetch(address, "/sql", {"query": "FROM findings"})[1]


def test_no_state_is_loaded(fleet, monkeypatch):
    monkeypatch.delattr(History, "_log")
    assert "11 clusters" in pages.clusters(PageRequest(History(fleet), "/clusters", {}, {}))
    assert "11 clusters" in pages.findings(PageRequest(History(fleet), "/", {}, {}))
