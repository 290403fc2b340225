"""Kueue's kinds. v1beta1 and v1beta2 differ in a few names, and each reader takes both."""
