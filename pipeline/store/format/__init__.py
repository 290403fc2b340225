"""The store's files: how each type is named, written, verified and read."""
