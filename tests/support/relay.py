"""Stands between the product and a real API server, and spoils the requests that a test chooses."""

import asyncio
import json
import ssl
import time
from contextlib import suppress
from typing import NamedTuple

import aiohttp
from aiohttp import web
from yarl import URL

from tests.support.command import free_port


class Seen(NamedTuple):
    time: float
    path: str
    query: dict
    authorization: str


class Relay:
    """`answers` maps a path to a function of the request, which gives a response or None to pass the request on.

    `flow` maps a path to the bytes a second that its replies get. With 0 the connection stays open and says nothing.
    `list_flow` is the same for lists alone. The watches of a path in `stalled` get bookmarks and no changes.
    Those of a path in `lag` get bookmarks on time, and each change or newer version that many seconds late.
    """

    def __init__(self, plane, folder):
        self.plane = plane
        self.answers, self.flow, self.list_flow, self.requests = {}, {}, {}, []
        self.stalled, self.lag = set(), {}
        self.is_down = False
        self._first_seen = {}
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.kubeconfig = plane.write_kubeconfig(folder / "relay-kubeconfig", server=self.url)

    async def __aenter__(self):
        tls = ssl.create_default_context(cafile=self.plane.ca_file)
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=tls))
        app = web.Application()
        app.router.add_get("/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._session.close()

    def lists(self, path):
        return [seen for seen in self.requests if seen.path == path and seen.query.get("limit", "1") != "1"]

    def watches(self, path):
        return [seen for seen in self.requests if seen.path == path and "watch" in seen.query]

    async def _handle(self, request):
        authorization = request.headers.get("Authorization", "")
        self.requests.append(Seen(time.monotonic(), request.path, dict(request.query), authorization))
        if self.is_down:
            return web.Response(status=503)
        if (answer := self.answers.get(request.path)) and (response := answer(request)) is not None:
            return response
        if request.path in self.stalled and "watch" in request.query:
            return await self._stalled_watch(request)
        url = URL(self.plane.url + request.raw_path, encoded=True)
        async with self._session.get(url, headers={"Authorization": authorization}) as upstream:
            if request.path in self.lag and "watch" in request.query and upstream.status == 200:
                return await self._lagging_watch(request, upstream)
            response = web.StreamResponse(status=upstream.status)
            with suppress(ConnectionError):
                await response.prepare(request)
                async for chunk in upstream.content.iter_chunked(4096):
                    await self._hold(request, len(chunk))
                    await response.write(chunk)
                await self._hold(request, 0)
            return response

    async def _lagging_watch(self, request, upstream):
        """As a watch cache that is behind. What it holds back comes again in a later round."""
        response, version, is_behind = web.StreamResponse(), request.query["resourceVersion"], False
        with suppress(ConnectionError):
            await response.prepare(request)
            async for text in upstream.content:
                line = json.loads(text)
                metadata = line["object"]["metadata"]
                seen = self._first_seen.setdefault((request.path, metadata["resourceVersion"]), time.monotonic())
                is_behind |= time.monotonic() < seen + self.lag.get(request.path, 0)
                if not is_behind:
                    version = metadata["resourceVersion"]
                elif line["type"] == "BOOKMARK":
                    metadata["resourceVersion"] = version
                else:
                    continue
                await response.write(json.dumps(line).encode() + b"\n")
        return response

    async def _stalled_watch(self, request):
        """As a watch cache that no longer hears from etcd: a bookmark 2 s before the end, with the version it had."""
        response = web.StreamResponse()
        bookmark = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": request.query["resourceVersion"]}}}
        with suppress(ConnectionError):
            await response.prepare(request)
            await asyncio.sleep(int(request.query["timeoutSeconds"]) - 2)
            await response.write(json.dumps(bookmark).encode() + b"\n")
            await asyncio.sleep(2)
        return response

    async def _hold(self, request, size):
        rate = (self.flow | self.list_flow if "limit" in request.query else self.flow).get(request.path)
        if rate == 0:
            await asyncio.Event().wait()
        elif rate:
            await asyncio.sleep(size / rate)
