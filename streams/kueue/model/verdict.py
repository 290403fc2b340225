"""The model's answer about a Workload."""

from typing import NamedTuple

from streams.api.node import Taint
from streams.verdicts import FITS, NO_FIT, UNKNOWN, Verdict


class Shortage(NamedTuple):
    resource: str
    requested: int
    available: int
    capacity: int  # what would be available if no workload held any


class FlavorMisfit(NamedTuple):
    """The reason why a pod set cannot have a flavor."""

    flavor: str
    taints: tuple[Taint, ...] = ()
    unmatched: str = ""  # what the template asks of the flavor's node labels in vain
    shortages: tuple[Shortage, ...] = ()


class AdmissionVerdict(NamedTuple):
    verdict: Verdict
    reason: str = ""  # a clause; empty if it fits, or if `misfits` tell
    limit_ranges: tuple[str, ...] = ()  # the keys of those that it violates
    pod_set: str = ""  # for which no flavor is left
    misfits: tuple[FlavorMisfit, ...] = ()
    behind: str = ""  # the Workload that Kueue must admit first


ADMISSIBLE = AdmissionVerdict(FITS)


def blocked(reason: str) -> AdmissionVerdict:
    return AdmissionVerdict(NO_FIT, reason)


def unknown(reason: str) -> AdmissionVerdict:
    return AdmissionVerdict(UNKNOWN, reason)
