"""How each sort of text is replaced, so that the relations that verdicts rest on still hold."""

import re
from collections.abc import Callable

from pipeline.export.anonymize import vocabulary
from pipeline.export.anonymize.aliases import Aliases
from pipeline.export.anonymize.karpenter import karpenter_message
from pipeline.export.anonymize.messages import rewrite_message
from streams.objects import ADMISSION_REASONS, ANY_ADDRESS, CLASS_RESOURCE_PREFIX, ENGINES, OUT_OF, REJECTED, phrase_in

_CSI_LIMIT = "attachable-volumes-csi-"
_NATIVE = "kubernetes.io/"
# Sorts that are kept as they are, as long as they are nothing but what they should be.
_NUMERIC = {
    "time": re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)"),
    "quantity": re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+|[KMGTPE]i|[numkMGTPE])?"),
}
_VERSION = re.compile(r"\d*(\+\d+)?")
_RELEASE = re.compile(r"v?\d{1,3}\.\d{1,3}(\.\d{1,3})?(?!\d)")


class Rewriter:
    """Replaces a text according to its sort. None drops the field."""

    def __init__(self, aliases: Aliases, rewrite_selector: Callable[[str], str | None]) -> None:
        self._aliases = aliases
        self._alias = aliases.of
        self._special: dict[str, Callable[[str], str | None]] = {
            "constant": self._constant,
            "key": self._key,
            "value": self._value,
            "label": self._label,
            "resource": self._resource,
            "cel": rewrite_selector,
            "attribute": self._attribute,
            "semver": lambda _text: None,
            "message": lambda text: karpenter_message(text, self) or rewrite_message(text, self),
            "kueue-message": lambda text: f"{phrase_in(text)} {self._alias('message', text)}".lstrip(),
            "pod-reason": self._pod_reason,
            "pod-message": lambda text: REJECTED if text.startswith(REJECTED) else None,
            "address": lambda text: text if text == ANY_ADDRESS else self._alias("address", text),
            "version": lambda text: text if _VERSION.fullmatch(text) else self._alias("version", text),
            "release": lambda text: match[0] if (match := _RELEASE.match(text)) else None,
            "flag": lambda text: text if text.lower() in ("true", "false", "yes", "") else "yes",
            "drivers": lambda text: ",".join(self._alias("driver", name) for name in text.split(",")),
            "plugins": lambda text: ", ".join(map(self._constant, text.split(", "))),
            "trigger": lambda text: text if vocabulary.QUEUE_EVENT.fullmatch(text) else self._alias("trigger", text),
        }

    def __call__(self, sort: str, text: str) -> str | None:
        if sort in _NUMERIC:
            return text if _NUMERIC[sort].fullmatch(text) else None
        return self._special[sort](text) if sort in self._special else self._alias(sort, text)

    def _constant(self, text: str) -> str:
        self._aliases.compares_numbers |= text in ("Gt", "Lt", "Gte", "Lte")
        return text if text in vocabulary.CONSTANTS else self._alias("word", text)

    def _pod_reason(self, reason: str) -> str:
        if reason.startswith(OUT_OF):
            return OUT_OF + self._resource(reason.removeprefix(OUT_OF))
        return reason if reason in (*ADMISSION_REASONS, "Evicted") else self._alias("word", reason)

    def _key(self, key: str) -> str:
        """A key with no domain may be a policy's name, and an engine's other keys hold one."""
        if key in vocabulary.KEYS:
            return key
        for prefix in (engine.label_prefix for engine in ENGINES if key.startswith(engine.label_prefix)):
            policy, slash, name = key.removeprefix(prefix).partition("/")
            return f"{prefix}{self._alias('policy', policy)}{slash}{self._alias('key', name)}"
        return self._qualified("key", key)

    def _qualified(self, sort: str, text: str) -> str:
        domain, slash, name = text.partition("/")
        return f"{self._alias('domain', domain)}/{self._alias(sort, name)}" if slash else self._alias(sort, text)

    def _attribute(self, name: str) -> str:
        """After its domain, the name of a device's attribute or capacity may have no hyphen."""
        domain, slash, short = self._qualified("attribute", name).rpartition("/")
        return f"{domain}{slash}{short.replace('-', '_')}"

    def _value(self, value: str) -> str:
        """A volume's label may list zones, as in "a__b"."""
        return "__".join(self._alias("value", part) for part in value.split("__"))

    def _label(self, label: str) -> str:
        key, sign, value = label.partition("=")
        return f"{self._alias('key', key)}{sign}{self._value(value)}"

    def _resource(self, name: str) -> str:
        if vocabulary.RESOURCES.fullmatch(name):
            return name
        if name.startswith(CLASS_RESOURCE_PREFIX):
            return CLASS_RESOURCE_PREFIX + self._alias("class", name.removeprefix(CLASS_RESOURCE_PREFIX))
        if name.startswith(_CSI_LIMIT):
            return _CSI_LIMIT + self._alias("driver", name.removeprefix(_CSI_LIMIT))
        # Under this domain a resource is no extended one.
        return _NATIVE + self._alias("resource", name) if _NATIVE in name else self._qualified("resource", name)
