"""How an attempt to reach a sink fails."""

_PASSING_STATUSES = frozenset({408, 425, 429})
_ACCESS_STATUSES = frozenset({401, 403, 404})


class SinkError(Exception):
    """The message is safe to log."""

    def __init__(self, cause: str, status: int | None = None, retry_after: float = 0.0) -> None:
        super().__init__(cause)
        self.status = status
        self.retry_after = retry_after

    @property
    def permanent(self) -> bool:
        return self.status is not None and self.status < 500 and self.status not in _PASSING_STATUSES

    @property
    def is_about_access(self) -> bool:
        """Whether the sink denies access, as a proxy does during a rollout. The message itself is not at fault."""
        return self.status in _ACCESS_STATUSES
