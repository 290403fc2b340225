"""Places pending pods one at a time, in the order of the scheduler's queue."""

from collections.abc import Callable, Hashable, Iterable

from streams.fit import Subject, filters_for
from streams.fit.shape import shape_key
from streams.fit.sieve import Sieve
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.simulation.simulation import Simulation
from streams.state import ClusterState
from streams.state.setup import Setup

NodeChooser = Callable[[Subject], Node | None]


def is_queued(pod: Pod, state: ClusterState, setup: Setup) -> bool:
    """Whether a scheduler whose rules are known is looking for a node for the pod."""
    held_back = pod.terminating or pod.rules.gates or pod.key in state.assumptions
    return pod.is_pending and not held_back and setup.judges(pod.rules.scheduler)


def first_fitting_node(subject: Subject, among: Iterable[str] | None = None) -> Node | None:
    """In the order of their names."""
    sieve = Sieve(subject, filters_for(subject), None if among is None else set(among))
    return next(sieve.fitting(), None)


def gains_from_other_pods(pod: Pod) -> bool:
    """Whether placing another pod can open a node to this one."""
    return bool(pod.rules.spread or pod.rules.affinity)


def place_pods(simulation: Simulation, pods: Iterable[Pod], choose: NodeChooser) -> dict[str, str]:
    """Returns the node of each pod that found one."""
    placed: dict[str, str] = {}
    queue = sorted(pods, key=lambda pod: (-pod.rules.priority, pod.created, pod.key))
    while queue:
        placed_before = len(placed)
        rejected_shapes: set[Hashable] = set()
        for pod in queue:
            node = None if shape_key(pod) in rejected_shapes else choose(simulation.subject(pod))
            if node is None:
                rejected_shapes.add(shape_key(pod))
            else:
                simulation.bind(pod, node)
                placed[pod.key] = node.key
        if len(placed) == placed_before:
            break
        queue = [pod for pod in queue if pod.key not in placed and gains_from_other_pods(pod)]
    return placed
