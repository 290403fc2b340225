"""Which cluster is at the other end, and which version it runs."""

import math
import time

import msgspec

from pipeline.errors import UserError
from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.failures import FORBIDDEN, THROTTLED, UNAUTHORIZED, UNREADABLE, UNSERVED, ApiFailure
from streams.versions import parse_version

_SHORTEST_RESTORE_SECONDS = 20.0


class _Metadata(msgspec.Struct):
    uid: str


class _Namespace(msgspec.Struct):
    metadata: _Metadata


class _Namespaces(msgspec.Struct):
    items: list[_Namespace] | None


class _Version(msgspec.Struct, rename="camel"):
    git_version: str
    emulation_major: str = ""
    emulation_minor: str = ""

    @property
    def emulated(self) -> str:
        """Empty unless it differs from the binary's. A provider may write a minor version as "34+"."""
        version = parse_version(f"{self.emulation_major}.{self.emulation_minor}")
        return "{}.{}".format(*version) if version and version != parse_version(self.git_version) else ""


class ClusterIdentity:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.uid: str | None = None  # kube-system's
        self.emulated_version = ""  # as of the last `server_version`
        self.outages = 0  # how often the server has come back, perhaps with another history
        self._answered_at = time.monotonic()

    async def confirm(self, patience: float) -> None:
        """Raises UserError once the address leads to another cluster. The read is consistent, so it tests etcd too."""
        query = {"fieldSelector": "metadata.name=kube-system"}
        try:
            found = await self._api.get("/api/v1/namespaces", _Namespaces, query, patience=patience)
        except ApiFailure as failure:
            if failure.reason not in (FORBIDDEN, THROTTLED):
                self._answered_at = -math.inf
            if failure.reason != FORBIDDEN:
                raise
            found = _Namespaces(None)
        self.outages += time.monotonic() - self._answered_at > _SHORTEST_RESTORE_SECONDS
        self._answered_at = time.monotonic()
        for namespace in found.items or ():
            if self.uid not in (None, namespace.metadata.uid):
                raise UserError(
                    f"{self._api.server} now leads to another cluster: kube-system's uid was {self.uid} "
                    f"and is {namespace.metadata.uid}; start again with another --cluster name"
                )
            self.uid = namespace.metadata.uid

    async def server_version(self, patience: float) -> str | None:
        try:
            version = await self._api.get("/version", _Version, patience=patience)
        except ApiFailure as failure:
            if failure.reason == FORBIDDEN:
                return None
            raise
        self.emulated_version = version.emulated
        return version.git_version


def unusable(api: Api, failure: ApiFailure) -> UserError:
    """The line for a first contact that failed."""
    if failure.reason in (UNAUTHORIZED, FORBIDDEN):
        return UserError(f"{api.server} refuses the credentials of {api.credentials}: {failure}")
    if failure.reason in (UNSERVED, UNREADABLE):
        return UserError(f"{api.server} ({api.credentials}) is no Kubernetes API server: {failure}")
    return UserError(f"cannot reach {api.server} ({api.credentials}): {failure}")
