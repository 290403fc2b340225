"""Cuts secrets out of free text, such as an Event's message.

Nothing tells where a secret ends, so all that follows its sign goes. The names of objects, taints and images may look
like a sign, and are masked during the search.
"""

import re
from functools import lru_cache
from typing import Final

CUT: Final = "***"

_QUOTE = r"""\\{0,8}["'`]"""
_GIVEN = rf"(?:{_QUOTE})?\]?\s{{0,8}}(?:[:=>]|%3[ad])"  # what stands between a name and its value
_PASSWORD = r"pass(?:w(?:or)?d|phrase|code)"
_KEY = r"(?:api|access|account|private|license|signing|encryption|shared|client|master)[-_ ]?key"
_SECRET_NAME = (
    rf"(?:(?:{_PASSWORD}|{_KEY}|secret|token|credential|authorization|cookie|signature|connection[-_ ]?string)"
    r"[\w.-]{0,40}|(?<![a-z])(?:pass|pwd?|auth|creds?|dsn|sig|jwt|session[-_]?id)|[-_]key)"
)
_SIGNS = (
    rf"{_SECRET_NAME}{_GIVEN}",
    r"\bkey=(?-i:(?![a-z0-9.-]{1,253}/|[a-z-]{1,63}\b))",  # unless a label's key follows
    rf"--[\w-]{{0,40}}{_SECRET_NAME}(?=[\s\"'])",
    r"(?<!\S)-p(?=\S)|(?<!\S)(?:-u|--user)(?= \S{1,100}:)",
    rf"\b{_PASSWORD} (?!(?:in|for|not|and|or|to|must|authentication)\b)",
    rf"\b(?:token|{_KEY}|secret is) (?:is |was )?(?={_QUOTE}|(?=\S{{6}})\S{{0,40}}\d)",
    r"\bbearer(?:\s|%20)|\bbasic (?=[\w+/]{0,40}(?-i:[A-Z0-9=]))(?=\S{5})",
    r"PRIVATE KEY|hooks\.slack\.com/",
    # Credentials that show what they are: a JWT, the keys of well-known services, and user:password@host.
    r"(?-i:\b(?=eyJ[\w-]{10}|A[KS]IA[A-Z0-9]{12}|AIza[\w-]{20}|gh[opsu]_\w{8}|github_pat_|glpat-|xox[abpr]-|sk_live_))",
    r"(?<=\w):(?=[^\s@]{1,200}@(?!sha\d))",
    # Parts of a pod that are dropped from the pod itself: environment variables, command lines and annotations.
    rf"(?<!invalid )(?<!required )(?<!unsupported )(?<!duplicate )\bvalue(?:{_GIVEN}| (?={_QUOTE}))",
    r"\b(?:env|args|command|annotations)\b\S{0,300}: \w{1,20} value:",
    rf"\b(?:args|command|annotations){_GIVEN}\s?(?=[\[{{]|map\[)",
    r"(?-i:\b[A-Z][A-Z0-9_]{2,60}=)",
    rf"\benv(?:ironment)?(?: var(?:iable)?)? [\w\"'.-]{{1,80}}(?: is| set to|:|=) ?(?={_QUOTE})",
)
_NAMES = (
    r"taint &?\w{0,5}\{[^{}\"]{0,500}\}",
    r"[\w./=-]{1,400}:(?:NoSchedule|NoExecute|PreferNoSchedule)\b",
    r"\b(?:requested|used|limited): (?:[\w./-]{1,320}=[\d.]{1,30}[a-zA-Z]{0,2}\b,?)+",  # of a ResourceQuota
    r"\b(?:pod set|flavor|exceeded quota:|failed quota:) [a-z0-9.-]{1,253}:?",
    rf"\b(?i:pod|node|volume|claim|persistentvolumeclaim|pvc|container|secret|configmap|webhook|plugin)s? "
    rf"(?:{_QUOTE}[a-z0-9./-]{{1,320}}{_QUOTE}|[a-z0-9-]{{1,63}}/[a-z0-9.-]{{1,253}}(?=: ))",
    r"\bfetch (?:anonymous|oauth) token:",  # a registry's answer follows
)
_SIGN = re.compile("|".join(_SIGNS), re.IGNORECASE)
_NAME = re.compile("|".join(_NAMES))
_IMAGE = re.compile(rf"\b(?:image|reference) {_QUOTE}([\w./:-]{{1,400}})(?:@sha256:\w{{64}})?{_QUOTE}")
_URL = re.compile(r"""(?<=\w://)(?:[^\s"']{0,400}@)?(?P<host>[^\s/?#"'\\]*)(?P<path>[^\s?#"'\\]*)[^\s"'\\]*""")
_MOUNT_ARGUMENTS = re.compile(r"(?<=Mounting arguments: ).*")  # a volume's mount options, up to the end of the line
_CACHED_LENGTH = 4096


def without_secrets(message: str) -> str:
    """Return the message up to its first sign of a secret, and with only the host of each URL."""
    return (_cut_cached if len(message) <= _CACHED_LENGTH else _cut)(message)


def without_credentials(address: str) -> str:
    """Return an address without a URL's user and query."""
    return _URL.sub(r"\g<host>\g<path>", address)


def _cut(message: str) -> str:
    # The path of a webhook's URL is its password.
    message = _URL.sub(lambda url: url["host"] + (f"/{CUT}" if url["path"] else ""), message)
    message = _MOUNT_ARGUMENTS.sub(CUT, message)
    masked = _NAME.sub(lambda name: "#" * len(name[0]), message)
    for image in _IMAGE.findall(message)[:4]:
        masked = masked.replace(image, "#" * len(image))
    sign = _SIGN.search(masked)
    return message[: sign.end()] + CUT if sign else message


_cut_cached = lru_cache(maxsize=4096)(_cut)
