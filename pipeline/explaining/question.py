"""What `why` or `what-if` is asked, as far as that decides which objects a live cluster must list."""

import re
from dataclasses import dataclass

from pipeline.errors import UserError

_NAMESPACE_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


@dataclass(frozen=True)
class Question:
    namespace: str | None = None  # by default the context's
    name: str = ""  # as `Inquiry.pod_or_workload` takes it
    is_cluster_wide: bool = False
    is_what_if: bool = False  # it needs every node and pod, and may make pods with volumes

    def namespaces(self, default: str) -> tuple[str, ...]:
        """Return the namespaces that the name may be in. In A/B, A is a namespace or a kind."""
        parts = self.name.split("/", 2)
        meant = parts[1] if len(parts) == 3 else default
        if not _NAMESPACE_NAME.fullmatch(meant):
            raise UserError(f"no namespace can have the name {meant!r}")
        may_be_namespace = len(parts) == 2 and parts[0] != meant and _NAMESPACE_NAME.fullmatch(parts[0])
        return (meant, parts[0]) if may_be_namespace else (meant,)
