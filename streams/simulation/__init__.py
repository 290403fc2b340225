"""Tries changes on the model and takes them back. `why` checks its remedies this way, and `what-if` is made of it."""

from streams.simulation.simulation import Simulation

__all__ = ["Simulation"]
