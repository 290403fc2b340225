"""The ways in which a request fails, in the words that a gap records, and how long to wait after one."""

from typing import Final

import msgspec

from pipeline.network import Backoff, retry_after_seconds
from pipeline.sources.redact_text import without_secrets

DISCONNECTED: Final = "disconnected"
UNAUTHORIZED: Final = "unauthorized"
FORBIDDEN: Final = "forbidden"
UNSERVED: Final = "unserved"
EXPIRED: Final = "expired"
THROTTLED: Final = "throttled"
REFUSED: Final = "refused"
UNREADABLE: Final = "unreadable"

_REASONS = {401: UNAUTHORIZED, 403: FORBIDDEN, 404: UNSERVED, 410: EXPIRED, 429: THROTTLED}
_MAX_MESSAGE = 400
_MAX_RETRY_AFTER = 300.0
_LONGEST_BACKOFF_IF_FORBIDDEN = 30.0


class ApiFailure(Exception):
    def __init__(self, reason: str, message: str, retry_after: float = 0.0) -> None:
        self.reason = reason
        self.message = without_secrets(" ".join(message.split()))[:_MAX_MESSAGE]
        self.retry_after = retry_after
        super().__init__(self.message)

    def retry_delay(self, backoff: Backoff) -> float:
        """Return the seconds to wait before the next attempt."""
        longest = _LONGEST_BACKOFF_IF_FORBIDDEN if self.reason == FORBIDDEN else None
        return self.retry_after + backoff.next_delay(longest)


class _Details(msgspec.Struct, rename="camel"):
    retry_after_seconds: float = 0


class _Status(msgspec.Struct):
    code: int = 0
    message: str = ""
    details: _Details | None = None


def refusal(body: bytes | msgspec.Raw, code: int = 0, retry_after: str = "") -> ApiFailure:
    """`body` is a Status where the API server itself answers, and anything where a proxy does."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except (ValueError, RecursionError):
        status = _Status()
    code = code or status.code
    wait = max(retry_after_seconds(retry_after), status.details.retry_after_seconds if status.details else 0)
    message = f"{status.message} (HTTP {code})" if status.message else f"HTTP {code}"
    return ApiFailure(_REASONS.get(code, REFUSED), message, min(wait, _MAX_RETRY_AFTER))
