"""Finds and merges kubeconfig files as kubectl does.

The library's own merger lets the last file choose the context, where kubectl lets the first, and quotes whole user
entries, tokens included, in its errors.
"""

import os
import tempfile
from pathlib import Path
from typing import Any

import yaml
from kubernetes_asyncio.config.kube_config import ConfigNode

from pipeline.errors import UserError

_SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}


def default_paths() -> list[Path]:
    named = [Path(path).expanduser() for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    return named or [Path("~/.kube/config").expanduser()]


class Kubeconfig:
    """One context's entries. Raises UserError for files that do not define it."""

    def __init__(self, paths: list[Path], context: str | None) -> None:
        self._documents = {path.absolute(): _read(path) for path in paths}
        self._where = ", ".join(map(str, paths))
        current = (document.get("current-context") for document in self._documents.values())
        self.context = context or str(next(filter(None, current), ""))
        if not self.context:
            raise UserError(f"{self._where} has no current context; choose one with --context")
        self._chosen = {"contexts": self._entry("contexts", self.context)}
        names = self._chosen["contexts"][1]["context"]
        self.namespace = str(names.get("namespace") or "default")
        self._chosen["clusters"] = self._entry("clusters", names.get("cluster"))
        if not isinstance(self._chosen["clusters"][1]["cluster"].get("server"), str):
            raise UserError(f"the cluster of context {self.context!r} has no server in {self._where}")
        self.user: dict[str, Any] = {}
        if names.get("user"):
            path, entry = self._chosen["users"] = self._entry("users", names["user"])
            self.user = entry["user"]
            plugin = self.user.get("exec")
            if isinstance(plugin, dict) and os.sep in str(plugin.get("command", "")):
                plugin["command"] = str(path.parent / plugin["command"])

    def _entry(self, section: str, name: object) -> tuple[Path, dict[str, Any]]:
        noun = _SECTIONS[section]
        entries = [(path, entry) for path, document in self._documents.items() for entry in document.get(section) or ()]
        for path, entry in entries:
            if str(entry.get("name")) == str(name):
                entry[noun] = entry.get(noun) or {}
                if not isinstance(entry[noun], dict):
                    raise UserError(f"the {noun} {name!r} in {path} is not a mapping")
                return path, entry
        known = ", ".join(sorted({str(entry.get("name")) for _, entry in entries})[:10]) or "none"
        raise UserError(f"there is no {noun} {name!r} in {self._where} (it has: {known})")

    def for_loader(self) -> ConfigNode:
        """Each entry knows its file, against which its relative paths are resolved."""
        merged: dict[str, Any] = {
            section: [ConfigNode(_SECTIONS[section], {**entry, "name": "chosen"}, str(path))]
            for section, (path, entry) in self._chosen.items()
        }
        merged["contexts"][0].value["context"] = {"cluster": "chosen", "user": "chosen"}
        return ConfigNode("kubeconfig", {**merged, "current-context": "chosen"})

    def save_user(self, _merged: object) -> None:
        """An OIDC refresh token may serve only once, so kubectl needs the new one too."""
        path = self._chosen["users"][0]
        target = path.resolve()
        with tempfile.NamedTemporaryFile("w", dir=target.parent, prefix=target.name, delete=False) as file:
            yaml.safe_dump(self._documents[path], file)
        os.replace(file.name, target)


def _read(path: Path) -> dict[str, Any]:
    try:
        document = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise UserError(f"cannot read the kubeconfig {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # The parser's message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        raise UserError(f"{path} is no kubeconfig: bad YAML{f' on line {mark.line + 1}' if mark else ''}") from None
    if document is None:
        return {}
    if not isinstance(document, dict) or document.get("kind", "Config") != "Config":
        raise UserError(f"{path} is no kubeconfig: it is not a mapping with `kind: Config`")
    for section in _SECTIONS:
        entries = document.get(section) or []
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise UserError(f"{path} is no kubeconfig: `{section}` is not a list of entries")
    return document
