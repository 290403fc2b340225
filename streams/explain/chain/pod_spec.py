"""What in a pod's own spec keeps it waiting, and where that came from."""

from collections.abc import Sequence

from msgspec import to_builtins
from msgspec.structs import replace

from streams.api.controllers import CONTROLLER_REVISION, Controller
from streams.api.limit_range import LIMIT_RANGE
from streams.api.node import ZONE, Taint
from streams.api.pod import Pod
from streams.api.pod.origins import ContainerRequest
from streams.api.pod.template import PodTemplate
from streams.api.runtime_class import RUNTIME_CLASS
from streams.cache.cluster import ClusterState
from streams.cache.workloads import owners_of, workload_of
from streams.explain import pod_edits as edit
from streams.explain.chain import UnschedulablePod, kubectl, nearest_spelling
from streams.explain.pools import Suitability
from streams.explain.remedy_steps import Preference, RemedyStep
from streams.explain.workloads import revisions_of
from streams.framework.cycle import SchedulingCycle
from streams.link import Link
from streams.plugins.inter_pod_affinity import InterPodAffinity
from streams.plugins.node_resources_fit import NodeResourcesFit
from streams.projections.failed_creates import controller_record
from streams.quantity import format_amount
from streams.selectors import describe, from_labels
from streams.timestamps import time_or
from streams.wording import listed, name_some

_ABSURD = 4  # times the largest node
_GIB = 1 << 30


def outdated_template(blocked: UnschedulablePod) -> Link | None:
    """Return the link for a pod whose template has been corrected, and whose controller does not replace it."""
    cluster, pod = blocked.chain.cluster, blocked.pod
    name = next(iter(owners_of(cluster, pod)), "")
    controller = controller_record(cluster, name)
    old = _template_of(blocked, name, controller) if controller else None
    if controller is None or controller.template is None or old is None:
        return None
    was, now = old.pod(pod.key), controller.template.pod(pod.key)

    def made_again(replica: Pod) -> Pod:
        """What the edit left alone keeps what admission has added to it."""
        spec = replica.spec if was.spec is now.spec else now.spec
        return replace(
            replica, spec=spec, resources=replica.resources if was.resources is now.resources else now.resources
        )

    frees = blocked.tried(RemedyStep("", Preference.CORRECT, edit_pod=made_again))
    if not (frees or (_has_eligible_node(cluster, made_again(pod)) and not _has_eligible_node(cluster, pod))):
        return None
    text = (
        f"The template of {name} has been corrected since, but the controller does not replace a pod that is pending."
    )
    return Link(text, f"Delete the pod, so that it is made again: {kubectl('delete pod', pod.key)}", frees=frees)


def _template_of(blocked: UnschedulablePod, name: str, controller: Controller) -> PodTemplate | None:
    """Return the template from which the pod was made, if its controller has another by now."""
    cluster, pod, kind = blocked.chain.cluster, blocked.pod, name.partition("/")[0]
    if kind == "StatefulSet":
        revision = pod.labels.get("controller-revision-hash")
        if controller.update_revision in ("", revision):
            return None
        stored = cluster.table(CONTROLLER_REVISION).get(f"{pod.namespace}/{revision}")
        return stored.template if stored else PodTemplate.of(b'{"spec":{}}')  # which differs in everything
    edits = cluster.changes.since(time_or(pod.created, blocked.chain.now), [kind]) if kind == "ReplicaSet" else ()
    templates = [edit.old.template for edit in edits if edit.key == controller.key and isinstance(edit.old, Controller)]
    return templates[-1] if templates and templates[-1] is not controller.template else None


def _has_eligible_node(cluster: ClusterState, pod: Pod) -> bool:
    cycle = SchedulingCycle(pod, cluster)
    nodes = map(cluster.nodes.__getitem__, cycle.eligible_nodes().names)
    return any(all(amount <= node.allocatable.get(name, 0) for name, amount in cycle.needs) for node in nodes)


def runtime_class(blocked: UnschedulablePod) -> Link | None:
    """Return the link for a pod whose RuntimeClass sends it to nodes that it cannot use, or once did."""
    pod = blocked.pod
    found = blocked.chain.cluster.table(RUNTIME_CLASS).get(pod.origins.runtime_class) if pod.origins else None
    if found is None or blocked.suitability not in (Suitability.TAINTED, Suitability.NOT_SELECTED):
        return None
    selector = {it.key: it.values[0] for it in pod.spec.node_selector if it.values}
    lacks_some = not (
        {*found.tolerations} <= {*pod.spec.tolerations} and found.node_selector.items() <= selector.items()
    )

    def made_again(replica: Pod) -> Pod:
        tolerations = to_builtins((*replica.spec.tolerations, *found.tolerations))
        return edit.with_spec(replica, nodeSelector=selector | found.node_selector, tolerations=tolerations)

    if lacks_some and (frees := blocked.tried(RemedyStep("", Preference.CORRECT, edit_pod=made_again))):
        text = (
            f"Its RuntimeClass {found.key} has been corrected since, "
            "but a pod gets a class's rules only when it is created."
        )
        return Link(text, f"Delete the pod, so that it is made again: {kubectl('delete pod', pod.key)}", frees=frees)
    if not found.node_selector:
        return None
    text = f"Its nodeSelector {describe(from_labels(found.node_selector))} comes from its RuntimeClass {found.key}."
    if blocked.suitability is Suitability.TAINTED:
        return Link(text, "Add the toleration to the RuntimeClass, and then delete the pod so that it is made again")
    has_node = any(found.node_selector.items() <= node.labels.items() for node in blocked.chain.cluster.nodes.values())
    return None if has_node else Link(text, "Give that label to the nodes that have this runtime")


def request_source(blocked: UnschedulablePod) -> Link | None:
    """Return where a request comes from that no node is large enough for, or that its author did not write."""
    pod, pools = blocked.pod, blocked.pools
    resources = pools.cycle.plugin(NodeResourcesFit)
    if not (pod.origins and resources and pools.nearest) or blocked.suitability is Suitability.UNEQUIPPED:
        return None
    oversized = pools.oversized(pools.nearest[0].node) if blocked.suitability is not Suitability.MEANT else []
    short = [name for name in oversized or resources.obstacles(pools.nearest[0].node) if name in pools.needs]
    if not short or (blocked.suitability is not Suitability.MEANT and not oversized):
        return None
    resource, requests = short[0], pod.origins.requests(short[0])
    if link := _slip(blocked, resource, requests[0]) if oversized and requests else None:
        return link
    if defaulted := [request for request in requests if request.is_default]:
        ranges = [it.key for it in blocked.chain.cluster.table(LIMIT_RANGE).values() if it.namespace == pod.namespace]
        names, amount = (
            listed([request.container for request in defaulted]),
            format_amount(resource, defaulted[0].amount),
        )
        text = (
            f"The LimitRange {name_some(ranges) or 'of its namespace'} gives {amount} {resource} to each container "
            f"that requests none: {names}."
        )
        return Link(
            text, f"Set their {resource} requests in the manifest, or lower that default", keeps_remedies=not oversized
        )
    if overhead := pod.origins.overhead(resource):
        text = (
            f"Of that, {format_amount(resource, overhead)} is the overhead of its RuntimeClass "
            f"{pod.origins.runtime_class}."
        )
        return Link(text, keeps_remedies=True)
    return _largest_container(blocked, resource, requests) if oversized and requests else None


def _slip(blocked: UnschedulablePod, resource: str, request: ContainerRequest) -> Link | None:
    """Return the link for a request that is so far beyond every node that it must be a mistake."""
    largest = max(node.allocatable.get(resource, 0) for node in blocked.chain.cluster.nodes.values())
    earlier = _earlier_request(blocked, resource, request.container)
    asked, meant = format_amount(resource, request.amount), None
    if resource == "cpu" and request.amount >= 100_000 and request.amount % 1000 == 0:
        meant = f"{asked}m"
    elif resource == "memory" and request.amount >= 128 * _GIB and request.amount % _GIB == 0:
        meant = f"{request.amount // _GIB}Mi"
    has_jumped = 0 < 10 * earlier <= request.amount
    if not (has_jumped or (meant and request.amount > _ABSURD * largest)):
        return None
    written = f"{earlier}m" if resource == "cpu" and earlier % 1000 else format_amount(resource, earlier)
    before = f", where the revision before asked for {written}" if has_jumped else ""
    text = f"Its container {request.container} asks for {asked} {resource}{before}."
    return Link(text, f"Correct the request{f': {meant} may have been meant' if meant else ''}")


def _earlier_request(blocked: UnschedulablePod, resource: str, container: str) -> int:
    """Return what the container asked for in the newest revision of its workload that asked for less."""
    cluster, pod = blocked.chain.cluster, blocked.pod
    workload = workload_of(cluster, pod)
    for revision in revisions_of(cluster, workload) if workload else ():
        made = revision.template.pod(pod.key) if revision.template else None
        if made and made.origins and made.resources.requests.get(resource, 0) < pod.resources.requests[resource]:
            return next((it.amount for it in made.origins.requests(resource) if it.container == container), 0)
    return 0


def _largest_container(blocked: UnschedulablePod, resource: str, requests: Sequence[ContainerRequest]) -> Link | None:
    """Name the container that asks for the most, unless it is the only one and asks for what its template says."""
    cluster, pod, largest = blocked.chain.cluster, blocked.pod, requests[0]
    controller = controller_record(cluster, next(iter(owners_of(cluster, pod)), ""))
    written = controller.template.pod(pod.key).origins if controller and controller.template else None
    text = (
        f"Its {'init ' * largest.is_init}container {largest.container} asks for "
        f"{format_amount(resource, largest.amount)} {resource}"
    )
    if written and not any(it[:2] == largest[:2] for it in written.requests(resource)):
        text += ", which is not in its template: a webhook, such as a vertical autoscaler's, has set that"
    elif len(requests) == 1 and not largest.is_init:
        return None
    return Link(f"{text}.", keeps_remedies=True)


def misspelling(blocked: UnschedulablePod) -> Link | None:
    """Return the link for a selector or a toleration that nearly matches what the nodes have."""
    pod, nodes = blocked.pod, blocked.chain.cluster.nodes.values()
    if blocked.suitability is Suitability.TAINTED:
        for taint in blocked.pools.untolerated(blocked.pools.nearest[0].node):
            for toleration in pod.spec.tolerations:
                if toleration.key == taint.key or nearest_spelling(toleration.key, [taint.key]):
                    value = "" if toleration.operator == "Exists" else f"={toleration.value}"
                    written = f"{toleration.key}{value}{f':{toleration.effect}' if toleration.effect else ''}"
                    return _corrected(blocked, f"Its toleration {written} nearly matches.", taint)
    if blocked.suitability is not Suitability.NOT_SELECTED:
        return None
    affinity = pod.spec.node_affinity.requirements() if pod.spec.node_affinity else ()
    for wanted in (*pod.spec.node_selector, *affinity):
        if wanted.operator not in ("In", "Exists") or any(wanted.matches(node.labels) for node in nodes):
            continue
        values = {node.labels[wanted.key] for node in nodes if wanted.key in node.labels}
        if not values and (key := nearest_spelling(wanted.key, (key for node in nodes for key in node.labels))):
            return Link(
                f"The nearest key that a node has is {key}.",
                f"If that was meant, correct {wanted.key}",
                keeps_remedies=True,
            )
        # Zones and numbered pools differ in a letter without being slips for each other.
        if wanted.key != ZONE and wanted.values and (meant := nearest_spelling(wanted.values[0], values)):
            return Link("", f"If {meant} was meant, correct {wanted} to that", keeps_remedies=True)
    return None


def _corrected(blocked: UnschedulablePod, text: str, taint: Taint) -> Link:
    frees = blocked.tried(RemedyStep("", Preference.CORRECT, edit_pod=lambda pod: edit.tolerating(pod, [taint])))
    return Link(text, f"Correct it to {taint}", frees=frees, keeps_remedies=not frees)


def awaited_partner(blocked: UnschedulablePod) -> Link | None:
    """Return why the pod that this one's affinity needs has no node either."""
    chain, terms = blocked.chain, blocked.pod.spec.affinity
    if not any(isinstance(plugin, InterPodAffinity) for plugin in blocked.pools.prefilter_rejections()):
        return None
    selects = chain.cluster.pod_index.matches
    pending = (pod for _, pod in sorted(chain.cluster.pending.items()) if pod.key != blocked.pod.key)
    partner = next((pod for pod in pending if all(selects(term, pod.namespaced_labels) for term in terms)), None)
    return chain.follow(partner) if partner else None
