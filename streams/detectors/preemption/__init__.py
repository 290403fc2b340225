"""Preemptions that do not get their pod a node."""
