"""Typed projections of Kubernetes objects: only what scheduling reads."""
