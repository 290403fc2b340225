"""The end of an allocation that has no certain answer."""


class Undecided(Exception):
    """It cannot be told whether the claims can be allocated. The text says why, as a clause."""


class AttemptFails(Undecided):
    """The scheduler gives up the whole attempt with an error if it comes to this, whatever other nodes offer."""


class NodeFails(Undecided):
    """The scheduler stops allocating on this node with an error, and rejects the node."""
