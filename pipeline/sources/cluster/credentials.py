"""Loads the server's address and our credentials, from a kubeconfig or the pod's service account."""

import asyncio
import atexit
import hashlib
import json
import logging
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import ConfigException, kube_config, load_incluster_config
from kubernetes_asyncio.config.exec_provider import ExecProvider

from pipeline.errors import UserError
from pipeline.sources.cluster.kubeconfig import Kubeconfig, default_paths

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
REREAD_SECONDS = 60.0  # for tokens that someone else rotates in a file
PLUGIN_SECONDS = 120.0
LOGIN_SECONDS = 900.0  # at a terminal, where the plugin may be waiting for a person

# The library logs what it then raises.
logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)


class _ExecPlugin(ExecProvider):
    """Runs a credential plugin as kubectl does: with our stderr, and with our stdin if that is a terminal.

    The library's own keeps stderr to itself, so nobody would see a prompt or a device code.
    """

    def __init__(self, exec_config: kube_config.ConfigNode) -> None:
        super().__init__(exec_config)
        mode = exec_config.safe_get("interactiveMode")
        self._interactive = mode != "Never" and os.isatty(0)
        if mode == "Always" and not self._interactive:
            raise ConfigException("its plugin has interactiveMode: Always, and stdin is not a terminal")

    async def run(self, previous_response: str | None = None) -> Any:
        request = {"apiVersion": self.api_version, "kind": "ExecCredential", "spec": {"interactive": self._interactive}}
        plugin = await asyncio.create_subprocess_exec(
            *self.args,
            env=self.env | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if self._interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
        try:
            output, _ = await plugin.communicate()
        finally:
            if plugin.returncode is None:
                plugin.kill()
        if plugin.returncode:
            raise ConfigException(f"its plugin {self.args[0]} exited with {plugin.returncode}")
        with suppress(ValueError, LookupError, TypeError):
            credential = json.loads(output)
            if credential["apiVersion"] == self.api_version:
                return credential["status"]
        raise ConfigException(f"its plugin {self.args[0]} printed no ExecCredential of {self.api_version}")


kube_config.ExecProvider = _ExecPlugin  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Credentials:
    configuration: Configuration
    headers: list[tuple[str, str]]
    good_for: float  # seconds until they should be loaded again

    def tls_digest(self) -> bytes:
        files = (self.configuration.ssl_ca_cert, self.configuration.cert_file, self.configuration.key_file)
        return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files if file)).digest()


@contextmanager
def key_files_removed() -> Iterator[None]:
    """The library writes inline keys to temporary files, which a SIGKILL would leave behind."""
    try:
        yield
    finally:
        kube_config._cleanup_temp_files()
        atexit.unregister(kube_config._cleanup_temp_files)


def has_default_credentials() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST")) or any(path.exists() for path in default_paths())


class CredentialSource:
    """Keeps to the context that it first found, so `kubectl config use-context` does not move a running watcher."""

    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        self._paths = [kubeconfig.expanduser()] if kubeconfig else [path for path in default_paths() if path.exists()]
        self._context = context
        self.namespace = "default"  # the context's or the service account's, once loaded
        if not self._paths and (context or not has_default_credentials()):
            tried = " or ".join(map(str, default_paths()))
            raise UserError(f"there is no kubeconfig at {tried}; name one with --kubeconfig")

    def __str__(self) -> str:
        return f"context {self._context}" if self._paths else "the pod's service account"

    @property
    def context(self) -> str:
        """The context's name, once loaded."""
        return self._context or "in-cluster"

    async def load(self) -> Credentials:
        """Raises UserError. May run a credential plugin."""
        configuration = Configuration()
        configuration.trust_env = False  # it would search the environment and ~/.netrc at every request
        configuration.disable_strict_ssl_verification = True  # many clusters' authorities predate Python 3.13's rules
        if self._paths:
            headers, good_for = await self._from_kubeconfig(configuration)
        else:
            headers, good_for = [], REREAD_SECONDS
            try:
                load_incluster_config(
                    configuration,
                    try_refresh_token=False,
                    token_filename=str(SERVICE_ACCOUNT / "token"),
                    cert_filename=str(SERVICE_ACCOUNT / "ca.crt"),
                )
            except (ConfigException, OSError) as error:
                raise UserError(
                    f"there is no kubeconfig, and no service account in {SERVICE_ACCOUNT}: {error}"
                ) from None
            with suppress(OSError):
                self.namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
        if token := configuration.api_key.get("BearerToken", "").strip():
            headers.append(("Authorization", token))
        if not all(value.isprintable() for _, value in headers):
            raise UserError(f"the credentials of {self} hold a line break or a control character")
        return Credentials(configuration, headers, good_for)

    async def _from_kubeconfig(self, configuration: Configuration) -> tuple[list[tuple[str, str]], float]:
        file = Kubeconfig(self._paths, self._context)
        self._context, self.namespace, user = file.context, file.namespace, file.user
        seconds = LOGIN_SECONDS if os.isatty(0) else PLUGIN_SECONDS
        try:
            loader = kube_config.KubeConfigLoader(
                file.for_loader(), config_base_path=None, config_persister=file.save_user
            )
            async with asyncio.timeout(seconds):
                await loader.load_and_set(configuration)
            headers = [("Impersonate-User", str(user["as"]))] if user.get("as") else []
            headers += [("Impersonate-Group", str(group)) for group in user.get("as-groups") or ()]
        except TimeoutError:
            raise UserError(f"the credential plugin of {self} gave no answer in {seconds:.0f} s") from None
        except Exception as error:  # the library checks little, so a bad entry can raise anything
            raise UserError(f"cannot load the credentials of {self}: {str(error) or type(error).__name__}") from None
        if expiry := getattr(loader, "exec_plugin_expiry", None):
            left = expiry.timestamp() - time.time()
            return headers, max(left - REREAD_SECONDS, left / 2, 1.0)
        rotated = any(key in user for key in ("tokenFile", "client-certificate", "auth-provider"))
        return headers, REREAD_SECONDS if rotated else math.inf
