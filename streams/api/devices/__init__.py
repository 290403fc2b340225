"""The objects of dynamic resource allocation."""
