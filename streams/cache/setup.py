"""The settings in force: the logged configuration, and what follows from it and from the cluster's version."""

from collections.abc import Iterable

from streams.api.pod import Pod
from streams.settings import DEFAULT_GRACE_SECONDS, DEFAULT_LEASE, Config, Profile, SchedulerConfig
from streams.timestamps import SECOND
from streams.versions import behaviour_of, parse_version

_STOCK_SCHEDULERS = ("default-scheduler", "gke.io/optimize-utilization-scheduler")
_PROOF_TIME = 10 * SECOND
_STOCK_PROFILE = Profile("default-scheduler")


class Setup:
    """The scheduler's release, feature gates and profiles. It never changes: new settings make a new one."""

    def __init__(self, config: Config, kubelet_versions: Iterable[str]) -> None:
        self.config = config
        self.scheduler = config.scheduler or SchedulerConfig()
        kubelets = sorted((version, len(text), text) for text in kubelet_versions if (version := parse_version(text)))
        self.version_text = config.kubernetes_version or config.server_version or (kubelets[-1][2] if kubelets else "")
        emulated = "" if config.kubernetes_version else config.emulated_version or ""
        self.behaviour = behaviour_of(self.version_text, emulated, config.feature_gates)
        self.backoff = round(self.scheduler.max_backoff_seconds * SECOND)
        # A pod may sit out a whole backoff after the change, so a longer backoff needs a longer grace.
        default_grace = max(DEFAULT_GRACE_SECONDS, self.scheduler.max_backoff_seconds + 10)
        self.grace = round((default_grace if config.grace_seconds is None else config.grace_seconds) * SECOND)
        # The last part of the grace period is for proof that the scheduler is past a pod, and that watches are current.
        self.proof_time = min(_PROOF_TIME, self.grace // 2)
        self._profiles = {profile.scheduler_name: profile for profile in self.scheduler.profiles}
        self._judged = {*_STOCK_SCHEDULERS, *self._profiles, *(config.scheduler_names or ())}

    def judges(self, scheduler: str) -> bool:
        return scheduler in self._judged

    def holds_lease(self, scheduler: str) -> bool:
        """Return whether the watched Lease speaks for the scheduler.

        One that is only named may be a process of its own.
        """
        return scheduler in _STOCK_SCHEDULERS or scheduler in self._profiles

    def knows_profile(self, scheduler: str) -> bool:
        return scheduler in self._profiles

    def may_be_lease(self, key: str) -> bool:
        """Return whether a Lease may be the scheduler's. Distributions keep the usual one in various namespaces."""
        named = self.scheduler.lease
        return key == named or (named == DEFAULT_LEASE and key.partition("/")[2] == named.partition("/")[2])

    def profile(self, scheduler: str) -> Profile:
        return self._profiles.get(scheduler, _STOCK_PROFILE)

    def may_hold_unseen(self, pod: Pod) -> bool:
        """Return whether a gang plugin may hold the pod with no sign of it. A known profile names its plugins."""
        profile = self._profiles.get(pod.spec.scheduler)
        return pod.is_gang_member and (profile is None or bool(profile.unknown_filters))
