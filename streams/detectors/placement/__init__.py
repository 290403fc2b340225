"""Pods that were placed where they should not be."""
