"""The standing queue: ten pending pods of each shape, and a reason why none of them fits."""

from collections import deque
from dataclasses import dataclass, field

from benchmarks.workload.cluster import DAEMONS, IDLE_POLICY, Cluster
from benchmarks.workload.nodes import GPU, POOLS, ZONE, ZONES, Node, Room
from benchmarks.workload.pods import Pod
from benchmarks.workload.services import add_owner, zone_spread
from benchmarks.workload.templates import PodBlueprint, in_pool, pod_rule

PODS_PER_SHAPE = 10  # more than any node holds of one, so that a shape never runs out
_RARE = ("too-big", "apart", "spread", "lonely", "no-claim", "policy")
_MIX = ("batch", "gpu", *_RARE, *["batch", "batch", "batch", "gpu"] * 3)
_LARGEST_ROOM = POOLS["general"].millicores - sum(need.millicores for need in DAEMONS.values())
_REASONS = {
    "batch": "Insufficient cpu",
    "gpu": f"Insufficient {GPU}",
    "too-big": "Insufficient cpu",
    "apart": "node(s) didn't match pod anti-affinity rules",
    "spread": "node(s) didn't match pod topology spread constraints",
    "lonely": "node(s) didn't match pod affinity rules",
    "policy": "Node violates",
}


@dataclass(eq=False)
class ShapeQueue:
    """The pods of one shape, oldest first."""

    style: str
    template: PodBlueprint
    zone: str = ""
    pods: deque[Pod] = field(default_factory=deque)

    def fits(self, node: Node) -> bool:
        """For a line that waits for room in the node's pool."""
        return node.has_room(self.template.need) and self.zone in ("", node.zone)


class PendingPods:
    def __init__(self, cluster: Cluster, pods: int) -> None:
        self._cluster, self._random = cluster, cluster.tape.random
        self._lines = [self._new_line(_MIX[n % len(_MIX)]) for n in range(pods // PODS_PER_SHAPE)]
        self._by_pool = {pool: [line for line in self._lines if line.style == pool] for pool in ("batch", "gpu")}
        self._jobs: list[Pod] = []
        self.forgotten_pool = ""  # the scheduler does not retry its pods
        for pool, lines in self._by_pool.items():
            for node in cluster.pools[pool]:
                while fitting := [line for line in lines if line.fits(node)]:
                    self._run(cluster.create(self._random.choice(fitting).template), node)
        for line in self._lines:
            self._top_up(line)

    @property
    def length(self) -> int:
        return sum(len(line.pods) for line in self._lines)

    def waiting_for(self, node: Node) -> list[Pod]:
        return [pod for line in self._by_pool[node.pool] if line.fits(node) for pod in line.pods]

    def fill(self, node: Node) -> None:
        """Binds the oldest pods that fit, until none does. Their Jobs then submit more."""
        served = []
        fitting = self._by_pool[node.pool]
        while fitting := [line for line in fitting if line.fits(node)]:
            served.append(min(fitting, key=lambda line: line.pods[0].created))
            self._run(served[-1].pods.popleft(), node)
        for line in served:
            self._top_up(line)

    def finish_job(self) -> None:
        cluster, pod = self._cluster, self._jobs.pop(self._random.randrange(len(self._jobs)))
        assert pod.node
        cluster.finish(pod)
        self.fill(pod.node)
        cluster.tape.after(30, lambda: cluster.remove(pod))

    def retry_one(self) -> None:
        line = self._random.choice(self._lines)
        if line.style != self.forgotten_pool:
            self._reject(line, self._random.choice(line.pods))

    def _run(self, pod: Pod, node: Node) -> None:
        self._cluster.bind(pod, node)
        if node.pool == "batch":
            self._jobs.append(pod)

    def _top_up(self, line: ShapeQueue) -> None:
        while len(line.pods) < PODS_PER_SHAPE:
            claim = self._cluster.tape.new_name("data") if line.style == "no-claim" else ""
            line.pods.append(self._cluster.create(line.template, claim=claim))
            self._reject(line, line.pods[-1])

    def _reject(self, line: ShapeQueue, pod: Pod) -> None:
        cluster = self._cluster
        if line.style == "no-claim":
            cluster.reject(pod, f'persistentvolumeclaim "{pod.claim}" not found')
            return
        in_reach = len(cluster.pools.get(line.style, cluster.pools["general"]))
        others = f"{len(cluster.nodes) - in_reach} node(s) didn't match Pod's node affinity/selector"
        cluster.reject(pod, f"{in_reach} {_REASONS[line.style]}, {others}")

    def _new_line(self, style: str) -> ShapeQueue:
        cluster, random = self._cluster, self._random
        key = cluster.new_key(style)
        if style == "batch":  # memory is in proportion, so that cpu is what runs out
            millicores, zone = 100 * random.randint(20, 60), random.choice(("", "", *ZONES))
            rules = in_pool(style, **({ZONE: zone} if zone else {}))
            need = Room(millicores, random.randint(millicores, 3 * millicores))
            return ShapeQueue(style, PodBlueprint(cluster.tape, key, "Job", need, rules), zone)
        if style == "gpu":
            gpus = random.choice((1, 2, 4, 8))
            need = Room(gpus * 100 * random.randint(20, 100), gpus * 1024 * random.randint(8, 80), gpus)
            return ShapeQueue(style, PodBlueprint(cluster.tape, key, "Job", need, in_pool(style)))
        return ShapeQueue(style, self._stuck_deployment(style, key))

    def _stuck_deployment(self, style: str, key: str) -> PodBlueprint:
        cluster, app, rules = self._cluster, key.split("/")[1], in_pool("general")
        need = Room(50 * self._random.randint(2, 18), 128 * self._random.randint(1, 24))
        if style == "too-big":  # for any node that has its daemons
            need = need._replace(millicores=_LARGEST_ROOM + self._random.randint(1, 300))
        elif style == "apart":  # every zone has one already
            rules["affinity"] = pod_rule("podAntiAffinity", app, ZONE)
        elif style == "spread":  # likewise, and the zone that it waits for never comes
            rules |= zone_spread(app, minDomains=len(ZONES) + 1)
        elif style == "lonely":
            rules["affinity"] = pod_rule("podAffinity", f"{app}-cache", ZONE)
        policy = IDLE_POLICY if style == "policy" else ""
        template = PodBlueprint(cluster.tape, key, "ReplicaSet", need, rules, policy=policy)
        zones = ZONES if style in ("apart", "spread") else ()
        add_owner(cluster, template, PODS_PER_SHAPE + len(zones))
        for zone in zones:
            cluster.bind(cluster.create(template), cluster.node_in(zone, need))
        return template
