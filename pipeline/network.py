"""Small rules of HTTP and addresses that clients and servers here share."""

import ipaddress
import random
import time
from email.utils import parsedate_to_datetime


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def retry_after_seconds(header: str) -> float:
    """Retry-After holds seconds or a date. Anything else asks for no wait."""
    if header.isascii() and header.isdigit():
        return float(header)
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0.0


class Backoff:
    """Delays that double, with jitter, so that a fleet does not return to a restarted server in step."""

    def __init__(self, first: float = 0.5, longest: float = 8.0, jitter: float = 0.5) -> None:
        self._first, self._longest, self._jitter = first, longest, jitter
        self._ceiling = 0.0

    def reset(self) -> None:
        self._ceiling = 0.0

    def next_delay(self, longest: float | None = None) -> float:
        """Return the seconds to wait after one more failure. `longest` replaces the usual limit for this one."""
        self._ceiling = min(longest or self._longest, 2 * self._ceiling or self._first)
        return self._ceiling * random.uniform(1 - self._jitter, 1)
