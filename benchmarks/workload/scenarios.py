"""Builds a cluster, and plays its life onto a tape."""

from functools import partial
from itertools import cycle
from typing import BinaryIO, Literal

from msgspec import Struct

from benchmarks.workload.cluster import Cluster
from benchmarks.workload.plants import BACKOFF_SECONDS, MISSED_SECONDS, STYLES, Miss, Plant
from benchmarks.workload.queue import PendingPods
from benchmarks.workload.services import ServiceWorkloads
from benchmarks.workload.tape import LIST_SECONDS, START, Tape

SMALLEST = 50
SHORTEST_SECONDS = 80  # in which a planted miss can run its course
UPSETS_SECONDS = 170
_FLUSH_SECONDS = 300


class Workload(Struct, frozen=True):
    """With no seconds it is the first list alone. "upsets" adds a node's joining and a gap to the steady churn."""

    nodes: int
    seconds: int
    scenario: Literal["steady", "upsets"] = "steady"
    seed: int = 1
    pods_per_node: int = 30


class Truth(Struct, frozen=True):
    lines: int
    pods: int
    pending: int
    misses: list[Miss]
    end: float


class _Play:
    def __init__(self, workload: Workload, output: BinaryIO) -> None:
        size = workload.nodes
        self.tape = Tape(output, workload.seed)
        self.cluster = cluster = Cluster(self.tape, size)
        self.misses: list[Miss] = []
        reserved = 2 * len(STYLES) * max(1, size // 500)
        pools = {"reserved": reserved, "gpu": size // 20, "batch": size * 3 // 20}
        for pool, count in (pools | {"general": size - sum(pools.values())}).items():
            for _ in range(count):
                cluster.make_ready(cluster.add_node(pool))
        self.plants = [Plant(cluster, *each) for each in zip(cycle(STYLES), cluster.pools["reserved"])]
        self.queue = PendingPods(cluster, size)
        self.services = ServiceWorkloads(cluster, size * workload.pods_per_node)

    def churn(self) -> None:
        """Every rate is in proportion to the cluster's size, but for the Lease's and the polls'."""
        tape, cluster, size = self.tape, self.cluster, self.cluster.size
        tape.every(2, cluster.renew_lease)
        tape.every(5, cluster.poll_metrics, first=0)
        tape.every(200 / size, self.services.roll_one)
        tape.every(200 / size, self.queue.finish_job)
        tape.every(5000 / size, self.services.restart_one)
        tape.every(_FLUSH_SECONDS / size, self.queue.retry_one)
        tape.every(100_000 / size, self._join_general_node, first=15)
        tape.every(100_000 / size, self._cordon_for_a_while, first=25)
        for node in cluster.nodes:
            tape.every(300, partial(cluster.heartbeat, node))

    def plant_misses(self, seconds: int) -> None:
        """Half of the plants are missed, and half retried after the longest backoff."""
        for number, plant in enumerate(self.plants):
            submitted = self.tape.random.uniform(15, seconds - MISSED_SECONDS - 15)
            self.tape.at(START + submitted, plant.submit)
            missed = number < len(self.plants) // 2
            action = partial(self._miss, plant) if missed else partial(plant.free, BACKOFF_SECONDS)
            self.tape.at(START + submitted + 10, action)

    def plant_upsets(self) -> None:
        tape, plant = self.tape, self.plants[0]
        tape.at(START + 20, plant.submit)
        tape.at(START + 50, self._join_unnoticed)
        tape.at(START + 105, tape.lose_watches)
        tape.at(START + 110, partial(plant.free, MISSED_SECONDS + 10))
        tape.at(START + 115, partial(self._list_again, plant))

    def _miss(self, plant: Plant) -> None:
        plant.free(MISSED_SECONDS)
        self.misses.append(Miss(plant.pod.key, plant.cause, self.tape.now))

    def _join_general_node(self) -> None:
        self.tape.after(8, partial(self.cluster.make_ready, self.cluster.add_node("general")))

    def _cordon_for_a_while(self) -> None:
        node = self.tape.random.choice(self.cluster.pools["general"])
        self.cluster.cordon(node, True)
        self.tape.after(30, partial(self.cluster.cordon, node, False))

    def _join_unnoticed(self) -> None:
        """Every pod that waits for a GPU fits the new node, and the scheduler retries none."""
        node = self.cluster.add_node("gpu")

        def ready() -> None:
            self.queue.forgotten_pool = node.pool
            self.cluster.make_ready(node)
            waiting = self.queue.waiting_for(node)
            self.misses += [Miss(pod.key, f"Node/{node.name}", self.tape.now, "join") for pod in waiting]
            self.tape.after(MISSED_SECONDS, flush)

        def flush() -> None:
            self.queue.fill(node)
            self.queue.forgotten_pool = ""

        self.tape.after(8, ready)

    def _list_again(self, plant: Plant) -> None:
        self.tape.list_everything()
        self.misses.append(Miss(plant.pod.key, None, self.tape.now, "gap"))


def record(workload: Workload, output: BinaryIO) -> Truth:
    play = _Play(workload, output)
    pods = play.cluster.pod_count
    play.tape.list_everything()
    if workload.seconds:
        play.tape.now = START + LIST_SECONDS + 0.2
        play.churn()
        if workload.scenario == "upsets":
            play.plant_upsets()
        else:
            play.plant_misses(workload.seconds)
        play.tape.run_until(START + workload.seconds)
    return Truth(play.tape.lines, pods, play.queue.length, play.misses, play.tape.now)
