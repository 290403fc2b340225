"""Why a workload is short of running pods, where no pending pod can tell."""

from collections.abc import Sequence

from msgspec.structs import replace

from streams.api.controllers import Controller
from streams.api.pod import Pod
from streams.cache.cluster import ClusterState
from streams.explain.chain import Chain
from streams.explain.chain.nodes import kept_off
from streams.explain.workloads import Workloads, is_not_running
from streams.framework.daemon_sets import taints_against
from streams.link import Link
from streams.plugins.node_affinity import pod_accepts
from streams.projections.failed_creates import controller_record
from streams.selectors import describe, matches
from streams.timestamps import SECOND
from streams.verdicts import RESOLVING, STUCK, UNKNOWN
from streams.wording import counted, name_some

_FIRST_PODS = 10 * SECOND


def about_workload(chain: Chain, workload: str, pods: Sequence[Pod]) -> Link | None:
    """Return why the workload lacks pods, or why one of its bound pods does not run."""
    if refusal := Workloads(chain.context).refusal_of(workload):
        return Link(refusal)
    if any(pod.is_pending for pod in pods):
        return None
    controller = controller_record(chain.cluster, workload)
    rules = (_earlier_pod, _bound_pod, _no_node_suits, _too_few)
    return next(filter(None, (rule(chain, workload, controller, pods) for rule in rules)), None)


def _earlier_pod(chain: Chain, workload: str, controller: Controller | None, pods: Sequence[Pod]) -> Link | None:
    """Return the link for a StatefulSet that waits for one of its pods before it makes the next, or that one again."""
    if not (controller and workload.startswith("StatefulSet/")):
        return None
    lacks_later_ones = controller.is_ordered and len(pods) < controller.wanted_pods
    for pod in sorted(pods, key=lambda pod: (len(pod.key), pod.key))[: controller.wanted_pods]:
        if (pod.terminating or lacks_later_ones) and (link := chain.follow(pod)):
            if pod.terminating:
                return link.after(f"{workload} cannot make {pod.key} again until the old one is gone.")
            return link.after(
                f"{workload} has {len(pods):,} of {controller.wanted_pods:,} pods, "
                "and makes no more until each is ready."
            )
    return None


def _bound_pod(chain: Chain, workload: str, controller: Controller | None, pods: Sequence[Pod]) -> Link | None:
    links = [link for pod in pods if is_not_running(pod) and (link := chain.follow(pod))]
    worst = min(links, key=lambda link: (link.outlook != STUCK, link.outlook == RESOLVING), default=None)
    return worst.after(f"{workload} has {counted(len(links), 'bound pod')} not running.") if worst else None


def _no_node_suits(chain: Chain, workload: str, controller: Controller | None, pods: Sequence[Pod]) -> Link | None:
    if pods or not (controller and controller.template and workload.startswith("DaemonSet/")):
        return None
    daemon = controller.template.pod(controller.key)
    node = min(
        chain.cluster.nodes.values(),
        key=lambda it: (not pod_accepts(daemon.spec, it), len(taints_against(daemon, it)), it.key),
        default=None,
    )
    link = kept_off(daemon, node) if node else None
    if node is None or link is None:
        return None
    return replace(
        link, text=f"{workload} has no pods, since no node suits it. On the nearest, {node.key}, it {link.text}."
    )


def _too_few(chain: Chain, workload: str, controller: Controller | None, pods: Sequence[Pod]) -> Link | None:
    present = sum(not pod.terminating for pod in pods)
    if controller is None or present >= controller.wanted_pods or not chain.sees("Pod"):
        return None
    if chain.age(controller.created) < _FIRST_PODS:
        return Link(f"{workload} has just been created, and its controller is making its pods.", outlook=RESOLVING)
    text = (
        f"{workload} wants {counted(controller.wanted_pods, 'pod')} and has {present or 'none'}, "
        "and no refusal was seen."
    )
    return Link(text, "Check its Events, and that its controller is running", UNKNOWN)


def describe_running(cluster: ClusterState, workload: str, pods: Sequence[Pod]) -> str:
    """Return the sentences for a workload that does not wait."""
    controller = controller_record(cluster, workload)
    if not pods:
        if controller and controller.suspended:
            return f"{workload} is suspended, so it has no pods."
        return f"{workload} has no pods{', and wants none' if controller else ''}."
    text = f"{workload} has no pending pod, and {len(pods):,} bound, on {name_some({pod.node for pod in pods})}."
    for spread in (*pods[0].spec.spread, *pods[0].spec.soft_spread):
        if not matches(spread.selector, pods[0].labels):
            return (
                f"{text} Its spread constraint over {spread.topology_key} selects {describe(spread.selector)}, which "
                "its own pods do not match, so they are not spread. Correct that labelSelector."
            )
    return text
