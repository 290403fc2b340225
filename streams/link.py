"""One link in the chain from what keeps a pod waiting to something that a person can change."""

from msgspec import Struct
from msgspec.structs import replace

from streams.verdicts import STUCK, Outlook


class Link(Struct, frozen=True, array_like=True):
    text: str  # whole sentences
    advice: str = ""  # an imperative, with no full stop
    outlook: Outlook = STUCK
    frees: int = 0  # how many pending pods the advice placed, if it could be tried on the model
    keeps_remedies: bool = False  # the remedies for the obstacle itself, such as adding a node, are still sound

    def after(self, text: str) -> "Link":
        """Return the link with the sentences that lead to it in front."""
        return replace(self, text=f"{text} {self.text}".rstrip())
