"""Kueue: its objects, a model of its admission, and the detectors of its faults."""
