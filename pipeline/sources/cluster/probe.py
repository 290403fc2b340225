"""Single looks at a cluster, for `doctor`. They make the watchers' own requests, so they fail as those would."""

from typing import TypeVar

import msgspec

from pipeline.sources.cluster import listing
from pipeline.sources.cluster.api import Api
from pipeline.sources.cluster.failures import UNREADABLE, ApiFailure
from pipeline.sources.cluster.resources import Resource

T = TypeVar("T")

PATIENCE_SECONDS = 10.0


async def can_watch(api: Api, resource: Resource) -> bool:
    """False for a kind that is not served. Raises ApiFailure if it cannot be listed or watched."""
    found = await listing.first_page(api, resource, size=1)
    if found is None:
        return False
    api_version, page = found
    query = {**resource.query, "watch": "true", "resourceVersion": page.version, "timeoutSeconds": 1}
    async with api.stream(resource.path(api_version), query, patience=PATIENCE_SECONDS):
        return True


async def list_all(api: Api, resource: Resource) -> list[msgspec.Raw]:
    found = await listing.first_page(api, resource)
    return [item async for item in listing.items(api, resource, *found)] if found else []


async def read_all(api: Api, resource: Resource, shape: type[T]) -> list[T]:
    try:
        return [msgspec.json.decode(item, type=shape) for item in await list_all(api, resource)]
    except ValueError as error:
        raise ApiFailure(UNREADABLE, f"the {resource.kind.name} is malformed: {error}") from None
