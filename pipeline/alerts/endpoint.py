"""One HTTP request to a sink, and what its outcome means.

The HTTP library's errors and a server's replies can repeat the URL or a token, so only our own words leave here.
"""

import os
import socket
import ssl
from collections.abc import Collection, Mapping
from urllib.parse import urlsplit

import aiohttp

from pipeline.alerts.errors import SinkError
from pipeline.alerts.settings import SinkSettings
from pipeline.network import is_loopback, retry_after_seconds

REQUEST_SECONDS = 10.0
LONGEST_RETRY_AFTER = 3600.0


class Endpoint:
    def __init__(self, settings: SinkSettings, known_replies: Collection[str] = ()) -> None:
        """`known_replies` are the bodies of refusals that may be repeated in a log."""
        self._settings = settings
        self._known_replies = known_replies
        self._session: aiohttp.ClientSession | None = None

    async def request(
        self, method: str, url: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        """Raises SinkError unless the answer is a 2xx."""
        headers = {
            "User-Agent": "schedaudit",
            **({"Content-Type": "application/json"} if body else {}),
            **self._settings.headers,
            **(headers or {}),
        }
        try:
            # A redirect would carry the headers to a host that nobody configured.
            async with self._open().request(method, url, data=body, headers=headers, allow_redirects=False) as response:
                if not 200 <= response.status < 300:
                    raise await self._refusal(response)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise SinkError(_describe(error)) from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            ca_file = self._settings.ca_file
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=ca_file) if ca_file else True),
                timeout=aiohttp.ClientTimeout(total=REQUEST_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                trust_env=not is_loopback(urlsplit(self._settings.url).hostname or ""),  # for HTTPS_PROXY
            )
        return self._session

    async def _refusal(self, response: aiohttp.ClientResponse) -> SinkError:
        cause = f"HTTP {response.status}"
        if response.status < 400:
            cause += " (redirects are not followed)"
        elif self._known_replies:
            reply = (await response.content.read(100)).decode(errors="replace").strip()
            cause += f" {reply}" if reply in self._known_replies else ""
        return SinkError(cause, response.status, retry_after(response.headers.get("Retry-After", "")))


def retry_after(header: str) -> float:
    return min(retry_after_seconds(header), LONGEST_RETRY_AFTER)


def _describe(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer within {REQUEST_SECONDS:g} s"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its certificate is not trusted, has expired or names another host"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    if isinstance(error, aiohttp.ClientConnectorError) and isinstance(error.os_error, socket.gaierror):
        return "its host name does not resolve"
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return "it closed the connection without an answer"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return f"the request failed ({type(error).__name__})"
