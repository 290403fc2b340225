"""Who may read the pages. Any site that the user has open can send requests to loopback, so that needs guarding too."""

import hmac
import ipaddress
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from pipeline.errors import UserError
from pipeline.network import is_loopback
from pipeline.values import decode_text

MIN_TOKEN_LENGTH = 16
MAX_TOKEN_FILE_BYTES = 4096
_MAX_SIGNED_IN = 10_000


def read_token(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_TOKEN_FILE_BYTES + 1)
    if len(data) > MAX_TOKEN_FILE_BYTES:
        raise UserError(f"{path} is too long to be a token")
    return decode_text(data, "replace").strip()


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _split(url: str) -> SplitResult:
    try:
        return urlsplit(url)
    except ValueError:
        return urlsplit("")


def _host_name(header: str) -> str:
    parts = _split(f"//{header}")
    return "" if parts.netloc != header or "@" in header else (parts.hostname or "").rstrip(".")


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


@dataclass(frozen=True)
class Access:
    local: bool
    names: frozenset[str]
    token: str | None
    external: SplitResult

    @classmethod
    def of(cls, host: str, token: str | None, external_url: str | None = None, names: Iterable[str] = ()) -> "Access":
        local = is_loopback(host)
        if token is None and not local:
            raise UserError(f"{host} is not a loopback address, so serve needs --token-file or SCHEDAUDIT_TOKEN")
        if token is not None and not (len(token) >= MIN_TOKEN_LENGTH and all("!" <= letter <= "~" for letter in token)):
            raise UserError(f"the token must be at least {MIN_TOKEN_LENGTH} ASCII characters, with no spaces")
        external = _split(external_url or "")
        if external_url and not (external.scheme in ("http", "https") and external.hostname):
            raise UserError(f"--external-url takes an http or https URL, not {external_url!r}")
        known = {host.lower(), external.hostname or "", *map(_host_name, names)} - {""}
        return cls(local, frozenset(known), token, external)

    def knows_host(self, header: str) -> bool:
        """A name that is not ours may be another site's, pointed at this address. A bare address cannot be."""
        host = _host_name(header)
        return host in self.names or is_loopback(host) or (not self.local and _is_address(host))

    def is_own_origin(self, origin: str | None, host_header: str) -> bool:
        """Browsers name the origin of every form that they send. Other clients name none."""
        return origin is None or _split(origin).netloc.lower() in {host_header.lower(), self.external.netloc} - {""}

    def is_token(self, given: str) -> bool:
        return self.token is not None and _same(given, self.token)

    def admits(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        return self.token is None or (scheme.lower() == "bearer" and self.is_token(given))


class SignIns:
    """The cookies of the browsers that are signed in. Each is random, so a copy is worth nothing once it is ended."""

    def __init__(self) -> None:
        self._cookies: dict[str, None] = {}  # oldest first

    def begin(self) -> str:
        if len(self._cookies) >= _MAX_SIGNED_IN:
            self.end(next(iter(self._cookies)))
        cookie = secrets.token_urlsafe(32)
        self._cookies[cookie] = None
        return cookie

    def end(self, cookie: str) -> None:
        self._cookies.pop(cookie, None)

    def __contains__(self, cookie: str) -> bool:
        return cookie in self._cookies
