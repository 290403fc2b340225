"""Consistent reads against a watch whose bookmarks keep coming, on a clock that the test moves."""

import msgspec
import pytest

from pipeline.sources.cluster import cache_check, liveness
from pipeline.sources.cluster.failures import FORBIDDEN, THROTTLED, ApiFailure
from pipeline.sources.cluster.resources import Resource
from streams.events import MODIFIED, Event
from streams.registry import WATCHED_KINDS

WATCH_VERSION = 100


class Server:
    """Stands for the API client and the clock. `pods` holds versions by name."""

    def __init__(self):
        self.now, self.pods = 0.0, {}
        self.seconds, self.answer = 0, WATCH_VERSION

    def monotonic(self):
        return self.now

    async def get(self, path, type, query, patience):
        name = query.get("fieldSelector", "").removeprefix("metadata.name=")
        self.now += 0 if name else self.seconds
        if isinstance(self.answer, str):
            raise ApiFailure(self.answer, "")
        items = [{"metadata": {"resourceVersion": str(self.pods[name])}}] if name else []
        page = {"metadata": {"resourceVersion": str(self.answer)}, "items": items}
        return msgspec.json.decode(msgspec.json.encode(page), type=type)


@pytest.fixture
def server(monkeypatch):
    server = Server()
    monkeypatch.setattr(cache_check, "time", server)
    monkeypatch.setattr(liveness, "time", server)
    return server


def watch_of_pods(server):
    watch = liveness.Liveness(liveness.Pace())
    watch.restart(WATCH_VERSION)
    return watch, cache_check.CacheCheck(Resource(WATCHED_KINDS["Pod"]), server, watch, liveness.Pace())


def is_alive_after_a_later_bookmark(server, watch):
    server.now += 10
    watch.prove(server.now)
    return watch.alive


READS = {
    "a quiet kind stays behind etcd": ([(0, 900)], True),
    "the server waited for its cache, then asked etcd": ([(3, 900)], False),
    "the server waited for its cache, then refused": ([(3, THROTTLED)], False),
    "a slow read of nothing new": ([(3, WATCH_VERSION)], True),
    "one slow read, then a quick one": ([(3, 900), (0, 950)], True),
    "throttling does not clear a stall": ([(3, 900), (0, THROTTLED)], False),
    "throttling alone": ([(0, THROTTLED)], True),
    "a read that the role forbids": ([(3, FORBIDDEN)], True),
}


@pytest.mark.parametrize(("reads", "alive"), READS.values(), ids=READS)
async def test_reads(server, reads, alive):
    watch, check = watch_of_pods(server)
    for server.seconds, server.answer in reads:
        await check.run_once("v1")
    assert is_alive_after_a_later_bookmark(server, watch) == alive


async def test_each_rejected_pod_is_read_in_turn_and_its_change_awaited(server):
    watch, check = watch_of_pods(server)
    server.pods = {f"web-{number}": 50 for number in range(6)} | {"web-5": 120}
    for name in server.pods:
        check.see(Event(0, MODIFIED, "Pod", "default", name, object=msgspec.Raw(b'{"reason":"Unschedulable"}')))
    await check.run_once("v1")
    assert is_alive_after_a_later_bookmark(server, watch)
    await check.run_once("v1")
    assert not is_alive_after_a_later_bookmark(server, watch)
    watch.reach(120)
    assert watch.alive
