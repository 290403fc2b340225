"""Why the pods that hold the room, the port or the domain do not go."""

from operator import attrgetter

from streams.api.pod import Pod, belongs_to_its_node
from streams.cache.cluster import ClusterState
from streams.cache.workloads import owners_of, workload_of
from streams.explain.chain import UnschedulablePod
from streams.explain.chain.bound_pods import about_bound_pod
from streams.explain.remedy_steps import removing
from streams.explain.workloads import pods_of
from streams.framework.signature import pod_signature
from streams.link import Link
from streams.projections.failed_creates import controller_record
from streams.verdicts import RESOLVING, UNKNOWN
from streams.wording import name_some

_MOST_TRIED = 20


def leaving_holders(blocked: UnschedulablePod) -> Link | None:
    """Return the link for pods that are terminating, and whose places are enough for this one."""
    cluster = blocked.chain.cluster
    nodes = (miss.node.key for miss in blocked.pools.nearest)
    leaving = [pod for node in nodes for pod in cluster.node_info(node).pods.values() if pod.terminating]
    frees = blocked.tried(removing([pod.key for pod in leaving])) if leaving else 0
    if not frees:
        return None
    links = [(pod, about_bound_pod(blocked.chain, pod)) for pod in sorted(leaving, key=attrgetter("key"))]
    going = [pod.key for pod, link in links if link and link.outlook == RESOLVING]
    if not (going and blocked.tried(removing(going))):
        return next((link for _, link in links if link and link.outlook != RESOLVING), None)
    # Which of several replicas gets the room is the scheduler's choice.
    is_for_all = frees >= sum(pod_signature(other) == pod_signature(blocked.pod) for other in cluster.pending.values())
    text = (
        f"{name_some(going)} {'is' if len(going) == 1 else 'are'} terminating, "
        f"which makes way for {'it' if is_for_all else 'some of its replicas'}."
    )
    return Link(text, outlook=RESOLVING) if is_for_all else Link(text, outlook=UNKNOWN, keeps_remedies=True)


def own_rollout(blocked: UnschedulablePod) -> Link | None:
    """Return the link for a pod that an old replica of its own workload keeps out."""
    chain, pod = blocked.chain, blocked.pod
    workload = workload_of(chain.cluster, pod)
    controller = controller_record(chain.cluster, workload) if workload else None
    if not (workload and controller) or controller.max_unavailable is None or not _is_newest(chain.cluster, pod):
        return None
    replicas = [other for other in pods_of(chain.cluster, workload) if other.node and not other.terminating]
    old = [other for other in replicas if _revision(other) != _revision(pod)]
    near = {miss.node.key for miss in blocked.pools.nearest}
    tried = (
        (other, blocked.tried(removing([other.key])))
        for other in sorted(old, key=lambda it: it.node not in near)[:_MOST_TRIED]
    )
    holder, frees = next(((other, frees) for other, frees in tried if frees), (None, 0))
    if holder is None or workload.startswith("StatefulSet/"):
        return None
    text = f"It would fit in the place of its own old replica {holder.key}."
    if controller.is_paused:
        return Link(
            f"{text} The rollout is paused.",
            f"Resume it: kubectl rollout resume -n {pod.namespace} deployment/{workload.rpartition('/')[2]}",
        )
    # The next old replica goes as soon as one more new one is ready.
    coming = [other for other in replicas if other not in old and not other.ready and not belongs_to_its_node(other)]
    links = [link for link in map(chain.follow, coming) if link]
    if links:
        return min(links, key=lambda link: link.outlook != RESOLVING).after(
            f"{text} That goes once another new one is ready."
        )
    if controller.max_unavailable:
        return Link(f"{text} The rolling update takes the old ones away in turn.", outlook=RESOLVING)
    text += " The rolling update keeps that until this one is ready, since its maxUnavailable comes to 0."
    if belongs_to_its_node(pod):
        return Link(text, f"Set maxSurge: 0 and maxUnavailable: 1 on {workload}", frees=frees)
    way = "strategy.type: Recreate" if controller.wanted_pods == 1 else "strategy.rollingUpdate.maxUnavailable: 1"
    cost = "a short outage" if controller.wanted_pods == 1 else "one replica less meanwhile"
    return Link(text, f"Set {way} on {workload}, at the cost of {cost}", frees=frees, keeps_remedies=True)


def _revision(pod: Pod) -> tuple[str, str]:
    return pod.owner, pod.labels.get("controller-revision-hash", "")


def _is_newest(cluster: ClusterState, pod: Pod) -> bool:
    """Return whether a pod is of its Deployment's present template, as far as the templates can be seen."""
    controllers = [controller_record(cluster, owner) for owner in owners_of(cluster, pod)]
    specs = {record.template.pod(pod.key).resources for record in controllers if record and record.template}
    return len(specs) <= 1
