"""Why a pod that has a node does not run, is not ready, or does not go."""

import re
from typing import Final

from streams.api.pod import Pod, belongs_to_its_node
from streams.cache.workloads import workload_of
from streams.explain.chain import Chain, kubectl
from streams.explain.chain.claims import about_claims
from streams.explain.chain.nodes import about_node
from streams.link import Link
from streams.timestamps import MINUTE, SECOND, format_clock, time_or
from streams.verdicts import RESOLVING, UNKNOWN
from streams.wording import as_quote, listed

STARTUP_TIME: Final = 2 * MINUTE
_PAST_DEADLINE = 30 * SECOND
_CONFIGURATION_ERROR = "CreateContainerConfigError"
# The kubelet meets these on many a start, and gets past them within seconds.
_PASSING = re.compile(r"failed to sync \w+ cache|is not registered$")


def about_bound_pod(chain: Chain, pod: Pod) -> Link | None:
    """Return what keeps a bound pod from doing its work, or from leaving. None if nothing is seen to."""
    if pod.terminating:
        return _leaving(chain, pod)
    if pod.is_starting:
        link = next(filter(None, (rule(chain, pod) for rule in _STARTUP_RULES)), None)
        return link.after(f"{pod.key} is bound to {pod.node}, and has not started.") if link else None
    if pod.ready or pod.finished or not pod.started:
        return None
    probe = Link("Its readiness probe does not pass.", f"See its Events: {kubectl('describe pod', pod.key)}", UNKNOWN)
    if chain.now - pod.started * SECOND < STARTUP_TIME:
        probe = Link("It has only just started.", outlook=RESOLVING)
    return (_node(chain, pod) or _container(chain, pod) or probe).after(
        f"{pod.key} is on {pod.node}, and is not ready."
    )


def _leaving(chain: Chain, pod: Pod) -> Link:
    node, overdue = chain.cluster.nodes.get(pod.node), chain.age(pod.deadline) - _PAST_DEADLINE
    if node and any(fault.status == "Unknown" for fault in node.faults):
        text = f"{pod.key} is being deleted, and cannot go while its node {pod.node} does not report."
        advice = (
            f"Bring {pod.node} back. Or, once you are sure that it is powered off, "
            "taint it node.kubernetes.io/out-of-service:NoExecute"
        )
        return Link(text, advice)
    if overdue < 0:
        return Link(f"{pod.key} is terminating.", outlook=RESOLVING)
    text = (
        f"{pod.key} is still terminating on {pod.node}, past its deadline of {format_clock(time_or(pod.deadline, 0))}."
    )
    return Link(text, f"Look at its finalizers, and at the kubelet on {pod.node}")


def _node(chain: Chain, pod: Pod) -> Link | None:
    node = chain.cluster.nodes.get(pod.node)
    if node is None:
        gone = Link("That node does not exist, so the pod will be deleted.", "If it sets nodeName, correct that")
        return gone if chain.sees("Node") and chain.cluster.nodes else None
    # A node's agents start before it is ready, so what its kubelet says of them comes first.
    is_silent = any(fault.status == "Unknown" for fault in node.faults)
    return (
        about_node(chain, node)
        if is_silent or (node.faults and not (pod.waiting or belongs_to_its_node(pod)))
        else None
    )


def _container(chain: Chain, pod: Pod) -> Link | None:
    wait = pod.waiting
    if wait is None or not wait.reason:
        return None
    lead, logs = f"Its container {wait.container}", f"{kubectl('logs', pod.key)} -c {wait.container}"
    if "Image" in wait.reason:
        # The status soon says only that it backs off, and the Event keeps the registry's answer.
        said = next((event.message for event in chain.events("Pod", pod) if event.reason == "Failed"), wait.message)
        images = (*pod.images.of_init_containers, *pod.images.of_containers) if pod.images else ()
        detail = f": {as_quote(said)}" if said else f". Its images are {listed(images)}."
        return Link(
            f"{lead} waits with {wait.reason}{detail}",
            "Correct the image's name and tag, or the access to its registry",
        )
    if wait.reason == "CrashLoopBackOff":
        last_exit = f", last with {wait.last_exit}" if wait.last_exit else ""
        advice = "Raise its memory limit" if wait.last_exit == "OOMKilled" else f"Read its log: {logs} --previous"
        return Link(f"{lead} keeps exiting{last_exit} (CrashLoopBackOff).", advice)
    text = f"{lead} waits with {wait.reason}{f': {as_quote(wait.message)}' if wait.message else '.'}"
    return Link(
        text,
        "Supply what it names"
        if wait.reason == _CONFIGURATION_ERROR
        else f"See its Events: {kubectl('describe pod', pod.key)}",
    )


def _held_disk(chain: Chain, pod: Pod) -> Link | None:
    """Return the link for a volume that can be attached to one node, and is attached to another."""
    cluster = chain.cluster
    cannot_attach = any(event.reason == "FailedAttachVolume" for event in chain.events("Pod", pod))
    for claim in filter(None, map(cluster.claims.get, pod.claims)):
        if not claim.is_bound or any(mode.endswith("Many") for mode in claim.access_modes):
            continue
        attached = {it.node for it in cluster.attachments.values() if it.volume == claim.volume}
        users = (cluster.pods[key] for key in sorted(cluster.claim_users.get(claim.key, ())))
        holder = next((user for user in users if user.node not in ("", pod.node) and not user.is_starting), None)
        if holder and pod.node not in attached and (cannot_attach or attached):
            text = f"Its volume {claim.volume} can be attached to one node, and {holder.key} holds it on {holder.node}."
            return _held_by(chain, pod, holder).after(text)
        if cannot_attach and attached and pod.node not in attached:
            text = f"Its volume {claim.volume} is still attached to {min(attached)}, where no pod uses it any more."
            return Link(f"{text} Kubernetes detaches it within six minutes.", outlook=UNKNOWN)
    return None


def _held_by(chain: Chain, pod: Pod, holder: Pod) -> Link:
    if holder.terminating:
        return _leaving(chain, holder)
    workload = workload_of(chain.cluster, pod)
    if workload and workload == workload_of(chain.cluster, holder) and holder.owner != pod.owner:
        text = "That is its own old replica, which the rolling update keeps until the new one is ready."
        return Link(text, f"Set strategy.type: Recreate on {workload}")
    return Link("", "Give each pod a claim of its own, as a StatefulSet does, or use a ReadWriteMany volume")


def _init_container(chain: Chain, pod: Pod) -> Link | None:
    if pod.waiting is None:
        return None
    text, logs = f"Its init container {pod.waiting.container} has not finished.", kubectl("logs", pod.key)
    if chain.now - pod.started * SECOND < STARTUP_TIME:
        return Link(text, outlook=RESOLVING)
    return Link(text, f"Read its log: {logs} -c {pod.waiting.container}", UNKNOWN)


def _warning(chain: Chain, pod: Pod) -> Link | None:
    warning = chain.newest_warning("Pod", pod)
    if warning is None or (_PASSING.search(warning.message) and warning.last - warning.first < MINUTE):
        return None
    return Link(f"Its newest Warning is {warning.reason}: {as_quote(warning.message)}")


def _no_word(chain: Chain, pod: Pod) -> Link | None:
    if not pod.started:  # nothing shows that a kubelet has it
        return None
    if chain.now - pod.started * SECOND < STARTUP_TIME:
        return Link("The kubelet is setting it up.", outlook=RESOLVING)
    text = (
        f"The kubelet took it at {format_clock(pod.started * SECOND)}, and has reported no fault. "
        "It may be pulling a large image."
    )
    return Link(text, f"See its Events: {kubectl('describe pod', pod.key)}", UNKNOWN)


_STARTUP_RULES: Final = (_node, about_claims, _container, _held_disk, _init_container, _warning, _no_word)
