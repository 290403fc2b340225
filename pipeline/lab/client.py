"""A blocking client that writes to the lab's own API server. schedaudit never writes to any other."""

import ssl
from typing import Any

import msgspec
import urllib3

from pipeline.lab.manifests import Json

LOOPBACK = "127.0.0.1"
_CLUSTER_SCOPED = {
    "APIService",
    "ClusterQueue",
    "ClusterRole",
    "ClusterRoleBinding",
    "Cohort",
    "CSIDriver",
    "CSINode",
    "CustomResourceDefinition",
    "DeviceClass",
    "DeviceTaintRule",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "ResourceFlavor",
    "ResourceSlice",
    "RuntimeClass",
    "StorageClass",
    "VolumeAttachment",
}

Target = str | Json  # an API path, or an object with its apiVersion, kind and name


class ApiError(Exception):
    """The API server refused a request."""

    def __init__(self, status: int, body: str) -> None:
        super().__init__(f"{status}: {body}")
        self.status = status


def collection_path(obj: Json) -> str:
    kind, api_version = obj["kind"], obj["apiVersion"]
    plural = kind.lower()
    plural = plural[:-1] + "ies" if plural.endswith("y") else plural + ("es" if plural.endswith("s") else "s")
    root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
    scope = "" if kind in _CLUSTER_SCOPED else f"/namespaces/{obj['metadata'].get('namespace', 'default')}"
    return f"{root}{scope}/{plural}"


def path_of(target: Target) -> str:
    return target if isinstance(target, str) else f"{collection_path(target)}/{target['metadata']['name']}"


class ApiClient:
    """Safe to use from several threads. A refusal raises ApiError, and a failed connection ConnectionError."""

    def __init__(self, token: str, tls: ssl.SSLContext) -> None:
        self.token, self._tls = token, tls

    def connect(self, port: int) -> None:
        self.port, self.url = port, f"https://{LOOPBACK}:{port}"
        self._connections = urllib3.HTTPSConnectionPool(
            LOOPBACK, port, ssl_context=self._tls, maxsize=16, timeout=60, retries=False
        )

    def request(self, method: str, path: str, body: object = None, content_type: str = "application/json") -> Any:
        """Returns the reply's JSON object, or else its text."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        encoded = None if body is None else msgspec.json.encode(body)
        try:
            reply = self._connections.urlopen(method, path, encoded, headers)
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(f"{method} {path}: {error}") from error
        if reply.status >= 300:
            raise ApiError(reply.status, reply.data.decode())
        return msgspec.json.decode(reply.data) if reply.data.startswith(b"{") else reply.data.decode()

    def create(self, obj: Json) -> Json:
        created: Json = self.request("POST", collection_path(obj), obj)
        return created

    def get(self, target: Target) -> Json:
        found: Json = self.request("GET", path_of(target))
        return found

    def find(self, target: Target) -> Json | None:
        """As get, but None for what does not exist."""
        try:
            return self.get(target)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def items(self, path: str) -> list[Json]:
        """A collection's objects, each with the kind and apiVersion that a list leaves out."""
        reply = self.get(path)
        header = {"kind": reply["kind"].removesuffix("List"), "apiVersion": reply["apiVersion"]}
        return [header | item for item in reply["items"]]

    def patch(self, target: Target, change: Json, subresource: str = "") -> Json:
        """A JSON merge patch."""
        path = f"{path_of(target)}/{subresource}".rstrip("/")
        patched: Json = self.request("PATCH", path, change, "application/merge-patch+json")
        return patched

    def delete(self, target: Target, grace_seconds: int = 0) -> Json:
        deleted: Json = self.request("DELETE", path_of(target), {"gracePeriodSeconds": grace_seconds})
        return deleted
