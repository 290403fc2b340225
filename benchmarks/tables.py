"""The figures as Markdown tables."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks.figures import Audit, Cost, Figures, RealEvents

Target = tuple[str, str, str, bool | None]  # what, the target if it has one, the figure, and whether that is met

_QUERY_SECONDS = {"why --at": 1}  # the others have 2
_MET = {True: "yes", False: "no", None: ""}


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def amount(size: float) -> str:
    scale, unit = next((each for each in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB")) if size >= each[0]), (1e3, "kB"))
    return f"{size / scale:,.{1 if size < 10 * scale else 0}f} {unit}"


def _times(cost: Cost) -> str:
    return f"{cost.wall:.2f} s ({cost.cpu:.2f} s of CPU)"


def _audit_targets(audits: dict[int, Audit]) -> Iterator[Target]:
    few, most = min(audits), max(audits)
    small, large = audits[few], audits[most]
    for nodes in sorted({few, most}):
        times = audits[nodes].watch_cpu / audits[nodes].cost.cpu
        what = f"`audit`'s rate against `Watch`'s decoding, {nodes:,} nodes"
        yield what, "10 times or more", f"{times:.1f} times", times >= 10
    share = large.msgspec_cpu / large.cost.cpu
    yield "`audit`'s rate against bare msgspec's", "toward 50%", f"{share:.0%}", share >= 0.5
    if few < most:
        for what, big, little in (
            (f"CPU per event, {most:,} against {few:,} nodes", large.cpu_per_event, small.cpu_per_event),
            ("The same without the start and the first list", large.cpu_per_churn_event, small.cpu_per_churn_event),
        ):
            if little:
                yield what, "1.5 times or less", f"{big / little:.2f} times", big <= 1.5 * little
    peak = large.cost.peak_memory
    yield f"Peak memory, {most:,} nodes, first list included", "754 MB or less", amount(peak), peak <= 754e6
    ratio = large.raw_bytes / large.store_bytes
    yield "The store against the raw JSON", "1/23 or less", f"1/{ratio:.0f}", round(ratio) >= 23


def _real_target(real: RealEvents) -> Target:
    times, running = real.watch_cpu / real.cost.cpu, real.watch_cpu / max(real.cost.cpu - real.start_cost.cpu, 0.01)
    what = f"`audit`'s rate against `Watch`'s decoding, {real.events:,} real events"
    return what, "5 times or more", f"{times:.1f} times ({running:.1f} without the start)", times >= 5


def _growth_target(what: str, counted: str, seconds: dict[int, float]) -> Target:
    few, many = min(seconds), max(seconds)
    growth, figure = many / few, f"{seconds[few]:.3g} s, {seconds[many]:.3g} s"
    is_met = seconds[many] <= growth * seconds[few]
    return f"{what} with {few:,} and {many:,} {counted}", f"grows {growth:.0f} times or less", figure, is_met


def _growth_targets(figures: Figures) -> Iterator[Target]:
    measured = [(f"the queue `{name}`", "pods", costs) for name, costs in figures.queues.items()]
    for counted, by_command in figures.features.items():
        measured += [(f"`{command}`", counted, costs) for command, costs in by_command.items()]
    for what, counted, costs in measured:
        if len(costs) > 1:
            yield _growth_target(f"CPU for {what}", counted, {size: cost.cpu for size, cost in costs.items()})
    for path, seconds in figures.pages.items():
        yield _growth_target(f"The page `{path}`", "clusters", seconds)


def _targets(figures: Figures) -> Iterator[Target]:
    if figures.audits:
        yield from _audit_targets(figures.audits)
    if figures.real:
        yield _real_target(figures.real)
    yield from _growth_targets(figures)
    if run := figures.long_run:
        (short, before), (long, after) = sorted(run.peak_memory.items())
        what = f"Peak memory after {short // 60} and {long // 60} minutes of churn, {run.nodes:,} nodes"
        yield what, "flat, within 10%", f"{amount(before)}, {amount(after)}", after <= 1.1 * before
    if kafka := figures.kafka:
        cpu = kafka.publish.cpu + kafka.process.cpu
        share, rates = kafka.audit.cpu / cpu, (kafka.events / cpu, kafka.events / kafka.process.cpu)
        what = f"The rate through Kafka against `audit`'s, writing and reading, {kafka.nodes:,} nodes"
        figure = f"{share:.0%} ({rates[0]:,.0f} events/s; `process` alone {rates[1]:,.0f})"
        yield what, "33% or more", figure, share >= 1 / 3
    if queries := figures.queries:
        for name, cost in queries.costs.items():
            limit = _QUERY_SECONDS.get(name, 2)
            yield f"`{name}`, {queries.nodes:,} nodes", f"under {limit} s", _times(cost), cost.wall < limit
    if what_ifs := figures.what_ifs:
        drain, zone = what_ifs.costs["--drain"], what_ifs.costs["--lose"]
        yield f"`what-if --drain`, {what_ifs.nodes:,} nodes", "under 5 s", _times(drain), drain.wall < 5
        yield f"`what-if --lose` of a zone, a third of {what_ifs.nodes:,} nodes", "", _times(zone), None
    if late := figures.lateness:
        join = f"Past the grace period: a node joins, {late.pending:,} pods pending, {late.join_misses:,} missed"
        for what, seconds in ((join, late.join), ("Past the grace period: a list after a gap", late.gap)):
            yield what, "2 s or less", f"{seconds:.2f} s", seconds <= 2
    if start := figures.startup:
        yield "`--help`", "under 0.3 s", _times(start.help), start.help.wall < 0.3
        yield "`findings` on a small store", "under 0.7 s", _times(start.findings), start.findings.wall < 0.7
        yield "`why --at`, 50 nodes", "", _times(start.why), None
    if live := figures.live:
        what = f"`run` on an idle cluster, over {live.idle_seconds} s"
        yield what, "under 2% of a core", f"{live.idle_cores:.1%}", live.idle_cores < 0.02
        times, rate = live.watch_cpu / live.busy_cpu, live.busy_events / live.busy_seconds
        what = f"`run`'s rate against `Watch`'s decoding, on a control plane with {rate:,.0f} events/s"
        figure = f"{times:.1f} times ({live.busy_events / live.busy_cpu:,.0f} events per CPU second)"
        yield what, "3 times or more", figure, times >= 3
    if asked := figures.live_why:
        share = asked.why.wall / asked.kubectl.wall
        what = f"`why` with no history against `kubectl get nodes,pods`, {asked.nodes:,} nodes and {asked.pods:,} pods"
        yield what, "50% or less", f"{share:.0%}: {_times(asked.why)} against {_times(asked.kubectl)}", share <= 0.5


def targets_table(figures: Figures) -> str:
    rows = [(what, target, figure, _MET[met]) for what, target, figure, met in _targets(figures)]
    return markdown(("What", "Target", "Measured", "Met"), rows)


def _size_column(audit: Audit) -> dict[str, str]:
    return {
        "Pods, and those pending": f"{audit.pods:,}, {audit.pending:,}",
        "Events": f"{audit.events:,}",
        "Of those, in the first list": f"{audit.list_events:,}",
        "Planted misses, all found": f"{audit.misses:,}",
        "Raw JSON": amount(audit.raw_bytes),
        "Store": amount(audit.store_bytes),
        "`audit`: CPU": f"{audit.cost.cpu:.1f} s",
        "`audit`: CPU for the first list alone": f"{audit.list_cost.cpu:.1f} s",
        "`audit`: peak memory": amount(audit.cost.peak_memory),
        "`audit`: events per CPU second": f"{audit.events / audit.cost.cpu:,.0f}",
        "Its reading and redacting alone: events per CPU second": f"{audit.events / audit.reading_cpu:,.0f}",
        "`Watch`: events per CPU second": f"{audit.events / audit.watch_cpu:,.0f}",
        "Bare msgspec: events per CPU second": f"{audit.events / audit.msgspec_cpu:,.0f}",
    }


def sizes_table(figures: Figures) -> str:
    sizes = sorted(figures.audits)
    columns = [_size_column(figures.audits[nodes]) for nodes in sizes]
    rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
    return markdown(("", *(f"{nodes:,} nodes" for nodes in sizes)), rows)
