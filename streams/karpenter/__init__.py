"""Karpenter: its kinds, the nodes that it is starting or could start, and its faults."""
