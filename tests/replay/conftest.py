import pytest

from tests.support.browser import chromium, tab
from tests.support.made_up import large_cluster
from tests.support.replays import SIX_KINDS, audit, audit_recording, marked_up_recording, shop_recording
from tests.support.serving import serving

_MORE = ("miss-metric-recovered", "policy-deleted-labels-remain", "quiet-pod-watch-blind")


@pytest.fixture(scope="session")
def history(tmp_path_factory):
    """A cluster for each recording, under its name, and the made-up `markup` and `shop`. No test may change it."""
    folder = tmp_path_factory.mktemp("replay")
    for name in (*(name for name, _ in SIX_KINDS.values()), *_MORE):
        audit_recording(folder / "store", name)
    audit(folder / "store", "shop", shop_recording().write(folder / "shop.jsonl", until=400))
    return audit(folder / "store", "markup", marked_up_recording().write(folder / "markup.jsonl", until=60))


@pytest.fixture(scope="session")
def site(history):
    with serving(history.store, "--external-url", "https://audit.example/sched") as address:
        yield address


@pytest.fixture(scope="session")
def busy(tmp_path_factory):
    return audit_recording(tmp_path_factory.mktemp("busy"), "busy-cluster-one-miss", ["watch.jsonl.gz"])


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    return audit(folder / "store", "large", large_cluster(5_000, 1, churn=1_500).write(folder / "large.jsonl", 120))


@pytest.fixture(scope="module")
def browser():
    """It goes with the module, because Playwright holds the thread's event loop while it runs."""
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with tab(browser) as opened:
        opened.set_default_timeout(60_000)
        yield opened
