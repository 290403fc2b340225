"""The HTTP side of `serve`: routes, the checks on each request, and the threads that read the store."""

import asyncio
import logging
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

from aiohttp import web
from aiohttp.typedefs import Handler

from pipeline.errors import UserError
from pipeline.replay.scope import NotInHistory
from pipeline.store.read.history import History, open_history
from pipeline.web import pages
from pipeline.web.access import Access, SignIns
from pipeline.web.page_request import PageRequest

logger = logging.getLogger(__name__)

_COOKIE = "schedaudit"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # each page carries the rest of its policy
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_LONGEST_ADDRESS = 2**18  # the address of a query's result holds the query
# Each pool's threads. A fold holds a whole cluster in memory, and neither it nor someone's query may hold up the rest.
_POOLS = {"lists": 1, "folds": 1, "waits": 1, "queries": 2}
_ROUTES: dict[str, tuple[pages.Page, str]] = {
    "/": (pages.findings, "lists"),
    "/clusters": (pages.clusters, "lists"),
    "/findings": (pages.findings, "lists"),
    "/findings/{id}": (pages.finding_replay, "folds"),
    "/pods": (pages.pending_pods, "folds"),
    "/pods/{namespace}/{name}": (pages.pod_replay, "folds"),
    "/nodes/{node}": (pages.cluster_replay, "folds"),
    "/replay": (pages.cluster_replay, "folds"),
    "/waits": (pages.waits, "waits"),
    "/sql": (pages.sql, "queries"),
}


def _html(text: str, status: int = 200) -> web.Response:
    return web.Response(body=text.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8")


def _shown(page: pages.Page, page_request: PageRequest) -> web.Response:
    """A page that cannot be shown gives its cause, and a form with which to mend the request."""
    try:
        return _html(page(page_request))
    except UserError as error:
        text = page_request.render("error.html", message=str(error), clusters=page_request.history.clusters())
        return _html(text, 404 if isinstance(error, NotInHistory) else 400)


def _cookie(request: web.Request) -> str:
    return request.cookies.get(_COOKIE, "")


async def _form(request: web.Request) -> dict[str, str]:
    if request.method != "POST" or request.content_type != "application/x-www-form-urlencoded":
        return {}
    try:
        return {name: str(value) for name, value in (await request.post()).items()}
    except (ValueError, LookupError):
        raise web.HTTPBadRequest(text="The form is not valid text.") from None


class Site:
    def __init__(self, history: History, access: Access) -> None:
        self._history = history
        self._access = access
        self._sign_ins = SignIns()
        self._pools = {name: ThreadPoolExecutor(threads, name) for name, threads in _POOLS.items()}

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard])
        for path, (page, pool) in _ROUTES.items():
            application.router.add_get(path, self._handler(page, pool))
        application.router.add_post("/sql", self._handler(*_ROUTES["/sql"]))
        application.router.add_post("/sign-out", self._sign_out)
        application.on_response_prepare.append(self._add_headers)
        return application

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)

    async def _add_headers(self, _request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        access, host = self._access, request.headers.get("Host", "")
        if not access.knows_host(host):
            raise web.HTTPForbidden(text="This host name is not one of the server's. --allow-host adds one.\n")
        if request.method == "POST" and not access.is_own_origin(request.headers.get("Origin"), host):
            raise web.HTTPForbidden(text="This form came from another site.\n")
        given = (await _form(request)).get("token")
        if given is not None and access.is_token(given.strip()):
            return self._sign_in(request)
        is_admitted = access.admits(request.headers.get("Authorization", "")) or _cookie(request) in self._sign_ins
        if not is_admitted and (request.method, request.path) != ("POST", "/sign-out"):
            page_request = PageRequest(self._history, request.rel_url.raw_path, {}, dict(request.query))
            response = _html(
                page_request.render("sign_in.html", message="" if given is None else "That is not the token."), 401
            )
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        try:
            return await handler(request)
        except web.HTTPNotFound:
            return _html(
                (await self._page_request(request)).render("error.html", message="There is no such page."), 404
            )

    def _sign_in(self, request: web.Request) -> web.Response:
        """The form posts to the page that was asked for, so this leads back there and nowhere else."""
        query = request.rel_url.raw_query_string
        here = f"./{quote(request.rel_url.name, safe='')}" + (f"?{query}" if query else "")
        response = web.Response(status=303, headers={"Location": here})
        self._sign_ins.end(_cookie(request))
        secure = request.headers.get("Origin", "").startswith("https:")
        response.set_cookie(_COOKIE, self._sign_ins.begin(), httponly=True, samesite="Lax", secure=secure)
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        response = web.Response(status=303, headers={"Location": (await self._page_request(request)).link("")})
        self._sign_ins.end(_cookie(request))
        response.del_cookie(_COOKIE)
        return response

    async def _page_request(self, request: web.Request) -> PageRequest:
        form = await _form(request)
        fields = {name: value.strip() for name, value in {**request.query, **form}.items() if value.strip()}
        is_signed_in = _cookie(request) in self._sign_ins
        route, path = dict(request.match_info), request.rel_url.raw_path
        return PageRequest(self._history, path, route, fields, is_signed_in, is_posted="query" in form)

    def _handler(self, page: pages.Page, pool: str) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            page_request = await self._page_request(request)
            return await asyncio.get_running_loop().run_in_executor(self._pools[pool], _shown, page, page_request)

        return handle


async def serve(store: Path, host: str, port: int, access: Access) -> None:
    """Until SIGTERM or Ctrl-C."""
    site = Site(open_history(store), access)
    runner = web.AppRunner(
        site.application(),
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=2,
        max_line_size=_LONGEST_ADDRESS,
    )
    await runner.setup()
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    shown = f"[{host}]" if ":" in host else host
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, UnicodeError) as error:
            raise UserError(f"cannot listen on {shown}:{port}: {getattr(error, 'strerror', None) or error}") from None
        logger.info("Serving %s at http://%s:%d/", store, shown, runner.addresses[0][1])
        await stopped.wait()
    finally:
        await runner.cleanup()
        site.close()
