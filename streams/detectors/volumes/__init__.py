"""Volumes that will not attach, or will not be made."""
