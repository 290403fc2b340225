"""Someone's slow query holds up no other page."""

import asyncio
import threading

import pytest
from aiohttp.test_utils import TestClient, TestServer

from pipeline.web import pages
from pipeline.web.access import Access
from pipeline.web.queries import QueryAnswer
from pipeline.web.server import Site


@pytest.mark.slow
def test_the_waits_are_shown_while_queries_run(history, monkeypatch):
    started, may_end = threading.Event(), threading.Event()

    def slow_answer(*_):
        started.set()
        may_end.wait(120)
        return QueryAnswer()

    async def visit(site):
        async with TestClient(TestServer(site.application(), host="127.0.0.1")) as client:
            queries = [asyncio.ensure_future(client.post("/sql", data={"query": "SELECT 1"})) for _ in range(3)]
            await asyncio.to_thread(started.wait, 120)
            assert "Longest waits" in await (await client.get("/waits?cluster=shop")).text()
            assert not any(query.done() for query in queries)
            may_end.set()
            assert [response.status for response in await asyncio.gather(*queries)] == [200] * 3

    monkeypatch.setattr(pages, "answer", slow_answer)
    site = Site(history, Access.of("127.0.0.1", None))
    try:
        asyncio.run(visit(site))
    finally:
        may_end.set()
        site.close()
