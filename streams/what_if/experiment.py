"""One run of `what-if`: the changes are made in order, and then the pods without a node are placed."""

from collections.abc import Collection, Hashable, Iterable, Sequence

from streams.detection.context import Context
from streams.diagnosis.culprits import undo
from streams.diagnosis.diagnoser import Diagnoser, diagnosis_key
from streams.diagnosis.explanation import general_doubts
from streams.diagnosis.workloads import pods_of
from streams.fit import Subject, filters_for, kinds_read
from streams.fit.scores import NodeChooser, sample_size
from streams.fit.shape import shape_key
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.missing_input import DumpCheck, check_dump
from streams.simulation import Simulation
from streams.simulation.nodes import add_node_like, belongs_to_its_node, cordoned, pods_on
from streams.simulation.placing import is_queued, place_pods
from streams.state import Change
from streams.verdicts import NO_FIT, UNKNOWN, Verdict
from streams.what_if.applying import Applier
from streams.what_if.brief import BriefDiagnoser
from streams.what_if.evictions import Evictions
from streams.what_if.outcome import Blocked, Outcome, Placed, Unplaced
from streams.what_if.templates import Manifest

# Both are counted in pods times nodes, so a small cluster never meets them.
_MOST_SCORED = 150_000
_MOST_DIAGNOSED = 15_000
_SMALLEST_SAMPLE = 5


class Experiment:
    """It leaves the context's state changed until the simulation ends."""

    def __init__(self, context: Context, simulation: Simulation, unready: Collection[str]) -> None:
        self._context = context
        self._simulation = simulation
        self._state = state = context.state
        self._evictions = Evictions(state, unready)
        self._applier = Applier(simulation, context.now)
        self._was_pending = set(state.pending)
        self._drained: set[str] = set()
        self._to_evict: list[str] = []
        self._not_recreated: list[Unplaced] = []
        self._shortcuts: list[str] = []
        self._doubted = _doubted_by_dump(context)  # before any change, since the scheduler saw none of them
        self._applier.unjudged |= self._doubted
        for key in [key for key, pod in state.pods.items() if pod.terminating]:
            simulation.remove_pod(key)

    def drain(self, node: Node) -> None:
        self._simulation.put_node(cordoned(node))
        self._drained.add(node.key)
        self._to_evict += [pod.key for pod in pods_on(self._state, node.key) if not belongs_to_its_node(pod)]

    def lose(self, nodes: Sequence[Node]) -> None:
        names = {node.key for node in nodes}
        for pod in list(self._state.pending.values()):
            named = pod.rules.node_affinity.named_nodes() if pod.rules.node_affinity else None
            if belongs_to_its_node(pod) and named and named <= names:
                self._simulation.remove_pod(pod.key)
        for node in nodes:
            for pod in pods_on(self._state, node.key):
                self._displace(pod, "")
            self._simulation.put("Node", node.key, None)

    def add(self, model: Node, count: int) -> None:
        for _ in range(count):
            add_node_like(self._simulation, model)

    def apply(self, manifests: Sequence[Manifest], namespace: str) -> None:
        self._applier.apply(manifests, namespace)

    def undo(self, change: Change) -> None:
        if isinstance(change.new, Node) and change.old is None:
            self.lose([change.new])
        else:
            undo(self._simulation, change)

    def delete_workload(self, workload: str) -> None:
        for pod in pods_of(self._state, workload):
            self._simulation.remove_pod(pod.key)

    def outcome(self, notes: Iterable[str]) -> Outcome:
        placed: dict[str, str] = {}
        self._evict()
        chooser = self._chooser()
        while True:
            placed |= self._place(chooser)
            if not self._evict():
                break
        blocked = [Blocked(pod.key, self._evictions.refusing_budget(pod) or "") for pod in self._pods_to_evict()]
        stranded, unknown = self._diagnose()
        all_placed = [Placed(key, node, key in self._was_pending) for key, node in sorted(placed.items())]
        unchecked = [pod.pod for pod in unknown if pod.pod in self._applier.created]
        for name in self._applier.unknown_workloads:
            unknown.append(Unplaced(name, f"{name} cannot be judged: how many pods it makes is not known.", False))
            unchecked.append(name)
        notes = [*notes, *self._applier.notes, *self._notes()]
        return Outcome(all_placed, stranded, blocked, unknown, notes, unchecked)

    def _chooser(self) -> NodeChooser:
        moving = [pod for key, pod in self._state.pending.items() if key not in self._was_pending]
        if moving:
            most = max(_MOST_SCORED // len(moving), _SMALLEST_SAMPLE)
            if most < min(sample_size(self._simulation.subject(moving[0])), len(self._state.nodes)):
                self._shortcuts.append(f"So many pods move that each took the best of only {most} nodes that it fits.")
                return NodeChooser(self._state, most)
        return NodeChooser(self._state)

    def _pods_to_evict(self) -> list[Pod]:
        pods = filter(None, map(self._state.pods.get, dict.fromkeys(self._to_evict)))
        return [pod for pod in pods if self._state.node_of(pod) in self._drained]

    def _evict(self) -> bool:
        """Returns whether the budgets let any pod go."""
        pods, self._to_evict = self._pods_to_evict(), []
        for pod in pods:
            if pod.node and self._evictions.refusing_budget(pod):
                self._to_evict.append(pod.key)
            else:
                self._displace(pod, ", and kubectl drain evicts it only with --force")
        return len(self._to_evict) < len(pods)

    def _displace(self, pod: Pod, remark: str) -> None:
        if pod.node:
            self._evictions.note_gone(pod)
        if belongs_to_its_node(pod):
            self._simulation.remove_pod(pod.key)
        elif pod.owner or not pod.node:
            self._simulation.recreate(pod, self._context.now)
        else:
            self._simulation.remove_pod(pod.key)
            diagnosis = f"{pod.key} has no controller, so nothing would create it again{remark}."
            self._not_recreated.append(Unplaced(pod.key, diagnosis, False))

    def _place(self, chooser: NodeChooser) -> dict[str, str]:
        def choose(subject: Subject) -> Node | None:
            return self._state.nodes.get(chooser.choose(subject) or "") if self._can_judge(subject) else None

        queue = [pod for pod in self._state.pending.values() if is_queued(pod, self._state, self._context.setup)]
        placed = place_pods(self._simulation, queue, choose)
        for key in placed:
            self._evictions.note_placed(self._state.pods[key])
        return placed

    def _can_judge(self, subject: Subject) -> bool:
        visibility, pod = self._context.visibility, subject.pod
        if pod.key in self._applier.unjudged or general_doubts(self._context, pod):
            return False
        return visibility.clear_since(kinds_read(filters_for(subject))) is not None and "Pod" not in visibility.partial

    def _diagnose(self) -> tuple[list[Unplaced], list[Unplaced]]:
        stranded = self._not_recreated + [
            Unplaced(key, f"{key} would be refused by the API server: {why}.", False)
            for key, why in self._applier.refused.items()
        ]
        unknown: list[Unplaced] = []
        diagnoser = Diagnoser(self._context, (), most_remedies=1, is_simulated=True)
        brief = BriefDiagnoser(self._context)
        remaining = self._state.nodes.keys() - self._drained
        pods = [
            pod
            for key, pod in sorted(self._state.pending.items())
            if key not in self._state.assumptions and not (pod.rules.gates and key in self._was_pending)
        ]
        in_full = self._diagnosed_in_full(pods)
        for pod in pods:
            verdict: Verdict
            if why := self._applier.unjudged.get(pod.key):
                verdict, text = UNKNOWN, f"{pod.key} cannot be judged: {why}."
            elif diagnosis_key(pod) in in_full:
                explanation = diagnoser.explain_pod(pod.key, None if belongs_to_its_node(pod) else remaining)
                verdict, text = explanation.verdict, diagnoser.diagnose(explanation).text
            else:
                verdict, text = brief.diagnose(pod)
            (stranded if verdict == NO_FIT else unknown).append(Unplaced(pod.key, text, pod.key in self._was_pending))
        return sorted(stranded, key=lambda each: each.pod), unknown

    def _diagnosed_in_full(self, pods: Sequence[Pod]) -> set[Hashable]:
        """All if there is time, and else the first few of those that the changes have stranded."""
        most, keys = max(_MOST_DIAGNOSED // max(len(self._state.nodes), 1), 1), set(map(diagnosis_key, pods))
        if len(keys) <= most:
            return keys
        harmed = dict.fromkeys(diagnosis_key(pod) for pod in pods if pod.key not in self._was_pending)
        return set(list(harmed)[:most])

    def _notes(self) -> list[str]:
        notes, why_blind = list(self._shortcuts), self._context.visibility.why_blind
        if self._doubted:
            notes.append(f"The dump may be partial: it does not show why the scheduler rejected {min(self._doubted)}.")
        if self._drained and (why := why_blind("PodDisruptionBudget")):
            notes.append(f"Disruption budgets cannot be seen ({why}), so a real drain may be blocked.")
        if self._applier.created and (why := why_blind("LimitRange")):
            notes.append(f"LimitRanges cannot be seen ({why}), so the new pods got no default requests.")
        return notes


def _doubted_by_dump(context: Context) -> dict[str, str]:
    """Return the pending pods whose rejection a dump contradicts, each with why."""
    checks: dict[Hashable, DumpCheck | None] = {}
    doubted = {}
    for key, pod in context.state.pending.items():
        if (alike := (shape_key(pod), pod.rejection, pod.nominated)) not in checks:
            checks[alike] = check_dump(context, pod)
        if (check := checks[alike]) and check.verdict == UNKNOWN:
            doubted[key] = check.text
    return doubted
