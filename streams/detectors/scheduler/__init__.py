"""Faults of the scheduler itself: it is down, behind, or has missed something."""
