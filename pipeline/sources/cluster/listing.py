"""Paged lists, which hold one page in memory at a time."""

import asyncio
from collections.abc import AsyncIterator

import msgspec

from pipeline.network import Backoff
from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.failures import (
    DISCONNECTED,
    FORBIDDEN,
    REFUSED,
    THROTTLED,
    UNAUTHORIZED,
    UNREADABLE,
    UNSERVED,
    ApiFailure,
)
from pipeline.sources.cluster.resources import Resource

PAGE_SIZE = 500
PAGE_SECONDS = 70.0  # the server gives up after 60
_PAGE_ATTEMPTS = 6


class _ListMeta(
    msgspec.Struct, rename={"version": "resourceVersion", "next": "continue", "remaining": "remainingItemCount"}
):
    version: str
    next: str = ""
    remaining: int | None = None  # not told for a list with a selector


class Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None

    @property
    def version(self) -> int:
        return version_number(self.metadata.version)


class _Served(msgspec.Struct):
    name: str


class _Discovery(msgspec.Struct):
    resources: list[_Served] | None = None


def version_number(text: str) -> int:
    """Within one resource, versions are numbers that rise."""
    try:
        return int(text)
    except ValueError:
        raise ApiFailure(UNREADABLE, f"{text[:40]!r} is no resourceVersion") from None


async def first_page(api: Api, resource: Resource, size: int = 0) -> tuple[str, Page] | None:
    """The API version that is served and its first page, or None where there is none."""
    query = {**resource.query, "limit": size or PAGE_SIZE}
    for api_version in resource.kind.versions:
        try:
            return api_version, await api.get(resource.path(api_version), Page, query, patience=PAGE_SECONDS)
        except ApiFailure as failure:
            # Authorization comes before routing, so a resource that does not exist can be forbidden too.
            if failure.reason != UNSERVED and (
                failure.reason != FORBIDDEN or await _served(api, resource, api_version)
            ):
                raise
    return None


async def _served(api: Api, resource: Resource, api_version: str) -> bool:
    try:
        discovery = await api.get(resource.root(api_version), _Discovery)
    except ApiFailure as failure:
        return failure.reason != UNSERVED
    return any(served.name == resource.kind.plural for served in discovery.resources or ())


async def items(api: Api, resource: Resource, api_version: str, page: Page) -> AsyncIterator[msgspec.Raw]:
    """The objects of `page` and of the pages after it."""
    while True:
        for item in page.items or ():
            yield item
        if not page.metadata.next:
            return
        page = await _next_page(api, resource, api_version, page.metadata.next)


async def _next_page(api: Api, resource: Resource, api_version: str, token: str) -> Page:
    """Retries in place: a long list that began again at every hiccup might never end."""
    query = {**resource.query, "limit": PAGE_SIZE, "continue": token}
    backoff, attempts = Backoff(), 0
    while True:
        try:
            return await api.get(resource.path(api_version), Page, query, patience=PAGE_SECONDS)
        except ApiFailure as failure:
            attempts += 1
            if attempts == _PAGE_ATTEMPTS or failure.reason not in (THROTTLED, REFUSED, DISCONNECTED, UNAUTHORIZED):
                raise
            await asyncio.sleep(failure.retry_delay(backoff))


async def current_version(api: Api, resource: Resource, api_version: str, patience: float) -> int:
    """Where the resource's history stands now. A list of one name costs the server a single look-up."""
    query = {"fieldSelector": f"metadata.name={resource.name or 'schedaudit'}"}
    return (await api.get(resource.path(api_version, "kube-system"), Page, query, patience=patience)).version


async def read_at(api: Api, resource: Resource, api_version: str, version: int, patience: float) -> msgspec.Raw | None:
    """Return the named object as it was when etcd stood at `version`."""
    query = {**resource.query, "limit": 1, "resourceVersion": version, "resourceVersionMatch": "Exact"}
    page = await api.get(resource.path(api_version), Page, query, patience=patience)
    return page.items[0] if page.items else None
