"""What a pod that is nominated for a node waits for."""

from streams.api.pod import Pod
from streams.explain.chain import Chain
from streams.framework.nominations import victims_of
from streams.framework.preemption import DefaultPreemption
from streams.link import Link
from streams.timestamps import SECOND
from streams.verdicts import RESOLVING, UNKNOWN
from streams.wording import name_some

_TIME_TO_EVICT = 30 * SECOND


def about_nominee(chain: Chain, pod: Pod) -> Link | None:
    """Return the link for a pod that needs victims to leave its nominated node. The text follows the pod's name."""
    lead = f"is nominated for {pod.nominated}"
    if victims := victims_of(chain.cluster, pod):
        links = (chain.follow(victim) for victim in victims if victim.terminating)
        slow = next((link for link in links if link and link.outlook != RESOLVING), Link("", outlook=RESOLVING))
        return slow.after(f"{lead}, and waits for {name_some(victim.key for victim in victims)} to terminate.")
    # The scheduler may write the nomination before it marks a victim.
    node = chain.cluster.nodes.get(pod.nominated)
    candidate = DefaultPreemption(pod, chain.cluster).candidate(node) if node else None
    if candidate is None:
        return None
    text = f"{lead}, where the scheduler has yet to evict {name_some(victim.key for victim in candidate.victims)}."
    return Link(text, outlook=RESOLVING if chain.age(pod.first_rejected) < _TIME_TO_EVICT else UNKNOWN)
