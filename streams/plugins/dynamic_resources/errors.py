"""The end of an allocation that has no certain answer."""


class Undecided(Exception):
    """The error for claims of which it cannot be told whether they can be allocated. Its text says why, as a clause."""


class AttemptFails(Undecided):
    """The scheduler gives up the whole attempt with an error if it comes to this, whatever other nodes offer."""


class NodeFails(Undecided):
    """The scheduler stops allocating on this node with an error, and rejects the node."""
