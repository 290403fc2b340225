"""Small rules of HTTP and addresses that clients and servers here share."""

import ipaddress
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
