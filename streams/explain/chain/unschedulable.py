"""The rules for a pod that fits no node, in the order in which they are tried."""

from collections.abc import Callable
from typing import Final

from msgspec.structs import replace

from streams.api.node_lifecycle import NODE_POOL_LABEL, is_being_removed, is_started_by_autoscaler
from streams.autoscalers.scale_up import ScaleUp
from streams.explain.chain import UnschedulablePod
from streams.explain.chain.claims import about_claims
from streams.explain.chain.holders import leaving_holders, own_rollout
from streams.explain.chain.nodes import missing_device, out_of_service
from streams.explain.chain.pod_spec import (
    awaited_partner,
    misspelling,
    outdated_template,
    request_source,
    runtime_class,
)
from streams.explain.chain.volumes import narrowing, out_of_reach
from streams.explain.pools import Suitability
from streams.link import Link
from streams.plugins.volume_binding import VolumeBinding
from streams.verdicts import RESOLVING

Rule = Callable[[UnschedulablePod], Link | None]

# These hold whatever nodes there are, or will be.
_ABOUT_THE_POD: Final[tuple[Rule, ...]] = (outdated_template, runtime_class, request_source)
_ABOUT_ITS_NODES: Final[tuple[Rule, ...]] = (
    out_of_reach,
    awaited_partner,
    leaving_holders,
    own_rollout,
    missing_device,
    out_of_service,
    misspelling,
)


def _unbound_claim(blocked: UnschedulablePod) -> Link | None:
    """Return why a claim is not bound, if that is what keeps the pod off the nearest node."""
    nearest = blocked.pools.nearest
    if nearest and not any(reason.plugin == VolumeBinding.name for reason in nearest[0].reasons):
        return None
    return about_claims(blocked.chain, blocked.pod)


def follow_obstacle(blocked: UnschedulablePod, *, is_for_new_node: bool) -> Link | None:
    """Return the rest of the chain. With `is_for_new_node`, the nodes that there are were not meant for the pod."""
    rules = _ABOUT_THE_POD if is_for_new_node else (_unbound_claim, *_ABOUT_THE_POD, *_ABOUT_ITS_NODES)
    found = None
    for link in filter(None, (rule(blocked) for rule in rules)):
        found = link.after(found.text) if found else link
        if link.advice or not link.keeps_remedies:  # else it only adds a fact, and a further rule may know what to do
            break
    tie = None if is_for_new_node or out_of_reach(blocked) else narrowing(blocked)
    return found.after(tie.text) if found and tie else found or tie


def beside_autoscaler(blocked: UnschedulablePod, obstacle: str, scale_up: ScaleUp) -> Link:
    """Return the chain for a pod that gets no new node.

    It opens with why not, and then turns to the nodes there are.
    """
    # Where no node was meant for the pod, what keeps it off the others is beside the point.
    in_service = any(
        not (is_started_by_autoscaler(it.node) or is_being_removed(it.node)) for it in blocked.pools.nearest
    )
    is_for_new_node = bool(scale_up.link.advice) and not (blocked.suitability is Suitability.MEANT and in_service)
    link, opening = follow_obstacle(blocked, is_for_new_node=is_for_new_node), scale_up.link
    if link and link.outlook == RESOLVING:
        return link.after(obstacle)
    text = opening.text if is_for_new_node else f"{opening.text} It {obstacle}"
    is_of_fixed_nodes = not (is_for_new_node or any(NODE_POOL_LABEL in it.node.labels for it in blocked.pools.nearest))
    if scale_up.stage == "refused" and is_of_fixed_nodes:  # no autoscaler was ever meant to serve it
        return (link or Link("", keeps_remedies=True)).after(text)
    if link is None:
        return replace(opening, text=text, keeps_remedies=not opening.advice and not is_for_new_node)
    if link.advice and (is_for_new_node or not opening.advice):
        return link.after(text)
    other_way = f", or {link.advice[0].lower()}{link.advice[1:]}" if link.advice else ""
    return replace(opening, text=f"{text} {link.text}".rstrip(), advice=opening.advice + other_way)
