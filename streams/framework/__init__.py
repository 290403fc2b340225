"""Runs the plugins for a pod, as the scheduling framework does."""
