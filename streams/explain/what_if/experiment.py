"""One run of `what-if`: the changes are made in order, and then the pods without a node are placed."""

from collections.abc import Hashable, Iterable, Sequence

from msgspec.structs import replace

from streams.api.node import Node
from streams.api.node_lifecycle import NODE_POOL_LABEL
from streams.api.pod import Pod, belongs_to_its_node, named_nodes
from streams.autoscalers.cluster_autoscaler import ClusterAutoscaler
from streams.autoscalers.forecast import has_autoscaler
from streams.cache.changes import Change
from streams.cache.cluster import Fork
from streams.explain.blocking_change import revert
from streams.explain.diagnoser import Diagnoser, Diagnosis, diagnosis_key
from streams.explain.dumps import DumpCheck, check_dump
from streams.explain.node_edits import add_node_like, cordoned, pods_on
from streams.explain.what_if.brief import BriefDiagnoser
from streams.explain.what_if.evictions import Evictions
from streams.explain.what_if.manifests import Applier
from streams.explain.what_if.outcome import Blocked, NeedsNode, Outcome, Placed, Unplaced
from streams.explain.what_if.templates import Manifest
from streams.explain.workloads import pods_of
from streams.framework.binding import is_queued, place_pods
from streams.framework.cycle import SchedulingCycle
from streams.framework.scoring import NodeChooser, sample_size
from streams.framework.signature import pod_signature
from streams.karpenter.what_if import NewNodePlan, forget_claims, plan_new_nodes, zones_lost_by
from streams.plugins.interface import CycleState
from streams.projections.context import Context
from streams.selectors import Selector
from streams.timestamps import format_time
from streams.verdicts import NO_FIT, UNKNOWN, Verdict

# Both are counted in pods times nodes, so a small cluster never meets them.
_MOST_SCORED = 150_000
_MOST_DIAGNOSED = 15_000
_SMALLEST_SAMPLE = 5


class Experiment:
    """One what-if: edits to a fork of the cluster, and where the pods then go."""

    def __init__(self, context: Context, fork: Fork) -> None:
        self._context = context
        self._fork = fork
        self._cluster = cluster = context.cluster
        self._evictions = Evictions(cluster)
        self._applier = Applier(fork, context.now)
        self._now = format_time(context.now)
        self._was_pending = set(cluster.pending)
        self._drained: set[str] = set()
        self._to_evict: list[str] = []
        self._not_recreated: dict[str, str] = {}  # by pod, what to say of it
        self._shortcuts: list[str] = []
        self._lost_zones: set[str] = set()
        self._earlier_pools: dict[str, str] = {}  # by pod, the NodePool of the node that it had to leave
        self._doubted = _doubted_by_dump(context)  # before any change, since the scheduler saw none of them
        self._applier.unjudged |= self._doubted
        for key in [key for key, pod in cluster.pods.items() if pod.terminating]:
            fork.remove_pod(key)

    def drain(self, node: Node) -> None:
        self._fork.put_node(cordoned(node))
        self._drained.add(node.key)
        self._to_evict += [pod.key for pod in pods_on(self._cluster, node.key) if not belongs_to_its_node(pod)]

    def lose(self, nodes: Sequence[Node], selector: Selector = ()) -> None:
        """Take the nodes away with their pods. If `selector` chose them by their zone, no new node comes there."""
        names = {node.key for node in nodes}
        self._lost_zones.update(zones_lost_by(selector))
        forget_claims(self._fork, names, self._lost_zones)
        for pod in list(self._cluster.pending.values()):
            named = named_nodes(pod)
            if belongs_to_its_node(pod) and named and named <= names:
                self._fork.remove_pod(pod.key)
        for node in nodes:
            for pod in pods_on(self._cluster, node.key):
                self._displace(pod, "")
            self._fork.put("Node", node.key, None)

    def add(self, model: Node, count: int) -> None:
        for _ in range(count):
            add_node_like(self._fork, model)

    def apply(self, manifests: Sequence[Manifest], namespace: str) -> None:
        self._applier.apply(manifests, namespace)

    def undo(self, change: Change) -> None:
        if isinstance(change.new, Node) and change.old is None:
            self.lose([change.new])
        else:
            revert(self._fork, change)

    def delete_workload(self, workload: str) -> None:
        for pod in pods_of(self._cluster, workload):
            self._fork.remove_pod(pod.key)

    def outcome(self, notes: Iterable[str]) -> Outcome:
        placed: dict[str, str] = {}
        served: set[str] = set()
        self._evict()
        chooser = self._chooser()
        while True:
            placed |= self._place(chooser)
            plan = self._plan_new_nodes()
            for key in plan.pools.keys() - served:  # a drain goes on once their nodes have come
                self._evictions.note_placed(self._cluster.pods[key])
            served |= plan.pools.keys()
            if not self._evict():
                break
        blocked = [Blocked(pod.key, self._evictions.refusing_budget(pod) or "") for pod in self._pods_to_evict()]
        stranded, unknown = self._diagnose(plan)
        all_placed = [Placed(key, node, key in self._was_pending) for key, node in sorted(placed.items())]
        unchecked = [pod.pod for pod in unknown if pod.pod in self._applier.created]
        for name in self._applier.unknown_workloads:
            unknown.append(Unplaced(name, f"{name} cannot be judged: how many pods it makes is not known.", False))
            unchecked.append(name)
        notes = [*notes, *self._applier.notes, *self._notes()]
        needs_node = [NeedsNode(key, pool) for key, pool in sorted(plan.pools.items())]
        return Outcome(all_placed, stranded, blocked, unknown, notes, unchecked, needs_node)

    def _chooser(self) -> NodeChooser:
        moving = [pod for key, pod in self._cluster.pending.items() if key not in self._was_pending]
        if moving:
            most = max(_MOST_SCORED // len(moving), _SMALLEST_SAMPLE)
            if most < min(sample_size(CycleState(moving[0], self._cluster)), len(self._cluster.nodes)):
                self._shortcuts.append(f"So many pods move that each took the best of only {most} nodes that it fits.")
                return NodeChooser(self._cluster, most)
        return NodeChooser(self._cluster)

    def _pods_to_evict(self) -> list[Pod]:
        pods = filter(None, map(self._cluster.pods.get, dict.fromkeys(self._to_evict)))
        return [pod for pod in pods if self._cluster.node_of(pod) in self._drained]

    def _evict(self) -> bool:
        """Return whether the budgets let any pod go."""
        pods, self._to_evict = self._pods_to_evict(), []
        for pod in pods:
            if pod.node and self._evictions.refusing_budget(pod):
                self._to_evict.append(pod.key)
            else:
                self._displace(pod, ", and kubectl drain evicts it only with --force")
        return len(self._to_evict) < len(pods)

    def _displace(self, pod: Pod, remark: str) -> None:
        if node := self._cluster.nodes.get(pod.node):
            self._evictions.note_gone(pod)
            self._earlier_pools[pod.key] = node.labels.get(NODE_POOL_LABEL, "")
        if belongs_to_its_node(pod):
            self._fork.remove_pod(pod.key)
        elif pod.owner or not pod.node:
            self._recreate(pod)
        else:
            self._fork.remove_pod(pod.key)
            self._not_recreated[pod.key] = f"has no controller, so nothing would create it again{remark}."

    def _recreate(self, pod: Pod) -> None:
        """Replace the pod by a pending one, as its controller would. The name stays, so that the two can be matched."""
        fork = self._fork
        fork.remove_pod(pod.key)
        for key in self._cluster.claims.keys() & pod.ephemeral_claims:
            claim = replace(self._cluster.claims[key], volume="", is_bound=False, selected_node="")
            fork.put("PersistentVolumeClaim", key, claim)
        fork.put_pod(replace(pod, node="", nominated="", rejection=None, created=self._now))

    def _place(self, chooser: NodeChooser) -> dict[str, str]:
        def choose(cycle: SchedulingCycle) -> Node | None:
            is_judged = cycle.pod.key not in self._applier.unjudged and not cycle.is_unknown_everywhere
            node = chooser.choose(cycle) if is_judged else None
            return node if node and not cycle.doubts.about_fit(node) else None

        queue = [pod for pod in self._cluster.pending.values() if is_queued(pod, self._cluster)]
        placed = place_pods(self._fork, queue, choose)
        for key in placed:
            self._evictions.note_placed(self._cluster.pods[key])
        return placed

    def _plan_new_nodes(self) -> NewNodePlan:
        pods = (pod for pod in self._cluster.pending.values() if pod.key not in self._applier.unjudged)
        queue = (
            sorted(pods, key=lambda pod: (-pod.spec.priority, pod.created, pod.key))
            if has_autoscaler(self._context)
            else []
        )
        return plan_new_nodes(self._context, queue, self._lost_zones, self._earlier_pools)

    def _diagnose(self, plan: NewNodePlan) -> tuple[list[Unplaced], list[Unplaced]]:
        refused = {key: f"would be refused by the API server: {why}." for key, why in self._applier.refused.items()}
        stranded = {
            key: Diagnosis(f"{key} {text}", group=text) for key, text in (self._not_recreated | refused).items()
        }
        unknown: dict[str, Diagnosis] = {}
        diagnoser = Diagnoser(self._context, (), most_remedies=1, is_simulated=True)
        brief = BriefDiagnoser(self._context)
        remaining = self._cluster.nodes.keys() - self._drained
        pods = [
            pod
            for key, pod in sorted(self._cluster.pending.items())
            if key not in self._cluster.assumed_pods
            and key not in plan.pools
            and not (pod.spec.gates and key in self._was_pending)
        ]
        in_full = self._diagnosed_in_full(pods)
        for pod in pods:
            verdict: Verdict
            if why := self._applier.unjudged.get(pod.key):
                verdict, diagnosis = UNKNOWN, Diagnosis(f"{pod.key} cannot be judged: {why}.", group=why)
            elif link := plan.refusals.get(pod.key):
                verdict, brief_diagnosis = brief.diagnose(pod)
                verdict = UNKNOWN if link.outlook == UNKNOWN else verdict
                text = f"{brief_diagnosis.text} It {link.text}{f' {link.advice}.' if link.advice else ''}"
                diagnosis = Diagnosis(text, group=(brief_diagnosis.group, link))
            elif diagnosis_key(pod) in in_full:
                explanation = diagnoser.explain_pod(pod.key, None if belongs_to_its_node(pod) else remaining)
                verdict, diagnosis = explanation.verdict, diagnoser.diagnose(explanation)
            else:
                verdict, diagnosis = brief.diagnose(pod)
            (stranded if verdict == NO_FIT else unknown)[pod.key] = diagnosis
        return self._unplaced(stranded), self._unplaced(unknown)

    def _unplaced(self, diagnoses: dict[str, Diagnosis]) -> list[Unplaced]:
        found: list[Unplaced] = []
        first_of: dict[Hashable, str] = {}
        for key, diagnosis in sorted(diagnoses.items()):
            was_pending = key in self._was_pending and key not in self._applier.refused
            first = first_of.setdefault((diagnosis.group, was_pending), key)
            found.append(Unplaced(key, diagnosis.text, was_pending, None if first == key else first))
        return found

    def _diagnosed_in_full(self, pods: Sequence[Pod]) -> set[Hashable]:
        """Return the diagnosis keys to work out in full: all if there is time, else the first few of stranded pods."""
        most, keys = max(_MOST_DIAGNOSED // max(len(self._cluster.nodes), 1), 1), set(map(diagnosis_key, pods))
        if len(keys) <= most:
            return keys
        harmed = dict.fromkeys(diagnosis_key(pod) for pod in pods if pod.key not in self._was_pending)
        return set(list(harmed)[:most])

    def _notes(self) -> list[str]:
        notes, why_blind = list(self._shortcuts), self._context.watches.why_blind
        if self._doubted:
            notes.append(f"The dump may be partial: it does not show why the scheduler rejected {min(self._doubted)}.")
        if self._drained and (why := why_blind("PodDisruptionBudget")):
            notes.append(f"Disruption budgets cannot be seen ({why}), so a real drain may be blocked.")
        if self._applier.created and (why := why_blind("LimitRange")):
            notes.append(f"LimitRanges cannot be seen ({why}), so the new pods got no default requests.")
        if ClusterAutoscaler.is_present(self._context.recent_events, self._context.now):
            notes.append("cluster-autoscaler may add nodes for pods that fit none. Its node groups cannot be seen.")
        return notes


def _doubted_by_dump(context: Context) -> dict[str, str]:
    """Return the pending pods whose rejection a dump contradicts, each with why."""
    checks: dict[Hashable, DumpCheck | None] = {}
    doubted = {}
    for key, pod in context.cluster.pending.items():
        if (alike := (pod_signature(pod), pod.rejection, pod.nominated)) not in checks:
            checks[alike] = check_dump(context, pod)
        if (check := checks[alike]) and check.verdict == UNKNOWN:
            doubted[key] = check.text
    return doubted
