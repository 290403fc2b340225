import pytest

from pipeline.sources.cluster.resources import watched_resources
from streams.settings import Config
from tests.support.control_plane import ControlPlane
from tests.support.relay import Relay


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
async def relay(plane, tmp_path):
    async with Relay(plane, tmp_path) as relay:
        yield relay


@pytest.fixture
def account(plane, tmp_path, request):
    """Makes a service account that may list and watch all but the resources named, and gives its kubeconfig."""
    name = request.node.name.replace("_", "-")[:60].rstrip("-")
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}

    def make(but=()):
        rules = [
            {"apiGroups": [resource.kind.group], "resources": [resource.kind.plural], "verbs": ["list", "watch"]}
            for resource in watched_resources(Config())
            if resource.kind.plural not in but
        ]
        role = {**rbac, "kind": "ClusterRole", "rules": rules}
        if plane.find(role):
            plane.patch(role, {"rules": rules})
        else:
            plane.create(role)
            plane.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
            subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
            reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
            plane.create({**rbac, "kind": "ClusterRoleBinding", "subjects": [subject], "roleRef": reference})
        return plane.write_kubeconfig(tmp_path / "account", {"token": plane.service_account_token("default", name)})

    return make
