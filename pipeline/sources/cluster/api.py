"""GET requests to the API server, as raw bytes. Every failure is an ApiFailure, and credentials renew themselves."""

import asyncio
import ipaddress
import logging
import math
import ssl
import time
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import aiohttp
import msgspec
from kubernetes_asyncio.client.rest import RESTClientObject
from yarl import URL

from pipeline.errors import UserError
from pipeline.sources.cluster.clock import Clock
from pipeline.sources.cluster.credentials import CredentialSource, key_files_removed
from pipeline.sources.cluster.failures import DISCONNECTED, UNAUTHORIZED, UNREADABLE, ApiFailure, refusal
from pipeline.terminal import printable

log = logging.getLogger(__name__)

T = TypeVar("T")
Query = Mapping[str, str | int]

CONNECT_SECONDS = 10.0
RELOAD_PAUSE_SECONDS = 5.0  # between loads that a refusal brings about, so that a plugin is not run in a loop
_HEADERS = [("Accept", "application/json"), ("User-Agent", "schedaudit")]


class Api:
    """An async context manager. Entering it raises UserError for bad credentials, and sends nothing yet."""

    def __init__(self, kubeconfig: Path | None, context: str | None, clock: Clock | None = None) -> None:
        self._clock = clock
        self.credentials = CredentialSource(kubeconfig, context)
        self.server = ""
        self._clients: list[RESTClientObject] = []  # the newest, and one that may still have requests under way
        self._tls_digest = b""
        self._loading = asyncio.Lock()
        self._loaded_at = self._reload_at = -math.inf

    async def __aenter__(self) -> Self:
        await self._load()
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._clients:
            await self._clients.pop().close()

    async def _load(self) -> None:
        with key_files_removed():
            credentials = await self.credentials.load()
            configuration = credentials.configuration
            host = str(configuration.host)
            try:
                url = URL(host if "://" in host else f"https://{host}")
                if url.scheme not in ("http", "https") or not url.host:
                    raise ValueError("its server is no HTTP address")
                proxy = configuration.proxy or proxy_from_environment(url)
                if proxy and not str(proxy).startswith(("http://", "https://")):
                    raise ValueError("only an HTTP proxy can be used")
                if (digest := credentials.tls_digest()) != self._tls_digest:
                    self._clients.append(RESTClientObject(configuration))
                    self._tls_digest = digest
            except (OSError, ValueError, TypeError) as error:
                raise UserError(f"cannot use the address or certificates of {self.credentials}: {error}") from None
        self.server = str(url.with_user(None)).rstrip("/")
        self._options: dict[str, Any] = {
            "headers": _HEADERS + credentials.headers,
            "proxy": proxy,
            "server_hostname": configuration.tls_server_name if url.scheme == "https" else None,
            "allow_redirects": False,
        }
        self._loaded_at = time.monotonic()
        self._reload_at = self._loaded_at + credentials.good_for
        if len(self._clients) > 2:
            await self._clients.pop(0).close()

    async def _renew(self) -> None:
        """Other requests go on with the old credentials meanwhile, and after a failure: those may still be good."""
        if time.monotonic() >= self._reload_at and not self._loading.locked():
            async with self._loading:
                try:
                    await self._load()
                except UserError as error:
                    log.warning("%s", printable(str(error)))
                    self._loaded_at = time.monotonic()
                    self._reload_at = self._loaded_at + 6 * RELOAD_PAUSE_SECONDS

    @asynccontextmanager
    async def stream(
        self, path: str, query: Query | None = None, *, patience: float = 60.0
    ) -> AsyncIterator[aiohttp.StreamReader]:
        """`path` is already quoted, and `patience` is the longest silence."""
        await self._renew()
        url = URL(self.server + path, encoded=True).with_query(query)
        timeout = aiohttp.ClientTimeout(connect=min(patience, CONNECT_SECONDS), sock_read=patience)
        session = self._clients[-1].pool_manager
        try:
            async with session.get(url, timeout=timeout, **self._options) as reply:
                if self._clock:
                    self._clock.hear_server(reply.headers.get("Date", ""))
                if reply.status != 200:
                    text = await reply.content.read(1 << 16)
                    raise refusal(text, reply.status, reply.headers.get("Retry-After", ""))
                yield reply.content
        except ApiFailure as failure:
            if failure.reason == UNAUTHORIZED:
                self._reload_soon()
            raise
        except TimeoutError:
            raise ApiFailure(DISCONNECTED, "the server did not answer in time") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            if isinstance(error, ssl.SSLError):
                self._reload_soon()
            raise ApiFailure(DISCONNECTED, _describe(error)) from None

    def _reload_soon(self) -> None:
        self._reload_at = min(self._reload_at, self._loaded_at + RELOAD_PAUSE_SECONDS)

    async def get(self, path: str, shape: type[T], query: Query | None = None, *, patience: float = 60.0) -> T:
        async with self.stream(path, query, patience=patience) as content:
            text = await content.read()
        try:
            return msgspec.json.decode(text, type=shape)
        except (ValueError, RecursionError) as error:
            raise ApiFailure(UNREADABLE, f"the answer to {path} is not a Kubernetes API server's: {error}") from None


def _describe(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = error.certificate_error
        return f"its certificate is not trusted: {getattr(cause, 'verify_message', cause)}"
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        return "connection refused" if refused else error.os_error.strerror or type(error.os_error).__name__
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the connection was cut"
    if isinstance(error, aiohttp.ClientResponseError):  # its own text has the URL, perhaps with a proxy's password
        return f"{error.message} (HTTP {error.status})"
    return str(error) or type(error).__name__


def proxy_from_environment(url: URL) -> str | None:
    """As in kubectl, loopback is never proxied and NO_PROXY may hold address ranges."""
    proxies, host = urllib.request.getproxies_environment(), url.host or ""
    if host == "localhost" or urllib.request.proxy_bypass(f"{host}:{url.port}"):
        return None
    for entry in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return None
    proxy = proxies.get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
