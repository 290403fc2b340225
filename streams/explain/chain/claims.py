"""Why a claim has no volume: its class, its provisioner, or a volume that nearly matches."""

import re
from typing import Final

from streams.api.node import HOSTNAME
from streams.api.pod import Pod
from streams.api.storage.persistent_volume import Volume
from streams.api.storage.persistent_volume_claim import Claim
from streams.api.storage.storage_class import StorageClass
from streams.explain.chain import Chain, nearest_spelling
from streams.link import Link
from streams.plugins.volume_binding import NO_PROVISIONER
from streams.quantity import format_amount
from streams.selectors import describe, from_labels, matches
from streams.timestamps import MINUTE, SECOND, format_clock, time_or
from streams.verdicts import RESOLVING, STUCK, UNKNOWN
from streams.wording import as_quote, name_some

_KIND = "PersistentVolumeClaim"
_PROVISIONING_TIME = 2 * MINUTE
_FIRST_ANSWER = 10 * SECOND  # by when a provisioner that runs has written an Event
# The volume controller's Event names the CSI driver that has taken the place of an in-tree provisioner.
_EXTERNAL_PROVISIONER = re.compile(r"""external provisioner ['"]([^'"]+)""")


def about_claims(chain: Chain, pod: Pod) -> Link | None:
    """Return why one of the pod's claims is not bound. One that is stuck comes before one that is under way."""
    if chain.cluster.watches.why_blind(_KIND):
        return None
    links = filter(None, (_about_claim(chain, pod, key) for key in pod.claims))
    return min(links, key=lambda link: link.outlook != STUCK, default=None)


def _about_claim(chain: Chain, pod: Pod, key: str) -> Link | None:
    claim = chain.cluster.claims.get(key)
    if claim is None:
        return _missing(chain, pod, key) if chain.sees(_KIND) else None
    if claim.terminating and not pod.node:
        advice = "Delete the pod, so that the claim can go, and then create the claim again if no controller does"
        return Link(f"A claim that is being deleted, as {key} is, cannot be used.", advice)
    if claim.is_bound:
        return None
    rules = _RULES if chain.sees(_KIND) else _RULES_WITHOUT_OTHER_CLAIMS
    return next(filter(None, (rule(chain, pod, claim) for rule in rules)), None)


def _missing(chain: Chain, pod: Pod, key: str) -> Link | None:
    if warning := chain.newest_warning("Pod", pod):
        return Link(f"The pod's newest Warning is: {as_quote(warning.message)}")
    if key in pod.ephemeral_claims and chain.age(pod.created) < _FIRST_ANSWER:
        return Link("The ephemeral volume controller is about to create it.", outlook=RESOLVING)
    name, claims = key.partition("/")[2], [known.partition("/") for known in chain.cluster.claims]
    if elsewhere := [namespace for namespace, _, other in claims if other == name]:
        text = f"There is a claim of that name in {name_some(elsewhere)}, but a pod can use only its own namespace's."
        return Link(text, f"Create the claim in {pod.namespace}")
    unused = (
        other
        for space, _, other in claims
        if space == pod.namespace and f"{space}/{other}" not in chain.cluster.claim_users
    )
    if meant := nearest_spelling(name, unused):
        return Link(f"The nearest name in its namespace is {meant}.", "Correct its claimName, or create the claim")
    return None


def _named_volume(chain: Chain, pod: Pod, claim: Claim) -> Link | None:
    if not claim.volume or not chain.sees("PersistentVolume"):
        return None
    lead, volume = f"The claim {claim.key} names the volume {claim.volume}", chain.cluster.volumes.get(claim.volume)
    if volume is None:
        return Link(f"{lead}, which does not exist.", "Create that volume, or make the claim again without volumeName")
    if mismatches := _mismatches(chain, volume, claim):
        return Link(f"{lead}, which {mismatches[0].text}.", mismatches[0].advice)
    return Link(f"{lead}, and is about to be bound to it.", outlook=RESOLVING)


def _bypassed_scheduler(chain: Chain, pod: Pod, claim: Claim) -> Link | None:
    storage_class = chain.cluster.storage_classes.get(claim.storage_class)
    if not (pod.node and storage_class and storage_class.waits_for_consumer) or claim.selected_node:
        return None
    if claim.key in chain.cluster.reserved_volumes:
        return None
    text = (
        f"Its claim {claim.key} waits for the scheduler to choose a node (WaitForFirstConsumer), and a pod with "
        "nodeName skips the scheduler."
    )
    return Link(text, f"Replace nodeName by the nodeSelector {HOSTNAME}={pod.node}")


def _no_class(chain: Chain, pod: Pod, claim: Claim) -> Link | None:
    classes = chain.cluster.storage_classes
    if claim.storage_class in classes or not chain.sees("StorageClass"):
        return None
    if by_hand := _nearly_matching(chain, claim):
        return by_hand
    there = f"The classes are {name_some(classes, 5)}." if classes else "The cluster has no StorageClass at all."
    choose = (
        f"make the claim again with storageClassName: {min(classes)}"
        if len(classes) == 1
        else "make the claim again with one of those"
    )
    if claim.storage_class:
        advice = f"Create that class, or {choose}" if classes else "Install a provisioner, and create that class"
        return Link(f"The claim asks for the StorageClass {claim.storage_class}, which does not exist. {there}", advice)
    if claim.refuses_default_class:
        text = f'The claim has storageClassName: "", so it gets no provisioner, and no volume matches it. {there}'
        return Link(text, f"Create a volume for it{f', or {choose}' if classes else ''}")
    if any(storage_class.is_default for storage_class in classes.values()):
        return Link(
            f"The claim names no StorageClass, and was made before there was a default. {there}", choose.capitalize()
        )
    advice = f"Mark one as the default, or {choose}" if classes else "Install a provisioner with a default StorageClass"
    return Link(f"The claim names no StorageClass, and none is the default. {there}", advice)


def _no_provisioner(chain: Chain, pod: Pod, claim: Claim) -> Link | None:
    storage_class = chain.cluster.storage_classes.get(claim.storage_class)
    if storage_class is None or storage_class.provisioner not in NO_PROVISIONER or not chain.sees("PersistentVolume"):
        return None
    if link := _nearly_matching(chain, claim):
        return link
    if any(not _mismatches(chain, volume, claim) for volume in _volumes_for(chain, claim)):
        return None
    text = f"The class {storage_class.key} has no provisioner, and none of its volumes is free."
    return Link(text, f"Create a PersistentVolume of that class for the claim {claim.key}")


def _failed_provisioning(chain: Chain, pod: Pod, claim: Claim) -> Link | None:
    warning = chain.newest_warning(_KIND, claim)
    if warning is None or claim.key in chain.cluster.reserved_volumes:
        return None
    if warning.reason != "ProvisioningFailed":
        return Link(f"The newest Warning about the claim {claim.key} is: {as_quote(warning.message)}")
    text = f"Its provisioner fails to make a volume for the claim {claim.key}: {as_quote(warning.message)}"
    return Link(text, "Mend what it objects to, and it tries again by itself")


def _provisioning(chain: Chain, pod: Pod, claim: Claim) -> Link | None:
    storage_class = chain.cluster.storage_classes.get(claim.storage_class)
    events = {event.reason: event for event in chain.events(_KIND, claim)}
    asked = events.get("ExternalProvisioning")
    if storage_class is None or (storage_class.waits_for_consumer and not (claim.selected_node or asked)):
        return None
    named = _EXTERNAL_PROVISIONER.search(asked.message) if asked else None
    name = named[1] if named else storage_class.provisioner
    began = asked.first if asked else _asked_at(chain, claim, storage_class)
    under_way = Link(f"The provisioner {name} is making its volume.", outlook=RESOLVING)
    if name in NO_PROVISIONER or claim.key in chain.cluster.reserved_volumes:
        return Link("Its volume is being bound to it.", outlook=RESOLVING)
    if "Provisioning" not in events and _is_absent(chain, name, chain.now - began):
        text = f"Nothing shows that the provisioner {name} of its class {storage_class.key} is installed."
        return Link(text, f"Install {name}, or make the claim again with another class")
    if chain.now - began < _PROVISIONING_TIME:
        return under_way
    text = f"The provisioner {name} has made no volume for it since {format_clock(began)}, and has not said why."
    return Link(
        text,
        f"Check that the controller of {name} runs, and read its log",
        UNKNOWN if "Provisioning" in events else STUCK,
    )


def _own_words(chain: Chain, pod: Pod, claim: Claim) -> Link | None:
    if pod.node or not chain.cluster.watches.why_blind("StorageClass"):
        return None
    wants = f"asks for the StorageClass {claim.storage_class}" if claim.storage_class else "names no StorageClass"
    said = "".join(f" Its newest Event is: {as_quote(event.message)}" for event in chain.events(_KIND, claim)[:1])
    return Link(f"The claim {claim.key} is not bound, and {wants}.{said}", outlook=UNKNOWN)


def _asked_at(chain: Chain, claim: Claim, storage_class: StorageClass) -> int:
    """Return since when a claim has wanted a volume, where no Event tells. It is now if nothing else tells either."""
    if not storage_class.waits_for_consumer:
        return time_or(claim.created, chain.now)
    changes = (change for change in chain.cluster.changes.since(0, [_KIND]) if change.key == claim.key)
    return next((change.time for change in changes), chain.now)


def _is_absent(chain: Chain, provisioner: str, waited: int) -> bool:
    """Return whether nothing shows a provisioner that has written no Event about the claim."""
    cluster = chain.cluster
    if "/" in provisioner:  # it is no CSI driver, and so has no object of its own
        return chain.sees("Event") and waited >= _FIRST_ANSWER and not provisioner.startswith("kubernetes.io/")
    is_registered = provisioner in cluster.csi_drivers or any(
        provisioner in it.limits for it in cluster.csi_nodes.values()
    )
    has_volumes = any(volume.driver == provisioner for volume in cluster.volumes.values())
    return chain.sees("CSINode") and not (is_registered or has_volumes)


def _volumes_for(chain: Chain, claim: Claim) -> list[Volume]:
    """Return the volumes that no other existing claim holds."""
    claims = chain.cluster.claims
    return [
        volume
        for _, volume in sorted(chain.cluster.volumes.items())
        if volume.claim in ("", claim.key) or volume.claim not in claims or claims[volume.claim].uid != volume.claim_uid
    ]


def _nearly_matching(chain: Chain, claim: Claim) -> Link | None:
    """Return the link for a volume that one thing alone keeps from the claim, unless another volume matches."""
    judged = [(volume, _mismatches(chain, volume, claim)) for volume in _volumes_for(chain, claim)]
    if not judged or not all(mismatches for _, mismatches in judged):
        return None
    volume, mismatches = min(
        judged,
        key=lambda pair: (len(pair[1]), pair[0].claim != claim.key, pair[0].storage_class != claim.storage_class),
    )
    # Any provisioned volume that is left over differs from the claim in its class alone.
    if len(mismatches) > 1 or (volume.storage_class != claim.storage_class and volume.claim):
        return None
    return Link(f"The volume {volume.key} would match, but it {mismatches[0].text}.", mismatches[0].advice)


def _mismatches(chain: Chain, volume: Volume, claim: Claim) -> list[Link]:
    """Return what keeps a volume from a claim. Each text follows "it"."""
    terms = (
        (
            volume.storage_class == claim.storage_class,
            "the class",
            repr(volume.storage_class),
            repr(claim.storage_class),
        ),
        (
            volume.size >= (claim.size or 0),
            "the size",
            *(format_amount("storage", it or 0) for it in (volume.size, claim.size)),
        ),
        (
            {*volume.access_modes} >= {*claim.access_modes},
            "the access modes",
            ",".join(volume.access_modes),
            ",".join(claim.access_modes),
        ),
        (volume.volume_mode == claim.volume_mode, "the volumeMode", volume.volume_mode, claim.volume_mode),
        (
            matches(claim.selector or (), volume.labels),
            "the labels",
            describe(from_labels(volume.labels) or None),
            describe(claim.selector),
        ),
    )
    differences = [
        Link(f"has {term} {offered}, and the claim asks for {asked}", "Make the two agree")
        for agrees, term, offered, asked in terms
        if not agrees
    ]
    return [*filter(None, [_reservation(chain, volume, claim)]), *differences]


def _reservation(chain: Chain, volume: Volume, claim: Claim) -> Link | None:
    if not volume.claim or (volume.claim == claim.key and volume.claim_uid in ("", claim.uid)):
        return None
    holder = chain.cluster.claims.get(volume.claim)
    if not volume.claim_uid or (holder and holder.uid == volume.claim_uid):
        return Link(f"is reserved for the claim {volume.claim}", "Give this claim a volume of its own")
    advice = f"If its data is meant for this claim, remove spec.claimRef from {volume.key}"
    return Link(f"is Released, and still names the deleted claim {volume.claim}", advice)


_RULES: Final = (_named_volume, _bypassed_scheduler, _no_class, _no_provisioner, _failed_provisioning, _provisioning)
_RULES_WITHOUT_OTHER_CLAIMS: Final = (_failed_provisioning, _own_words)  # as for a role that may read one namespace
