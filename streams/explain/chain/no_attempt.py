"""Why no scheduler has tried a pod."""

from streams.api.pod import Pod, belongs_to_its_node
from streams.explain.chain import Chain, nearest_spelling
from streams.link import Link
from streams.timestamps import MINUTE, SECOND, format_clock, time_or
from streams.verdicts import RESOLVING, STUCK, UNKNOWN, Outlook

_FIRST_ATTEMPT = 10 * SECOND
_LAPSED = MINUTE
_LONG_QUEUE = 2 * MINUTE


def about_untried_pod(chain: Chain, pod: Pod) -> Link | None:
    """Return the link for a pod whose scheduler shows no sign of life. The text follows the pod's name."""
    cluster, name = chain.cluster, pod.spec.scheduler
    if pod.rejection is not None or not chain.sees("Pod"):
        return None
    if cluster.setup.holds_lease(name):
        return _lapsed_lease(chain, pod)
    if any(_shows_life(other, name) for other in cluster.pods.values()) or any(name in key for key in cluster.leases):
        return None
    own_pods = (
        other for _, other in sorted(cluster.pods.items()) if name in other.key and other.spec.scheduler != name
    )
    lead = f"has not been tried: it is for the scheduler {name}"
    if (own := next(own_pods, None)) and (link := chain.follow(own)):
        return link.after(f"{lead}, which is not running.")
    text = f"{lead}, and no scheduler of that name has placed or rejected any pod."
    meant = nearest_spelling(name, {"default-scheduler", *(other.spec.scheduler for other in cluster.pods.values())})
    advice = f"Correct its schedulerName to {meant}" if meant else "Install that scheduler, or remove schedulerName"
    if own:
        advice = f"Check that {own.key} serves a profile of that name"
    return Link(text, advice, UNKNOWN if chain.age(pod.created) < _FIRST_ATTEMPT or pod.is_gang_member else STUCK)


def _shows_life(pod: Pod, scheduler: str) -> bool:
    return pod.spec.scheduler == scheduler and (bool(pod.node) or pod.rejection is not None)


def _lapsed_lease(chain: Chain, pod: Pod) -> Link | None:
    """Return the link for a Lease that has run out by its own time, which tells of an outage without any history."""
    leases = [lease for key, lease in chain.cluster.leases.items() if chain.cluster.setup.may_be_lease(key)]
    lease = max(leases, key=lambda lease: time_or(lease.renewed, 0), default=None)
    if (
        lease is None
        or not chain.sees("Lease")
        or min(chain.age(lease.renewed), chain.age(pod.created) + _LAPSED - _FIRST_ATTEMPT) < _LAPSED
    ):
        return None
    renewed = time_or(lease.renewed, 0)
    if any(
        other.started * SECOND > renewed + _LAPSED and not belongs_to_its_node(other)
        for other in chain.cluster.pods.values()
    ):
        return None  # pods have been placed since, so the Lease is left over
    text = f"has not been tried: the scheduler has not renewed its Lease {lease.key} since {format_clock(renewed)}."
    return Link(text, "Check that kube-scheduler is running and can reach the API server")


def outlook_in_queue(chain: Chain, pod: Pod) -> Outlook:
    """Return the outlook of a pod that fits. One that has never been tried after minutes is not just in a queue."""
    return UNKNOWN if pod.rejection is None and pod.created and chain.age(pod.created) > _LONG_QUEUE else RESOLVING
