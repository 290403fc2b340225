"""What a file may not tell about itself."""

from dataclasses import dataclass
from datetime import tzinfo


@dataclass(frozen=True)
class ReadOptions:
    at: int | None = None  # when a dump was taken
    log_year: int | None = None  # in which a klog text log begins
    log_zone: tzinfo | None = None
    lease: str = ""  # the scheduler's, as "namespace/name", where its configuration is given
