"""A real etcd, kube-apiserver and kube-scheduler on loopback, with no kubelet.

with ControlPlane(Path("bin")) as plane:
    plane.add_node("a")
    plane.create(manifests.pod("web"))
"""

import base64
import json
import re
import secrets
import shutil
import ssl
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import trustme
import urllib3

from pipeline.lab import manifests
from pipeline.lab.client import LOOPBACK, ApiClient
from pipeline.lab.manifests import Json
from pipeline.lab.programs import Programs, free_port, on_a_free_port

ETCD, API_SERVER, SCHEDULER, CONTROLLERS = "etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"


class ControlPlane(ApiClient):
    """Runs while it is entered, in a temporary folder, and is a client of its own API server.

    `scheduler_config` holds fields of a KubeSchedulerConfiguration. Unless it says otherwise, the scheduler's rate
    limit is raised to 1,000 requests a second.
    """

    def __init__(
        self,
        binaries: Path,
        scheduler_config: Json | None = None,
        *,
        feature_gates: Mapping[str, bool] | None = None,
        scheduler: bool = True,
        api_server_flags: Sequence[str] = (),
        scheduler_flags: Sequence[str] = (),
    ) -> None:
        self.bin = binaries
        self.ca = trustme.CA()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.ca.configure_trust(tls)
        super().__init__(secrets.token_hex(16), tls)
        self._scheduler_config = scheduler_config or {}
        self._with_scheduler = scheduler
        gates = ",".join(f"{name}={str(on).lower()}" for name, on in (feature_gates or {}).items())
        self._gate_flags = [f"--feature-gates={gates}"] if gates else []
        self._api_server_flags = [*self._gate_flags, *api_server_flags]
        self._scheduler_flags = [*self._gate_flags, *scheduler_flags]

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="schedaudit-plane-"))
        self.programs = Programs(self.bin, self.folder)
        try:
            self.programs.require(ETCD, API_SERVER, SCHEDULER)
            self._write_credentials()
            on_a_free_port(self._start_etcd)
            on_a_free_port(self._start_first_api_server)
            self._read_version()
            self.kubeconfig = self.write_kubeconfig(self.folder / "kubeconfig")
            if self._with_scheduler:
                self.start_scheduler()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.programs.stop_all()
        shutil.rmtree(self.folder, ignore_errors=True)

    def log(self, program: str) -> str:
        return self.programs.log_file(program).read_text(errors="replace")

    def stop(self, program: str) -> None:
        self.programs.stop(program)

    def add_node(
        self, name: str, labels: Mapping[str, str] | None = None, *, taints: Sequence[Json] = (), **allocatable: object
    ) -> Json:
        """Adds a node that takes pods: no kubelet will remove the not-ready taint that admission adds."""
        node = self.create(manifests.node(name, labels, **allocatable))
        return self.patch(node, {"spec": {"taints": list(taints) or None}})

    def write_kubeconfig(self, path: Path, user: Json | None = None, server: str | None = None) -> Path:
        """`user` is a kubeconfig's user entry, by default the administrator's token."""
        authority = base64.b64encode(self.ca.cert_pem.bytes()).decode()
        cluster = {"server": server or self.url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token} if user is None else user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path.write_text(json.dumps(config))
        return path

    def start_api_server(self) -> None:
        flags = [
            f"--etcd-servers={self.etcd_url}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--cert-dir={self.folder}",
            f"--tls-cert-file={self.folder / 'serving.pem'}",
            f"--tls-private-key-file={self.folder / 'serving.key'}",
            f"--client-ca-file={self.ca_file}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={self.folder / 'accounts.key'}",
            f"--service-account-signing-key-file={self.folder / 'accounts.key'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--disable-admission-plugins=ServiceAccount",
            *self._api_server_flags,
        ]
        paths = ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system")
        self.programs.start(API_SERVER, flags, lambda: all(self.request("GET", path) for path in paths))

    def start_scheduler(self) -> None:
        """Returns once it leads, which after a stop takes until the old Lease has run out, or at once with no Lease."""
        config = self._full_scheduler_config()
        self.scheduler_config_file = self.folder / "scheduler.json"
        self.scheduler_config_file.write_text(json.dumps(config))
        election = config["leaderElection"]
        lease = election.get("resourceNamespace", "kube-system"), election.get("resourceName", SCHEDULER)
        before = self._lease_holder(*lease)
        flags = [f"--config={self.scheduler_config_file}", "--secure-port=0", *self._scheduler_flags]
        self.programs.start(
            SCHEDULER,
            [*flags, "--port=0"] if self.minor < 23 else flags,
            lambda: not election.get("leaderElect", True) or self._lease_holder(*lease) not in ("", before),
        )

    def start_controllers(self, *flags: str) -> None:
        """Starts kube-controller-manager, and returns once its controllers run."""
        common = [f"--kubeconfig={self.kubeconfig}", "--secure-port=0", "--leader-elect=false", *self._gate_flags]
        default_account = "/api/v1/namespaces/default/serviceaccounts/default"
        self.programs.start(CONTROLLERS, [*common, *flags], lambda: bool(self.find(default_account)))

    def _write_credentials(self) -> None:
        self.ca_file = self.folder / "ca.pem"
        self.ca.cert_pem.write_to_path(self.ca_file)
        serving = self.ca.issue_cert(LOOPBACK)
        serving.cert_chain_pems[0].write_to_path(self.folder / "serving.pem")
        serving.private_key_pem.write_to_path(self.folder / "serving.key")
        self.ca.issue_cert("accounts.test").private_key_pem.write_to_path(self.folder / "accounts.key")
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")

    def _start_etcd(self) -> None:
        self.etcd_url, peer = f"http://{LOOPBACK}:{free_port()}", f"http://{LOOPBACK}:{free_port()}"
        flags = [
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
            "--log-level=error",
        ]
        self.programs.start(ETCD, flags, self._etcd_is_healthy)

    def _etcd_is_healthy(self) -> bool:
        try:
            return urllib3.request("GET", f"{self.etcd_url}/health", timeout=5, retries=False).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def _start_first_api_server(self) -> None:
        self.connect(free_port())
        self.start_api_server()

    def _read_version(self) -> None:
        """The API server's, since a scheduler with plugins of its own often has its own numbering."""
        reply = self.get("/version")
        self.version: str = reply["gitVersion"].removeprefix("v")
        self.minor = int(re.sub(r"\D", "", reply["minor"]) or self.version.split(".")[1])

    def _full_scheduler_config(self) -> Json:
        minor = self.minor
        api = "v1" if minor >= 25 else "v1beta3" if minor >= 23 else "v1beta2" if minor == 22 else "v1beta1"
        config: Json = {"apiVersion": f"kubescheduler.config.k8s.io/{api}", "kind": "KubeSchedulerConfiguration"}
        config |= self._scheduler_config
        if minor < 22:
            config |= {name: f"{LOOPBACK}:{free_port()}" for name in ("healthzBindAddress", "metricsBindAddress")}
        limits = {"qps": 1000, "burst": 1000, **(config.get("clientConnection") or {})}
        config["clientConnection"] = {**limits, "kubeconfig": str(self.kubeconfig)}
        # A scheduler that loses its Lease exits, which a slow machine or a restarted API server would bring about.
        config["leaderElection"] = {"leaseDuration": "60s", "renewDeadline": "55s"} | config.get("leaderElection", {})
        return config

    def _lease_holder(self, namespace: str, name: str) -> str:
        lease = self.find(f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}") or {}
        return str(lease.get("spec", {}).get("holderIdentity") or "")
