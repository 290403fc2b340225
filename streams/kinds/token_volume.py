"""Each pod mounts a token volume with a random name, which is often all that tells replicas' specs apart."""

import re
from typing import Final

# The API server draws the suffix from these characters, so it never spells a word.
_NAME: Final = re.compile(rb'"name":"kube-api-access-[b-df-hj-np-tv-xz24-9]{5}"')
COMMON_NAME: Final = b'"name":"kube-api-access-00000"'


def with_common_name(text: bytes) -> tuple[bytes, bytes]:
    """JSON that replicas have alike, and what stood in the place of COMMON_NAME. That is empty if nothing did."""
    found = _NAME.match(text, text.find(b"kube-api-access-") - len(b'"name":"'))  # several times quicker than a search
    if found is None or COMMON_NAME in text:
        return text, b""
    name = found[0]
    for follower in (b',"projected"', b',"readOnly"'):  # in the volume and in its mounts, and nowhere else
        text = text.replace(name + follower, COMMON_NAME + follower)
    return text, name
