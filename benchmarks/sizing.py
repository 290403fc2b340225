"""Calculates what a fleet needs from the measured figures. docs/performance.md gives the formulas."""

from collections.abc import Callable
from math import ceil

from benchmarks.figures import Audit, Figures, Kafka
from benchmarks.tables import amount, markdown

FLEETS = ((1, 50), (1, 500), (1, 5000), (10, 500), (100, 100), (100, 500), (1000, 50), (1000, 500))  # clusters, nodes
BUSY_SHARE = 0.5  # the other half of a worker's core is for catching up
WORKER_MEMORY = 4e9
LISTS_A_DAY = 4
TOPIC_DAYS, REPLICAS = 7, 3
PARTITIONS_PER_WORKER, FEWEST_PARTITIONS = 4, 6
_DAY = 86400


def _line_through(audits: dict[int, Audit], value: Callable[[Audit], float]) -> tuple[float, float]:
    """The fixed part and the part per node."""
    few, most = min(audits), max(audits)
    per_node = max(value(audits[most]) - value(audits[few]), 0) / (most - few)
    return max(value(audits[few]) - per_node * few, 0), per_node


def _row(figures: Figures, kafka: Kafka, idle_cores: float, clusters: int, nodes: int) -> tuple[str, ...]:
    measured = max(figures.audits)
    audit, all_nodes = figures.audits[measured], clusters * nodes

    def daily(churn: float, seconds: int, one_list: float, at_nodes: int) -> float:
        return (churn * _DAY / seconds + one_list * LISTS_A_DAY) * all_nodes / at_nodes

    cores = daily(audit.churn_cpu, audit.seconds, audit.list_cost.cpu, measured) / _DAY
    cores = cores * (kafka.process.cpu / kafka.audit.cpu if clusters > 1 else 1) + clusters * idle_cores
    fixed, per_node = _line_through(figures.audits, lambda each: each.cost.peak_memory)
    workers = min(clusters, ceil(max(cores / BUSY_SHARE, per_node * all_nodes / max(WORKER_MEMORY - fixed, 1))))
    memory = fixed + per_node * nodes * ceil(clusters / workers)
    store = daily(audit.store_bytes - audit.list_store_bytes, audit.seconds, audit.list_store_bytes, measured)
    own = (f"{clusters:,} of {nodes:,} nodes", f"{cores:.2f}", f"{workers:,}", amount(memory), amount(store))
    if clusters == 1:
        return *own, "no broker", "", ""
    topic = daily(kafka.topic_bytes - kafka.list_topic_bytes, kafka.seconds, kafka.list_topic_bytes, kafka.nodes)
    partitions = max(FEWEST_PARTITIONS, PARTITIONS_PER_WORKER * workers)
    return *own, f"{partitions:,}", f"{amount(topic / _DAY)}/s", amount(topic * TOPIC_DAYS * REPLICAS)


def sizing_table(figures: Figures) -> str | None:
    """None without two sizes, the Kafka row and the row of `run`."""
    if len(figures.audits) < 2 or not (figures.kafka and figures.live):
        return None
    header = ("Clusters", "Cores in use", "Processes", "Memory of each", "Store, a day")
    return markdown(
        (*header, "Partitions", "Into the broker", "Brokers' disks"),
        (_row(figures, figures.kafka, figures.live.idle_cores, *fleet) for fleet in FLEETS),
    )
