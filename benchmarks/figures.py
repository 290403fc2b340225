"""What a run measures. Times are in seconds and sizes in bytes."""

import os
import platform
import re
from pathlib import Path

from msgspec import Struct


class Cost(Struct, frozen=True):
    """Of a whole child process, its start included."""

    cpu: float
    wall: float
    peak_memory: int


class Audit(Struct, frozen=True):
    """`audit` of one recording, and of its first list alone."""

    pods: int
    pending: int
    seconds: int
    misses: int
    events: int
    raw_bytes: int
    store_bytes: int
    cost: Cost
    list_events: int
    list_store_bytes: int
    list_cost: Cost
    watch_cpu: float
    msgspec_cpu: float
    reading_cpu: float

    @property
    def cpu_per_event(self) -> float:
        return self.cost.cpu / self.events

    @property
    def churn_cpu(self) -> float:
        return max(self.cost.cpu - self.list_cost.cpu, 0.0)

    @property
    def cpu_per_churn_event(self) -> float:
        return self.churn_cpu / (self.events - self.list_events)


class Kafka(Struct, frozen=True):
    nodes: int
    events: int
    audit: Cost
    publish: Cost
    process: Cost
    topic_bytes: int
    list_topic_bytes: int
    seconds: int


class LongRun(Struct, frozen=True):
    nodes: int
    peak_memory: dict[int, int]  # by the recording's seconds


class Queries(Struct, frozen=True):
    nodes: int
    costs: dict[str, Cost]


class Lateness(Struct, frozen=True):
    """How long after its grace period the last finding was committed."""

    nodes: int
    pending: int
    join_misses: int
    join: float
    gap: float


class Startup(Struct, frozen=True):
    help: Cost
    findings: Cost
    why: Cost


class Live(Struct, frozen=True):
    """`run` on a real control plane."""

    idle_seconds: int
    idle_cores: float
    busy_seconds: int
    busy_events: int
    busy_cpu: float
    watch_cpu: float  # of a watcher beside it that only decodes


class LiveWhy(Struct, frozen=True):
    """`why` for one pod with no history, and `kubectl get nodes,pods`, on a real control plane."""

    nodes: int
    pods: int
    why: Cost
    kubectl: Cost


class RealEvents(Struct, frozen=True):
    """`audit` of a recording of a real control plane, and of its first line alone."""

    events: int
    cost: Cost
    start_cost: Cost
    watch_cpu: float


class Figures(Struct):
    machine: str
    command: str
    audits: dict[int, Audit] = {}  # by nodes
    kafka: Kafka | None = None
    long_run: LongRun | None = None
    queries: Queries | None = None
    lateness: Lateness | None = None
    startup: Startup | None = None
    live: Live | None = None
    real: RealEvents | None = None
    queues: dict[str, dict[int, Cost]] = {}  # by name and length
    what_ifs: Queries | None = None
    live_why: LiveWhy | None = None
    features: dict[str, dict[str, dict[int, Cost]]] = {}  # by what is counted, command and size
    pages: dict[str, dict[int, float]] = {}  # wall time by path and number of clusters


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {memory / 2**30:.0f} GiB of memory, "
        f"{platform.system()}, {platform.python_implementation()} {platform.python_version()}"
    )
