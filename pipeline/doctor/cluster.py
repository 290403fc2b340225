"""Checks the credentials, the version, each permission, the scheduler's Lease, policy engines, Kueue and Karpenter."""

import asyncio
from itertools import chain
from pathlib import Path

from pipeline.doctor.check import Check
from pipeline.doctor.karpenter import check_karpenter
from pipeline.doctor.kueue import check_kueue
from pipeline.doctor.lease import read_lease
from pipeline.errors import UserError
from pipeline.sources.cluster import metrics, probe
from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.discovery import ServedGroups
from pipeline.sources.cluster.failures import FORBIDDEN, UNAUTHORIZED, ApiFailure
from pipeline.sources.cluster.identity import ClusterIdentity, unusable
from pipeline.sources.cluster.resources import Resource, scheduler_lease, watched_resources
from streams.events import object_key
from streams.objects import ENGINES, WATCHED_KINDS, PolicyEngine
from streams.settings import Config
from streams.versions import NEWEST, OLDEST, parse_version

_NOTHING = "nothing can be watched; `audit` still reads files"
_UNSERVED = "not served by this cluster, so empty"


async def check_cluster(kubeconfig: Path | None, context: str | None, config: Config) -> tuple[list[Check], str | None]:
    """The checks, and kube-system's uid."""
    try:
        async with Api(kubeconfig, context) as api:
            identity = ClusterIdentity(api)
            try:
                version = await identity.server_version(probe.PATIENCE_SECONDS)
                await identity.confirm(probe.PATIENCE_SECONDS)
            except ApiFailure as failure:
                fix = (
                    "Log in again, or renew the token or certificate in the kubeconfig."
                    if failure.reason == UNAUTHORIZED
                    else "Check the server's address and authority in the kubeconfig, and any VPN or proxy on the way."
                )
                return [Check("credentials", "failed", str(unusable(api, failure)), _NOTHING, fix)], None
            checks = [
                Check("credentials", "ok", f"{api.server} answers to {api.credentials}"),
                check_version(config.kubernetes_version or version, identity.emulated_version),
            ]
            access, lease, engines, kueue, karpenter = await asyncio.gather(
                asyncio.gather(*(_check_access(api, resource) for resource in watched_resources(config))),
                _check_lease(api, scheduler_lease(config)),
                asyncio.gather(*(_check_engine(api, engine) for engine in ENGINES)),
                check_kueue(api),
                check_karpenter(api),
            )
            return [*checks, *access, lease, *chain(*engines), *kueue, *karpenter], identity.uid
    except UserError as error:
        fix = "Choose a kubeconfig and context with which `kubectl get pods` works, with --kubeconfig and --context."
        return [Check("credentials", "failed", str(error), _NOTHING, fix)], None


def check_version(text: str | None, emulated: str = "") -> Check:
    version = parse_version(text or "")
    if not version:
        effect = "the newest kubelet's version stands in for it"
        return Check("version", "warning", "the server does not tell its version", effect, "Pass --kubernetes-version.")
    beyond = "Kubernetes {}; {}.{} to {}.{} are modelled".format(text, *OLDEST, *NEWEST)
    if version < OLDEST:
        return Check("version", "failed", beyond, "verdicts may differ from this scheduler's", "Upgrade Kubernetes.")
    if version > NEWEST:
        effect = "it is judged as {}.{}, and pods with fields that are newer than that cannot be judged".format(*NEWEST)
        return Check(
            "version", "warning", f"{beyond}, so this release is newer than the model", effect, "Upgrade schedaudit."
        )
    return Check("version", "ok", f"Kubernetes {text}" + (f", emulating {emulated}" if emulated else ""))


async def _check_access(api: Api, resource: Resource) -> Check:
    name = f"access/{resource.kind.name}"
    try:
        served = await probe.can_watch(api, resource)
    except ApiFailure as failure:
        what = ".".join(filter(None, (resource.kind.plural, resource.kind.group)))
        scope = (
            f"named {resource.name} in {resource.namespace or 'any namespace'}"
            if resource.name
            else "across the cluster"
        )
        fix = (
            f"Grant list and watch on {what} {scope}; deploy/rbac has the rules."
            if failure.reason == FORBIDDEN
            else f"See why `kubectl get {what}` fails."
        )
        is_choice = resource.kind.optional and failure.reason == FORBIDDEN
        if is_choice and await _is_absent(api, resource):
            return Check(name, "ok", _UNSERVED)
        return Check(name, "skipped" if is_choice else "failed", str(failure), resource.kind.loss, fix)
    return Check(name, "ok", "can list and watch" if served else _UNSERVED)


async def _is_absent(api: Api, resource: Resource) -> bool:
    """Return whether the kind's API group is not installed, so that a role has no need to grant it."""
    try:
        return await ServedGroups(api).absent_at(resource) is not None
    except ApiFailure:
        return False


async def _check_lease(api: Api, resource: Resource) -> Check:
    name = object_key(resource.namespace, resource.name)
    try:
        lease = await read_lease(api, resource)
    except ApiFailure:
        return Check("lease", "skipped", f"{name} cannot be read")
    if lease is None:
        fix = "If the scheduler elects under another name, pass its configuration with --scheduler-config."
        return Check("lease", "warning", f"there is no Lease {name}", resource.kind.loss, fix)
    name = object_key(lease.namespace, resource.name)
    if lease.lapse:
        effect = "the scheduler is down, so no pod is placed, unless it runs with no leader election"
        fix = "Start kube-scheduler. If it does run, delete the leftover Lease."
        return Check("lease", "failed", f"{name} has not been renewed {lease.lapse}", effect, fix)
    return Check("lease", "ok", f"{name} is held by {lease.holder}")


async def _check_engine(api: Api, engine: PolicyEngine) -> list[Check]:
    title, resource = engine.plugin.lower(), Resource(WATCHED_KINDS[engine.kind])
    try:
        if not await probe.can_watch(api, resource):
            return [Check(title, "ok", "not installed; its policies are picked up if it ever is")]
        policies = await probe.list_all(api, resource)
    except ApiFailure:
        return [Check(title, "skipped", "its policies cannot be read")]
    names = sorted(set[str]().union(*map(engine.metrics_named_in, policies)))
    checks = await asyncio.gather(*(_check_metric(api, name) for name in names[: metrics.MAX_METRICS]))
    detail = f"policies: {len(policies)}; metrics that they name: {len(names)}"
    if len(names) > metrics.MAX_METRICS:
        effect = f"only {metrics.MAX_METRICS} metrics are polled"
        return [Check(title, "warning", detail, effect, "Delete the policies that are not in use."), *checks]
    return [Check(title, "ok", detail), *checks]


async def _check_metric(api: Api, name: str) -> Check:
    effect = "rules on this metric cannot be evaluated, so only node labels and the scheduler's messages are judged"
    fix = f"Have the metrics adapter serve it: kubectl get --raw '/apis/{metrics.GROUP}/v1beta1/nodes/*/METRIC'."
    try:
        sample = await metrics.read_metric(api, name)
    except ApiFailure as failure:
        if failure.reason == FORBIDDEN:
            fix = f"Grant get on the resources of {metrics.GROUP}; deploy/rbac has the rule."
        return Check(f"metric/{name}", "failed", str(failure), effect, fix)
    if not sample.values:
        return Check(f"metric/{name}", "warning", "no node has a value", effect, fix)
    return Check(f"metric/{name}", "ok", f"nodes with a value: {len(sample.values)}")
