"""The measurements, one method for each name that `--only` takes."""

import gzip
import shutil
import sys
from collections import defaultdict
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from tempfile import mkdtemp

import msgspec

from benchmarks import children
from benchmarks.checking import check
from benchmarks.children import BenchmarkError, bytes_under, measure, quickest, schedaudit
from benchmarks.features import NODE_CLAIMS, SHAPES, Feature, record_feature
from benchmarks.figures import Audit, Cost, Figures, Kafka, Lateness, LongRun, Queries, RealEvents, Startup
from benchmarks.fleet import time_pages
from benchmarks.queues import QUEUES, record_queue
from benchmarks.workload.cache import Recording, recording_of
from benchmarks.workload.nodes import ZONE, ZONES
from benchmarks.workload.scenarios import SHORTEST_SECONDS, SMALLEST, UPSETS_SECONDS, Workload
from streams.findings import Finding
from streams.settings import DEFAULT_GRACE_SECONDS

ROWS = (
    *("recordings", "audit", "queries", "what-if", "real", "queues", "lateness", "kafka", "memory", "startup"),
    *("run", "live-why", "shapes", "node-claims", "fleet"),
)
_MISSES_A_CLUSTER = 50
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class Plan:
    sizes: tuple[int, ...] = (500, 5000)
    seconds: int = 300
    watch_sample: int = 3000  # lines
    tries: int = 2
    queue_lengths: tuple[int, ...] = (1000, 10_000)
    shape_sizes: tuple[int, ...] = (500, 5000)
    node_claims: tuple[int, ...] = (200, 2000)
    clusters: tuple[int, ...] = (20, 200)
    long_nodes: int = 100
    long_seconds: int = 7200
    live_seconds: int = 20
    recording: Path = children.ROOT / "tests" / "recordings" / "busy-cluster-one-miss" / "watch.jsonl.gz"
    seed: int = 1


FULL = Plan()
QUICK = Plan(
    (50, 250),
    120,
    1000,
    tries=1,
    queue_lengths=(100, 1000),
    shape_sizes=(50, 500),
    node_claims=(20, 200),
    clusters=(2, 20),
    long_nodes=50,
    long_seconds=1800,
    live_seconds=5,
)


@dataclass(frozen=True)
class _Audited:
    recording: Recording
    store: Path
    cost: Cost
    findings: list[Finding]


def _findings(output: bytes) -> list[Finding]:
    return msgspec.json.decode(output, type=list[Finding])


class Bench:
    def __init__(self, plan: Plan, figures: Figures, cache: Path, scratch: Path) -> None:
        self._plan, self._figures, self._cache, self._scratch = plan, figures, cache, scratch
        self._largest = Workload(max(plan.sizes), plan.seconds, seed=plan.seed)
        self._upsets = Workload(max(plan.sizes), UPSETS_SECONDS, "upsets", plan.seed)
        long = (plan.long_seconds // 2, plan.long_seconds)
        self._long_runs = [Workload(plan.long_nodes, seconds, seed=plan.seed) for seconds in long]
        self._audited: dict[Workload, _Audited] = {}

    def recordings(self) -> None:
        """Measures nothing, so it can be run beforehand on a busy machine."""
        plan = self._plan
        steady = [Workload(nodes, seconds, seed=plan.seed) for nodes in plan.sizes for seconds in (plan.seconds, 0)]
        for workload in (*steady, self._upsets, *self._long_runs):
            recording_of(workload, self._cache)

    def audit(self) -> None:
        for nodes in self._plan.sizes:
            whole = self._audit(Workload(nodes, self._plan.seconds, seed=self._plan.seed))
            listed = self._audit(Workload(nodes, 0, seed=self._plan.seed))
            recording, truth = whole.recording, whole.recording.truth
            watch_cpu, msgspec_cpu, reading_cpu = self._baselines(recording.path, truth.lines)
            self._figures.audits[nodes] = Audit(
                pods=truth.pods,
                pending=truth.pending,
                seconds=self._plan.seconds,
                misses=len(truth.misses),
                events=truth.lines,
                raw_bytes=recording.size,
                store_bytes=bytes_under(whole.store),
                cost=whole.cost,
                list_events=listed.recording.truth.lines,
                list_store_bytes=bytes_under(listed.store),
                list_cost=listed.cost,
                watch_cpu=watch_cpu,
                msgspec_cpu=msgspec_cpu,
                reading_cpu=reading_cpu,
            )

    def queries(self) -> None:
        """`why` and `replay` take longer far from a snapshot, so each gets the worst of three misses."""
        audited = self._audit(self._largest)
        misses = sorted((each for each in audited.findings if each.severity != "info"), key=lambda each: each.since)
        chosen = [misses[0], misses[len(misses) // 2], misses[-1]]
        commands: dict[str, list[tuple[str, ...]]] = {
            "why --at": [("why", str(each.pod), "--at", each.detected_at) for each in chosen],
            "replay": [("replay", each.id) for each in chosen],
        }
        for path in sorted((children.ROOT / "sql" / "queries").glob("*.sql")):
            commands[f"sql {path.stem}"] = [("sql", path.stem)]
        costs = {
            name: max(
                (quickest(self._plan.tries, *each, "--store", audited.store) for each in variants),
                key=lambda cost: cost.wall,
            )
            for name, variants in commands.items()
        }
        self._figures.queries = Queries(self._largest.nodes, costs)

    def what_if(self) -> None:
        """Both at the end of the recording, where the whole queue is pending too."""
        store = self._audit(self._largest).store
        fullest = "SELECT node FROM pods_at(now()) WHERE node IS NOT NULL GROUP BY node ORDER BY count(*) DESC, node"
        _, output = schedaudit("sql", f"{fullest} LIMIT 1", "--store", store, "-o", "csv")
        costs = {}
        for name, flags in (
            ("--drain", ("--drain", output.decode().split()[-1])),
            ("--lose", ("--lose", f"{ZONE}={ZONES[0]}")),
        ):
            costs[name], outcome = schedaudit("what-if", *flags, "--store", store, "-o", "json")
            if not msgspec.json.decode(outcome)["placed"]:
                raise BenchmarkError(f"what-if {name} placed no pod")
            if name == "--drain":
                costs[name] = quickest(self._plan.tries, "what-if", *flags, "--store", store)
        self._figures.what_ifs = Queries(self._largest.nodes, costs)

    def real(self) -> None:
        whole, first_line = self._folder() / "whole.jsonl", self._folder() / "first.jsonl"
        with self._plan.recording.open("rb") as file, whole.open("wb") as plain:
            shutil.copyfileobj(gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP_MAGIC) else file, plain)
        with whole.open("rb") as lines:
            first_line.write_bytes(lines.readline())
            count = 1 + sum(1 for _ in lines)
        cost, start = (schedaudit("audit", path, "--store", self._folder())[0] for path in (whole, first_line))
        self._figures.real = RealEvents(count, cost, start, self._baselines(whole, count)[0])

    def queues(self) -> None:
        for name in QUEUES:
            costs = self._figures.queues[name] = {}
            for length in self._plan.queue_lengths:
                misses = record_queue(name, length, path := self._folder() / "watch.jsonl")
                costs[length], output = schedaudit("audit", path, "--store", self._folder(), "-o", "json")
                check(_findings(output), misses)

    def shapes(self) -> None:
        for feature in SHAPES.values():
            self._feature(feature, self._plan.shape_sizes)

    def node_claims(self) -> None:
        self._feature(NODE_CLAIMS, self._plan.node_claims)

    def fleet(self) -> None:
        record_queue("burst", _MISSES_A_CLUSTER, path := self._folder() / "watch.jsonl")
        self._figures.pages = {}
        for clusters in self._plan.clusters:
            measure(sys.executable, "-m", "benchmarks.fleet", store := self._folder(), path, clusters)
            for page, seconds in time_pages(store, 3 * self._plan.tries).items():
                self._figures.pages.setdefault(page, {})[clusters] = seconds

    def kafka(self) -> None:
        workload = Workload(min(self._plan.sizes), self._plan.seconds, seed=self._plan.seed)
        audited, store, folder = self._audit(workload), self._folder(), self._folder()
        listed = recording_of(msgspec.structs.replace(workload, seconds=0), self._cache)
        brokers = import_module("tests.support.broker")  # by name, since the tests' helpers are not typed
        try:
            broker = brokers.Broker(folder)
        except brokers.Unavailable as error:
            raise BenchmarkError(str(error)) from None
        with broker:
            flags = ("--kafka", broker.address, "--partitions", 1, "--kafka-wait", "2m")
            publish, _ = schedaudit("publish", audited.recording.path, *flags)
            process, _ = schedaudit("process", "--until-idle", "--store", store, *flags)
            schedaudit("publish", listed.path, "--topic-prefix", "listed", *flags)
        check(_findings(schedaudit("findings", "--store", store, "-o", "json")[1]), audited.recording.truth.misses)
        self._figures.kafka = Kafka(
            nodes=workload.nodes,
            events=audited.recording.truth.lines,
            audit=audited.cost,
            publish=publish,
            process=process,
            topic_bytes=bytes_under(folder, "data/schedaudit*events-*/*.log"),
            list_topic_bytes=bytes_under(folder, "data/listed*events-*/*.log"),
            seconds=workload.seconds,
        )

    def memory(self) -> None:
        peaks = {each.seconds: self._audit(each).cost.peak_memory for each in self._long_runs}
        self._figures.long_run = LongRun(self._plan.long_nodes, peaks)

    def lateness(self) -> None:
        recording = recording_of(self._upsets, self._cache)
        _, output = measure(sys.executable, "-m", "benchmarks.lateness", recording.path, self._folder())
        committed = msgspec.json.decode(output, type=list[tuple[Finding, float]])
        truth = recording.truth
        check([finding for finding, _ in committed], truth.misses)
        times = {finding.pod: time for finding, time in committed if finding.kind == "requeue-miss"}
        join, gap = (
            [times[miss.pod] - miss.since - DEFAULT_GRACE_SECONDS for miss in truth.misses if miss.group == group]
            for group in ("join", "gap")
        )
        self._figures.lateness = Lateness(self._largest.nodes, truth.pending, len(join), max(join), max(gap))

    def startup(self) -> None:
        audited, tries = self._audit(Workload(SMALLEST, SHORTEST_SECONDS)), 3 * self._plan.tries
        miss = next(finding for finding in audited.findings if finding.severity != "info")
        self._figures.startup = Startup(
            quickest(tries, "--help"),
            quickest(tries, "findings", "--store", audited.store),
            quickest(tries, "why", miss.pod, "--at", miss.detected_at, "--store", audited.store),
        )

    def run(self) -> None:
        from benchmarks.live import measure_run  # late, since this process's memory counts toward its children's peaks

        self._figures.live = measure_run(self._folder(), self._plan.live_seconds, 3 * self._plan.live_seconds)

    def live_why(self) -> None:
        from benchmarks.live_why import measure_why  # late, as in `run`

        self._figures.live_why = measure_why(3 * self._plan.tries)

    def _feature(self, feature: Feature, sizes: tuple[int, ...]) -> None:
        costs: dict[str, dict[int, Cost]] = defaultdict(dict)
        for size in sizes:
            record_feature(feature, size, path := self._folder() / "watch.jsonl")
            costs["audit"][size], output = schedaudit("audit", path, "--store", store := self._folder(), "-o", "json")
            check(_findings(output), ())
            for question in feature.questions:
                name = " ".join(word for word in question if "/" not in word)
                costs[name][size], output = schedaudit(*question, "--store", store)
                if feature.answer not in b" ".join(output.split()):
                    raise BenchmarkError(f"{name} does not say {feature.answer.decode()!r}: {output[:500].decode()}")
        self._figures.features[feature.counted] = dict(costs)

    def _baselines(self, recording: Path, lines: int) -> tuple[float, float, float]:
        """The CPU time of `Watch`, of bare msgspec, and of reading and redacting."""
        stride = max(1, lines // self._plan.watch_sample)
        _, output = measure(sys.executable, "-m", "benchmarks.baselines", recording, stride)
        return msgspec.json.decode(output, type=tuple[float, float, float])

    def _folder(self) -> Path:
        return Path(mkdtemp(dir=self._scratch))

    def _audit(self, workload: Workload) -> _Audited:
        if workload not in self._audited:
            print(f"  {workload.nodes:,} nodes, {workload.seconds:,} s of churn", file=sys.stderr)
            recording, store = recording_of(workload, self._cache), self._folder()
            cost, output = schedaudit("audit", recording.path, "--store", store, "-o", "json")
            check(findings := _findings(output), recording.truth.misses)
            self._audited[workload] = _Audited(recording, store, cost, findings)
        return self._audited[workload]
