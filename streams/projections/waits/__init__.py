"""Puts each second of a pod's wait down to one cause."""
