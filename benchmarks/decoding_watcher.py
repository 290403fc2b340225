"""`python -m benchmarks.decoding_watcher KUBECONFIG` watches pods, Events and nodes, and only decodes them."""

import asyncio
import sys
from typing import Any

from kubernetes_asyncio import client, config
from kubernetes_asyncio.watch import Watch


async def _decode(lister: Any) -> None:
    async with Watch() as watch:
        async for _ in watch.stream(lister, resource_version="0"):  # from the cache, which may lag on a quiet kind
            continue


async def _watch(kubeconfig: str) -> None:
    async with await config.new_client_from_config(kubeconfig) as connection, asyncio.TaskGroup() as watches:
        core = client.CoreV1Api(connection)
        for lister in (core.list_pod_for_all_namespaces, core.list_event_for_all_namespaces, core.list_node):
            watches.create_task(_decode(lister))


if __name__ == "__main__":
    asyncio.run(_watch(sys.argv[1]))
