"""A scenario's manifests and operations. These name objects by file, so that no name can pass for a flag."""

import re
from collections.abc import Iterator
from typing import Any

from pipeline.export.reproducer.manifests import later_status, manifest, priority_class
from pipeline.export.reproducer.operations import Action, Operation, Sign
from pipeline.export.reproducer.scenario import KINDS, Json, Key, Scenario
from pipeline.terminal import printable
from streams.versions import NEWEST, parse_version

_BUILT_IN_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")
_NOT_READY = "node.kubernetes.io/not-ready"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"


class Procedure:
    """The files to write and the operations to carry out, in order, to set a scenario up and make its changes."""

    def __init__(self, scenario: Scenario) -> None:
        self.manifests: dict[str, Json] = {}  # by file name
        self.actions: list[Action] = []
        self._scenario = scenario
        self._version = parse_version(scenario.version) or NEWEST
        self._present: dict[Key, Json] = {}
        self._files: dict[Key, str] = {}
        for key in sorted(scenario.objects.keys() - {scenario.pod}, key=self._place_in_order):
            self._create(key, scenario.objects[key])
        self._create(scenario.pod, scenario.objects[scenario.pod])
        self.first_change = len(self.actions)
        self.signs_before = list(self._signs(self._present[scenario.pod]))  # a change may clear a field that is one
        for key, new, _ in scenario.steps:
            old = self._present.get(key)
            if old and (new is None or new["metadata"].get("uid") != old["metadata"].get("uid")):
                self._delete(key)
            if new:
                (self._update if key in self._present else self._create)(key, new)
        self.pod_file = self._files[scenario.pod]
        last = manifest("Pod", self._present[scenario.pod], self._version)
        self.proof_file = self.pod_file if last == self.manifests[self.pod_file] else self._file(last)
        self.signs = list(self._signs(last))

    def _signs(self, pod: Json) -> Iterator[Sign]:
        """Yield the pod's `nodeName` and fields of its volumes, as no controller is there to bind its claims."""
        yield Sign(self._files[self._scenario.pod], ("spec", "nodeName"))
        volumes = pod["spec"].get("volumes", ())
        names = [each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each]
        claims = [Key("PersistentVolumeClaim", f"{self._scenario.pod.name.partition('/')[0]}/{name}") for name in names]
        waiting = [key for key in claims if key in self._present and not self._present[key]["spec"].get("volumeName")]
        for key, stored in self._present.items() if waiting else ():
            if key in waiting and _SELECTED_NODE not in stored["metadata"].get("annotations", ()):
                yield Sign(self._files[key], ("metadata", "annotations", _SELECTED_NODE))
            elif key.kind == "PersistentVolume" and not stored["spec"].get("claimRef"):
                yield Sign(self._files[key], ("spec", "claimRef", "name"))

    def _place_in_order(self, key: Key) -> tuple[int, bool, str]:
        return KINDS.index(key.kind), "nodeName" not in self._scenario.objects[key].get("spec", ()), key.name

    def _file(self, written: Json) -> str:
        label = re.sub(r"[^a-z0-9]+", "-", f"{written['kind']}-{written['metadata']['name']}".lower())[:60]
        name = f"{len(self.manifests) + 1:02}-{label.strip('-')}.yaml"
        self.manifests[name] = written
        return name

    def _say(self, words: str, key: Key, *operations: Operation) -> None:
        self.actions.append(Action(printable(words.format(f"{key.kind} {key.name}")), list(operations)))

    def _patch(self, key: Key, patch: Json, subresource: str = "") -> list[Operation]:
        return [Operation("patch", self._files[key], patch, subresource)] if patch else []

    def _create(self, key: Key, stored: Json) -> None:
        namespace = Key("Namespace", stored["metadata"].get("namespace", "default"))
        if namespace not in self._present and namespace.name not in _BUILT_IN_NAMESPACES:
            self._create(namespace, {"metadata": {"name": namespace.name}})
        if key.kind == "Pod" and (needed := priority_class(stored)) and needed not in self.manifests.values():
            self._say(
                "Create {}", Key("PriorityClass", needed["metadata"]["name"]), Operation("create", self._file(needed))
            )
        written = manifest(key.kind, stored, self._version)
        file = self._files[key] = self._file(written)
        self._present[key] = stored
        operations = [Operation("apply" if key.kind == "Namespace" else "create", file)]
        words, taints = "Create {}", written.get("spec", {}).get("taints", [])
        if key.kind == "Node" and not any(taint.get("key") == _NOT_READY for taint in taints):
            words += ", without the not-ready taint that admission adds"
            operations += self._patch(key, {"spec": {"taints": taints or None}})
        if status := later_status(key.kind, stored):
            operations += self._patch(key, {"status": status}, "status")
        if key.kind == "Pod" and "nodeName" not in stored["spec"]:
            operations.insert(0, Operation("settle"))
            if stored.get("status", {}).get("nominatedNodeName"):
                words += ", and wait until it is nominated"
                operations.append(Operation("await-nomination", file))
            elif key == self._scenario.pod:
                words += ", and wait until it is rejected"
                operations.append(Operation("await-rejection", file))
        self._say(words, key, *operations)
        if key.kind == "Pod" and "deletionTimestamp" in stored["metadata"]:
            self._terminate(key)

    def _terminate(self, key: Key) -> None:
        self._say("Let {} begin to terminate", key, Operation("terminate", self._files[key]))

    def _delete(self, key: Key) -> None:
        del self._present[key]
        operations = [Operation("force-delete" if key.kind == "Pod" else "delete", self._files[key])]
        if key.kind.startswith("PersistentVolume"):  # no controller will remove its finalizer
            operations += self._patch(key, {"metadata": {"finalizers": None}})
        self._say("Delete {}", key, *operations)

    def _update(self, key: Key, new: Json) -> None:
        old, self._present[key] = self._present[key], new
        patch = merge_patch(*(manifest(key.kind, each, self._version) for each in (old, new)))
        was, becomes = later_status(key.kind, old), later_status(key.kind, new)
        status = patch.pop("status", {}) | merge_patch(was, becomes) | dict.fromkeys(was.keys() - becomes.keys())
        if key.kind == "ResourceClaim" and "allocation" in status:  # the API takes an allocation whole or not at all
            status["allocation"] = later_status(key.kind, new).get("allocation")
        operations = []
        if key.kind == "Pod":
            spec = patch.pop("spec", {})
            if node := spec.pop("nodeName", None):
                metadata = {"name": new["metadata"]["name"], "namespace": key.name.rpartition("/")[0]}
                binding = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": node}}
                self._say("Bind {}", key, Operation("create", self._file(binding)))
            resized = {name: spec.pop(name) for name in ("containers", "initContainers", "resources") if name in spec}
            operations += self._patch(key, {"spec": resized} if resized else {}, "resize")
            patch |= {"spec": spec} if spec else {}
            nominations = [each.get("status", {}).get("nominatedNodeName") for each in (old, new)]
            status |= {"nominatedNodeName": nominations[1]} if nominations[0] != nominations[1] and not node else {}
        operations += self._patch(key, patch) + self._patch(key, {"status": status} if status else {}, "status")
        if operations:
            self._say("Change {}", key, *operations)
        if key.kind == "Pod" and "deletionTimestamp" in new["metadata"].keys() - old["metadata"].keys():
            self._terminate(key)


def merge_patch(old: Json, new: Json) -> Json:
    """As in RFC 7386, but a map that goes is emptied key by key: the server's own fields in it must stay."""
    patch: dict[str, Any] = {}
    for name in {**old, **new}:
        before, after = old.get(name), new.get(name)
        if before != after:
            # An emptied claimRef would still reserve its volume.
            is_map = isinstance(before, dict) and isinstance(after or {}, dict) and (name, after) != ("claimRef", None)
            patch[name] = merge_patch(before or {}, after or {}) if is_map else after
    return patch
