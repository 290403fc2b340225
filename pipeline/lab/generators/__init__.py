"""Seeded generators of random Kubernetes objects that a real API server accepts."""
