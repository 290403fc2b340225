"""The simulated cluster: its nodes, and what the scheduler and the kubelets do to a pod."""

from collections.abc import Callable
from functools import partial

from benchmarks.workload.nodes import MAX_VOLUMES, NOT_READY, POOLS, ZONE, Node, Room
from benchmarks.workload.pods import Pod, SchedulerEvent, Stage
from benchmarks.workload.tape import START, Json, Plain, Tape, micro_stamp, stamp
from benchmarks.workload.templates import REQUIRED, PodBlueprint

DRIVER = "disk.csi.example"
HOT = 80
COOL_POLICY = "cool"  # forbids nodes above HOT
IDLE_POLICY = "idle"  # forbids every node, as none is ever idle
DAEMONS = {"node-exporter": Room(100, 128), "log-shipper": Room(200, 256), "csi-node": Room(50, 96)}
_EVENT_SECONDS = 3600
_NODES_PER_NAMESPACE = 25
_RANDOM_TRIES = 50


class Cluster:
    def __init__(self, tape: Tape, size: int) -> None:
        self.tape, self.size = tape, size
        self.nodes: list[Node] = []
        self.pools: dict[str, list[Node]] = {pool: [] for pool in POOLS}
        self.pod_count = 0
        self.namespaces = [f"team-{n}" for n in range(1 + size // _NODES_PER_NAMESPACE)]
        self._images = [
            {"names": [f"{name}@sha256:{tape.digest()}", f"{name}:1.0"], "sizeBytes": tape.random.getrandbits(29)}
            for name in (f"registry.example/shared/{tape.suffix(12)}" for _ in range(100 + size))
        ]
        everywhere = {"tolerations": [{"operator": "Exists"}]}
        self._daemons = [
            PodBlueprint(tape, f"kube-system/{app}", "DaemonSet", need, everywhere, host_ports=[9100 + n])
            for n, (app, need) in enumerate(DAEMONS.items())
        ]
        for name in ("kube-system", *self.namespaces):
            self.add(
                "v1", "Namespace", name, {"status": {"phase": "Active"}}, labels={"kubernetes.io/metadata.name": name}
            )
        for name in self.namespaces:
            self._add_policy(f"{name}/{COOL_POLICY}", "temperature", HOT)
            self._add_policy(f"{name}/{IDLE_POLICY}", "load", 0)
        lease = {"holderIdentity": "control-1", "leaseDurationSeconds": 15, "acquireTime": micro_stamp(tape.now)}
        lease |= {"renewTime": micro_stamp(START), "leaseTransitions": 3}
        self._lease = self.add("coordination.k8s.io/v1", "Lease", "kube-system/kube-scheduler", {"spec": lease})

    def add(self, api_version: str, kind: str, key: str, body: Json, **metadata: object) -> Plain:
        obj = Plain(self.tape, api_version, kind, key, body, **metadata)
        self.tape.save(obj)
        return obj

    def new_key(self, purpose: str) -> str:
        return f"{self.tape.random.choice(self.namespaces)}/{purpose}-{self.tape.suffix(7)}"

    # Nodes.

    def add_node(self, pool: str) -> Node:
        """It has its daemons, and takes no other pod until it is made ready."""
        node = Node(self.tape, len(self.nodes), pool, self._images)
        node.taints[NOT_READY] = ""
        self.nodes.append(node)
        self.tape.save(node)
        driver = {"name": DRIVER, "nodeID": node.name, "topologyKeys": [ZONE], "allocatable": {"count": MAX_VOLUMES}}
        self.add("storage.k8s.io/v1", "CSINode", node.name, {"spec": {"drivers": [driver]}})
        here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name]}]}
        for template in self._daemons:
            self.bind(self.create(template, affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [here]}}}), node)
        return node

    def make_ready(self, node: Node) -> None:
        del node.taints[NOT_READY]
        self.pools[node.pool].append(node)
        self.tape.save(node)

    def general_node(self, need: Room, suits: Callable[[Node], bool] = lambda _: True) -> Node:
        def takes(node: Node) -> bool:
            return not node.cordoned and node.has_room(need) and suits(node)

        nodes = self.pools["general"]
        for _ in range(_RANDOM_TRIES):
            if takes(node := self.tape.random.choice(nodes)):
                return node
        return next(filter(takes, nodes))

    def node_in(self, zone: str, need: Room) -> Node:
        return self.general_node(need, lambda node: node.zone == zone)

    def heartbeat(self, node: Node) -> None:
        node.heartbeat = self.tape.now
        self.tape.save(node)

    def cordon(self, node: Node, cordoned: bool) -> None:
        node.cordoned = cordoned
        self.tape.save(node)

    def renew_lease(self) -> None:
        self._lease.body["spec"]["renewTime"] = micro_stamp(self.tape.now)
        self.tape.save(self._lease)

    def poll_metrics(self) -> None:
        random = self.tape.random
        for node in self.nodes:
            if node.pool != "reserved":
                node.temperature = min(88, max(40, node.temperature + random.randint(-2, 2)))
        self._write_metric("temperature", lambda node: str(node.temperature))
        self._write_metric("load", lambda _: f"{random.randint(500, 30_000)}m")

    # Pods.

    def create(self, template: PodBlueprint, name: str = "", claim: str = "", **own_spec: Json) -> Pod:
        pod = Pod(self.tape, template, name, claim, **own_spec)
        self.pod_count += 1
        self.tape.save(pod)
        return pod

    def reject(self, pod: Pod, reasons: str) -> None:
        """As the scheduler does, writes the condition only if its message is new."""
        heading = f"0/{len(self.nodes)} nodes are available"
        message = (
            f"{heading}: {reasons}. no new claims to deallocate, "
            f"preemption: {heading}: {len(self.nodes)} Preemption is not helpful for scheduling."
        )
        event = pod.last_event
        if event and message == pod.rejection and self.tape.now < event.created + _EVENT_SECONDS - 60:
            event.count, event.repeated = event.count + 1, self.tape.now
            self.tape.save(event)
            return
        pod.last_event = self._announce(pod, "FailedScheduling", message)
        if message != pod.rejection:
            pod.rejection = message
            self.tape.save(pod)

    def bind(self, pod: Pod, node: Node) -> None:
        node.take(pod.template.need)
        pod.node = node
        if self.tape.now < START:
            pod.bound = pod.created + self.tape.random.uniform(0, 2)
            pod.stage, pod.changed = Stage.READY, pod.bound + self.tape.random.uniform(3, 20)
            return
        pod.stage, pod.bound = Stage.BOUND, self.tape.now
        self.tape.save(pod)
        self._announce(pod, "Scheduled", f"Successfully assigned {pod.key} to {node.name}")
        for stage, delay in ((Stage.STARTING, 0.1), (Stage.RUNNING, 2), (Stage.READY, 6)):
            self.tape.after(delay * self.tape.random.uniform(1, 2), partial(self._advance, pod, stage))

    def finish(self, pod: Pod) -> None:
        """Its containers exit, which frees its room."""
        assert pod.node
        self._advance(pod, Stage.EXITED)
        pod.node.release(pod.template.need)

    def remove(self, pod: Pod) -> None:
        self.pod_count -= 1
        self.tape.delete(pod)

    def force_delete(self, pod: Pod) -> None:
        assert pod.node
        pod.node.release(pod.template.need)
        self.remove(pod)
        pod.stage = Stage.EXITED

    def terminate(self, pod: Pod, then: Callable[[], object]) -> None:
        def gone() -> None:
            self.finish(pod)
            self.remove(pod)
            then()

        pod.deleted = self.tape.now
        self.tape.save(pod)
        self.tape.after(self.tape.random.uniform(1, 10), gone)

    def _advance(self, pod: Pod, stage: Stage) -> None:
        if stage > pod.stage:
            pod.stage, pod.changed = stage, self.tape.now
            self.tape.save(pod)

    def _announce(self, pod: Pod, reason: str, message: str) -> SchedulerEvent:
        event = SchedulerEvent(self.tape, pod, reason, message)
        self.tape.save(event)
        self.tape.after(_EVENT_SECONDS, partial(self.tape.delete, event))
        return event

    def _add_policy(self, key: str, metric: str, limit: int) -> None:
        rules = [{"metricname": metric, "operator": "GreaterThan", "target": limit}]
        body = {"spec": {"strategies": {"dontschedule": {"rules": rules}}}}
        self.add("telemetry.intel.com/v1alpha1", "TASPolicy", key, body, generation=1)

    def _write_metric(self, name: str, value_of: Callable[[Node], str]) -> None:
        common = {"metricName": name, "timestamp": stamp(self.tape.now)}
        items = [
            {
                "describedObject": {"kind": "Node", "name": node.name, "apiVersion": "/v1"},
                **common,
                "value": value_of(node),
            }
            for node in self.nodes
        ]
        reply = {"kind": "MetricValueList", "apiVersion": "custom.metrics.k8s.io/v1beta1", "metadata": {}}
        self.tape.write("POLLED", reply | {"items": items})
